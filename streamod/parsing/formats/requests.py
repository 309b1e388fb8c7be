"""The request lines of proxies, load balancers and web frameworks, read by a table of layouts.

A layout may follow a logger's header, and other things may follow it, but prose may do neither.
If the layout has no duration, the first one after it is taken.
"""

import re

import numpy as np

from streamod.arrays import Bytes, Flags, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.access import kinds_of
from streamod.parsing.formats.hints import METHODS
from streamod.parsing.formats.levels import find_level
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.values.cells import Cells
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.quantities import is_duration
from streamod.parsing.values.scanning import (
    COLON,
    COMMA,
    LOWER,
    MINUS,
    OPEN_PAREN,
    POINT,
    SPACE,
    ZERO,
    find_word,
    is_blank,
    is_digit,
    is_letter,
    skip_blanks,
    skip_digits,
    skip_word,
    word_list,
)
from streamod.parsing.values.spans import with_suffix

# A space stands for any run of blanks. A part ends at the byte that follows it in the layout, and
# one that comes twice reaches from the first to the last.
# {ms} and {seconds} are the time taken as a bare number, and {took} the same with its unit. Left
# out are a word {_}, a number {#}, a word with a capital {Word}, and any text {*}.
_REQUEST = '"{method} {path} {*}"'
_HAPROXY = "{client} [{time}] {_} {backend} {#}/{#}/{#}/{#}/{ms} {status} {bytes} {_} {_} {flags}"
_BALANCER = "{client} {_} {#} {seconds} {#} {status} {_} {#} {bytes} " + _REQUEST
_LAYOUTS = {
    "HAProxy": _HAPROXY + ' {*}"{method} {path} {*}',
    "HAProxy, for a request that it could not read": _HAPROXY + " {*}",
    "AWS application load balancer": "{_} {time} {_} " + _BALANCER + " {*}",
    "AWS classic load balancer": "{_} " + _BALANCER + " {*}",
    "Amazon S3": "[{time}] {client} {_} {_} {_} {_} " + _REQUEST
    + " {status} {_} {bytes} {#} {ms}",
    "Envoy": _REQUEST + ' {status} {flags} {#} {bytes} {ms} {#} "{*}',
    "Istio": _REQUEST + ' {status} {flags} {_} {_} "{*}" {#} {bytes} {ms} {#} "{*}',
    "IIS, without its header": "{_} {method} {path} {_} {#} {_} {client} {_} {_} {status} "
    "{#} {#} {ms}",
    "Werkzeug and other common logs": "{client} {_} {_} [{time}] " + _REQUEST + " {status} {bytes}",
    "Uvicorn": "{client} - " + _REQUEST + " {status}",
    "Django": _REQUEST + " {status} {bytes}",
    "chi": _REQUEST + " from {client} - {status} {_} in {took}",
    "Gin": '{status} | {took} | {client} | {method} "{path}"',
    "Fiber": "{status} | {took} | {client} | {method} | {path}",
    "Tornado": "[{Word} {time} {time} {_}] {status} {method} {path} ({client})",
    "Tornado, with another header": "{status} {method} {path} ({client})",
    "uWSGI": "[pid: {*}] {client} {*}[{time}] {method} {path} => generated {bytes} bytes in {ms} "
    "msecs (HTTP/{_} {status}) {*}",
    "Rails": "Completed {status} {Word} {*}",
    "Phoenix": "Sent {status} in {took}",
    "ASP.NET Core 8": "Request finished HTTP/{_} {method} {path} - {status}",
    "ASP.NET Core 5 to 7": "Request finished HTTP/{_} {method} {path} {_} {_} - {status}",
    "Serilog": "HTTP {method} {path} responded {status} in {took}",
    "a quoted request and its status": _REQUEST + " {status}",
    "morgan, short": "{method} {path} HTTP/{_} {status}",
    "morgan, Koa, Next.js and others": "{method} {path} {status}",
}  # fmt: skip

_PARTS = (
    "time", "client", "backend", "method", "path", "status", "bytes", "flags", "took", "ms",
    "seconds", "_", "#", "Word", "*",
)  # fmt: skip
(_TIME, _CLIENT, _BACKEND, _METHOD, _PATH, _STATUS, _BYTES, _FLAGS, _TOOK, _MS, _SECONDS) = range(
    11
)
_NUMBER, _WORD, _ANY = map(_PARTS.index, ("#", "Word", "*"))
# In a compiled layout, a part is one byte from this on.
_FIRST_PART = 128
_SHORTEST_TIME = len("260302")
_METHODS = word_list(METHODS)
_STARTS_PATH = np.array([byte in b"/h*" for byte in range(256)])
_STARTS_CLIENT = np.array([byte in b"0123456789abcdef:[lu" for byte in range(256)])
# A layout starts within this many words. So many plain words before it, or after it, are prose.
_HEADER_WORDS, _PROSE_BEFORE, _PROSE_AFTER = 10, 2, 3


def _compiled(layout: str) -> bytes:
    parts = re.sub(r"\{(.+?)\}", lambda part: chr(_FIRST_PART + _PARTS.index(part[1])), layout)
    return parts.encode("latin-1")


_STEPS = np.array(list(map(_compiled, _LAYOUTS.values())), "S80").view(np.uint8).reshape(-1, 80)


