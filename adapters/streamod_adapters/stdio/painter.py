"""Styled text to bytes for one terminal."""

import io
import os
import sys

from rich.console import Console
from rich.text import Text


class Painter:
    """Takes `Text` only: Rich would read a plain string as markup."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._console = Console(file=io.StringIO(), force_terminal=os.isatty(descriptor))
        self.encoding = getattr(sys.stderr, "encoding", "utf-8")

    @property
    def width(self) -> int:
        try:
            return os.get_terminal_size(self._descriptor).columns or 80
        except OSError:
            return 80

    def paint(self, text: Text) -> bytes:
        # Lines are left for the terminal to wrap, so that they can be copied whole.
        with self._console.capture() as captured:
            self._console.print(text, end="", soft_wrap=True)
        return captured.get().encode(self.encoding, "backslashreplace")
