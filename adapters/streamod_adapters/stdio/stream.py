"""Writing to a file descriptor without ever blocking the caller."""

import errno
import fcntl
import os
import select
import stat
import sys
import termios
import threading
import time
from functools import cache

from streamod.errors import StreamodError

_ERASE_LINE = b"\r\x1b[2K"


class OutputClosed(StreamodError):
    """Whatever read the output has gone away."""


class Stream:
    """A thread does the writing, so a reader that stalls cannot keep a process from stopping.

    On a terminal it keeps one line, the footer, below all else that it writes.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.terminal = os.isatty(descriptor)
        self.pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        # Bytes taken and not yet written.
        self.pending = 0
        self._queue: list[bytes] = []
        self._footer = b""
        self._no_footer_until = 0.0
        self._error: OSError | None = None
        self._changed = threading.Condition()
        self._hangups = select.poll()
        self._hangups.register(descriptor, 0)
        threading.Thread(target=self._drain, name="stream", daemon=True).start()

    def write(self, lines: bytes) -> None:
        with self._changed:
            self._put(_ERASE_LINE + lines + self._footer if self._footer else lines)

    def deliver(self, lines: bytes) -> None:
        """Write, wait for as long as it takes, and raise if it failed."""
        self.write(lines)
        if not self.wait():
            self.check()

    def show_footer(self, line: bytes) -> None:
        """Replace the footer, unless the terminal is busy."""
        with self._changed:
            ready = not self.pending and time.monotonic() >= self._no_footer_until
            if ready and line != self._footer:
                self._footer = line
                self._put(b"\r" + line + b"\x1b[K")

    def hide_footer(self, seconds: float) -> None:
        """Leave the terminal to others for a while."""
        with self._changed:
            self._no_footer_until = max(self._no_footer_until, time.monotonic() + seconds)
            if self._footer:
                self._footer = b""
                self._put(_ERASE_LINE)
                self.wait(0.1)

    def wait(self, timeout: float | None = None) -> bool:
        """True once everything is written."""
        with self._changed:
            self._changed.wait_for(lambda: not self.pending or self._error, timeout)
            return not self.pending and not self._error

    @property
    def abandoned(self) -> bool:
        """It is a pipe whose reader has gone."""
        return self.pipe and bool(self._hangups.poll(0))

    def check(self) -> None:
        """Raise if some of what was written can never arrive."""
        error = self._error
        if error and error.errno not in (errno.EPIPE, errno.ECONNRESET):
            raise StreamodError(f"cannot write the output: {error.strerror}")
        if error or (self.abandoned and self._holds_unread_bytes()):
            raise OutputClosed

    def _holds_unread_bytes(self) -> bool:
        return any(fcntl.ioctl(self.descriptor, termios.FIONREAD, bytes(4)))

    def _put(self, data: bytes) -> None:
        if data and not self._error:
            self._queue.append(data)
            self.pending += len(data)
            self._changed.notify_all()

    def _drain(self) -> None:
        while not self._error:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                data, self._queue = memoryview(b"".join(self._queue)), []
            while data and not self._error:
                data = data[self._write_some(data) :]

    def _write_some(self, data: memoryview) -> int:
        written = 0
        try:
            written = os.write(self.descriptor, data)
        except BlockingIOError:  # the parent process made the descriptor non-blocking
            select.select([], [self.descriptor], [])
        except OSError as error:
            self._error = error
        with self._changed:
            self.pending -= written
            self._changed.notify_all()
        return written


@cache
def stderr() -> Stream:
    return Stream(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY))


@cache
def stdout() -> Stream:
    """The same stream as `stderr()` where both lead to one place, which keeps them in order."""
    if not sys.stdout:
        raise StreamodError("there is no standard output to write to")
    return stderr() if os.path.sameopenfile(1, stderr().descriptor) else Stream(1)
