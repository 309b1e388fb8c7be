"""Real Apache Kafka on loopback. A node has ports for plain text, SASL_SSL and mutual TLS."""

import itertools
import shutil
import socket
import subprocess
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

HOST = "127.0.0.1"
# Each has a PLAIN and a SCRAM login. Only the first may do everything.
PASSWORDS = {"admin": "admin-s3cret", "limited": "limited-s3cret"}
PATIENCE = 180


def missing_tools():
    return [tool for tool in ("java", "keytool", "mvn", "openssl") if not shutil.which(tool)]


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


class _Kafka:
    """What a test does with a broker or a cluster, which has an `address` and an `admin`."""

    _names = itertools.count()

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
        return closing(KafkaProducer(bootstrap_servers=self.address, **{"linger_ms": 5} | config))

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
        # The client would go on asking a coordinator that has died.
        self.admin._manager.cluster._coordinators.clear()
        with suppress(errors.KafkaError):
            return sum(at.offset for at in self.admin.list_group_offsets(group)[group].values())

    def members(self, group):
        """None of them while the group is rebalancing."""
        with suppress(errors.KafkaError):
            described = self.admin.describe_groups([group])[group]
            if described["group_state"] == "Stable":
                return described["members"]
        return []


class Broker(_Kafka):
    def __init__(self, folder, heap="384m", node=1, ports=None, settings=""):
        """`ports` has four for each node of the cluster."""
        self.folder, self.node = Path(folder), node
        self._addresses = [f"{HOST}:{port}" for port in ports or free_ports(4)]
        own = self._addresses[4 * node - 4 :][:4]
        controller, self.address, self.secure_address, self.mutual_address = own
        self.certificate = self.folder / "broker.pem"
        self.client_certificate = self.folder / "client.pem"
        self.client_key = self.folder / "client.key"
        self.process = self.admin = None
        self._java = ["java", f"-Xmx{heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", _jars()]
        self._properties = self.folder / "server.properties"
        self._properties.write_text(self._configuration(controller) + settings)
        make_certificate("broker", self.certificate, self.folder / "broker.key")
        make_certificate("client", self.client_certificate, self.client_key)
        both = (self.folder / "broker.key").read_text() + self.certificate.read_text()
        (self.folder / "keystore.pem").write_text(both)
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
        self.launch()
        self.wait_to_answer()

    def launch(self):
        with (self.folder / "broker.log").open("ab") as log:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def wait_to_answer(self):
        def answers():
            assert self.process.poll() is None, (self.folder / "broker.log").read_text()[-3000:]
            with suppress(errors.KafkaError, OSError):
                socket.create_connection(self.address.split(":")).close()
                return KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=5000)

        self.admin = eventually(answers, "the broker to start")

    def kill(self):
        if self.admin:
            self.admin.close()
            self.admin = None
        if self.process:
            self.process.kill()
            self.process.wait()

    def _configuration(self, controller):
        clients = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        clients += f",SSL://{self.mutual_address}"
        voters = ",".join(f"{n}@{at}" for n, at in enumerate(self._addresses[::4], 1))
        users = " ".join(f'user_{user}="{password}"' for user, password in PASSWORDS.items())
        login, security = "listener.name.sasl_ssl", "org.apache.kafka.common.security"
        return f"""
process.roles=broker,controller
node.id={self.node}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
listeners={clients},CONTROLLER://{controller}
advertised.listeners={clients}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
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
ssl.keystore.location={self.folder / "keystore.pem"}
ssl.keystore.type=PEM
listener.name.ssl.ssl.client.auth=required
listener.name.ssl.ssl.truststore.location={self.client_certificate}
listener.name.ssl.ssl.truststore.type=PEM
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
{login}.plain.sasl.jaas.config={security}.plain.PlainLoginModule required {users};
{login}.scram-sha-256.sasl.jaas.config={security}.scram.ScramLoginModule required;
{login}.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin;User:CN=client
"""


class Cluster(_Kafka):
    """Three nodes. Kafka's own default of one replica is left for topics that name no number."""

    _SETTINGS = """
offsets.topic.replication.factor=3
min.insync.replicas=2
auto.leader.rebalance.enable=false
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
"""

    def __init__(self, folder):
        ports, self.nodes = free_ports(12), {}
        for node in (1, 2, 3):
            (own := folder / str(node)).mkdir()
            self.nodes[node] = Broker(own, "256m", node, ports, self._SETTINGS)
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        try:
            for step in (Broker.launch, Broker.wait_to_answer, self._wait_to_know_all):
                for node in self.nodes.values():
                    step(node)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            node.kill()

    def _wait_to_know_all(self, node):
        """A client that connected before the others had registered could not reach them."""
        cluster = node.admin._manager.cluster

        def knows_all():
            cluster.request_update()
            return len(cluster.brokers()) == len(self.nodes)

        eventually(knows_all, "all brokers")

    @property
    def admin(self):
        return next(node.admin for node in self.nodes.values() if node.admin)

    def topic(self, stem="in", partitions=1):
        name = self.name(stem)
        self.admin.create_topics({name: {"num_partitions": partitions, "replication_factor": 3}})
        self.wait_for_replicas(name)
        return name

    def partitions(self, topic):
        with suppress(errors.KafkaError):
            found = self.admin.describe_topics([topic])[0]["partitions"]
            return sorted(found, key=lambda part: part["partition_index"])
        return []

    def wait_for_replicas(self, *topics):
        def in_sync(topic):
            return {len(part["isr_nodes"]) for part in self.partitions(topic)} == {3}

        eventually(lambda: all(map(in_sync, topics)), "three replicas in sync")

    def leader(self, topic):
        """The node that leads the first partition."""
        return self.nodes[eventually(lambda: self.partitions(topic), "metadata")[0]["leader_id"]]


def make_certificate(name, certificate, key):
    """A self-signed one, for loopback."""
    kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
    _run("openssl", "req", "-x509", *kind, *subject, "-out", certificate, "-keyout", key)


@cache
def _jars():
    pom = Path(__file__).with_name("broker-pom.xml")
    with TemporaryDirectory() as folder:
        found = Path(folder, "classpath")
        _run(
            "mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", f"-Dmdep.outputFile={found}"
        )
        return found.read_text()


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed: {done.stdout[-2000:]}{done.stderr[-2000:]}"
