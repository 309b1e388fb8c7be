"""A map from hashes to small numbers that kernels can read."""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Ints
from streamod.compiled import inlined, kernel

ABSENT = -1


class Table(Struct):
    """Open addressing, at most half full. Each row is a hash and its number."""

    rows: Ints = field(default_factory=lambda: np.full((16, 2), ABSENT))
    count: int = 0

    def get(self, key: int) -> int:
        return int(self.rows[place(self.rows, key), 1])

    def put(self, key: int, value: int) -> None:
        row = place(self.rows, key)
        self.count += int(self.rows[row, 1] == ABSENT)
        self.rows[row] = key, value
        if 2 * self.count > len(self.rows):
            used = self.rows[self.rows[:, 1] != ABSENT].tolist()
            self.rows = np.full((2 * len(self.rows), 2), ABSENT)
            for entry in used:
                self.rows[place(self.rows, entry[0])] = entry


@kernel
def place(rows: Ints, key: int) -> int:
    """The row that holds `key`, or the free one where it belongs."""
    mask = len(rows) - 1
    row = (key >> 32) & mask
    while rows[row, 1] != ABSENT and rows[row, 0] != key:
        row = (row + 1) & mask
    return row


@inlined
def mixed(digest: int, value: int) -> int:
    """`digest` with one more value in it. Only unsigned products may wrap around."""
    product = np.uint64(digest ^ value) * np.uint64(0x2545F4914F6CDD1D)
    return int(np.int64(product ^ (product >> np.uint64(29))))
