"""A whole sliding window for each key, and when it is due to be rescored."""

from collections.abc import Iterator

import numpy as np

from streamod.arrays import Floats, Indices, Ints
from streamod.detectors.protocol import Batch, Scope
from streamod.outcome import Ranked, Rescoring
from streamod.settings.detection import DEFAULT_WINDOW, MAX_WINDOW, Span
from streamod.storage.tables import PAGE, WHOLE, Row, row_type

FIRST_RESCORING = 64
# No pause in the stream or false timestamp shrinks a window below this.
_FEWEST_KEPT = 256
_DEFAULT_TOP = 10
# A window's columns: these three, then the values. A suspect may yet get a late finding.
_TIME, _SEQ, _SUSPECT, _VALUES = range(4)

# A block has a row of the values' labels, the rows of the last rescoring, and those since.
_WINDOW = row_type(
    page="i8",
    pages="i8",
    width="i8",
    length="i8",
    settled="i8",
    # Rows ever added, and the count and the time at which the next rescoring is due.
    total="i8",
    due_total="i8",
    due_time="f8",
    # The number of the last record that was rescored.
    settled_seq="i8",
    timed="?",
)


class Windows:
    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self.keys = scope, scope.keys.optional_table(name, _WINDOW)
        self._arena = scope.keys.arena(f"{name}.blocks", self.keys)

    def labels(self, slot: int) -> Indices:
        return self._table(slot)[0, _VALUES:].astype(np.int32)

    def settled(self, slot: int) -> tuple[Ints, Floats]:
        """The numbers and the values of the records of the last rescoring."""
        rows = self._table(slot)[1 : 1 + self.keys.rows["settled"][slot]]
        return rows[:, _SEQ].astype(np.int64), rows[:, _VALUES:]

    def suspects(self, slot: int) -> Floats:
        """1 for each row that is one. It may be changed right after `add` or `slide`."""
        return self._table(slot)[1 : 1 + self.keys.rows["length"][slot], _SUSPECT]

    def times(self, slot: int) -> Floats:
        """Each row's seconds by the key's clock."""
        return self._table(slot)[1 : 1 + self.keys.rows["length"][slot], _TIME]

    def until_due(self, slot: int) -> int:
        key = self.keys.rows[slot]
        return int((key["due_total"] or FIRST_RESCORING) - key["total"])

    def slides(self, batch: Batch, rows: Ints, slot: int) -> Iterator[tuple[Ints, bool]]:
        """A key's rows in runs, each with whether a rescoring is due once it has been added."""
        self._scope.keys.use(self.keys)
        while len(rows):
            due_time = self.keys.rows["due_time"][slot] or np.inf
            timely = int(_times(batch, rows).searchsorted(due_time)) + 1
            count = min(self.until_due(slot), timely)
            yield rows[:count], count <= len(rows)
            rows = rows[count:]

    def add(self, batch: Batch, rows: Ints, slot: int, labels: Indices, values: Floats) -> None:
        """The window gains a column for each of these labels that it lacks."""
        key, known = self.keys.rows[slot], self.labels(slot).tolist()
        known += [label for label in labels.tolist() if label not in known]
        start = 1 + int(key["length"])
        stop = start + len(rows)
        if len(known) > key["width"] or stop > len(self._table(slot)):
            old = self._table(slot)[:start].copy()
            key["width"] = len(known)
            self._arena.allocate(key, _rounded_up(8 * (_VALUES + len(known)) * stop))
            table = self._table(slot)
            table[:start] = np.nan
            table[: len(old), : old.shape[1]], table[0, _VALUES:] = old, known
        new = self._table(slot)[start:stop]
        new[:] = np.nan
        new[:, _TIME], new[:, _SEQ] = _times(batch, rows), batch.rows.seqs[rows]
        new[:, _SUSPECT] = 0
        new[:, [_VALUES + known.index(label) for label in labels.tolist()]] = values
        pages = key["page"] + np.array([start, stop]) * new.strides[0] // PAGE
        self._arena.marks[pages[0] : pages[1] + 1] = WHOLE
        key["length"], key["total"] = key["length"] + len(rows), key["total"] + len(rows)
        key["changed"] = WHOLE

    def slide(self, slot: int, timed: bool) -> None:
        """Drop the rows that have grown too old, and set the next rescoring."""
        key, settings = self.keys.rows[slot], self._scope.settings
        window, slide = self._spans(timed)
        rows = self._table(slot)[1 : 1 + key["length"]]
        records, now = window.records or MAX_WINDOW, rows[-1, _TIME]
        if window.seconds:
            young = int(np.count_nonzero(rows[:, _TIME] > now - window.seconds))
            records = min(max(young, _FEWEST_KEPT, settings.neighbor_count + 1), MAX_WINDOW)
        key["settled_seq"], key["timed"] = rows[-1, _SEQ], timed
        key["length"] = key["settled"] = kept = min(len(rows), records)
        rows[:kept] = rows[len(rows) - kept :]
        self._arena.block(key, writing=True)
        records = slide.records or MAX_WINDOW
        key["due_total"] = (key["total"] // records + 1) * records
        key["due_time"] = (now // slide.seconds + 1) * slide.seconds if slide.seconds else 0
        # A young window, or one whose clock has stopped, is also rescored each time it doubles.
        if kept == key["total"] or slide.seconds:
            key["due_total"] = min(key["due_total"], key["total"] + kept)

    def ranking(self, slot: int, factors: Floats, scores: Floats) -> Rescoring:
        """The strangest of the settled records. One whose factor is NaN was pruned."""
        seqs, scored = self.settled(slot)[0], np.flatnonzero(~np.isnan(factors))
        order = scored[np.argsort(-scores[scored], kind="stable")]
        top = [
            Ranked(int(seqs[row]), float(factors[row]), float(scores[row]))
            for row in order[: self._scope.settings.top or _DEFAULT_TOP]
        ]
        return Rescoring(int(seqs[-1]), self._scope.keys.key_of(slot), top)

    def _table(self, slot: int) -> Floats:
        key: Row = self.keys.rows[slot]
        cells, width = self._arena.block(key).view(np.float64), _VALUES + key["width"]
        if not len(cells):
            return np.empty((1, width))
        return cells[: len(cells) // width * width].reshape(-1, width)

    def _spans(self, timed: bool) -> tuple[Span, Span]:
        """The window and the slide in force. Without a clock, a duration counts as unset."""
        settings = self._scope.settings
        window, slide = (
            span if span and (timed or span.records) else None
            for span in (settings.window_span, settings.slide_span)
        )
        records, seconds = window = window or Span(DEFAULT_WINDOW, None)
        return window, slide or Span(records and max(records // 4, 1), seconds and seconds / 4)


def by_key(slots: Indices, rows: Ints) -> Iterator[tuple[int, Ints]]:
    """Each key's slot, and those of the rows that are its own."""
    rows = rows[np.argsort(slots[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(slots[rows])) + 1) if len(rows) else ():
        yield int(slots[own[0]]), own


def _rounded_up(size: int) -> int:
    """To one of a fixed set of sizes, so that the memory in use depends on no cut of a batch."""
    step = max(1 << max(size.bit_length() - 3, 0), PAGE)
    return -(-size // step) * step


def _times(batch: Batch, rows: Ints) -> Floats:
    times: Floats = batch.moments["now"][rows]
    return times
