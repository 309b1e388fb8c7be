"""One file or pipe as bytes."""

import fcntl
import os
import select
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CHUNK_BYTES = 2**20
# A line takes memory however short it is, so a large chunk ends once it has this many.
_ENOUGH_LINES = 2**18
_REFILL = 0.005
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_BITS = 16 + zlib.MAX_WBITS
# zlib gives back nothing from a call that meets damage, so calls are kept small.
_GZIP_STEP = 2**14
# A file is recognised by this many bytes from each end of what was read of it.
SAMPLE_BYTES = 4096


class Input:
    """A file or a pipe, gzipped or not, whose reads never wait."""

    def __init__(self, path: str) -> None:
        self.path = path
        # Without O_NONBLOCK, opening a named pipe waits for its writer.
        self._fd = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        status = os.fstat(self._fd)
        self.regular, self.changed = stat.S_ISREG(status.st_mode), status.st_mtime_ns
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
        self.gzipped: bool | None = None
        self._member = zlib.decompressobj(_GZIP_BITS)
        self._unread = b""
        self._at_end = False

    def ready(self, timeout: float) -> bool:
        return self.regular or bool(select.select([self._fd], [], [], timeout)[0])

    def read(self, limit: int) -> bytes | None:
        """What is ready, up to the limit. None at the end."""
        parts, size, lines, waits = [], 0, 0, 0
        while size < limit and lines < _ENOUGH_LINES:
            part = self._read_some(min(limit - size, CHUNK_BYTES))
            # A writer that had filled the pipe has more, and needs only a moment. One that trickles
            # must not keep what has been read waiting.
            keeps_up = size >= max(1, waits / 4) * CHUNK_BYTES / 2 and not self._at_end
            if not part and not (keeps_up and self.ready(_REFILL)):
                break
            waits += not part
            parts.append(part)
            size += len(part)
            # An estimate will do, and counting all would hold up the other core.
            lines += part.count(b"\n", 0, len(part) // 16) * 16
        if not size and self._at_end:
            return None
        data = b"".join(parts)
        self.offset += size
        self.head += data[: SAMPLE_BYTES - len(self.head)]
        self.tail = (self.tail + data[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
        return data

    def skip_to(self, offset: int) -> Iterator[None]:
        """Go to an offset in a regular file, or to its end if it is shorter."""
        if offset < self.offset or self._at_end:
            os.lseek(self._fd, self._origin, os.SEEK_SET)
            self._reset()
        while self.offset < offset:
            if len(self.head) == SAMPLE_BYTES and not self.gzipped:
                self.consumed = self.offset = max(self.offset, offset - SAMPLE_BYTES)
                os.lseek(self._fd, self._origin + self.offset, os.SEEK_SET)
            if self.read(min(offset - self.offset, CHUNK_BYTES)) is None:
                return
            yield None

    def expect_more(self) -> None:
        """Read on past an end that was reached, since the file may have grown."""
        self._at_end = False

    def was_truncated(self) -> bool:
        """The last bytes read of a plain file are no longer there. It may have grown again."""
        return os.pread(self._fd, len(self.tail), self.offset - len(self.tail)) != self.tail

    def was_replaced(self) -> bool:
        """Another file has its name, and has been written to."""
        try:
            named = Path(self.path).stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._fd))

    def close(self) -> None:
        os.close(self._fd)

    def _read_some(self, limit: int) -> bytes:
        if self.gzipped is None:
            self._unread += self._take(len(_GZIP_MAGIC) - len(self._unread))
            if self._unread in (b"", _GZIP_MAGIC[:1]) and not self._at_end:
                return b""
            self.gzipped = self._unread == _GZIP_MAGIC
        if self.gzipped:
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
