"""Keeps the process within `--memory`.

Sizes follow from the records alone, and so do the records after which they are checked. So a
replay drops the same keys.
"""

import ctypes
import gc
from contextlib import suppress
from functools import cache

import numpy as np

from streamod.arrays import Ints, Texts, present
from streamod.parsing.records import Records
from streamod.series.labels import Labels
from streamod.series.slots import Keys
from streamod.storage.tables import Table

_MEGABYTE = 2**20
# What is learnt gets at most this share of `--memory`. The rest is for the batch and a checkpoint.
KEYS_SHARE = 0.7
# The program's own size, with the compiler of a first run.
_PROGRAM = 355 * _MEGABYTE
# What is learnt may take this much even where the program leaves less.
_LEAST = 64 * _MEGABYTE
# Any value may begin a series, and so may the numbers inside a long one.
_A_VALUE, _A_BYTE = 5500, 100
# Memory is checked once it may have grown by what is left, but not for less than this.
_LEAST_GROWTH = 7 * _MEGABYTE
_SILENCE = 65_536


def budget(megabytes: int, streams: int) -> int:
    """The bytes that each of so many streams may learn."""
    whole = megabytes * _MEGABYTE
    return int(min(KEYS_SHARE * whole, max(whole - _PROGRAM, _LEAST)) / streams)


def most_growth(records: Records, keys: Texts | None) -> Ints:
    """For each record, the most bytes that it and those before it can add to a model."""
    values = np.zeros(len(records), np.int32)
    # Without a key there is one series for each field, and the fields are few.
    keyed = None if keys is None else present(keys)
    for column in records.columns.values():
        if keyed is not None:
            values += keyed & (column.numbers == column.numbers)
        if column.texts is not None:
            values += present(column.texts)
    return np.cumsum(_A_VALUE * values.astype(np.int64) + _A_BYTE * records.sizes)


def check(keys: Keys, labels: Labels, clocks: Table, seq: int, budget: int) -> tuple[int, int]:
    """Make a model fit. Returns the keys dropped, and how much it may grow until the next check."""
    keys.compact()
    if labels.are_too_many():
        keys.release_labels(labels.tighten())
    dropped, size = 0, keys.size() + labels.size()
    if size > _LEAST:
        _tidy_heap()
    if size > budget:
        # Some room is left, so that keys are not dropped at every check.
        dropped = _evict(keys, clocks, seq, budget - budget // 20 - labels.size())
        if keys.size() + labels.size() > max(budget, _LEAST):
            # One key is left, and its own templates and values are too much.
            keys.release_labels(labels.tighten())
        size = keys.size() + labels.size()
    return dropped, max(min(budget - size + budget // 32, budget // 3), _LEAST_GROWTH)


def _evict(keys: Keys, clocks: Table, seq: int, budget: int) -> int:
    """Drop keys until the rest fit. Returns how many.

    Those go first that have been silent longest for how much they have sent. So a flood of one-off
    keys cannot push out a busy one, and one that was busy still ages.
    """
    before = len(keys)
    while len(keys) > 1 and (excess := keys.size() - budget) > 0:
        own = clocks.rows[: len(keys)]
        idleness = (seq - own["last_seq"] + _SILENCE) / np.sqrt(own["records"])
        count = min(int(excess / keys.size() * len(keys)) + 1, len(keys) - 1)
        keys.release(np.argsort(-idleness, kind="stable")[:count])
    return before - len(keys)


@cache
def _tidy_heap() -> None:
    """Give back what compiling left behind, and keep large arrays off the heap from now on.

    glibc would put those of up to 32 MB there, and each that grows leaves a hole.
    """
    gc.collect()
    m_trim_threshold, m_mmap_threshold = -1, -3
    with suppress(AttributeError, OSError, TypeError):
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        libc.mallopt(m_mmap_threshold, 3 * _MEGABYTE)
        libc.mallopt(m_trim_threshold, 16 * _MEGABYTE)
