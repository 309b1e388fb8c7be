"""Cutting bytes and messages into lines, and refusing the lines that are not text."""

import re
from codecs import BOM_UTF8
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct

from streamod.arrays import Ints
from streamod.outcome import Rejection
from streamod.parsing import binary
from streamod.parsing.limits import MAX_BATCH, MAX_KEY, MAX_LINE, abridged, longest_line
from streamod.parsing.lines import BODY, KEY, RAW, Lines, pack
from streamod.parsing.remarks import Remarks

TOO_LONG = f"the line is longer than {MAX_LINE:,} bytes, or {MAX_BATCH:,} for a batch"

_FRAMED_KEYS = (
    "some keys seem to be in Schema Registry framing, and are used as they are. "
    "--schema-registry URL decodes those whose schemas the registry has"
)
_FIRST_BREAK = re.compile(rb"\n|\r(?=[^\r\n])")
_NO_BREAK = "\u00a0".encode()
_COLOUR = re.compile(rb"\x1b(?:\[[0-9;:?]*+[A-Za-z]|\(B)")
# A log that is truncated under its writer starts again with a run of zeros. Within a line it takes
# this many to tell such a hole from binary data, and so it does before a control character.
_HOLE = 16
_HOLE_AT_START = re.compile(rb"(?<=[\r\n])(?:\0{%d,}+|\0++(?![\x01-\x08\x0e-\x1a]))" % _HOLE)
_HOLE_WITHIN = re.compile(rb"\0{%d,}+" % _HOLE)


class Cutter(Struct):
    """Finds the lines of one input, wherever its reads end."""

    count: int = 0
    rest: bytearray = bytearray()
    # The line under way is already rejected for its length.
    skipping: bool = False
    # Whether a bare carriage return ends a line. The first line decides.
    returns: bool | None = None
    # The zero bytes that the input so far ends in, up to the length of a hole.
    zeros: int = 0

    def cut(self, data: bytes, remarks: Remarks) -> Lines:
        if self.zeros or b"\0" in data:
            data = self._without_holes(data)
        if self.returns is None and (found := _FIRST_BREAK.search(self.rest[-1:] + data)):
            self.returns = found[0] == b"\r"
            data, self.rest = bytes(self.rest + data), bytearray()
        if self.returns:
            data = data.replace(b"\r", b"\n")
        if self.skipping:
            _, ended, data = data.partition(b"\n")
            self.skipping = not ended
        lines = Lines()
        if whole := data.rfind(b"\n") + 1:
            text = b"".join([self.rest, memoryview(data)[:whole]])
            ends = _line_feeds(text)
            lines = Lines.ending_at(text, ends, np.arange(len(ends)) + self.count + 1)
            self.count += len(ends)
            self.rest.clear()
        self.rest += data[whole:]
        if len(self.rest) > longest_line(self.rest) + len(b"\r"):
            self.count += 1
            start = bytes(self.rest[:MAX_LINE])
            remarks.rejections.append(Rejection(self.count, "too_long", TOO_LONG, start))
            self.rest, self.skipping = bytearray(), True
        return lines

    def cut_if_complete(self, remarks: Remarks) -> Lines:
        """The line under way if it is a JSON object. Its line end will then make a blank line."""
        if not (self.rest.rstrip().endswith(b"}") and _is_json(bytes(self.rest))):
            return Lines()
        lines = self.cut(b"\n", remarks)
        self.count -= 1
        return lines

    def _without_holes(self, data: bytes) -> bytes:
        """A hole within a line ends it. One zero stays, so that the half line is rejected."""
        before = b"-" if self.skipping else bytes(self.rest[-1:]) or b"\n"
        data = before + bytes(self.zeros) + data
        known = data.rstrip(b"\0") or before
        self.zeros = min(len(data) - len(known), _HOLE)
        return _HOLE_WITHIN.sub(b"\0\n", _HOLE_AT_START.sub(b"", known))[1:]


