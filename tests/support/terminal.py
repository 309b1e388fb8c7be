"""The command on a pseudo-terminal, with an emulator to say what a person would see."""

import os
import pty
import select
import termios
import time
from contextlib import contextmanager

import pyte

from support.command import PATIENCE, started


class Terminal:
    def __init__(self, descriptor, rows, columns):
        self.descriptor = descriptor
        self.raw = b""
        self.screen = pyte.Screen(columns, rows)
        self._emulator = pyte.ByteStream(self.screen)

    @property
    def lines(self):
        return [line.rstrip() for line in self.screen.display if line.strip()]

    def wait_for(self, text):
        deadline = time.monotonic() + PATIENCE
        while not any(text in line for line in self.lines):
            assert self._read() and time.monotonic() < deadline, self.lines

    def wait_for_exit(self):
        while self._read():
            pass

    def _read(self):
        assert select.select([self.descriptor], [], [], PATIENCE)[0], self.lines
        try:
            data = os.read(self.descriptor, 65_536)
        except OSError:  # how Linux says that the other end has closed
            return False
        self.raw += data
        self._emulator.feed(data)
        return bool(data)


@contextmanager
def on_terminal(*arguments, streams=("stdout", "stderr"), rows=60, columns=120):
    """Yields the process and its terminal. The streams not named are pipes."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (rows, columns))
    variables = {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    try:
        with started(*arguments, env=variables, **dict.fromkeys(streams, theirs)) as process:
            os.close(theirs)
            yield process, Terminal(ours, rows, columns)
    finally:
        os.close(ours)
