"""One field of categories: values not seen before, and values at an unusual share."""

import math
from itertools import repeat

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Flags, Floats, Texts, present
from streamod.judges.judgement import Finding
from streamod.judges.novelty import BENIGN, FieldNovelty, severity
from streamod.judges.parts import Hit, Notes
from streamod.judges.shares import Shares
from streamod.outcome import Reason

MAX_VALUES = 512
# A longer value is known by its start.
_LONGEST = 200
# A new value is an outlier if its chance, times the values known, is below one in this many.
_RARITY = math.log(200)
_ABSENT, _UNKNOWN = -1, -2


class Category(Struct):
    # Each value's place in `shares`.
    ids: dict[str, int] = {}
    seen: int = 0
    # Values that `thin` has dropped. A field that has had many is never surprised by one more.
    dropped: int = 0
    novelty: FieldNovelty = field(default_factory=FieldNovelty)
    shares: Shares = field(default_factory=Shares)

    def update(self, name: str, texts: Texts, clock: Floats, notes: Notes) -> Flags:
        """Returns which records lack the field."""
        values, learn = texts.tolist(), notes.learn
        ids = np.fromiter(map(self.ids.get, values, repeat(_UNKNOWN)), np.int64, len(values))
        absent = ids < 0
        if absent.any():
            absent = ~present(texts)
            unknown = np.flatnonzero((ids < 0) & ~absent)
            if len(self.ids) == MAX_VALUES:
                # Only a long value, which is known by its start, can still be found.
                lengths = np.fromiter(map(len, texts[unknown]), np.int64, len(unknown))
                ids[unknown], unknown = _ABSENT, unknown[lengths > _LONGEST]
            before = self.seen + np.cumsum(~absent)[unknown] - 1
            for row, seen in zip(unknown.tolist(), before.tolist(), strict=True):
                value = values[row][:_LONGEST]
                if value not in self.ids and len(self.ids) < MAX_VALUES:
                    self._meet(name, value, row, seen, notes)
                ids[row] = self.ids.get(value, _ABSENT)
            if learn and len(self.ids) == MAX_VALUES:
                notes.folded["categories"] += int(((ids < 0) & ~absent).sum())
        if learn:
            self.seen += len(ids) - int(np.count_nonzero(absent))
        for shift in self.shares.update(ids, clock, len(self.ids), notes.caution, learn):
            value = list(self.ids)[shift.id]
            notes.hits.extend(shift.hits(f"{name}={value}", severity(name, value) > BENIGN))
        return absent

    def thin(self) -> None:
        """Make room for new values, if it is running out."""
        if len(self.ids) > MAX_VALUES * 3 // 4:
            values = list(self.ids)
            kept = self.shares.thin(len(values), MAX_VALUES // 2)
            self.ids = {values[old]: new for new, old in enumerate(kept)}
            self.dropped += len(values) - len(kept)

    def size(self) -> int:
        return 600 + 400 * len(self.ids)

    def _meet(self, name: str, value: str, row: int, seen: int, notes: Notes) -> None:
        weight = severity(name, value)
        surprise = self.novelty.surprise(seen, notes.seen + row, weight, notes.learn)
        surprise -= math.log(len(self.ids) + self.dropped or 1)
        score = surprise * weight / (_RARITY * notes.caution)
        if score > 1:
            constant = len(self.ids) == 1 and 2 * seen > notes.seen + row
            usual = next(iter(self.ids)) if constant else None
            finding = Finding([Reason(name, value, usual, "new")], subject=f"{name}={value}")
            notes.hits.append(Hit(row, score, finding))
        if notes.learn:
            self.ids[value] = len(self.ids)
