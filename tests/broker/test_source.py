"""What is read from a topic, and what becomes of it."""

import json
import signal
from contextlib import ExitStack, closing
from functools import partial

import pytest
from kafka import TopicPartition

from streamod.daemon.ports import Assigned
from streamod.settings import make_settings
from streamod_adapters.kafka import connect
from streamod_adapters.kafka.clients import Clients
from streamod_adapters.kafka.group import Group
from streamod_adapters.prometheus.questions import Questions
from support.broker import eventually
from support.copies import readings
from support.delivery import Collector, run_files
from support.topics import reading

pytestmark = pytest.mark.kafka
SPIKE = b'{"kb": 40, "ms": 7777}'
HEALTHY = readings(1000)


def test_each_codec_gives_the_scores_that_a_file_gives(broker, tmp_path):
    topic, messages = broker.topic(), readings(5000)
    for number, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        broker.write(topic, messages[number * 1000 :][:1000], compression_type=codec)
    with reading(broker, topic) as sink:
        sink.until(lambda: len(sink.scores) == 5000)
    (tmp_path / "in").write_bytes(b"\n".join(messages))
    assert sink.scores == run_files(tmp_path / "in").scores


def test_several_topics_in_several_formats_and_alerts_say_where(broker):
    rows = [*map(json.loads, HEALTHY), json.loads(SPIKE)]
    forms = {
        broker.topic(partitions=2): [*HEALTHY, SPIKE],
        broker.topic(partitions=2): [b"kb,ms", *(b"%a,%a" % (r["kb"], r["ms"]) for r in rows)],
        broker.topic(partitions=2): [b"kb=%a ms=%a" % (r["kb"], r["ms"]) for r in rows],
        broker.topic(partitions=2): [
            *(b"served request %d" % number for number in range(3000)),
            b"FATAL out of memory, killing worker 7777",
        ],
    }
    for topic, messages in forms.items():
        broker.write(topic, messages, partition=1)

    def places():
        spikes = [one for one in sink.all("incidents") if "7777" in one.record]
        return {(one.topic, one.partition, one.offset) for one in spikes}

    with reading(broker, list(forms)) as sink:
        sink.until(lambda: len(places()) == len(forms))
    assert places() == {(topic, 1, len(messages) - 1) for topic, messages in forms.items()}


def test_message_key_is_the_key(broker):
    topic = broker.topic()
    large = [b'{"kb": 40, "ms": %d}' % (7700 + number % 150) for number in range(1000)]
    messages = [message for pair in zip(HEALTHY, large, strict=True) for message in pair]
    broker.write(topic, [*messages, SPIKE, SPIKE], keys=[b"web", b"batch"] * 1001)
    with reading(broker, topic, key="@key", emit="outliers") as sink:
        sink.until(lambda: len(sink.scores) == 2002)
        (known,) = Questions(sink.daemon).key("web").streams
    assert (known.topic, known.partition, known.records) == (topic, 0, 1001)
    assert [one.key for one in sink.all("outliers") if "7777" in one.record] == ["web"]


def test_latest_is_pinned_at_once_and_an_added_partition_is_read_whole(broker):
    topic, group = broker.topic(), broker.name("group")
    broker.write(topic, HEALTHY[:100])
    with reading(broker, topic, start="latest", group=group) as sink:
        sink.until(lambda: sink.daemon.status.ready)
    assert sink.records == 0
    broker.write(topic, HEALTHY[:7])
    with reading(
        broker, topic, None, ["metadata_max_age_ms=1000"], start="latest", group=group
    ) as sink:
        sink.until(lambda: sink.records == 7)
        broker.admin.create_partitions({topic: 2})
        broker.admin.wait_for_topics([topic])
        broker.write(topic, HEALTHY[:20], partition=1)
        sink.until(lambda: sink.records == 27)


def test_partition_added_while_no_copy_ran_is_read_whole(broker):
    topic, group = broker.topic(), broker.name("group")
    broker.write(topic, HEALTHY[:100])
    with reading(broker, topic, start="latest", group=group) as sink:
        sink.until(lambda: sink.daemon.status.ready)
    broker.admin.create_partitions({topic: 2})
    broker.admin.wait_for_topics([topic])
    broker.write(topic, HEALTHY[:20], partition=1)
    with reading(broker, topic, start="latest", group=group) as sink:
        sink.until(lambda: broker.committed(group) == 120)
    assert sink.records == 20


def test_commit_from_a_past_generation_starts_no_partition(broker):
    """The store's fencing rests on this."""
    topic, group = broker.topic(), broker.name("group")
    settings = make_settings(
        kafka=broker.address, topic=topic, group=group, kafka_option=["heartbeat_interval_ms=9000"]
    )
    with closing(Group(Clients(settings), settings, {(topic, 0)})) as member:
        member.join()
        term = eventually(lambda: member.term, "a term")
        member._consumer._coordinator._generation.generation_id -= 1
        member.commit(term, (topic, 0), 7)
        eventually(lambda: term.over, "the refusal")
    assert (term.starts, broker.committed(group)) == ({}, 0)


