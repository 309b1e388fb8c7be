"""For each key, an even sample of the records in its window.

A sample is a table of singles: a row of labels, a row of the fields' origins, and then a ring of
records less those origins. Two more columns hold a suspect's number and its time.
"""

import numpy as np

from streamod.arrays import Floats, Indices, Singles
from streamod.compiled import inlined
from streamod.detectors import joint
from streamod.detectors.protocol import Batch, Numbers
from streamod.detectors.reference import SAMPLE
from streamod.storage.tables import PAGE, WHOLE, Arena, Masks, Row, touch_block

_HEAD, _EXTRA = 2, 2

FIELDS = {
    # The ring's length, the rows ever put into it, and the share of records that are.
    "room": "i8",
    "kept": "i8",
    "share": "f8",
    # The stream's record before the key's first. Suspects are numbered from it.
    "seq": "i8",
    # The next row that is due a second look.
    "reviewed": "i8",
    "counters": "i8",
}


def begin(key: Row, batch: Batch, row: int) -> Singles:
    """An empty sample with the fields of this record."""
    moment, labels = batch.moments[row], joint.labels_of(batch.numbers, row)
    origins = np.nan_to_num(batch.numbers.values[row, batch.numbers.columns[labels]])
    sample = np.zeros((_HEAD, len(labels) + _EXTRA), np.float32)
    sample[:, :-_EXTRA] = labels.view(np.float32), origins.clip(-1e30, 1e30).astype(np.float32)
    key["width"], key["began"], key["seq"] = len(labels), moment["now"], moment["seq"] - 1
    return sample


def read(arena: Arena, key: Row) -> Singles:
    """A copy, with its records from the oldest on."""
    count, width = min(key["kept"], key["room"]), key["width"] + _EXTRA
    table = arena.block(key).view(np.float32)[: (_HEAD + count) * width].reshape(-1, width)
    oldest = _HEAD + key["kept"] % max(count, 1)
    return np.concatenate([table[:_HEAD], table[oldest:], table[_HEAD:oldest]])


def values_of(sample: Singles) -> Singles:
    return sample[_HEAD:, :-_EXTRA].copy()


def write(arena: Arena, key: Row, sample: Singles, window: int) -> None:
    """Store it with room for the next slide."""
    key["room"] = min(len(sample) - _HEAD + key["slide"], SAMPLE, window)
    key["share"] = min(SAMPLE / min(window, key["count"] + key["slide"]), 1)
    sample = np.concatenate([sample[:_HEAD], sample[_HEAD:][-key["room"] :]])
    if (size := sample[0].nbytes * (_HEAD + key["room"])) > PAGE * key["pages"]:
        arena.allocate(key, size)
    arena.block(key, writing=True).view(np.float32)[: sample.size] = sample.ravel()
    key["kept"], key["changed"] = len(sample) - _HEAD, WHOLE


@inlined
def start_of(key: Row, row: int) -> int:
    """Where a row of the key's table lies among the arena's singles."""
    return int(key.page * (PAGE // 4) + row * (key.width + _EXTRA))


@inlined
def keep(
    key: Row,
    singles: Singles,
    integers: Indices,
    marks: Masks,
    values: Floats,
    seq: int,
    now: float,
) -> None:
    """`seq` is 0 unless the record is a suspect. `singles` and `integers` are the same memory."""
    at = start_of(key, _HEAD + key.kept % key.room)
    for field in range(key.width):
        singles[at + field] = values[field]
    integers[at + key.width] = min(max(seq - key.seq, 0), 2**31 - 1)
    singles[at + key.width + 1] = now - key.began
    touch_block(marks, 4 * at, 4 * (at + key.width + _EXTRA))
    key.kept += 1


@inlined
def next_suspect(
    key: Row, singles: Singles, integers: Indices, values: Floats
) -> tuple[int, float]:
    """Write the values of the next that is due a second look. Returns its `seq` or 0, and when."""
    while key.reviewed < min(key.kept, key.room):
        at = start_of(key, _HEAD + key.reviewed)
        key.reviewed += 1
        if integers[at + key.width]:
            for field in range(key.width):
                values[field] = singles[at + field]
            return key.seq + integers[at + key.width], key.began + singles[at + key.width + 1]
    key.reviewed = SAMPLE
    return 0, 0.0


@inlined
def clear_suspects(key: Row, integers: Indices, marks: Masks, start: int, stop: int) -> None:
    for row in range(_HEAD + start, _HEAD + stop):
        at = start_of(key, row) + key.width
        integers[at] = 0
        touch_block(marks, 4 * at, 4 * at + 4)


@inlined
def has_new_counters(key: Row, numbers: Numbers, row: int) -> bool:
    """A counter's totals are not to be compared with its increases."""
    before, key.counters = key.counters, 0
    for column in range(len(numbers.labels)):
        key.counters += numbers.counting[row, column]
    return bool(key.counters != before)
