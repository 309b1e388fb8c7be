"""The sliding window, and when it is due to be rescored."""

import math

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, widened
from streamod.settings.detection import DEFAULT_WINDOW, MAX_WINDOW, Detection

# The first snapshot is taken at this many records.
WARM_UP = 64
# A pause in the stream, or a false timestamp, cannot shrink a window of some duration below this.
_FEWEST = 256


class Window(Struct):
    """The rows of the last snapshot, then those that have come since, then spare room."""

    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    clock: Floats = field(default_factory=lambda: np.empty(0))
    # What the window's owner notes about each row.
    marks: Floats = field(default_factory=lambda: np.empty((0, 0)))
    length: int = 0
    settled: int = 0
    # Rows ever added, and the count and the time at which the next rescoring is due.
    total: int = 0
    due_total: int = WARM_UP
    due_time: float = math.inf

    def until_due(self, clock: Floats) -> int:
        """How many of these rows come before the next rescoring."""
        count = min(len(clock), self.due_total - self.total)
        if self.due_time < math.inf:
            return min(count, int(clock.searchsorted(self.due_time)) + 1)
        return count

    def due(self) -> bool:
        return self.total >= self.due_total or self.clock[self.length - 1] >= self.due_time

    def make_room(self, rows: int, width: int, marks: int) -> None:
        if self.length + rows > len(self.clock):
            needed = self.length + max(rows, min(self.due_total - self.total, self.length))
            self.values = _resized(self.values, self.length, needed)
            self.clock = _resized(self.clock, self.length, needed)
            self.marks = widened(_resized(self.marks, self.length, needed), marks)
        if width > self.values.shape[1]:
            self.values = widened(self.values, width)

    def add(self, values: Floats, clock: Floats, marks: Floats) -> None:
        self.make_room(len(values), values.shape[1], marks.shape[1])
        rows = slice(self.length, self.length + len(values))
        self.values[rows], self.clock[rows], self.marks[rows] = values, clock, marks
        self.length += len(values)
        self.total += len(values)

    def slide(self, settings: Detection) -> None:
        """Drop the rows that have grown too old, and set the next rescoring."""
        now = float(self.clock[self.length - 1])
        records, seconds = settings.window_span
        if seconds and not math.isnan(now):
            young = int((self.clock[: self.length] > now - seconds).sum())
            records = min(max(young, _FEWEST, settings.neighbors + 1), MAX_WINDOW)
        kept = min(self.length, records or DEFAULT_WINDOW)
        for array in (self.values, self.clock, self.marks):
            array[:kept] = array[self.length - kept : self.length]
        self.length = self.settled = kept

        records, seconds = settings.slide_span
        self.due_time = math.inf
        if seconds and not math.isnan(now):
            self.due_time = (now // seconds + 1) * seconds
            records = MAX_WINDOW
        records = records or DEFAULT_WINDOW // 4
        # A young window, or one whose clock has stopped, is also rescored each time it doubles.
        growing = kept == self.total or self.due_time < math.inf
        self.due_total = (self.total // records + 1) * records
        if growing:
            self.due_total = min(
                self.due_total, self.total + max(kept, _FEWEST * (kept < self.total))
            )

    def fill(self, settings: Detection) -> float:
        records, seconds = settings.window_span
        if seconds and self.length and not math.isnan(self.clock[0]):
            return min(float(self.clock[self.length - 1] - self.clock[0]) / seconds, 1.0)
        return min(self.length / (records or DEFAULT_WINDOW), 1.0)


def _resized(array: Floats, used: int, length: int) -> Floats:
    resized = np.full((length, *array.shape[1:]), np.nan)
    resized[:used] = array[:used]
    return resized