def test_snapshot_outlives_the_groups_offsets(broker):
    topic, group = broker.topic(), broker.name("group")
    broker.write(topic, HEALTHY[:10])
    with reading(broker, topic, group=group) as sink:
        sink.until(lambda: sink.records == 10)
    eventually(lambda: not broker.members(group), "an empty group")
    broker.admin.delete_groups([group])
    assert not broker.committed(group)
    broker.write(topic, HEALTHY[:7])
    with reading(broker, topic, group=group, start="latest") as sink:
        sink.until(lambda: broker.committed(group) == 17)
    assert sink.records == 7


def test_each_copy_is_told_of_all_partitions_and_of_added_ones(broker):
    topics, group = [broker.topic(partitions=3), broker.topic()], broker.name("group")
    told = {}

    def join(stack, *options):
        options = ["heartbeat_interval_ms=200", *options]
        settings = make_settings(
            kafka=broker.address, topic=topics, group=group, kafka_option=options
        )
        source, _, store = connect(settings)
        store.close()
        told[stack.enter_context(closing(source))] = []

    def settled(partitions):
        for source in told:
            if events := source.poll(0.01, False):
                told[source] = [one.streams for one in events if isinstance(one, Assigned)]
        return all(told.values()) and sum(map(len, told.values())) == partitions

    with ExitStack() as stack:
        join(stack, "metadata_max_age_ms=500")
        eventually(lambda: settled(4), "one copy")
        # This one would not hear of new partitions by itself.
        join(stack, "metadata_max_age_ms=600000")
        for partitions in (4, 6):
            eventually(partial(settled, partitions), "two copies")
            assert {streams for one in told.values() for streams in one} == {partitions}
            if partitions == 4:
                broker.admin.create_partitions({topics[1]: 3})


def test_tombstones_and_poison_stop_nothing_and_poison_becomes_dead_letters(broker):
    topic, dead = broker.topic(), broker.topic("dead", max_message_bytes=20_000)
    broken, large = b'{"kb": \xff\xfe', b'{"kb": ' + b"x" * 100_000
    broker.write(topic, [*HEALTHY, None, broken, b"", large, SPIKE, None])
    group = broker.name("group")
    with reading(broker, topic, group=group, dead_letter_topic=dead) as sink:
        sink.until(lambda: broker.committed(group) == 1006)
    assert sink.all("incidents")[-1].offset == 1004
    whole, cut = broker.read(dead)
    assert (whole.key, whole.value) == (f"{topic}/0/1001".encode(), broken)
    assert dict(whole.headers)["streamod.offset"] == b"1001"
    assert "streamod.truncated" not in dict(whole.headers)
    assert large.startswith(cut.value) and "streamod.truncated" in dict(cut.headers)


@pytest.mark.parametrize("count", [3, 40], ids=["small batches", "large batches"])
def test_aborted_transactions_are_not_read_and_their_markers_are_not_lag(broker, count):
    topic = broker.topic()
    with broker.producer(transactional_id=broker.name("writer"), linger_ms=1000) as producer:
        producer.init_transactions()
        for messages, end in ((HEALTHY[: count + 2], "abort"), (HEALTHY[:count], "commit")):
            producer.begin_transaction()
            for message in messages:
                producer.send(topic, message)
            producer.flush()
            getattr(producer, f"{end}_transaction")()
    with reading(broker, topic) as sink:
        sink.until(lambda: sink.records and sink.daemon.status.lag == {(topic, 0): 0})
    assert sink.records == count


def test_open_transaction_is_not_lag_and_is_read_once_committed(broker):
    topic = broker.topic()
    broker.write(topic, HEALTHY[:3])
    with broker.producer(transactional_id=broker.name("writer")) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, HEALTHY[0]).get(60)
        with reading(broker, topic) as sink:
            sink.until(lambda: sink.records == 3 and sink.daemon.status.lag == {(topic, 0): 0})
            producer.commit_transaction()
            sink.until(lambda: sink.records == 4)
    assert sink.records == 4


def test_messages_that_expired_unread_are_reported(broker, caplog):
    topic, group = broker.topic(), broker.name("group")
    broker.write(topic, HEALTHY[:10])
    with reading(broker, topic, group=group) as sink:
        sink.until(lambda: sink.records == 10)
    broker.write(topic, HEALTHY[:90])
    broker.admin.delete_records({TopicPartition(topic, 0): 60})
    with reading(broker, topic, group=group) as sink:
        sink.until(lambda: sink.records == 40)
    assert f"{topic}-0 no longer has offset 10" in caplog.text


