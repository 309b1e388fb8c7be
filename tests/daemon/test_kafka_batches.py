"""Batches are unpacked as kafka-python would, and no bytes can make that fail."""

import random

import pytest
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from streamod_adapters.kafka.batches import Lost, Message, messages_in

SIZES = [None, 0, 1, 63, 64, 200, 9000]


def packed(codec, count=50):
    """Its offsets have gaps, as after compaction."""
    noise = random.Random(codec)
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**24)
    for at in range(count):
        key, value = (
            None if size is None else bytes([at]) * size for size in noise.choices(SIZES, k=2)
        )
        builder.append(3 * at, noise.randrange(2**42), key, value, [("trace", b"x")] * (at % 3))
    return bytes(builder.build())


@pytest.mark.parametrize("start", [0, 31])
@pytest.mark.parametrize("codec", range(5), ids=["none", "gzip", "snappy", "lz4", "zstd"])
def test_messages_are_those_that_the_client_finds(codec, start):
    batch = DefaultRecordBatch(data := packed(codec))
    assert batch.compression_type == codec
    expected = [Message(one.offset, one.key, one.value) for one in batch if one.offset >= start]
    assert messages_in(data, start) == expected


def test_a_batch_that_is_cut_anywhere_accounts_for_its_last_offset():
    whole = messages_in(data := packed(0, count=6), 0)
    for length in range(DefaultRecordBatch.HEADER_STRUCT.size, len(data), 7):
        found = messages_in(data[:length], 0)
        kept = [one for one in found if isinstance(one, Message)]
        assert kept == whole[: len(kept)]
        assert isinstance(found[-1], Lost) and found[-1].offset == whole[-1].offset


def test_random_bytes_give_nothing_from_outside_the_batch():
    head, noise = packed(0)[: DefaultRecordBatch.HEADER_STRUCT.size], random.Random(0)
    for _ in range(2000):
        body = bytes(noise.choices([0, 1, 2, 4, 16, 40, 127, 128, 255], k=noise.randrange(60)))
        found = messages_in(head + body, 0)
        assert found
        for one in found:
            assert isinstance(one, Lost) or all(
                (part or b"") in body for part in (one.key, one.value)
            )
