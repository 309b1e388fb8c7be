"""A map from hashes to small numbers that kernels can read."""

import numpy as np

from streamod.arrays import Ints
from streamod.compiled import borrowing, inlined

ABSENT = -1


class Table:
    """Open addressing, at most half full. Each row is a hash and its number."""

    def __init__(self) -> None:
        self.rows, self._count = np.full((16, 2), ABSENT), 0

    def put(self, keys: list[int], values: list[int]) -> list[int]:
        """Returns the numbers that the keys had before."""
        if 2 * (self._count + len(keys)) > len(self.rows):
            used = self.rows[self.rows[:, 1] != ABSENT].T.copy()
            self.rows = np.full((2 << (len(used[0]) + len(keys)).bit_length(), 2), ABSENT)
            _swap(self.rows, used)
        entries = np.array([keys, values], np.int64)
        self._count += _swap(self.rows, entries)
        before: list[int] = entries[1].tolist()
        return before


@borrowing
def _swap(rows: Ints, entries: Ints) -> int:
    added = 0
    for at in range(entries.shape[1]):
        row = _place(rows, entries[0, at])
        rows[row, 0], rows[row, 1], entries[1, at] = entries[0, at], entries[1, at], rows[row, 1]
        added += entries[1, at] == ABSENT
    return added


@inlined
def look_up(rows: Ints, key: int) -> int:
    return int(rows[_place(rows, key), 1])


@inlined
def _place(rows: Ints, key: int) -> np.uint64:
    """The row that holds `key`, or the free one where it belongs."""
    mask = np.uint64(len(rows) - 1)
    row = np.uint64(key >> 32) & mask
    while rows[row, 1] != ABSENT and rows[row, 0] != key:
        row = (row + np.uint64(1)) & mask
    return row


@inlined
def mixed(digest: int, value: int) -> int:
    """`digest` with one more value in it. Only unsigned products may wrap around."""
    product = np.uint64(digest ^ value) * np.uint64(0x2545F4914F6CDD1D)
    return int(np.int64(product ^ (product >> np.uint64(29))))
