"""Records split by key, and the keys' share of memory."""

from collections.abc import Iterator

import numpy as np

from streamod.arrays import Texts
from streamod.features.rows import Rows
from streamod.keys.series import Series

# Memory is checked at every multiple of this many records, so a replay evicts the same keys.
EPOCH = 65_536
# The rest of `--memory` is for the program and the batch in hand.
_KEYS_SHARE = 0.5


def split_by_key(rows: Rows, keys: Texts | None) -> Iterator[tuple[str | None, Rows]]:
    """Each key's rows in order, and the keys in the order of their first rows."""
    if keys is None:
        yield None, rows
        return
    listed = keys.tolist()
    numbers = {key: number for number, key in enumerate(dict.fromkeys(listed))}
    numbered = np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed))
    ordered = rows[np.argsort(numbered, kind="stable")]
    start = 0
    for key, end in zip(numbers, np.bincount(numbered).cumsum().tolist(), strict=True):
        yield key, ordered[start:end]
        start = end


def evict(series: dict[str | None, Series], seq: int, width: int, megabytes: int) -> int:
    """Drop keys until the rest fit, and return how many went.

    The first to go are those that have been silent longest for how much they have sent. So a
    flood of one-off keys cannot push out a busy one, and a key that was busy once still ages.
    """
    sizes = {key: one.size(width) for key, one in series.items()}
    excess, before = sum(sizes.values()) - int(_KEYS_SHARE * megabytes * 2**20), len(series)
    if excess <= 0:
        return 0

    def idleness(key: str | None) -> float:
        return float((seq - series[key].last_seq + EPOCH) / series[key].count ** 0.5)

    for key in sorted(series, key=idleness, reverse=True)[:-1]:
        if excess <= 0:
            break
        excess -= sizes[key]
        del series[key]
    return before - len(series)