def make_anew(broker, topic, partitions=1):
    broker.admin.delete_topics([topic])
    eventually(lambda: topic not in broker.admin.list_topics(), "the topic to go")
    broker.admin.create_topics({topic: {"num_partitions": partitions}})
    broker.admin.wait_for_topics([topic])


def test_topic_that_was_made_anew_while_no_copy_ran_is_read_from_its_start(broker, caplog):
    topic, group = broker.topic(partitions=3), broker.name("group")
    with reading(broker, topic, group=group, start="latest") as sink:
        sink.until(lambda: sink.daemon.status.ready)
        for partition in (0, 1):
            broker.write(topic, HEALTHY[:200], partition)
        sink.until(lambda: sink.records == 400)
    make_anew(broker, topic, partitions=4)
    # Longer than before, shorter, idle before, and added.
    for partition, count in enumerate([280, 30, 4, 1]):
        broker.write(topic, HEALTHY[:count], partition)
    with reading(broker, topic, group=group, start="latest") as sink:
        sink.until(lambda: sink.records >= 315 and broker.committed(group) == 315)
    assert sink.records == 315
    with reading(broker, topic, group=group) as sink:
        sink.until(lambda: sink.outcomes)
    assert sink.records == 0
    assert caplog.text.count(f"{topic} was deleted and made again") == 3


@pytest.mark.parametrize("count", [30, 280])
def test_topic_that_is_made_anew_under_a_running_copy_is_read_from_its_start(broker, caplog, count):
    topic, group = broker.topic(), broker.name("group")
    broker.write(topic, HEALTHY[:200])
    with reading(broker, topic, None, ["metadata_max_age_ms=1000"], group=group) as sink:
        sink.until(lambda: sink.records == 200)
        sink.is_full = True
        since = sink.daemon.status.last_turn
        sink.until(lambda: sink.daemon.status.last_turn > since + 0.2)
        make_anew(broker, topic)
        broker.write(topic, HEALTHY[:count])
        sink.is_full = False
        sink.until(lambda: sink.records >= 200 + count)
    assert f"{topic} was deleted and made again" in caplog.text


def test_full_sink_pauses_reading_and_keeps_the_partition(broker):
    topic, group, sink = broker.topic(), broker.name("group"), Collector()
    sink.is_full = True
    broker.write(topic, HEALTHY)
    patience = ["max_poll_interval_ms=3000", "session_timeout_ms=3000"]

    with reading(broker, topic, sink, patience, group=group):
        sink.until(lambda: sink.daemon.status.lag == {(topic, 0): 1000})
        before, since = broker.members(group), sink.daemon.status.last_turn
        sink.until(lambda: sink.daemon.status.last_turn > since + 4)
        assert (len(before), broker.members(group), sink.outcomes) == (1, before, [])
        sink.is_full = False
        sink.until(lambda: sink.records == 1000)


def test_nothing_is_committed_until_the_sinks_confirm(broker):
    topic, group, sink = broker.topic(), broker.name("group"), Collector()
    sink.delivering.clear()
    broker.write(topic, HEALTHY)
    with reading(broker, topic, sink, group=group):
        sink.until(lambda: sink.records == 1000)
        since = sink.daemon.status.last_turn
        sink.until(lambda: sink.daemon.status.last_turn > since + 1)
        assert (broker.committed(group), sink.daemon.status.last_checkpoint) == (0, None)
        sink.delivering.set()
        sink.until(lambda: broker.committed(group) == 1000)


def test_firing_incidents_move_with_their_partition(broker):
    topic, group = broker.topic(partitions=2), broker.name("group")
    for partition in (0, 1):
        broker.write(topic, [*HEALTHY, SPIKE], partition)
    with reading(broker, topic, group=group, checkpoint=3600) as first:
        first.until(lambda: len(first.all("incidents")) == 2)
        with reading(broker, topic, group=group) as second:
            second.until(lambda: second.daemon.status.ready and second.adopted)
    assert second.adopted[0] in first.released
    assert second.adopted[0] in first.all("incidents")
    assert second.records == 0


def test_broker_that_hangs_is_not_taken_for_a_silent_topic(broker, caplog):
    with reading(broker, broker.topic()) as sink:
        # On an empty topic, each outcome is the pipeline being told of quiet.
        sink.until(lambda: sink.outcomes)
        broker.process.send_signal(signal.SIGSTOP)
        try:
            sink.until(lambda: "is not answering" in caplog.text and not sink.daemon.status.ready)
            told, since = len(sink.outcomes), sink.daemon.status.last_turn
            sink.until(lambda: sink.daemon.status.last_turn > since + 0.5)
            assert len(sink.outcomes) == told
        finally:
            broker.process.send_signal(signal.SIGCONT)
        sink.until(lambda: len(sink.outcomes) > told and sink.daemon.status.ready)
