"""A stream of any length as a fixed number of bins, each of which keeps its extremes."""

import numpy as np

from streamod.arrays import Floats, Ints

# The first two columns say where a bin lies. The values follow.
SEQ, CLOCK, FIRST_VALUE = range(3)


class Trace:
    """Neighbouring bins merge whenever room runs out. `most` must be even.

    >>> trace = Trace(4)
    >>> trace.add(np.arange(8), np.zeros(8), np.array([0, 1, 0, 0, 9, 0, 0, 2.0]))
    >>> trace.highs()
    array([1., 0., 9., 2.])
    """

    def __init__(self, most: int) -> None:
        self.records = 0
        self._most, self._per_bin = most, 1
        # [lowest, highest, total, count][bin, column], over the values that are present.
        self._table = _blank(most, FIRST_VALUE + 1)

    def add(self, seqs: Ints, clock: Floats, values: Floats) -> None:
        """`values` has one column or several, NaN where absent. Later calls may add columns."""
        if not len(seqs):
            return
        rows = np.column_stack([seqs, clock, values]).astype(float, copy=False)
        if (more := rows.shape[1] - self._table.shape[2]) > 0:
            self._table = np.concatenate([self._table, _blank(self._most, more)], axis=2)
        while self.records + len(rows) > self._most * self._per_bin:
            self._halve()
        bins = np.arange(self.records, self.records + len(rows)) // self._per_bin
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        present = ~np.isnan(rows)
        with np.errstate(all="ignore"):
            added = [
                np.fmin.reduceat(rows, starts),
                np.fmax.reduceat(rows, starts),
                np.add.reduceat(np.where(present, rows, 0), starts),
                np.add.reduceat(present, starts, dtype=float),
            ]
        part = self._table[:, bins[0] : bins[-1] + 1, : rows.shape[1]]
        part[:] = _merged(part, np.array(added))
        self.records += len(rows)

    def keep(self, values: list[int]) -> None:
        """Drop all but these columns of the values."""
        self._table = self._table[:, :, [SEQ, CLOCK, *(FIRST_VALUE + at for at in values)]]

    def lows(self, column: int = FIRST_VALUE) -> Floats:
        return self._used(0, column)

    def highs(self, column: int = FIRST_VALUE) -> Floats:
        return self._used(1, column)

    def totals(self, column: int = FIRST_VALUE) -> Floats:
        return self._used(2, column)

    def counts(self, column: int = FIRST_VALUE) -> Floats:
        return self._used(3, column)

    def _used(self, figure: int, column: int) -> Floats:
        return self._table[figure, : -(-self.records // self._per_bin), column]

    def _halve(self) -> None:
        halved = _merged(self._table[:, ::2], self._table[:, 1::2])
        self._table = np.concatenate([halved, _blank(*halved.shape[1:])], axis=1)
        self._per_bin *= 2


def _blank(bins: int, columns: int) -> Floats:
    table = np.zeros((4, bins, columns))
    table[:2] = np.nan
    return table


def _merged(one: Floats, other: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.array(
            [np.fmin(one[0], other[0]), np.fmax(one[1], other[1]), *one[2:] + other[2:]]
        )
