"""The latest records, so that an incident's chart can begin before the incident did."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from streamod.arrays import Flags, Floats, Ints
from streamod.outcome import Judged
from streamod.report.times import Clock
from streamod.series.rows import Rows

BYTES = 128 << 20
# What a block costs when empty, a record beside its fields, and a text beside its characters.
_BLOCK_BYTES, _RECORD_BYTES, _TEXT_BYTES = 2048, 48, 64


class Block(Struct):
    """Records as `Judged` has them, with their scores but without their text."""

    rows: Rows
    # Each key's hash, which is far quicker to compare than the key.
    owners: Ints
    scores: Floats
    names: list[str]
    values: Floats
    counting: Flags
    bands: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Ints) -> "Block":
        tables = self.values[rows], self.counting[rows], self.bands[rows]
        return Block(self.rows[rows], self.owners[rows], self.scores[rows], self.names, *tables)

    def of(self, owner: int) -> "Block":
        return self[np.flatnonzero(self.owners == owner)]

    def field(self, name: str, table: np.ndarray) -> Floats:
        """A field's column of one of its tables."""
        if name in self.names:
            return table[:, self.names.index(name)]
        return np.full((len(self), *table.shape[2:]), np.nan)

    def size(self) -> int:
        size = _BLOCK_BYTES + _RECORD_BYTES * len(self) + 4 * self.values.nbytes + self.values.size
        for texts in (self.rows.messages, *self.rows.categories.values()):
            if texts is not None:
                size += _TEXT_BYTES * len(texts) + sum(map(len, filter(None, texts.tolist())))
        return size


class RecentRecords:
    """When it is full, its reader takes what it needs, and the older half is dropped."""

    def __init__(self) -> None:
        self._clock = Clock()
        self._blocks: deque[tuple[Block, int]] = deque()
        self._bytes = 0

    @property
    def full(self) -> bool:
        return self._bytes > BYTES

    def add(self, judged: Judged, scores: Floats) -> Block:
        times = self._clock.read(judged.rows.times)
        rows = structs.replace(judged.rows, times=times, secrets={}, raw=(), garbled={})
        keys = [None] * len(rows) if judged.keys is None else judged.keys.tolist()
        owners = np.fromiter(map(hash, keys), np.int64, len(rows))
        tables = judged.values, judged.counting, judged.bands
        block = Block(rows, owners, scores, judged.names, *tables)
        self._blocks.append((block, block.size()))
        self._bytes += self._blocks[-1][1]
        return block

    def trim(self) -> None:
        while self._bytes > BYTES // 2 and len(self._blocks) > 1:
            self._bytes -= self._blocks.popleft()[1]

    def between(self, after: float, until: float) -> Iterator[Block]:
        """The records that follow one seq, up to and with another."""
        for block, _ in self._blocks:
            seqs = block.rows.seqs
            if seqs[-1] > after and seqs[0] <= until and after < until:
                yield block[slice(*seqs.searchsorted([after, until], "right").tolist())]

    def backwards(self, until: float) -> Iterator[Block]:
        """The records up to and with that seq, from the latest block to the oldest."""
        for block, _ in reversed(self._blocks):
            if block.rows.seqs[0] <= until:
                yield block[: int(block.rows.seqs.searchsorted(until, "right"))]
