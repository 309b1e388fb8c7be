"""One key's records: its own fields, its warm-up and its judges."""

import math

import numpy as np
from msgspec import Struct, structs

from streamod.arrays import only_columns, widened
from streamod.features.rows import Rows, join_rows
from streamod.judges.panel import Judges

# Waiting rows are joined once they are in more parts than this.
_MAX_PARTS = 4
# What a key, one such part and a waiting record cost beside their texts and numbers.
_KEY_BYTES, _PART_BYTES, _WAITING_BYTES = 1024, 1280, 160


class Series(Struct):
    first_seq: int
    last_seq: int = 0
    count: int = 0
    # The number fields that it has had. Keys often have few of a stream's, and hold only those.
    names: list[str] = []
    # The records held until there are enough to judge. Then there are judges.
    waiting: list[Rows] = []
    waiting_bytes: int = 0
    judges: Judges | None = None

    def new_fields(self, rows: Rows, names: list[str]) -> list[tuple[int, str]]:
        """The stream's number fields that these rows bring, each after its first row."""
        if len(self.names) == len(names):
            return []
        if not self.names and not math.isnan(sum(rows.numbers[0].tolist())):
            return [(0, name) for name in names]
        present, known = rows.numbers == rows.numbers, set(self.names)
        new = [at for at in present.any(axis=0).nonzero()[0].tolist() if names[at] not in known]
        firsts = present[:, new].argmax(axis=0).tolist() if new else []
        return [(row, names[at]) for row, at in sorted(zip(firsts, new, strict=True))]

    def narrow(self, rows: Rows, names: list[str], places: dict[str, int]) -> Rows:
        """Take on the rows' new fields, and give them this key's columns for the stream's."""
        self.names += [name for _, name in self.new_fields(rows, names)]
        if self.names == names:
            return rows
        own = rows.numbers.take(np.array([places[name] for name in self.names], int), axis=1)
        return structs.replace(rows, numbers=own)

    def hold(self, rows: Rows, most: int) -> Rows:
        """Keep the first so many rows until the warm-up ends, and return them."""
        held = rows.detached(most)
        self.waiting.append(held)
        if len(self.waiting) > _MAX_PARTS:
            self.waiting = [join_rows(self.waiting)]
        # A record's messages and categories are held beside its text.
        self.waiting_bytes += sum(2 * len(text) + _WAITING_BYTES for text in held.raw)
        return held

    def wake(self, window_limit: int) -> Rows:
        """End the warm-up, and return the rows that have waited."""
        rows = join_rows(self.waiting)
        rows.numbers = widened(rows.numbers, len(self.names))
        self.waiting, self.judges = [], Judges()
        for detector in self.judges.detectors():
            detector.window.limit = window_limit
        return rows

    def forget(self, gone: set[str]) -> None:
        """Drop the fields of these names."""
        kept = [column for column, name in enumerate(self.names) if name not in gone]
        for rows in self.waiting:
            rows.numbers = only_columns(rows.numbers, kept)
            rows.categories = {n: texts for n, texts in rows.categories.items() if n not in gone}
        if self.judges:
            if len(kept) < len(self.names):
                self.judges.numbers.detector.keep_columns(kept)
            self.judges.events.forget(kept, gone)
        self.names = [self.names[column] for column in kept]

    def size(self) -> int:
        """Roughly the bytes held. It follows from the records alone, and so do evictions."""
        if self.judges:
            return _KEY_BYTES + self.judges.size(len(self.names))
        parts = min(self.count, _MAX_PARTS) * _PART_BYTES
        return _KEY_BYTES + parts + self.waiting_bytes + 8 * len(self.names) * self.count
