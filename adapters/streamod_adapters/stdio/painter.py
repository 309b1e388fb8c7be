"""Styled text to bytes for one terminal."""

import io
import os
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

# A text and its style, as Rich names it.
Piece = tuple[str, str]


class Painter:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._console = Console(file=io.StringIO(), force_terminal=os.isatty(descriptor))
        self.encoding = getattr(sys.stderr, "encoding", "utf-8")
        # For each style, the codes that turn it on and off.
        self._codes: dict[str, list[str]] = {}

    @property
    def width(self) -> int:
        try:
            return os.get_terminal_size(self._descriptor).columns or 80
        except OSError:
            return 80

    def paint(self, text: Text) -> bytes:
        return self._encode(self._render(text))

    def paint_pieces(self, pieces: Iterable[Piece]) -> bytes:
        """Much quicker than `paint`, for results. No style stays on past the end of a line."""
        parts = []
        for text, style in pieces:
            if style not in self._codes:
                self._codes[style] = self._render(Text("|", style)).split("|")
            on, off = self._codes[style]
            parts.append("\n".join([line and on + line + off for line in text.split("\n")]))
        return self._encode("".join(parts))

    def _render(self, text: Text) -> str:
        # Lines are left for the terminal to wrap, so that they can be copied whole.
        with self._console.capture() as captured:
            self._console.print(text, end="", soft_wrap=True)
        return captured.get()

    def _encode(self, text: str) -> bytes:
        return text.encode(self.encoding, "backslashreplace")
