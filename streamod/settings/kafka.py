"""Settings for Kafka and for saved state."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from streamod.errors import UsageError
from streamod.settings.declare import setting
from streamod.settings.service import check_url

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True, kw_only=True)
class Kafka:
    follow: bool = setting(False, "Keep reading one FILE as it grows and is rotated.")
    state: str | None = setting(None, "Save and resume what was learnt here.", metavar="DIR")
    checkpoint: Annotated[float, Meta(gt=0)] = setting(
        15.0, "Seconds between snapshots of the state.", metavar="SECONDS"
    )
    kafka: str | None = setting(None, "Read from these brokers.", metavar="HOST:PORT")
    topic: tuple[str, ...] = setting((), "The topics to read.", metavar="A,B")
    group: str = setting("streamod", "Copies in one group share the partitions.", metavar="NAME")
    start: Literal["latest", "earliest"] = setting("latest", "Where a new group starts reading.")
    alerts_topic: str | None = setting(None, "Send incidents to this topic.", metavar="TOPIC")
    dead_letter_topic: str | None = setting(
        None, "Send messages that cannot be read to this topic.", metavar="TOPIC"
    )
    state_topic: str = setting(
        "streamod-state", "Keep snapshots in this topic, unless --state is set.", metavar="TOPIC"
    )
    kafka_tls: bool = setting(False, "Use TLS. A certificate or a login implies it.")
    kafka_ca: str | None = setting(None, "Trust this certificate authority.", metavar="FILE")
    kafka_cert: str | None = setting(None, "Show this client certificate.", metavar="FILE")
    kafka_key: str | None = setting(None, "The client certificate's key.", metavar="FILE")
    kafka_user: str | None = setting(None, "Log in with SASL as this user.", metavar="NAME")
    kafka_sasl: Literal["plain", "scram-sha-256", "scram-sha-512"] = setting(
        "plain", "The SASL mechanism."
    )
    kafka_password: str | None = setting(
        None, "The password. Set it in the environment.", metavar="TEXT", secret=True
    )
    kafka_password_file: str | None = setting(None, "A file with the password.", metavar="FILE")
    kafka_option: tuple[str, ...] = setting(
        (), "Any other kafka-python setting.", metavar="NAME=VALUE", secret=True
    )
    schema_registry: str | None = setting(
        None,
        "Decode Avro, Protobuf and JSON Schema with this registry. The URL may hold a login.",
        metavar="URL",
        secret=True,
    )
    schema_registry_token: str | None = setting(
        None, "A bearer token for the registry.", metavar="TEXT", secret=True
    )
    schema_registry_ca: str | None = setting(
        None, "Trust this certificate authority for the registry.", metavar="FILE"
    )

    def check_registry(self) -> None:
        if self.schema_registry is not None:
            check_url("--schema-registry", self.schema_registry)
            if not self.kafka:
                raise UsageError("--schema-registry needs --kafka HOST:PORT")
        elif self.schema_registry_token or self.schema_registry_ca:
            raise UsageError("a token or an authority for a registry needs --schema-registry URL")

    def check_kafka(self) -> None:
        """Raise UsageError for what the annotations cannot rule out."""
        written = {"alerts-topic": self.alerts_topic, "dead-letter-topic": self.dead_letter_topic}
        if not self.kafka:
            for flag, value in {"topic": self.topic, **written}.items():
                if value:
                    raise UsageError(f"--{flag} needs --kafka HOST:PORT")
            return
        if not self.topic:
            raise UsageError("--kafka needs --topic")
        if not self.group:
            raise UsageError("--group cannot be empty")
        uses: dict[str, str] = {}
        named = [*written.items(), ("state-topic", self.state_topic)]
        for flag, topic in [*(("topic", topic) for topic in self.topic), *named]:
            if topic is None:
                continue
            if not _TOPIC.fullmatch(topic):
                raise UsageError(f"--{flag} takes letters, digits, '.', '_' and '-', not {topic!r}")
            if uses.setdefault(topic, flag) != flag:
                raise UsageError(f"--{uses[topic]} and --{flag} cannot both be {topic!r}")
        if self.kafka_password and self.kafka_password_file:
            raise UsageError("set STREAMOD_KAFKA_PASSWORD or --kafka-password-file, not both")
        if bool(self.kafka_user) != bool(self.kafka_password or self.kafka_password_file):
            raise UsageError(
                "a login needs both --kafka-user and a password, "
                "in STREAMOD_KAFKA_PASSWORD or --kafka-password-file"
            )
        if self.kafka_key and not self.kafka_cert:
            raise UsageError("--kafka-key needs --kafka-cert")
