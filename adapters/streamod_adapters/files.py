"""Standard input and files as a source."""

import fcntl
import hashlib
import logging
import os
import select
import stat
import time
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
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

log = logging.getLogger("streamod")

CHUNK_BYTES = 2**20
# With keys, a batch must be large for each key to have more than a few records in it.
_KEYED_CHUNK_BYTES = 8 * CHUNK_BYTES
# A line takes memory however short it is, so a large chunk ends once it has this many.
_ENOUGH_LINES = 2**18
_REFILL = 0.005
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_BITS = 16 + zlib.MAX_WBITS
# zlib gives back nothing from a call that meets damage, so calls are kept small.
_GZIP_STEP = 2**14
# A file is recognised by this many bytes from each end of what was read of it.
_SAMPLE_BYTES = 4096
# Files of earlier runs that are remembered, beyond those that this run names.
_MAX_MARKS = 1000


class FileSource:
    """Reads each path in turn. No path, or "-", is standard input."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]], settings: Settings) -> None:
        self._paths = [os.fspath(path) for path in paths] or ["-"]
        sizes = [_size(path) for path in self._paths]
        self._total = None if None in sizes else sum(size or 0 for size in sizes)
        self._chunk_bytes = _KEYED_CHUNK_BYTES if settings.key else CHUNK_BYTES
        self._resumable = bool(settings.state)
        self._earlier_marks: list[FileMark] = []
        self._marks: list[FileMark] = []
        self._input: _Input | None = None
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
                with closing(_Input(path)) as self._input:
                    yield from self._read(self._input)
                    self._finished_bytes += self._input.consumed
            except OSError as error:
                raise StreamodError(f"cannot read {_label(path)}: {error.strerror}") from None
            self._input = None
        yield Exhausted()

    def _read(self, source: "_Input") -> Iterator[Event | None]:
        mark = (yield from self._resume(source)) if self._resumable and source.regular else None
        chunk = source.read(self._chunk_bytes)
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
            chunk = source.read(self._chunk_bytes)
        if source.damage:
            log.warning("%s %s. What came before that was read", _label(source.path), source.damage)
        yield FileEnded(whole=not source.damage)

    def _resume(self, source: "_Input") -> Generator[None, None, FileMark]:
        """Move past the longest beginning that an earlier run has read, and return its mark."""
        yield from source.skip_to(_SAMPLE_BYTES)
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


class _Input:
    """A file or a pipe, gzipped or not, whose reads never wait."""

    def __init__(self, path: str) -> None:
        self.path = path
        # Without O_NONBLOCK, opening a named pipe waits for its writer.
        self._fd = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.regular = stat.S_ISREG(os.fstat(self._fd).st_mode)
        self._origin = os.lseek(self._fd, 0, os.SEEK_CUR) if self.regular else 0
        # On Linux, a larger pipe lets the writer run on while a batch is judged.
        with suppress(OSError, AttributeError):
            fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)
        self._reset()

    def _reset(self) -> None:
        # Bytes taken from the file, and bytes given out, which differ under gzip.
        self.consumed = self.offset = 0
        self.head = self.tail = b""
        self.damage: str | None = None
        self._gzipped: bool | None = None
        self._member = zlib.decompressobj(_GZIP_BITS)
        self._unread = b""
        self._at_end = False

    def ready(self, timeout: float) -> bool:
        return self.regular or bool(select.select([self._fd], [], [], timeout)[0])

    def read(self, limit: int) -> bytes | None:
        """What is ready, up to the limit. None at the end."""
        parts, size, lines = [], 0, 0
        while size < limit and lines < _ENOUGH_LINES:
            part = self._read_some(min(limit - size, CHUNK_BYTES))
            # A writer that had filled the pipe has more, and needs only a moment.
            if not part and (self._at_end or size < CHUNK_BYTES // 2 or not self.ready(_REFILL)):
                break
            parts.append(part)
            size += len(part)
            lines += part.count(b"\n") if limit > CHUNK_BYTES else 0
        if not size and self._at_end:
            return None
        data = b"".join(parts)
        self.offset += size
        self.head += data[: _SAMPLE_BYTES - len(self.head)]
        self.tail = (self.tail + data[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]
        return data

    def skip_to(self, offset: int) -> Iterator[None]:
        """Go to an offset in a regular file, or to its end if it is shorter."""
        if offset < self.offset or self._at_end:
            os.lseek(self._fd, self._origin, os.SEEK_SET)
            self._reset()
        while self.offset < offset:
            if len(self.head) == _SAMPLE_BYTES and not self._gzipped:
                self.consumed = self.offset = max(self.offset, offset - _SAMPLE_BYTES)
                os.lseek(self._fd, self._origin + self.offset, os.SEEK_SET)
            if self.read(min(offset - self.offset, CHUNK_BYTES)) is None:
                return
            yield None

    def close(self) -> None:
        os.close(self._fd)

    def _read_some(self, limit: int) -> bytes:
        if self._gzipped is None:
            self._unread += self._take(len(_GZIP_MAGIC) - len(self._unread))
            if self._unread in (b"", _GZIP_MAGIC[:1]) and not self._at_end:
                return b""
            self._gzipped = self._unread == _GZIP_MAGIC
        if self._gzipped:
            return self._inflate(limit)
        data, self._unread = self._unread[:limit], self._unread[limit:]
        return data or self._take(limit)

    def _inflate(self, limit: int) -> bytes:
        while not self.damage:
            if self._member.eof:
                # Files joined by `cat` are members in a row. Tape tools pad with zeros.
                self._unread = self._unread.lstrip(b"\0")
                if self._unread:
                    self._member = zlib.decompressobj(_GZIP_BITS)
            if not self._member.eof:
                member = self._member
                try:
                    data = member.decompress(self._unread, limit)
                except zlib.error as error:
                    self.damage, self._at_end = f"is a damaged gzip file ({error})", True
                    break
                self._unread = member.unused_data if member.eof else member.unconsumed_tail
                if data:
                    return data
            self._unread = self._unread or self._take(_GZIP_STEP)
            if not self._unread:
                if self._at_end and not self._member.eof:
                    self.damage = "is a gzip file that is cut short"
                break
        return b""

    def _take(self, limit: int) -> bytes:
        if self._at_end or not self.ready(0):
            return b""
        data = os.read(self._fd, limit)
        self.consumed += len(data)
        self._at_end = not data
        return data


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
