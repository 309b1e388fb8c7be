"""Docker's json-file and CRI logs, whose lines wrap the lines of a program."""

import re

import msgspec
import numpy as np
from msgspec import Struct

from streamod.outcome import Rejection
from streamod.parsing.framing import TOO_LONG
from streamod.parsing.limits import MAX_LINE
from streamod.parsing.lines import BODY, POSITION, RAW, STAMP, Lines
from streamod.parsing.remarks import Remarks

_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT\S{8,30}) (stdout|stderr) ([FP])(?: |$)")


class _Docker(Struct, forbid_unknown_fields=True):
    log: str
    stream: str
    time: str
    attrs: msgspec.Raw = msgspec.Raw()


_decode_docker = msgspec.json.Decoder(_Docker).decode


class Partial(Struct):
    """A long line of which the runtime has written only the first parts."""

    position: int
    stamp: bytes
    text: bytearray = bytearray()


class Containers(Struct):
    # By whether the stream is stderr.
    partials: list[Partial | None] = msgspec.field(default_factory=lambda: [None, None])

    def unwrap(self, lines: Lines, remarks: Remarks) -> bool:
        """Replace wrapped lines by their contents. True if there were any."""
        which = lines.objects(b"lsta")
        if len(which) and not (lines.mentions(b'log"') and lines.mentions(b'stream"')):
            which = which[:0]
        dated = lines.having(b"T", len("2026-03-02"))
        if len(dated) and lines.mentions(b" std"):
            which = np.union1d(which, dated)
        wrapped, bodies, stamps = [], [], []
        for line, body in zip(which.tolist(), lines.get(which), strict=True):
            if not (parts := _take_apart(body)):
                continue
            stamp, stderr, whole, body = parts
            partial = self.partials[stderr]
            if partial or not whole:
                partial = partial or Partial(int(lines.rows[line, POSITION]), stamp)
                self.partials[stderr] = None if whole else partial
                fitted = len(partial.text) <= MAX_LINE
                partial.text += body if fitted else b""
                if fitted and len(partial.text) > MAX_LINE:
                    start = bytes(partial.text[:MAX_LINE])
                    remarks.rejections.append(
                        Rejection(partial.position, "too_long", TOO_LONG, start)
                    )
                body = bytes(partial.text) if whole and len(partial.text) <= MAX_LINE else b""
                stamp, lines.rows[line, POSITION] = partial.stamp, partial.position
            wrapped.append(line)
            bodies.append(body)
            stamps.append(stamp)
        lines.put(wrapped, bodies, BODY, RAW)
        lines.put(wrapped, stamps, STAMP)
        return bool(wrapped)

    def release(self) -> Lines:
        """The lines that were still unfinished when the input ended."""
        left = [part for part in self.partials if part and len(part.text) <= MAX_LINE]
        self.partials = [None, None]
        lines = Lines.of([bytes(part.text) for part in left])
        lines.rows[:, POSITION] = [part.position for part in left]
        lines.put(slice(None), [part.stamp for part in left], STAMP)
        return lines


def _take_apart(line: bytes) -> tuple[bytes, bool, bool, bytes] | None:
    """A wrapped line's time, whether it is from stderr, whether it ends a line, and its text."""
    if found := _CRI.match(line):
        return found[1], found[2] == b"stderr", found[3] == b"F", line[found.end() :]
    try:
        entry = _decode_docker(line)
    except (ValueError, RecursionError):
        return None
    # Docker cuts lines at 16 KiB. A shorter text without a line end came through a log shipper.
    text = entry.log.encode()
    whole = text.endswith(b"\n") or len(text) < 16_000
    return (
        entry.time.encode(),
        entry.stream == "stderr",
        whole,
        text.rstrip(b"\r\n") if whole else text,
    )
