"""Reads files in turn, each from where an earlier run left it."""

import hashlib
import logging
import os
import stat
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from streamod.daemon.ports import (
    Assigned,
    Chunk,
    Event,
    Exhausted,
    FileBegan,
    FileEnded,
    Quiet,
    Status,
)
from streamod.errors import StreamodError, UsageError
from streamod.settings import Settings
from streamod.state.position import FileMark, Partition, Position
from streamod_adapters.files.input import CHUNK_BYTES, SAMPLE_BYTES, Input

log = logging.getLogger("streamod")

# Files of earlier runs that are remembered, beyond those that this run names.
_MAX_MARKS = 1000
# Enough pieces that reading and judging overlap for most of the time.
_MOST_READ = 6 * CHUNK_BYTES


class FileSource:
    """Reads each path in turn. No path, or "-", is standard input."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]], settings: Settings) -> None:
        self._paths = [os.fspath(path) for path in paths] or ["-"]
        sizes = [_size(path) for path in self._paths]
        self._total = None if None in sizes else sum(size or 0 for size in sizes)
        self._resumable = bool(settings.state)
        self._earlier_marks: list[FileMark] = []
        self._marks: list[FileMark] = []
        self._input: Input | None = None
        self._finished_bytes = 0
        self._announced = False
        self._timeout = 0.0
        self._events: Generator[Event | None, None, None] | None = None

    def poll(self, timeout: float, paused: bool) -> Sequence[Event]:
        if not self._announced:
            self._announced = True
            return [Assigned(None)]
        if paused or self._events is None:
            time.sleep(timeout)
            return []
        self._timeout = timeout
        event = next(self._events)
        return [event] if event else []

    def start(self, partition: Partition, position: Position | None) -> None:
        self._earlier_marks = position.files if position else []
        self._events = self._read_all()

    def position(self, partition: Partition) -> Position:
        files = self._earlier_marks[-(_MAX_MARKS + len(self._paths)) :] + self._marks
        files = [mark for mark in files if mark.offset]
        return Position(files=files, in_pipe=bool(self._input and not self._input.regular))

    def commit(self, partition: Partition, position: Position) -> None:
        """A file's position lives in the snapshot alone."""

    def status(self) -> Status:
        done = self._finished_bytes + (self._input.consumed if self._input else 0)
        progress = None if self._total is None else (done, max(done, self._total))
        return Status(ready=self._events is not None, progress=progress)

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _read_all(self) -> Generator[Event | None, None, None]:
        """Each step is short. None stands for one that had nothing to show."""
        for path in self._paths:
            try:
                with closing(Input(path)) as self._input:
                    yield from self._read(self._input)
                    self._finished_bytes += self._input.consumed
            except OSError as error:
                raise StreamodError(f"cannot read {_label(path)}: {error.strerror}") from None
            self._input = None
        yield Exhausted()

    def _read(self, source: Input) -> Iterator[Event | None]:
        mark = (yield from self._resume(source)) if self._resumable and source.regular else None
        chunk = source.read(_MOST_READ)
        if mark and mark.ended and chunk is None:
            log.info("%s has nothing new since the saved state", _label(source.path))
            return
        if mark:
            mark.ended = False
        yield FileBegan(None if source.path == "-" else source.path, mark)
        while chunk is not None:
            if mark:
                mark.offset = source.offset
                mark.head, mark.tail = _digest(source.head), _digest(source.tail)
            if chunk:
                yield Chunk(chunk)
            elif not source.ready(self._timeout):
                yield Quiet(None)
            else:
                yield None
            chunk = source.read(_MOST_READ)
        if source.damage:
            log.warning("%s %s. What came before that was read", _label(source.path), source.damage)
        yield FileEnded(whole=not source.damage)

    def _resume(self, source: Input) -> Generator[None, None, FileMark]:
        """Move past the longest beginning that an earlier run has read, and return its mark."""
        yield from source.skip_to(SAMPLE_BYTES)
        head = source.head
        candidates = [m for m in self._earlier_marks if m.head == _digest(head[: m.offset])]
        for mark in sorted(candidates, key=lambda mark: -mark.offset):
            yield from source.skip_to(mark.offset)
            if (source.offset, _digest(source.tail)) == (mark.offset, mark.tail):
                self._earlier_marks.remove(mark)
                break
        else:
            mark = FileMark()
            yield from source.skip_to(0)
        self._marks.append(mark)
        return mark


def _size(path: str) -> int | None:
    """None for a pipe. Raises UsageError for what cannot be read."""
    try:
        status = os.fstat(0) if path == "-" else Path(path).stat()
    except OSError as error:
        raise UsageError(f"cannot read {_label(path)}: {error.strerror}") from None
    if stat.S_ISDIR(status.st_mode):
        raise UsageError(f"cannot read {_label(path)}: it is a folder. Name the files in it")
    if path != "-" and not os.access(path, os.R_OK):
        raise UsageError(f"cannot read {path}: Permission denied")
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _label(path: str) -> str:
    return "standard input" if path == "-" else path


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()
