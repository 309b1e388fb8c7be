"""Numbers for what records are made of: fields, values of categories, and templates of messages.

All keys share them, so what is usual on one key is no news on another.
"""

from collections import Counter
from itertools import repeat
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Ints, Texts, present
from streamod.compiled import borrowing
from streamod.messages.severity import BENIGN, ERROR, WARNING, can_be_severe, is_level, severity
from streamod.messages.templates import MAX_TEMPLATES, RESERVED, Templates
from streamod.messages.tokens import MAX_NUMBERS
from streamod.series.rows import Rows
from streamod.storage.pools import Pools
from streamod.storage.slots import NONE, Slots
from streamod.storage.tables import WHOLE, Structs, row_type

# The values of one field, and of all fields. Severe ones pass the first until the next thinning.
MAX_VALUES, _MAX_IN_ALL = 512, 32_768
# Where memory is short, the limits on a field's values and on templates are halved up to so often.
_MOST_HALVINGS = 5
# A label's share and a template's numbers get series once a key has had it so often.
FOLLOWED = 8
# A longer value is known by its start.
_LONGEST = 200
MESSAGE = "message"
_NO_NUMBERS = np.zeros((0, MAX_NUMBERS, 4))
# For a field, `count` is its values in all, and `dropped` the distinct ones that were forgotten.
_LABEL = row_type(weight="f8", count="i8", last_seq="i8", dropped="i8")
_LIMITS = row_type(halvings="i8", tightened="?")


class First(NamedTuple):
    """The first record with a label."""

    row: int
    label: int
    field: int
    # The field's values before it, and how many of them were distinct.
    seen: int
    distinct: int
    # For a template, how many words' worth of it the stream had not shown.
    new_words: float = 0.0


class Marks(NamedTuple):
    """A batch's labels."""

    # [record, column]. The first column is for messages, and the others for `fields`.
    labels: Indices
    fields: list[int]
    # [record, field]. A value that a limit left without a label is still there.
    filled: Flags
    # For each record: how severe it is, and the column that says best what went wrong.
    severity: Floats
    subject: Indices
    # The numbers in each record's message, as `messages.tokens` gives them, or no rows.
    numbers: Floats
    firsts: list[First]


