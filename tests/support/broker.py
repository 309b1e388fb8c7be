"""One real Apache Kafka node on loopback, with a plain port and a SASL_SSL port."""

import itertools
import shutil
import socket
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

HOST = "127.0.0.1"
# Each has a PLAIN and a SCRAM login. Only the first may do everything.
PASSWORDS = {"admin": "admin-s3cret", "limited": "limited-s3cret"}
PATIENCE = 180


def missing_tools():
    return [tool for tool in ("java", "keytool", "mvn") if not shutil.which(tool)]


def eventually(condition, what, patience=PATIENCE):
    """Wait until the condition gives something true, and return that."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return result


def free_ports(count):
    sockets = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


class Broker:
    def __init__(self, folder, heap="384m"):
        self.folder = Path(folder)
        plain, secure, controller = free_ports(3)
        self.address, self.secure_address = f"{HOST}:{plain}", f"{HOST}:{secure}"
        self.certificate = self.folder / "broker.pem"
        self.process = self.admin = None
        self._names = itertools.count()
        self._java = ["java", f"-Xmx{heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", self._resolve_jars()]
        self._properties = self.folder / "server.properties"
        self._properties.write_text(self._configuration(controller))
        self._make_certificate()
        logins = [
            f"--add-scram=SCRAM-SHA-{bits}=[name={user},password={password}]"
            for user, password in PASSWORDS.items()
            for bits in (256, 512)
        ]
        tool = ["kafka.tools.StorageTool", "format", "-t", "c3RyZWFtb2QtdGVzdHMtMQ"]
        _run(*self._java, *tool, "-c", self._properties, *logins)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        output = self.folder / "broker.log"
        with output.open("ab") as log:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

        def answers():
            assert self.process.poll() is None, output.read_text()[-3000:]
            with suppress(errors.KafkaError, OSError):
                socket.create_connection(self.address.split(":")).close()
                return KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=5000)

        self.admin = eventually(answers, "the broker to start")

    def kill(self):
        if self.admin:
            self.admin.close()
        if self.process:
            self.process.kill()
            self.process.wait()

    def name(self, stem):
        """A name that no other test has."""
        return f"{stem}{next(self._names)}"

    def topic(self, stem="in", partitions=1, **configs):
        name = self.name(stem)
        configs = {key.replace("_", "."): str(value) for key, value in configs.items()}
        self.admin.create_topics({name: {"num_partitions": partitions, "configs": configs}})
        self.admin.wait_for_topics([name], PATIENCE * 1000)
        return name

    def producer(self, **config):
        return closing(KafkaProducer(bootstrap_servers=self.address, linger_ms=5, **config))

    def write(self, topic, values, partition=0, keys=None, **config):
        with self.producer(**config) as producer:
            pairs = zip(values, keys or itertools.repeat(b"k"), strict=False)
            sent = [producer.send(topic, value, key, partition=partition) for value, key in pairs]
            for future in sent:
                future.get(PATIENCE)

    def read(self, topic):
        """Every message that the topic has now."""
        with KafkaConsumer(bootstrap_servers=self.address, fetch_max_wait_ms=10) as consumer:
            parts = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(parts)
            consumer.seek_to_beginning()
            ends, records = consumer.end_offsets(parts), []
            while any(consumer.position(part) < end for part, end in ends.items()):
                records += itertools.chain(*consumer.poll(100).values())
            return records

    def committed(self, group):
        """The group's offsets, added up."""
        with suppress(errors.KafkaError):
            return sum(at.offset for at in self.admin.list_group_offsets(group)[group].values())

    def members(self, group):
        """None of them while the group is rebalancing."""
        with suppress(errors.KafkaError):
            described = self.admin.describe_groups([group])[group]
            if described["group_state"] == "Stable":
                return described["members"]
        return []

    def _resolve_jars(self):
        pom, found = Path(__file__).with_name("broker-pom.xml"), self.folder / "classpath"
        _run(
            "mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={found}"
        )
        return found.read_text()

    def _make_certificate(self):
        store = ["-keystore", self.folder / "broker.p12", "-storepass", "keystore"]
        subject = ["-dname", "CN=broker", "-ext", f"san=ip:{HOST}", "-keyalg", "EC"]
        _run("keytool", "-genkeypair", *store, *subject)
        _run("keytool", "-exportcert", *store, "-rfc", "-file", self.certificate)

    def _configuration(self, controller):
        clients = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        users = " ".join(f'user_{user}="{password}"' for user, password in PASSWORDS.items())
        login, security = "listener.name.sasl_ssl", "org.apache.kafka.common.security"
        return f"""
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{HOST}:{controller}
controller.listener.names=CONTROLLER
listeners={clients},CONTROLLER://{HOST}:{controller}
advertised.listeners={clients}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs={self.folder / "data"}
log.cleaner.dedupe.buffer.size=4000000
log.cleaner.backoff.ms=500
log.index.size.max.bytes=1000000
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
ssl.keystore.location={self.folder / "broker.p12"}
ssl.keystore.type=PKCS12
ssl.keystore.password=keystore
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
{login}.plain.sasl.jaas.config={security}.plain.PlainLoginModule required {users};
{login}.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
{login}.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin
"""


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed: {done.stdout[-2000:]}{done.stderr[-2000:]}"
