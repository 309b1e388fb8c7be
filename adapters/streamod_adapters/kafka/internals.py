"""All that streamod uses of kafka-python beyond its public API. Check it at each upgrade."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from streamod_adapters.kafka.batches import Lost, Message, if_sound, lost_in, messages_in

# For fewer messages than this, the client's own way of unpacking a batch is quicker.
_LARGE_BATCH = 8


class _ConnectionErrors(logging.Handler):
    """The client raises a mere timeout when it cannot connect. Only its log gets the cause."""

    def __init__(self) -> None:
        super().__init__()
        self.recent: deque[Exception] = deque(maxlen=50)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("kafka.net"):
            self.recent.extend(arg for arg in record.args or () if isinstance(arg, Exception))


connection_errors = _ConnectionErrors()
# The client logs every retry, and its whole configuration with the password.
_client_log = logging.getLogger("kafka")
_client_log.setLevel(logging.WARNING)
_client_log.propagate = False
_client_log.addHandler(connection_errors)


def refresh_metadata(consumer: Any, timeout_ms: int) -> None:
    """Learn of new partitions and leaders, if a broker answers in time.

    The client's `end_offsets` does not do so by itself when a broker says that it leads no more.
    The public `topics` does, but fetches every topic and has no time-out.
    """
    update, deadline = consumer._cluster.request_update(), time.monotonic() + timeout_ms / 1000
    while not update.is_done and time.monotonic() < deadline:
        time.sleep(0.002)


def topic_id(consumer: Any, topic: str) -> str | None:
    """The id in the metadata that this consumer fetches by. Kafka before 2.8 has none."""
    found = consumer._cluster.topic_id(topic)
    return str(found) if found else None


def advertised_addresses(admin: Any) -> list[str]:
    """The public `describe_cluster` asks one of these, which is no use when none answers."""
    return [f"{broker.host}:{broker.port}" for broker in admin._manager.cluster.brokers()]


def close_producer(producer: Any) -> None:
    """Drop what is unsent. The client's own close raises if there is any."""
    try:
        producer.close(timeout=0)
    except errors.KafkaTimeoutError:
        producer._sender.force_close()
        producer._closed = True


class Membership:
    """Joins a group without the consumer's `poll`.

    That can drop a join that ends between two calls, and runs its listeners where nothing can be
    committed.
    """

    def __init__(self, consumer: Any) -> None:
        self._coordinator = consumer._coordinator

    @property
    def must_rejoin(self) -> bool:
        return bool(self._coordinator.need_rejoin())

    @property
    def in_touch(self) -> bool:
        return not self._coordinator.coordinator_unknown()

    def begin_join(self) -> None:
        self._coordinator.request_rejoin()

    def await_join(self, timeout_ms: int) -> bool:
        return bool(self._coordinator.ensure_active_group(timeout_ms=timeout_ms))

    def keep_alive(self) -> None:
        self._coordinator.poll_heartbeat()


def unpack_batches_here(consumer: Any) -> None:
    """Unpack a consumer's large batches, and those on which it would raise at every poll.

    The client still checks their checksums, and leaves out aborted transactions.
    """
    consumer._fetcher.PartitionRecords = _Unpacking


class _Unopened(DefaultRecordBatch):  # type: ignore[misc]
    """Gives the client one empty record in place of all of its messages."""

    def __iter__(self) -> Iterator[Any]:
        yield DefaultRecord(0, self.base_offset - 1, 0, 0, None, None, [])


class _Batches:
    """A fetch's batches, with the bytes of the one that the client is at."""

    def __init__(self, records: Any) -> None:
        self._records = records
        self.current: Any = None
        self.unopened = False

    def next_batch(self) -> Any:
        self.current = self._records._next_slice
        batch = self._records.next_batch()
        self.unopened = (
            isinstance(batch, DefaultRecordBatch)
            and batch.records_count >= _LARGE_BATCH
            and not batch.is_control_batch
        )
        return _Unopened(self.current) if self.unopened else batch

    def following(self) -> Any:
        return if_sound(self._records._next_slice)


class _Unpacking(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition's part of a fetch."""

    next_fetch_offset: int

    def _unpack_records(self, part: Any, records: Any, *deserializers: Any) -> Iterator[Any]:
        batches = _Batches(records)
        while self:
            try:
                for record in super()._unpack_records(part, batches, *deserializers):
                    if batches.unopened:
                        start = max(self.fetch_offset, self.next_fetch_offset)
                        yield from self._advancing(messages_in(batches.current, start))
                    else:
                        yield record
            except Exception:  # Each codec has errors of its own.
                start = max(self.fetch_offset, self.next_fetch_offset)
                if batch := if_sound(batches.current):
                    if not batch.is_control_batch:
                        yield from self._advancing(messages_in(batches.current, start))
                    self.next_fetch_offset = max(start, batch.next_offset)
                elif lost := lost_in(batches.current, batches.following(), start):
                    yield from self._advancing(lost)
                    # Where the next batch begins, and which transactions are open, is in doubt.
                    self.drain()

    def _advancing(self, messages: Iterable[Message | Lost]) -> Iterator[Message | Lost]:
        for message in messages:
            self.next_fetch_offset = message.offset + 1
            yield message
