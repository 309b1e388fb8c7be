"""Three brokers, of which one at a time dies."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import pytest
from kafka import TopicPartition, errors

from support.broker import PATIENCE, Cluster, eventually
from support.copies import readings

pytestmark = pytest.mark.kafka
STATE, OFFSETS = "streamod-state", "__consumer_offsets"


@pytest.fixture(scope="module")
def broker(tools, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def test_leader_that_moves_between_live_brokers_is_no_outage(broker, deploy):
    topic = broker.topic()
    # The client then hears of the move only if it asks.
    deployment = deploy(topic, "--kafka-option", "metadata_max_age_ms=600000")
    copy = deployment.start()
    broker.write(topic, readings(100))
    deployment.wait_to_commit(100)
    first, *others = broker.partitions(topic)[0]["replica_nodes"]
    broker.admin.alter_partition_reassignments({TopicPartition(topic, 0): [*others, first]})

    def moved():
        with suppress(errors.KafkaError):
            broker.admin.elect_leaders(0, {topic: [0]})
        return broker.leader(topic).node != first

    eventually(moved, "another leader")
    # Longer than streamod waits before it reports an outage.
    time.sleep(6)
    broker.write(topic, readings(100))
    deployment.wait_to_commit(200)
    copy.stop()
    assert "not answering" not in copy.said()


def test_leaders_of_the_input_the_index_and_the_group_die_in_turn(broker, deploy):
    topic, enough, written = broker.topic(partitions=2), Event(), [0]
    messages = [readings(60_000, seed) for seed in (0, 1)]

    def feed():
        with broker.producer(reconnect_backoff_max_ms=500) as producer:
            while not enough.wait(0.2) and written[0] < 120_000:
                sent = [
                    producer.send(topic, message, partition=partition)
                    for partition in (0, 1)
                    for message in messages[partition][written[0] // 2 :][:100]
                ]
                for future in sent:
                    future.get(PATIENCE)
                written[0] += len(sent)

    def go_on():
        troubled.wait_to_commit(written[0] + 1000)

    troubled, calm = deploy(topic), deploy(topic)
    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(feed)
        try:
            copies = [troubled.start(), troubled.start()]
            eventually(lambda: len(broker.members(troubled.group)) == 2, "two members")
            go_on()
            assert {len(part["replica_nodes"]) for part in broker.partitions(STATE)} == {3}
            for led in (topic, STATE, OFFSETS):
                broker.wait_for_replicas(topic, STATE, OFFSETS, troubled.alerts_topic)
                victim = broker.leader(led)
                victim.kill()
                if led == STATE:
                    # The other copy must then read the index from its new leader.
                    copies.pop().kill()
                go_on()
                if led != OFFSETS:
                    victim.start()
        finally:
            enough.set()
        feeding.result()
    troubled.wait_to_commit(written[0])
    copies[0].stop()
    # This one has to start, and to create its state topic, with a broker away.
    calm.run_through(written[0], "--state-topic", broker.name("state"))
    assert len(calm.alerts()) >= 10
    assert troubled.alerts() == calm.alerts()