def cut_messages(
    values: Sequence[bytes],
    keys: Sequence[bytes | None] | None,
    offsets: Sequence[int],
    remarks: Remarks,
) -> Lines:
    """The lines of whole messages. A JSON document is one line, however it is laid out."""
    text, spans = pack(values)
    if len(suspects := np.unique(np.searchsorted(spans[:, 1], _odd_bytes(text)))):
        values = list(values)
        for at in suspects.tolist():
            values[at] = _as_text(values[at], offsets[at], remarks)
        text, spans = pack(values)
    ends, message = _line_feeds(text), np.arange(len(values))
    if len(ends) > len(values):
        values = [value.rstrip(b"\r\n") for value in values]
        whole = np.array([b"\n" in value and _is_one_record(value) for value in values])
        text, spans = pack(values)
        ends = _line_feeds(text)
        message = np.searchsorted(spans[:, 1], ends)
        kept = ~whole[message] | (ends == spans[message, 1])
        ends, message = ends[kept], message[kept]
    lines = Lines.ending_at(text, ends, np.array(offsets, np.int64)[message])
    if keys is not None:
        texts = {key: key_text(key) for key in set(keys)}
        if any(key and binary.is_framed(key) for key in texts):
            remarks.note("framed keys", _FRAMED_KEYS)
        text, spans = pack([texts[key] for key in keys])
        lines.rows[:, KEY : KEY + 2] = spans[message] + len(lines.text)
        lines.text += text
    return lines


def clean(lines: Lines, remarks: Remarks) -> None:
    """Reject long and binary lines, and take byte-order marks and colours out of the others."""
    reject_long(lines, remarks, batches_too=False)
    if not lines.text.isascii():
        marked = lines.having(BOM_UTF8)
        lines.rows[marked, BODY] += len(BOM_UTF8)
        lines.rows[marked, RAW] += len(BOM_UTF8)
    suspects, bodies = lines.holding(_odd_bytes(lines.text)), []
    for line, body in zip(suspects.tolist(), lines.get(suspects), strict=True):
        plain = without_colours(body)
        if binary.is_binary_line(plain):
            remarks.rejections.append(lines.reject(line, "encoding", binary.describe_line(plain)))
            plain = b""
        bodies.append(plain)
    lines.put(suspects, bodies, BODY, RAW)


def reject_long(lines: Lines, remarks: Remarks, batches_too: bool) -> None:
    for line in np.flatnonzero(lines.lengths() > MAX_LINE).tolist():
        if batches_too or len(body := lines.body(line)) > longest_line(body):
            remarks.rejections.append(lines.reject(line, "too_long", TOO_LONG))


def restore_spaces(lines: Lines) -> None:
    """A line that was copied from a web page may have a no-break space for every space."""
    if lines.text.isascii() or not lines.mentions(_NO_BREAK):
        return
    which = lines.holding(np.flatnonzero(np.frombuffer(lines.text, np.uint8) == _NO_BREAK[-1]))
    pasted = {
        line: body.replace(_NO_BREAK, b" ")
        for line, body in zip(which.tolist(), lines.get(which), strict=True)
        if body.count(_NO_BREAK) > 1 and b" " not in body and not body.startswith(b"{")
    }
    lines.put(list(pasted), list(pasted.values()), BODY, RAW)


def without_colours(text: bytes) -> bytes:
    return _COLOUR.sub(b"", text)


def _odd_bytes(data: bytes) -> Ints:
    """The places of control characters, and of bytes that may be invalid."""
    text = np.frombuffer(data, np.uint8)
    odd = np.empty(0, np.int64)
    # Bytes wrap round, so the second test is for those from 14 to 31.
    if text.min(initial=ord("\t")) < ord("\t") or (text - 14).min(initial=18) < 18:
        odd = np.flatnonzero((text < ord("\t")) | (text - 14 < 18))
    if not data.isascii() and "\ufffd" in data.decode(errors="replace"):
        return np.union1d(odd, np.flatnonzero(text > 127))
    return odd


def _as_text(value: bytes, offset: int, remarks: Remarks) -> bytes:
    """A message, or nothing if it is rejected as binary."""
    text = value.lstrip(b"\0") if _HOLE_WITHIN.match(value) else value
    if not binary.is_binary_message(without_colours(text)):
        return text
    detail = binary.describe_message(value)
    remarks.rejections.append(Rejection(offset, "encoding", detail, value[:MAX_LINE]))
    return b""


def key_text(key: bytes | None) -> bytes:
    """Binary keys stay distinct."""
    text = (key or b"").decode(errors="backslashreplace")
    return abridged(text.replace("\0", "\\x00"), MAX_KEY).encode()


def _line_feeds(text: bytes) -> Ints:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))


def _is_one_record(value: bytes) -> bool:
    if value.lstrip().partition(b"\n")[0].strip() == b"{":
        # Even if it is broken, so that it is one rejection.
        return True
    return _is_json(value)


def _is_json(value: bytes) -> bool:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
