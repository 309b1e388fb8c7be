"""Which fields a stream has, and how each is read."""

import re
from fnmatch import fnmatchcase
from typing import cast

import numpy as np
from msgspec import Struct

from streamod.arrays import Flags, Texts, present
from streamod.errors import UsageError
from streamod.features.roles import Kind, infer
from streamod.features.rows import Rows
from streamod.parsing.limits import MAX_FIELDS
from streamod.parsing.records import Column, Records, as_texts
from streamod.secrets import hide, is_secret
from streamod.settings.detection import Detection
from streamod.units import is_duration, unit_of

NO_NUMBERS = "no field is read as a number, so there is nothing to score. The fields are: {}"
_DESCRIPTIONS = {
    "number": "as numbers",
    "counter": "as counters",
    "category": "as categories",
    "message": "as messages",
    "key": "as the key",
    "id": "left out as ids",
    "secret": "left out as secrets",
    "timestamp": "left out as timestamps",
    "ignored": "ignored",
}
# A note lists this many fields of a kind. Past so many fields, new ones get no note.
_LISTED, _ANNOUNCED = 40, 200
# At each multiple of so many records, the fields that none of them had are forgotten if there are
# so many. A few are kept, since a field as rare as `exception` is worth remembering.
EPOCH, _BURDEN = 65_536, 64
# This many number fields get a note on their first text.
_MIXED = 10


class Schema(Struct):
    kinds: dict[str, Kind] = {}
    number_names: list[str] = []
    # A sample such as "12ms" for each field that is written with a unit.
    spellings: dict[str, str] = {}
    # The number of the last record that had each field.
    last_seen: dict[str, int] = {}
    # Values of fields past MAX_FIELDS.
    folded: int = 0
    # The number fields that have been said to hold a text.
    mixed: list[str] = []

    def begin(self, records: Records, count: int, settings: Detection) -> list[str]:
        """Read the fields of a stream's first `count` records. Returns notes for the user."""
        columns = {name: column[:count] for name, column in records.columns.items()}
        names = [name for name, _ in self._unknown(columns)]
        for name in [*settings.fields, *filter(None, [settings.key])]:
            if name != "@key" and not any(_matches(seen, name) for seen in names):
                raise UsageError(f"no field is named {name!r}. The fields are: {_listed(names)}")
        for name in names[:MAX_FIELDS]:
            self._add(name, columns[name], settings)
        for name, (_, unit) in settings.min_changes.items():
            if unit not in ("", "%") and name in self.number_names:
                self._check_unit(name, unit)
        absent = [glob for glob in settings.ignore if not any(_matches(n, glob) for n in names)]
        named = settings.roles | settings.min_changes | settings.directions
        absent += [name for name in named if name not in names]
        warning = [f"no record so far has the field {_listed(absent)}"] if absent else []
        return [self.describe(list(self.kinds)), *warning]

    def arrange(
        self, records: Records, part: slice, first_seq: int, settings: Detection, notes: list[str]
    ) -> Rows:
        """Sort some records' fields by kind. A new field is read by its first value."""
        rows, columns = np.arange(len(records))[part], records.columns
        if len(rows) < len(records):
            columns = {name: column[part] for name, column in columns.items()}
        known = len(self.kinds)
        for name, row in self._unknown(columns):
            if len(self.kinds) < MAX_FIELDS:
                self._add(name, columns[name][row : row + 1], settings)
            else:
                self.folded += int(_present(columns[name]).sum())
        if known < min(len(self.kinds), _ANNOUNCED):
            notes.append(f"new {self.describe(list(self.kinds)[known:])}")
        # A new table, because a peek works on a shallow copy.
        self.last_seen = self.last_seen | {
            name: first_seq + row
            for name, column in columns.items()
            if name in self.kinds and (row := _last_present(column)) >= 0
        }
        numbers = np.empty((len(rows), len(self.number_names)))
        for index, name in enumerate(self.number_names):
            numbers[:, index] = columns[name].numbers if name in columns else np.nan
            if name in columns and columns[name].texts is not None:
                self._tell_of_text(name, columns[name], notes)
        return Rows(
            rows + (first_seq - rows[0]),
            records.positions[part],
            records.times[part],
            numbers,
            self._texts(columns, "category"),
            _as_one(list(self._texts(columns, "message").values())),
            {n: as_texts(c) for n, c in columns.items() if is_secret(n)},
            records.raw,
            rows,
        )

    def until_retiring(self, records: Records, seq: int) -> int:
        """How many records may follow this one before `retire` may have something to do."""
        few = len(self.kinds.keys() | records.columns.keys()) < _BURDEN
        return len(records) if few else EPOCH - seq % EPOCH

    def retire(self, seq: int) -> set[str]:
        """Forget the fields that are a burden after this record, and return them."""
        if seq % EPOCH:
            return set()
        gone = {name for name, last in self.last_seen.items() if last <= seq - EPOCH}
        if len(gone) < _BURDEN:
            return set()
        self.number_names = [name for name in self.number_names if name not in gone]
        self.kinds = {name: kind for name, kind in self.kinds.items() if name not in gone}
        self.spellings = {n: text for n, text in self.spellings.items() if n not in gone}
        self.last_seen = {n: last for n, last in self.last_seen.items() if n not in gone}
        return gone

    def describe(self, names: list[str]) -> str:
        parts = [
            f"{_listed(chosen)} {description}"
            for kind, description in _DESCRIPTIONS.items()
            if (chosen := [name for name in names if self.kinds[name] == kind])
        ]
        return f"fields: {'; '.join(parts) or 'none'}"

    def _check_unit(self, name: str, unit: str) -> None:
        own = unit_of(self.spellings.get(name, ""))[0].strip()
        if own in ("", "%"):
            raise UsageError(f"{name} has no unit, so give --min-change {name} a bare number")
        if is_duration(own) != is_duration(unit):
            raise UsageError(f"{name} is in {own}, so --min-change cannot be in {unit}")

    def _unknown(self, columns: dict[str, Column]) -> list[tuple[str, int]]:
        """New fields with their first rows, in an order that no cut of the batch can change."""
        found = []
        for name in columns.keys() - self.kinds.keys():
            if (filled := _present(columns[name])).any():
                found.append((name, int(filled.argmax())))
        return sorted(found, key=lambda item: (item[1], _natural(item[0])))

    def _add(self, name: str, sample: Column, settings: Detection) -> None:
        self.kinds[name] = kind = _kind(name, sample, settings)
        if kind in ("number", "counter"):
            self.number_names.append(name)
            if sample.texts is not None:
                spelt = sample.texts[~np.isnan(sample.numbers)]
                if spelling := next(filter(None, spelt), None):
                    self.spellings[name] = spelling

    def _tell_of_text(self, name: str, column: Column, notes: list[str]) -> None:
        if name in self.mixed or len(self.mixed) >= _MIXED or column.texts is None:
            return
        if text := next(filter(None, column.texts[np.isnan(column.numbers)]), None):
            # A new list, because a peek works on a shallow copy.
            self.mixed = [*self.mixed, name]
            shown = hide(text[:200])[:40]
            notes.append(f"{name} is read as a number, so a text like {shown!r} counts as absent")

    def _texts(self, columns: dict[str, Column], kind: Kind) -> dict[str, Texts]:
        return {
            name: as_texts(columns[name])
            for name, its_kind in self.kinds.items()
            if its_kind == kind and name in columns
        }


