"""Records' own texts, made only when asked for."""

from collections.abc import Callable, Sequence
from typing import overload

from streamod.arrays import Ints
from streamod.parsing.lines import RAW, Lines


class LazyTexts(Sequence[bytes]):
    def __init__(self, indices: range, render: Callable[[int], bytes]) -> None:
        self._indices, self._render = indices, render

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> "LazyTexts": ...
    def __getitem__(self, index: int | slice) -> "bytes | LazyTexts":
        if isinstance(index, slice):
            return LazyTexts(self._indices[index], self._render)
        return self._render(self._indices[index])


def raw_lines(lines: Lines, accepted: Ints, tails: dict[int, bytes]) -> LazyTexts:
    """The accepted lines, each with what `tails` has to follow it."""
    text, spans = lines.text, lines.rows[:, RAW : RAW + 2].copy()

    def render(record: int) -> bytes:
        line = accepted[record]
        return text[spans[line, 0] : spans[line, 1]] + tails.get(line, b"")

    return LazyTexts(range(len(accepted)), render)