def scan(lines: Lines, which: Ints, starts: Ints, cells: Cells) -> Ints:
    """Add the cells of the lines that fit a layout from `starts` on, and return those lines."""
    spans, fits = np.empty((len(which), len(_PARTS), 2), np.int64), np.zeros(len(which), bool)
    _scan(cells.text, starts, lines.rows[which, BODY + 1], spans, fits)
    if not fits.all():
        which, spans = which[fits], spans[fits]
    for part, unit in ((_MS, b"ms"), (_SECONDS, b"s")):
        # A proxy writes -1 for a request that it gave up.
        given = (spans[:, part, 1] > 0) & (cells.text[spans[:, part, 0]] != MINUS)
        if given.any():
            spans[given, _TOOK] = with_suffix(cells, spans[given, part], unit)
    cells.add_columns(kinds_of([*_PARTS[:_TOOK], "request_time"]), which, spans)
    return which


@borrowing
def _scan(text: Bytes, starts: Ints, ends: Ints, spans: Ints, fits: Flags) -> None:
    for index in range(len(starts)):
        at, end, own, prose = starts[index], ends[index], spans[index], 0
        for _ in range(_HEADER_WORDS):
            at = skip_blanks(text, at, end)
            for layout in range(len(_STEPS)):
                stop = _match(text, at, end, layout, own)
                if stop >= 0 and _read_rest(text, stop, end, own):
                    fits[index] = True
                    break
            stop = skip_word(text, at, end)
            if fits[index] or stop == end:
                break
            prose += _is_plain_word(text, at, stop) and find_level(text, at, stop) < 0
            if prose == _PROSE_BEFORE:
                break
            at = stop


@inlined
def _match(text: Bytes, at: int, end: int, layout: int, spans: Ints) -> int:
    """Where a layout stops, or -1. Text that its last {*} stands for is left to `_read_rest`."""
    for part in range(len(spans)):
        spans[part, 0] = spans[part, 1] = 0
    step = 0
    while _STEPS[layout, step]:
        byte, follows = _STEPS[layout, step], _STEPS[layout, step + 1]
        step += 1
        if byte >= _FIRST_PART:
            part, start = byte - _FIRST_PART, at
            if part == _ANY and not follows:
                return at
            spaced = part == _ANY or (part == _TIME and follows != SPACE)
            if part == _TOOK:
                at = _end_of_duration(text, at, end)
            else:
                while at < end and text[at] != follows and (spaced or not is_blank(text[at])):
                    at += 1
            if not (part == _ANY or (at > start and _is_part(text, start, at, part))):
                return -1
            spans[part, 0], spans[part, 1] = spans[part, 0] if spans[part, 1] else start, at
        elif at < end and (is_blank(text[at]) if byte == SPACE else text[at] == byte):
            at = skip_blanks(text, at, end) if byte == SPACE else at + 1
        else:
            return -1
    return at


@inlined
def _is_part(text: Bytes, start: int, end: int, part: int) -> bool:
    first = text[start]
    if part == _METHOD:
        return not text[end - 1] & LOWER and find_word(text, start, end, _METHODS) >= 0
    if (part == _PATH) | (part == _CLIENT):
        return bool(_STARTS_PATH[first] if part == _PATH else _STARTS_CLIENT[first])
    if part == _STATUS:
        # Envoy writes 0 and HAProxy -1 where there was no answer.
        digits = skip_digits(text, start + (first == MINUS), end) == end
        return digits and (end - start == 3 or (end - start < 3 and first <= ZERO))
    if (part == _BYTES) | (part == _MS) | (part == _SECONDS) | (part == _NUMBER):
        return (first == MINUS and end == start + 1) or read_number(text, start, end)[1] == end
    if part == _WORD:
        return is_letter(first) and not first & LOWER
    return part != _TIME or end - start >= _SHORTEST_TIME


@inlined
def _end_of_duration(text: Bytes, start: int, end: int) -> int:
    """Where a duration such as 12ms, 1.5 s or 1m30s stops, or `start` if none is here."""
    at = stop = start
    while at < end and is_digit(text[at]):
        while at < end and (is_digit(text[at]) or text[at] == POINT):
            at += 1
        unit = at = at + (text[at] == SPACE)
        while at < end and (is_letter(text[at]) or text[at] > 127):
            at += 1
        if not is_duration(text, unit, at):
            break
        stop = at
    return stop


@inlined
def _read_rest(text: Bytes, at: int, end: int, spans: Ints) -> bool:
    """Look for a duration after a layout. False if prose comes first, as in an error's text."""
    if spans[_MS, 1] or spans[_SECONDS, 1] or spans[_TOOK, 1]:
        return True
    prose, at = 0, skip_blanks(text, at, end)
    while at < end:
        start = at + (text[at] == OPEN_PAREN)
        stop = _end_of_duration(text, start, end)
        if stop > start and not spans[_TOOK, 1]:
            spans[_TOOK, 0], spans[_TOOK, 1] = start, stop
        stop = skip_word(text, at, end)
        # A status' own words have capitals, as in Internal Server Error.
        prose = prose + 1 if text[at] & LOWER and _is_plain_word(text, at, stop) else 0
        if prose == _PROSE_AFTER:
            return False
        at = skip_blanks(text, stop, end)
    return bool(spans[_METHOD, 1] or spans[_TOOK, 1])


@inlined
def _is_plain_word(text: Bytes, start: int, end: int) -> bool:
    end -= text[end - 1] == COLON or text[end - 1] == COMMA
    plain = end - start > 1 and text[end - 1] & LOWER != 0
    for at in range(start, end):
        plain &= is_letter(text[at])
    return bool(plain)
