"""Reads files in turn, each from where an earlier run left it."""

import hashlib
import logging
import os
import stat
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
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
from streamod_adapters.files.rotation import Tail, rotated_files

log = logging.getLogger("streamod")

# Files of earlier runs that are remembered, beyond those that this run names.
_MAX_MARKS = 1000
# Enough pieces that reading and judging overlap for most of the time.
_MOST_READ = 8 * CHUNK_BYTES


class FileSource:
    """Reads each path in turn. No path, or "-", is standard input."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]], settings: Settings) -> None:
        self._paths = [os.fspath(path) for path in paths] or ["-"]
        self._follows = settings.follow
        sizes = [None if self._follows else _size(path) for path in self._paths]
        self._total = None if None in sizes else sum(size or 0 for size in sizes)
        self._resumable = bool(settings.state) or self._follows
        self._earlier_marks: list[FileMark] = []
        self._marks: list[FileMark] = []
        self._log_changed: int | None = None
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
        self._log_changed = position.log_changed if position and self._follows else None
        self._events = self._follow(self._paths[0]) if self._follows else self._read_all()

    def position(self, partition: Partition) -> Position:
        files = self._earlier_marks[-(_MAX_MARKS + len(self._paths)) :] + self._marks
        files = [mark for mark in files if mark.offset]
        in_pipe = bool(self._input and not self._input.regular)
        return Position(files=files, log_changed=self._log_changed, in_pipe=in_pipe)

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
                    yield from self._read(self._input, path)
                    self._finished_bytes += self._input.consumed
            except OSError as error:
                raise StreamodError(f"cannot read {_label(path)}: {error.strerror}") from None
            self._input = None
        yield Exhausted()

    def _follow(self, path: str) -> Generator[Event | None, None, None]:
        """Each round reads on from the last mark, until the log is next rotated."""
        while True:
            self._earlier_marks, self._marks = self.position(None).files, []
            try:
                with ExitStack() as stack:
                    sources = yield from self._open_unread(path, stack)
                    for source in sources:
                        if growing := source.path == path:
                            self._log_changed = source.changed
                        yield from self._read(source, path, growing)
            except OSError as error:
                name = error.filename or path
                raise StreamodError(f"cannot read {name}: {error.strerror}") from None
            if not Path(path).exists():
                log.warning("%s does not exist. It will be read once it does", path)
            while not Path(path).exists():
                time.sleep(self._timeout)
                yield Quiet(None)

    def _open_unread(self, path: str, stack: ExitStack) -> Generator[None, None, list[Input]]:
        """The file of a log that was read last, and those after it, oldest first."""
        last, since = self._earlier_marks[-1:], self._log_changed
        sources: list[Input] = []
        for name in [path, *rotated_files(path)]:
            with suppress(FileNotFoundError):
                sources.insert(0, stack.enter_context(closing(Input(name))))
                if sources[0].regular and (yield from _find(sources[0], last)):
                    return sources
        if last and not last[0].ended:
            log.warning("the file last read as %s is gone, so its last lines may be lost", path)
        # That file is gone, or was still empty, so only their times tell which are new.
        return [one for one in sources if one.path == path or (since and one.changed > since)]

    def _read(self, source: Input, name: str, growing: bool = False) -> Iterator[Event | None]:
        mark = (yield from self._resume(source)) if self._resumable and source.regular else None
        read = Tail(source).read if growing else source.read
        chunk = read(_MOST_READ)
        if mark and mark.ended and chunk is None:
            if not self._follows:
                log.info("%s has nothing new since the saved state", _label(name))
            return
        if mark:
            mark.ended = False
        yield FileBegan(None if name == "-" else name, mark)
        while chunk is not None:
            if mark:
                mark.offset = source.offset
                mark.head, mark.tail = _digest(source.head), _digest(source.tail)
            if chunk:
                yield Chunk(chunk)
            elif growing:
                time.sleep(self._timeout)
                yield Quiet(None)
            elif not source.ready(self._timeout):
                yield Quiet(None)
            else:
                yield None
            chunk = read(_MOST_READ)
        if source.damage:
            log.warning("%s %s. What came before that was read", _label(source.path), source.damage)
        yield FileEnded(whole=not source.damage)

    def _resume(self, source: Input) -> Generator[None, None, FileMark]:
        """Move past the longest beginning that an earlier run has read, and return its mark."""
        if mark := (yield from _find(source, self._earlier_marks)):
            self._earlier_marks.remove(mark)
        else:
            mark = FileMark()
            yield from source.skip_to(0)
        self._marks.append(mark)
        return mark


def _find(source: Input, marks: list[FileMark]) -> Generator[None, None, FileMark | None]:
    """Move to the furthest of the marks that is in this file, if any is."""
    yield from source.skip_to(SAMPLE_BYTES)
    head = source.head
    candidates = [mark for mark in marks if mark.head == _digest(head[: mark.offset])]
    for mark in sorted(candidates, key=lambda mark: -mark.offset):
        yield from source.skip_to(mark.offset)
        if (source.offset, _digest(source.tail)) == (mark.offset, mark.tail):
            return mark
    return None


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
