"""TLS, logins and rights, and what is said when one is wrong."""

import subprocess

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from streamod.errors import StreamodError
from streamod.settings import make_settings
from streamod_adapters.kafka import connect
from support.broker import HOST, PASSWORDS, eventually, free_ports, make_certificate
from support.copies import readings

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def topic(broker):
    name = broker.topic("payments")
    broker.write(name, readings(3000))
    return name


def attempt(broker, topic, **changes):
    """Connect over SASL_SSL, and return what went wrong, if anything."""
    values = {
        "kafka": broker.secure_address,
        "topic": topic,
        "kafka_ca": broker.certificate,
        "kafka_user": "admin",
        "kafka_password": PASSWORDS["admin"],
    }
    try:
        source, sinks, store = connect(make_settings(**values | changes))
    except StreamodError as error:
        return str(error)
    for part in (source, *sinks, store):
        part.close()
    return None


@pytest.mark.parametrize("mechanism", ["plain", "scram-sha-256", "scram-sha-512"])
def test_each_mechanism_logs_in_and_refuses_a_wrong_password(broker, topic, tmp_path, mechanism):
    (tmp_path / "password").write_text(PASSWORDS["admin"] + "\r\n")
    from_file = {"kafka_password": None, "kafka_password_file": tmp_path / "password"}
    assert attempt(broker, topic, kafka_sasl=mechanism, **from_file) is None
    said = attempt(broker, topic, kafka_sasl=mechanism, kafka_password="wrong-s3cret")
    assert "password was refused" in said
    assert "s3cret" not in said


def test_documented_rights_are_enough_and_no_password_is_shown(broker, deploy, topic):
    state = broker.topic("state", cleanup_policy="compact")
    login = ["--kafka-user", "limited", "--kafka-sasl", "scram-sha-512"]
    deployment = deploy(
        topic,
        *("--state-topic", state, "--kafka-ca", broker.certificate, *login),
        address=broker.secure_address,
        env={"STREAMOD_KAFKA_PASSWORD": PASSWORDS["limited"]},
    )

    def allow(operation, name, kind=ResourceType.TOPIC):
        resource = ResourcePattern(kind, name)
        rule = ACL("User:limited", "*", ACLOperation[operation], ACLPermissionType.ALLOW, resource)
        assert not broker.admin.create_acls([rule])["failed"]

    def refusal():
        values = {"kafka_user": "limited", "kafka_password": PASSWORDS["limited"]}
        values |= {"alerts_topic": deployment.alerts_topic, "state_topic": state}
        return attempt(broker, topic, **values) or "none"

    assert f"cannot read the topic {topic}: this user lacks" in refusal()
    allow("READ", topic)
    allow("READ", deployment.alerts_topic)
    allow("READ", state)
    eventually(lambda: f"write to the topic {deployment.alerts_topic}" in refusal(), "the right")
    allow("WRITE", deployment.alerts_topic)
    allow("WRITE", state)
    eventually(lambda: refusal() == "none", "the rights")
    outsider = deployment.start()
    assert outsider.process.wait(180) == 1
    assert "may not read the consumer group" in outsider.said()
    allow("READ", deployment.group, ResourceType.GROUP)
    member = deployment.run_through(3000)
    assert member.printed() == deployment.sent() != []
    assert "s3cret" not in outsider.said() + member.said()


def test_client_certificate_is_enough_to_run(broker, deploy, topic):
    files = ["--kafka-cert", broker.client_certificate, "--kafka-key", broker.client_key]
    deployment = deploy(
        topic, "--kafka-ca", broker.certificate, *files, address=broker.mutual_address
    )
    assert deployment.run_through(3000).printed() == deployment.sent() != []


def test_client_certificate_that_is_locked_missing_or_unknown(broker, topic, tmp_path):
    def attempt_with(certificate, key, *options):
        values = {"kafka_cert": certificate, "kafka_key": key, "kafka_option": options}
        nobody = dict.fromkeys(("kafka_user", "kafka_password"))
        return attempt(broker, topic, kafka=broker.mutual_address, **nobody, **values)

    locked = tmp_path / "locked.key"
    lock = ["openssl", "pkey", "-aes256", "-passout", "pass:1234"]
    subprocess.run([*lock, "-in", broker.client_key, "-out", locked], check=True)
    assert attempt_with(broker.client_certificate, locked, "ssl_password=1234") is None
    assert "ssl_password" in attempt_with(broker.client_certificate, locked)
    stranger = tmp_path / "stranger.pem", tmp_path / "stranger.key"
    make_certificate("client", *stranger)
    for files in ((None, None), stranger):
        said = attempt_with(*files, "bootstrap_timeout_ms=2000")
        assert "client certificate" in said and "--kafka-cert" in said


def test_wrong_topic(broker, topic):
    said = attempt(broker, topic.replace("pay", "pai"))
    assert f"has no topic {topic.replace('pay', 'pai')}. Did you mean {topic}?" in said


def test_wrong_port(broker, topic):
    address = f"{HOST}:{free_ports(1)[0]}"
    assert f"{address}: the connection was refused" in attempt(broker, topic, kafka=address)


def test_untrusted_certificate(broker, topic):
    assert "not trusted; see --kafka-ca" in attempt(broker, topic, kafka_ca=None)


def test_tls_to_a_plain_port_and_the_reverse(broker, topic):
    brief = {"kafka_option": ["bootstrap_timeout_ms=2000"]}
    assert "TLS handshake failed" in attempt(broker, topic, kafka=broker.address, **brief)
    plain = dict.fromkeys(("kafka_ca", "kafka_user", "kafka_password"))
    assert "--kafka-tls" in attempt(broker, topic, **plain, **brief)


def test_missing_login(broker, topic):
    anonymous = dict.fromkeys(("kafka_user", "kafka_password"))
    said = attempt(broker, topic, **anonymous, kafka_option=["bootstrap_timeout_ms=2000"])
    assert "--kafka-user" in said
