"""Snapshots in a compacted topic."""

import random
from contextlib import ExitStack, closing

import pytest

from streamod.errors import StreamodError, UsageError
from streamod.settings import make_settings
from streamod_adapters.kafka.clients import Clients
from streamod_adapters.kafka.store import TopicStore
from streamod_adapters.kafka.topics import Topics
from support.broker import eventually

pytestmark = pytest.mark.kafka
PART = ("logs", 3)


@pytest.fixture
def store(broker):
    clients = Clients(make_settings(kafka=broker.address, topic="logs"))
    with closing(Topics(clients)) as topics, ExitStack() as stack:

        def make(topic, group="a/group"):
            made = TopicStore(clients, group, topics.for_state(topic))
            return stack.enter_context(closing(made))

        yield make


def live_keys(broker, topic):
    latest = {record.key: record.value for record in broker.read(topic)}
    return [key for key, value in latest.items() if value is not None]


def test_snapshot_past_the_message_limit_comes_back_to_its_own_group_alone(broker, store):
    topic, large = broker.name("state"), random.Random(0).randbytes(3_000_000)
    first = store(topic)
    assert first.load(PART) is None
    first.save(PART, large)
    second = store(topic)
    assert second.load(PART) == large
    assert second.load(("logs", 4)) is None
    assert store(topic, group="a").load(PART) is None


def test_former_owner_cannot_replace_its_successors_snapshot(broker, store):
    topic = broker.name("state")
    former, successor = store(topic), store(topic)
    former.load(PART)
    former.save(PART, b"former")
    assert successor.load(PART) == b"former"
    successor.save(PART, b"successor")
    for _ in range(3):
        former.save(PART, b"late")
    third = store(topic)
    assert third.load(PART) == b"successor"
    third.save(PART, b"third")
    assert len(live_keys(broker, topic)) == 3


def test_half_written_snapshot_is_ignored_and_then_deleted(broker, store, monkeypatch):
    topic = broker.topic("state", cleanup_policy="compact", max_message_bytes=2000)
    dying = store(topic)
    dying.load(PART)
    dying.save(PART, b"whole")
    send = dying._send

    def die_at_the_third_chunk(letters):
        if letters[0].key.endswith(b"/2"):
            raise SystemExit
        return send(letters)

    monkeypatch.setattr(dying, "_send", die_at_the_third_chunk)
    with pytest.raises(SystemExit):
        dying.save(PART, bytes(5000))
    successor = store(topic)
    assert successor.load(PART) == b"whole"
    successor.save(PART, b"next")
    assert len(live_keys(broker, topic)) == 3


def test_compaction_keeps_the_newest_snapshot_and_frees_the_rest(broker, store):
    eager = {"segment_ms": 100, "min_cleanable_dirty_ratio": 0, "delete_retention_ms": 100}
    topic = broker.topic("state", partitions=2, cleanup_policy="compact", **eager)
    owner, other = store(topic), store(topic)
    owner.load(PART)
    owner.save(PART, b"old")
    owner.save(PART, b"new")
    old = next(record for record in broker.read(topic) if record.partition == 1).key
    other.load(("other", 0))

    def compacted():
        other.save(("other", 0), b"closes the segment")
        return not any(record.key == old and record.value for record in broker.read(topic))

    eventually(compacted, "compaction")
    assert store(topic).load(PART) == b"new"


def test_missing_chunk_is_an_error_and_not_a_fresh_start(broker, store):
    topic = broker.topic("state", partitions=2, cleanup_policy="compact")
    owner = store(topic)
    owner.load(PART)
    owner.save(PART, b"state")
    done = next(record for record in broker.read(topic) if record.key.endswith(b"/done"))
    broker.write(topic, [done.value.replace(b'"chunks":1', b'"chunks":2')], keys=[done.key])
    with pytest.raises(StreamodError, match="chunks are missing"):
        store(topic).load(PART)


def test_topic_whose_messages_expire_is_refused(broker, store):
    with pytest.raises(UsageError, match="policy=delete"):
        store(broker.topic("state"))
