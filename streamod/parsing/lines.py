"""A batch of lines, held as spans of one text so that no object is made for each."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Bytes, Ints
from streamod.compiled import borrowing
from streamod.outcome import Cause, Rejection
from streamod.parsing.limits import MAX_LINE

# Columns of `Lines.rows`. All but the last start a span, whose end is in the next column: what to
# parse, what to show, a time that stands outside the fields, and the Kafka key or file name.
BODY, RAW, STAMP, KEY, POSITION = 0, 2, 4, 6, 8
BLANKS = b" \t\r\n"


class Lines(Struct):
    # A byte that belongs to no line follows each line.
    text: bytes = b""
    rows: Ints = field(default_factory=lambda: np.zeros((0, POSITION + 1), np.int64))

    @classmethod
    def ending_at(cls, text: bytes, ends: Ints, positions: Ints) -> Self:
        """The lines of `text`, given where its line feeds are."""
        rows = np.zeros((len(ends), POSITION + 1), np.int64)
        rows[1:, BODY] = rows[1:, RAW] = ends[:-1] + 1
        if b"\r" in text:
            ends = ends - (np.frombuffer(text, np.uint8)[ends - 1] == ord("\r"))
        rows[:, BODY + 1] = rows[:, RAW + 1] = ends
        rows[:, POSITION] = positions
        return cls(text, rows)

    @classmethod
    def of(cls, bodies: Sequence[bytes]) -> Self:
        text, spans = pack(bodies)
        return cls.ending_at(text, spans[:, 1], np.arange(1, len(bodies) + 1))

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, later: "Lines") -> "Lines":
        if not len(self) or not len(later):
            return self if len(self) else later
        rows = np.concatenate([self.rows, later.rows])
        rows[: len(self), :POSITION] += len(later.text)
        return Lines(later.text + self.text, rows)

    def body(self, line: int) -> bytes:
        return self.text[self.rows[line, BODY] : self.rows[line, BODY + 1]]

    def key(self, line: int) -> bytes:
        return self.text[self.rows[line, KEY] : self.rows[line, KEY + 1]]

    def get(self, which: Any = slice(None), span: int = BODY) -> list[bytes]:
        text, starts, ends = self.text, self.rows[which, span], self.rows[which, span + 1]
        return [text[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]

    def put(self, which: Any, pieces: Sequence[bytes], *spans: int) -> None:
        """Give some lines other contents. An empty body makes a line blank."""
        if pieces:
            text, places = pack(pieces)
            for span in spans:
                self.rows[which, span : span + 2] = places + len(self.text)
            self.text += text

    def detach(self, which: Any) -> "Lines":
        """A copy of some lines that does not keep the whole batch alive."""
        part = Lines(b"", self.rows[which].copy())
        for span in (BODY, RAW, STAMP, KEY):
            part.put(slice(None), self.get(which, span), span)
        return part

    def lengths(self, span: int = BODY) -> Ints:
        return self.rows[:, span + 1] - self.rows[:, span]

    def having(self, expected: bytes, offset: int = 0) -> Ints:
        """The lines that hold these bytes at this offset."""
        found, text = np.empty(len(self), np.int64), np.frombuffer(self.text, np.uint8)
        return found[: _find(text, self.rows, np.frombuffer(expected, np.uint8), offset, found)]

    def objects(self, initials: bytes) -> Ints:
        """The lines that may be JSON objects whose first name starts with one of these bytes."""
        # After a blank, the name starts further on.
        return self.with_any(self.having(b"{"), initials + b'"' + BLANKS, len('{"'))

    def with_any(self, which: Ints, choices: bytes, offset: int) -> Ints:
        """Those of some lines that have one of these bytes at this offset from their start."""
        wanted = np.zeros(256, bool)
        wanted[list(choices)] = True
        found = np.frombuffer(self.text, np.uint8).take(
            self.rows[which, BODY] + offset, mode="clip"
        )
        return which.compress(wanted.take(found))

    def mentions(self, word: bytes) -> bool:
        """Whether the text has a word anywhere. It is several times as fast as `in`."""
        text = np.frombuffer(self.text, np.uint8)
        found = np.ones(max(len(text) - len(word) + 1, 0), bool)
        for at, byte in enumerate(word):
            found &= text[at : at + len(found)] == byte
            if not found.any():
                return False
        return True

    def holding(self, offsets: Ints) -> Ints:
        """The lines in which these places of the text lie."""
        if not len(offsets):
            return offsets
        before = np.searchsorted(offsets, self.rows[:, BODY : BODY + 2])
        return np.flatnonzero(before[:, 1] > before[:, 0])

    def reject(self, line: int, cause: Cause, detail: str) -> Rejection:
        """Describe a line that cannot be read, and make it blank."""
        start, end = self.rows[line, RAW : RAW + 2]
        self.rows[line, BODY + 1] = self.rows[line, BODY]
        raw = self.text[start : min(end, start + MAX_LINE)]
        return Rejection(int(self.rows[line, POSITION]), cause, detail, raw)


def pack(pieces: Sequence[bytes]) -> tuple[bytes, Ints]:
    """One text with a line feed after each piece, and each piece's span in it."""
    sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
    ends = np.cumsum(sizes + 1) - 1
    return b"\n".join([*pieces, b""]), np.column_stack([ends - sizes, ends])


@borrowing
def _find(text: Bytes, rows: Ints, expected: Bytes, offset: int, found: Ints) -> int:
    count = 0
    for line in range(len(rows)):
        start, same = rows[line, BODY] + offset, 0
        if start + len(expected) <= rows[line, BODY + 1]:
            while same < len(expected) and text[np.uint64(start + same)] == expected[same]:
                same += 1
            found[count] = line
            count += same == len(expected)
    return count