def _kind(name: str, sample: Column, settings: Detection) -> Kind:
    if name == settings.key:
        return "key"
    if any(_matches(name, pattern) for pattern in settings.ignore):
        return "ignored"
    if settings.fields and not any(_matches(name, pattern) for pattern in settings.fields):
        return "ignored"
    numeric = not np.isnan(sample.numbers).all()
    kind = infer(name, sample)
    if name in settings.roles:
        kind = cast(Kind, settings.roles[name])
    elif numeric and settings.scale == "none":
        kind = "number"
    elif name in settings.fields and kind in ("id", "secret", "timestamp"):
        kind = "number" if numeric else "category"
    # The papers' methods are defined on numbers alone.
    return "ignored" if settings.method != "auto" and kind in ("category", "message") else kind


def _present(column: Column) -> Flags:
    numeric: Flags = ~np.isnan(column.numbers)
    return numeric if column.texts is None else numeric | present(column.texts)


def _last_present(column: Column) -> int:
    """The last row with a value, or -1."""
    if column.numbers[-1] == column.numbers[-1] or (column.texts is not None and column.texts[-1]):
        return len(column.numbers) - 1
    return int(np.flatnonzero(_present(column)).max(initial=-1))


def _as_one(messages: list[Texts]) -> Texts | None:
    """A record's message fields, such as `msg` and `error`, as one message."""
    if len(messages) <= 1:
        return messages[0] if messages else None
    whole = messages[0].copy()
    for texts in messages[1:]:
        for row in np.flatnonzero(present(texts)):
            whole[row] = texts[row] if whole[row] is None else f"{whole[row]} {texts[row]}"
    return whole


def _matches(name: str, pattern: str) -> bool:
    """A name, a glob, or the object that a nested field belongs to."""
    return name == pattern or name.startswith(f"{pattern}.") or fnmatchcase(name, pattern)


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(8), name), name


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(name[:80] for name in names[:_LISTED]) + more
