"""What every format is reduced to: for each value, its line, its field and where its bytes are."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streamod.arrays import Bytes, Flags, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.limits import abridged
from streamod.parsing.lines import pack
from streamod.parsing.values.vectors import WIDTH

# Columns of a table of cells.
LINE, FIELD, START, END, KIND = range(5)
# Kinds: a value that is read by its look, a text whatever its look, one yet to be unescaped,
# and the values of a metric that its format calls a counter or does not.
VALUE, VERBATIM, ESCAPED, COUNTER, GAUGE = range(5)
# The field of a cell that is left out.
DROPPED = -1
_PADDING = 2 * WIDTH

Unescape = Callable[[list[bytes]], list[bytes]]


class Cells:
    def __init__(self, text: bytes) -> None:
        # Kernels may write to this copy, and look a few bytes past a line. It starts the buffer.
        self.text: Bytes = np.empty(0, np.uint8)
        self._buffer = self.text
        self._append(text)
        self.fields: dict[str, int] = {}
        # The labels of each series, by its key.
        self.labels: dict[str, bytes] = {}
        self._tables: list[Indices] = []

    def field(self, name: str) -> int:
        return self.fields.setdefault(abridged(name), len(self.fields))

    def store(self, extra: bytes | Bytes) -> int:
        """Append to the text, and return where."""
        offset = len(self.text)
        if len(extra):
            self._append(extra)
        return offset

    def _append(self, extra: bytes | Bytes) -> None:
        start, end = len(self.text), len(self.text) + len(extra)
        if end + _PADDING > len(self._buffer):
            self._buffer = np.empty(2 * end + _PADDING, np.uint8)
            self._buffer[:start] = self.text
        self.text = self._buffer[: end + _PADDING]
        self.text[start:end], self.text[end:] = np.frombuffer(extra, np.uint8), 0

    def get(self, spans: Ints | Indices) -> list[bytes]:
        text = self.text[: spans.max(initial=0)].tobytes()
        return [text[start:end] for start, end in zip(*spans.T.tolist(), strict=True)]

    def put(self, pieces: Sequence[bytes]) -> Ints:
        text, spans = pack(pieces)
        return spans + self.store(text)

    def start_with(self, spans: Ints, expected: bytes) -> Flags:
        found: Flags = spans[:, 1] - spans[:, 0] >= len(expected)
        for at, byte in enumerate(expected):
            found &= self.text[spans[:, 0] + at] == byte
        return found

    def unescape(self, table: Indices, unescape: Unescape) -> None:
        if len(escaped := np.flatnonzero(table[:, KIND] == ESCAPED)):
            table[escaped, START : END + 1] = self.put(
                unescape(self.get(table[escaped, START : END + 1]))
            )
            table[escaped, KIND] = VALUE

    def add(self, table: Indices, fields: Sequence[int], unescape: Unescape | None = None) -> None:
        """Take a scanner's cells, whose field numbers are places in `fields`."""
        if list(fields) != list(range(len(fields))):
            table[:, FIELD] = np.array(fields, np.int32).take(table[:, FIELD])
        if unescape:
            self.unescape(table, unescape)
        self._tables.append(table)

    def add_column(self, name: str, lines: Ints, spans: Ints, kind: int = VERBATIM) -> None:
        """Take one field's values on some lines. An empty span is no value."""
        self.add_columns({name: kind}, lines, spans[:, None])

    def add_columns(self, kinds: dict[str, int], lines: Ints, spans: Ints) -> None:
        """The same for several fields. Each line has a span for each, and perhaps more after."""
        if not len(lines):
            return
        table, used = new_table(len(lines) * len(kinds)), np.zeros(len(kinds), bool)
        spans, lines = np.ascontiguousarray(spans, np.int64), np.ascontiguousarray(lines, np.int64)
        if count := _write_spans(lines, spans, np.array(list(kinds.values())), table, used):
            named = zip(kinds, used, strict=True)
            self.add(table[:count], [self.field(name) if own else DROPPED for name, own in named])

    def of(self, name: str | None, since: int = 0) -> Ints:
        """The places in the table of one field's cells, from a place on."""
        if name is None or name not in self.fields:
            return np.empty(0, np.int64)
        return np.flatnonzero(self.table()[since:, FIELD] == self.fields[name]) + since

    def lines_with(self, names: Iterable[str], count: int) -> Flags:
        """Which of so many lines have a value in one of these fields."""
        found = np.zeros(count, bool)
        for own in map(self.of, names):
            table = self.table().take(own, axis=0)
            found[table[:, LINE].compress(table[:, END] > table[:, START])] = True
        return found

    def table(self) -> Indices:
        if not self._tables:
            return new_table(0)
        if len(self._tables) > 1:
            self._tables = [np.concatenate(self._tables)]
        return self._tables[0]


def new_table(size: int) -> Indices:
    return np.empty((size, KIND + 1), np.int32)


@inlined
def write_cell(
    table: Indices, at: int, line: int, field: int, start: int, end: int, escaped: bool
) -> None:
    table[at, LINE], table[at, FIELD], table[at, START], table[at, END] = line, field, start, end
    table[at, KIND] = ESCAPED if escaped else VALUE


@borrowing
def _write_spans(lines: Ints, spans: Ints, kinds: Ints, table: Indices, used: Flags) -> int:
    count = 0
    for row in range(len(lines)):
        for field in range(len(kinds)):
            if spans[row, field, 1] > spans[row, field, 0]:
                cell, used[field] = np.uint64(count), True
                table[cell, LINE], table[cell, FIELD] = lines[row], field
                table[cell, START], table[cell, END] = spans[row, field, 0], spans[row, field, 1]
                table[cell, KIND] = kinds[field]
                count += 1
    return count
