"""Settings for Kafka and for saved state."""

from dataclasses import dataclass

from streamod.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class Kafka:
    kafka: str | None = setting(None, "Read from these brokers.", metavar="HOST:PORT")
    state: str | None = setting(None, "Save and resume what was learnt here.", metavar="DIR")