class Labels(Slots):
    """A template's label is odd. The others are even, and name a field or a field and a value."""

    def __init__(self, pools: Pools) -> None:
        super().__init__(pools)
        self.templates, self._names = Templates(pools), pools.texts("labels")
        self.figures = self.table("labels", _LABEL)
        self._limits = pools.table("labels.limits", _LIMITS, 1)
        # Values that a limit left out, by the limit's name.
        self.folded: Counter[str] = Counter()
        self._derive()

    def __len__(self) -> int:
        return len(self._names.ids) + len(self.templates)

    def size(self) -> int:
        # Not the tables' length, since which numbers are in use depends on where batches were cut.
        rows = 2 * max(len(self._names.ids), len(self.templates))
        own = rows * sum(table.rows.itemsize for table in self._tables)
        return own + self._names.size + self.templates.size()

    def field(self, name: str) -> int:
        return self._meet(2 * self._names.id_of(name), BENIGN)

    def know(self, name: str, value: str) -> None:
        """Take a category's value as seen before, if there is room."""
        if len(self._values.get(name, ())) < self._most(MAX_VALUES):
            self._value(name, value, severity(name, value))

    def _value(self, name: str, value: str, weight: float) -> int:
        label = self._meet(2 * self._names.id_of(f"{name}\0{value}"), weight)
        self._values.setdefault(name, {})[value] = label
        return label

    def template(self, id: int) -> int:
        return self._meet(2 * id + 1, WARNING if self.templates[id].alarming else BENIGN)

    def parts(self, label: int, seq: float, place: int = 0) -> tuple[str, str | None]:
        """The field and the value. A template is given as it stood at that record."""
        if label % 2:
            return MESSAGE, self.templates[label // 2].text(seq, place)
        name, valued, value = self._names.text(label // 2).partition("\0")
        return name, value if valued else None

    def read(self, rows: Rows) -> Marks:
        if self._undone != self._names.undone:
            self._derive()
        count, firsts = len(rows), list[First]()
        columns = [*rows.categories.items(), *rows.garbled.items()]
        labels = np.full((count, 1 + len(columns)), NONE, np.int32)
        filled = np.empty((count, len(columns)), bool)
        for at, (name, texts) in enumerate(columns):
            garbled = at >= len(rows.categories)
            labels[:, 1 + at], filled[:, at] = self._read_values(name, texts, garbled, firsts)
        filled = filled[:, : len(rows.categories)]
        if rows.messages is None and not columns:
            return Marks(labels, [], filled, np.zeros(0), labels[:0, 0], _NO_NUMBERS, firsts)
        stated, levelled = np.full(count, BENIGN), np.zeros(count, bool)
        subject = np.zeros(count, np.int32)
        for column, (name, _) in enumerate(columns, 1):
            weights = self._weights(labels[:, column])
            subject[(weights > stated) | ((weights > 0) & (subject == 0))] = column
            stated, levelled = (
                np.maximum(stated, weights),
                levelled | (weights > 0) & is_level(name),
            )
        numbers = self._read_messages(rows, stated >= ERROR, labels[:, 0], firsts)
        subject[labels[:, 0] != NONE] = 0
        for column in range(1 + len(rows.categories), labels.shape[1]):
            subject[labels[:, column] != NONE] = column
        # Alarming words make an error of a line that states no level.
        stated[(self._weights(labels[:, 0]) > BENIGN) & ~levelled] = ERROR
        fields = [self.field(name) for name in rows.categories]
        _note_uses(self.figures.rows, labels, np.ascontiguousarray(rows.seqs))
        return Marks(labels, fields, filled, stated, subject, numbers, firsts)

    def thin(self) -> Ints:
        """Make room where it is running out. Returns the labels that were dropped."""
        limits = self._limits.rows[0]
        if limits["halvings"]:
            limits["halvings"] -= not limits["tightened"]
            limits["tightened"], limits["changed"] = False, WHOLE
        return self._cut()

    def are_too_many(self) -> bool:
        return len(self._names.ids) > _MAX_IN_ALL

    def tighten(self) -> Ints:
        """Halve the limits, until a thinning finds that all is well. Returns the labels dropped."""
        limits = self._limits.rows[0]
        limits["halvings"] = min(limits["halvings"] + 1, _MOST_HALVINGS)
        limits["tightened"], limits["changed"] = True, WHOLE
        return self._cut()

    def retire(self, names: set[str]) -> Ints:
        """Drop these fields and their values, and return their labels."""
        ids = self._names.ids.items()
        return self._drop(sorted(2 * id for text, id in ids if text.partition("\0")[0] in names))

    def _most(self, limit: int) -> int:
        return limit >> int(self._limits.rows["halvings"][0])

    def _weights(self, labels: Indices) -> Floats:
        return np.where(labels == NONE, 0.0, self.figures.rows["weight"][labels])

    def _cut(self) -> Ints:
        dropped: list[int] = []
        for name, values in self._values.items():
            if own := self._least_useful(list(values.values()), self._most(MAX_VALUES)):
                row = self.figures.rows[self.field(name)]
                row["dropped"], row["changed"] = row["dropped"] + len(own), WHOLE
                dropped += own
        known = 2 * np.flatnonzero(self.figures.rows["weight"][1::2]) + 1
        return self._drop(dropped + self._least_useful(known.tolist(), self._most(MAX_TEMPLATES)))

    def _least_useful(self, labels: list[int], most: int) -> list[int]:
        """A crowded table is cut to half: first those seen once, then those unseen for longest."""
        if len(labels) <= most * 3 // 4:
            return []
        own = self.figures.rows[labels := sorted(labels)]
        return [labels[at] for at in np.lexsort((-own["last_seq"], own["count"] < 2))[most // 2 :]]

    def _drop(self, labels: list[int]) -> Ints:
        gone = np.array(labels, np.int64)
        if labels:
            for id in (gone[gone % 2 == 0] // 2).tolist():
                self._names.put(id, None)
            if templates := (gone[gone % 2 == 1] // 2).tolist():
                self.templates.release(templates)
            # Labels keep their numbers, so only those at the end give their memory back.
            for table in self._tables:
                table.clear(gone)
            length = int(np.flatnonzero(self.figures.rows["weight"]).max(initial=0)) + 1
            for table in self._tables:
                table.length = length
            self._derive()
        return gone

    def _derive(self) -> None:
        self._values: dict[str, dict[str, int]] = {}
        self._undone = self._names.undone
        for text, id in self._names.ids.items():
            name, valued, value = text.partition("\0")
            if valued:
                self._values.setdefault(name, {})[value] = 2 * id

    def _meet(self, label: int, weight: float) -> int:
        if label >= self.figures.length or not self.figures.rows["weight"][label]:
            self._extend_to(label + 1)
            row = self.figures.rows[label]
            row["weight"], row["changed"] = weight, WHOLE
        return label

    def _count(self, field: int, values: int) -> int:
        """Add to a field's values, and return how many it had."""
        row = self.figures.rows[field]
        row["count"], row["changed"] = row["count"] + values, WHOLE
        return int(row["count"]) - values

    def _read_messages(
        self, rows: Rows, severe: Flags, labels: Indices, firsts: list[First]
    ) -> Floats:
        if rows.messages is None or not len(own := np.flatnonzero(present(rows.messages))):
            return _NO_NUMBERS
        texts = (rows.messages if len(own) == len(rows) else rows.messages[own]).tolist()
        most = self._most(MAX_TEMPLATES - RESERVED)
        ids, numbers, news = self.templates.match(texts, rows.seqs[own], severe[own], most)
        field = self.field(MESSAGE)
        seen = self._count(field, len(own))
        for at, words in news.items():
            firsts.append(
                First(int(own[at]), self.template(int(ids[at])), field, seen + at, 0, words)
            )
        labels[own] = np.where(ids < 0, NONE, 2 * ids + 1)
        if len(self.templates) >= most:
            self.folded["templates"] += int((ids < 0).sum())
        if len(own) == len(rows):
            return numbers
        spread = np.zeros((len(rows), *numbers.shape[1:]))
        spread[own] = numbers
        return spread

    def _read_values(
        self, name: str, texts: Texts, garbled: bool, firsts: list[First]
    ) -> tuple[Indices, Flags]:
        known, values = self._values.setdefault(name, {}), texts.tolist()
        labels = np.fromiter(map(known.get, values, repeat(NONE)), np.int32, len(values))
        filled = labels != NONE
        filled[~filled] = present(texts[~filled])
        unknown = np.flatnonzero(filled & (labels == NONE))
        field, most = self.field(name), self._most(MAX_VALUES)
        before = self._count(field, int(filled.sum())) + np.cumsum(filled)[unknown] - 1
        dropped, may_be_severe = int(self.figures.rows["dropped"][field]), can_be_severe(name)
        starts = [value[:_LONGEST] for value in texts[unknown].tolist()]
        for at, value in enumerate(starts):
            if len(known) >= most and not may_be_severe:
                break
            if value not in known and (len(known) < most or severity(name, value) >= ERROR):
                distinct = len(known) + dropped
                label = self._value(name, value, ERROR if garbled else severity(name, value))
                if not garbled:
                    firsts.append(First(int(unknown[at]), label, field, int(before[at]), distinct))
        labels[unknown] = np.fromiter(map(known.get, starts, repeat(NONE)), np.int32, len(starts))
        if len(known) >= most:
            self.folded["categories"] += int((labels[unknown] == NONE).sum())
        return labels, filled


@borrowing
def _note_uses(figures: Structs, labels: Indices, seqs: Ints) -> None:
    for row in range(len(labels)):
        for column in range(labels.shape[1]):
            if labels[row, column] != NONE:
                own = figures[labels[row, column]]
                own.count, own.last_seq, own.changed = own.count + 1, seqs[row], WHOLE
