"""Takes the keys and values out of a Kafka record batch.

kafka-python decodes every field of every message in Python, which takes longer than judging it,
and it fails on a header's name that is not UTF-8. This passes over what streamod does not use.
A batch that is damaged gives a `Lost` for each message.
"""

from typing import Any, NamedTuple

import numpy as np
from kafka import codec
from kafka.record.default_records import DefaultRecordBatch
from msgspec import Struct

from streamod.arrays import Ints
from streamod.compiled import borrowing, inlined

_DECODERS = {
    DefaultRecordBatch.CODEC_NONE: bytes,
    DefaultRecordBatch.CODEC_GZIP: codec.gzip_decode,
    DefaultRecordBatch.CODEC_SNAPPY: codec.snappy_decode,
    DefaultRecordBatch.CODEC_LZ4: codec.lz4_decode,
    DefaultRecordBatch.CODEC_ZSTD: codec.zstd_decode,
}


class Lost(NamedTuple):
    """Stands in for a message. Having no value, it leaves the fast path as a tombstone does."""

    offset: int
    why: str
    value: None = None


class Message(Struct, gc=False):
    offset: int
    key: bytes | None
    value: bytes | None


def if_sound(data: Any) -> Any:
    """The batch in these bytes, if they pass their checksum."""
    if data is None or len(data) < DefaultRecordBatch.HEADER_STRUCT.size:
        return None
    batch = DefaultRecordBatch(data)
    return batch if batch.magic == 2 and batch.validate_crc() else None


def lost_in(data: Any, following: Any, start: int) -> list[Lost]:
    """The messages from `start` on, of a batch that fails its checksum."""
    why = "its batch fails its checksum, so the broker's copy is damaged"
    return [Lost(offset, why) for offset in _offsets_of_damaged(data, following, start)]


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


def messages_in(packed: Any, start: int) -> list[Message | Lost]:
    """Those from the offset `start` on, of a batch that passes its checksum."""
    batch = DefaultRecordBatch(packed)
    found: list[Message | Lost] = []
    try:
        if batch.compression_type not in _DECODERS:
            raise ValueError(f"unknown compression type: {batch.compression_type}")
        data = bytes(_DECODERS[batch.compression_type](bytes(packed[batch.HEADER_STRUCT.size :])))
        places = np.empty((min(batch.records_count, len(data)), 5), np.int64)
        count = _locate(np.frombuffer(data, np.uint8), places)
        wanted = places[:count][places[:count, 0] >= start - batch.base_offset]
        deltas, key_starts, key_ends, value_starts, value_ends = wanted.T
        keys, values = _cut(data, key_starts, key_ends), _cut(data, value_starts, value_ends)
        found += map(Message, (deltas + batch.base_offset).tolist(), keys, values)
        if count < batch.records_count:
            raise ValueError("a message is cut short")
    except Exception as error:  # Each codec has errors of its own.
        first = found[-1].offset + 1 if found else max(start, batch.base_offset)
        why = f"its batch cannot be unpacked ({error})"
        found += (Lost(offset, why) for offset in range(first, batch.next_offset))
    return found


def _cut(data: bytes, starts: Ints, ends: Ints) -> list[bytes | None]:
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    return [data[start:end] if end >= start else None for start, end in spans]


@borrowing
def _locate(data: np.ndarray, places: Ints) -> int:
    """Fill a row for each message: its offset in the batch, and its key's and value's ends.

    An absent key or value ends before it starts. Returns how many messages were whole.
    """
    at = 0
    for row in range(len(places)):
        length, at = _varint(data, at)
        if not 0 < length <= len(data) - at:
            return row
        end = at + length
        _, at = _varint(data, at + 1)  # The time, after a byte of flags.
        places[row, 0], at = _varint(data, at)
        for column in (1, 3):
            size, at = _varint(data, at)
            if at > end or size > end - at:
                return row
            places[row, column], places[row, column + 1] = at, at + max(size, -1)
            at += max(size, 0)
        at = end
    return len(places)


@inlined
def _varint(data: np.ndarray, at: int) -> tuple[int, int]:
    """A zigzag number and the place after it, which is past the data's end if it is cut short."""
    bits = 0
    for shift in range(0, 64, 7):
        if at >= len(data):
            break
        byte, at = int(np.int64(data[at])), at + 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (bits >> 1) ^ -(bits & 1), at
    return 0, len(data) + 1
