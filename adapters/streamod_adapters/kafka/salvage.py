"""Carries the client over a batch that it cannot unpack, where it would raise at every poll.

A header's name may be any bytes to a broker, but must be UTF-8 to kafka-python. Such a batch is
read again without its headers. A batch that is really damaged gives a `Lost` for each message.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint


class Lost(NamedTuple):
    """Stands in for a message. Having no value, it leaves the fast path as a tombstone does."""

    offset: int
    why: str
    value: None = None


class _Message(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None


class _Batches:
    """A fetch's batches, with the bytes of the one that the client is at."""

    def __init__(self, records: Any) -> None:
        self._records = records
        self.current: Any = None

    def next_batch(self) -> Any:
        self.current = self._records._next_slice
        return self._records.next_batch()

    def following(self) -> Any:
        return _if_sound(self._records._next_slice)


class Salvaging(Fetcher.PartitionRecords):  # type: ignore[misc]
    """One partition's part of a fetch."""

    next_fetch_offset: int

    def _unpack_records(self, part: Any, records: Any, *deserializers: Any) -> Iterator[Any]:
        batches = _Batches(records)
        while self:
            try:
                yield from super()._unpack_records(part, batches, *deserializers)
            except Exception:  # Each codec has errors of its own.
                start = max(self.fetch_offset, self.next_fetch_offset)
                if batch := _if_sound(batches.current):
                    if not batch.is_control_batch:
                        yield from self._advancing(_without_headers(batch, start))
                    self.next_fetch_offset = max(start, batch.next_offset)
                elif offsets := _offsets_of_damaged(batches.current, batches.following(), start):
                    why = "its batch fails its checksum, so the broker's copy is damaged"
                    yield from self._advancing(Lost(offset, why) for offset in offsets)
                    # Where the next batch begins, and which transactions are open, is in doubt.
                    self.drain()

    def _advancing(self, messages: Iterator[_Message | Lost]) -> Iterator[_Message | Lost]:
        for message in messages:
            self.next_fetch_offset = message.offset + 1
            yield message


def _if_sound(data: Any) -> Any:
    """The batch in these bytes, if they pass their checksum."""
    if data is None or len(data) < DefaultRecordBatch.HEADER_STRUCT.size:
        return None
    batch = DefaultRecordBatch(data)
    return batch if batch.magic == 2 and batch.validate_crc() else None


def _offsets_of_damaged(data: Any, following: Any, start: int) -> range:
    first = max(start, int.from_bytes(data[:8], signed=True))
    if following is None:
        # Its own count may be what is damaged. The broker will say what holds the next offset.
        return range(first, first + 1)
    end = following.base_offset
    if len(data) >= DefaultRecordBatch.HEADER_STRUCT.size:
        # Compaction may have left a long gap after it.
        claimed = DefaultRecordBatch(data).next_offset
        end = claimed if first < claimed < end else end
    return range(first, end)


def _without_headers(batch: Any, start: int) -> Iterator[_Message | Lost]:
    try:
        batch._maybe_uncompress()
        data, at = batch._buffer, batch._pos
        for _ in range(batch.records_count):
            length, at = decode_varint(data, at)
            message = _read_message(data[at : at + length], batch.base_offset)
            at += length
            if message.offset >= start:
                start = message.offset + 1
                yield message
    except Exception as error:
        why = f"its batch cannot be unpacked ({error})"
        yield from (Lost(n, why) for n in range(max(start, batch.base_offset), batch.next_offset))


def _read_message(data: bytearray, base_offset: int) -> _Message:
    _, at = decode_varint(data, 1)  # The time, after a byte of flags.
    delta, at = decode_varint(data, at)
    key, at = _read_bytes(data, at)
    return _Message(base_offset + delta, key, _read_bytes(data, at)[0])


def _read_bytes(data: bytearray, at: int) -> tuple[bytes | None, int]:
    size, at = decode_varint(data, at)
    if at + size > len(data):
        raise ValueError("a message is cut short")
    return (None, at) if size < 0 else (bytes(data[at : at + size]), at + size)
