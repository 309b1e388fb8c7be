"""Apache's and nginx's common and combined formats, with the usual additions at either end.

[host] client ident user [time] "method path ..." status bytes ["referrer" "agent"] ["..."] [took]
"""

from collections.abc import Iterable

import numpy as np

from streamod.arrays import Bytes, Flags, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.logfmt import end_of_key
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.values.cells import VALUE, VERBATIM, Cells
from streamod.parsing.values.scanning import (
    CLOSE_BRACKET,
    LOWER,
    MINUS,
    OPEN_BRACKET,
    POINT,
    QUOTE,
    SPACE,
    closing_quote,
    find_word,
    is_letter,
    skip_blanks,
    skip_digits,
    skip_word,
    word_list,
)

_NAMES = (
    "host", "client", "time", "method", "path", "status", "bytes", "referrer", "agent",
    "request_time",
)  # fmt: skip
_HOST, _CLIENT, _TIME, _METHOD, _PATH, _STATUS, _BYTES, _REFERRER, _AGENT, _TOOK = range(10)
_TOOK_KEYS = word_list(["rt", "request_time"])
_MS = word_list(["ms"])


def kinds_of(names: Iterable[str]) -> dict[str, int]:
    """A request's path and status are texts, even if they look like numbers."""
    return {name: VERBATIM if name in ("path", "status") else VALUE for name in names}


def scan(lines: Lines, which: Ints, cells: Cells) -> Ints:
    """Add the cells of some lines, and return those that are not of an access log."""
    spans, fits = np.zeros((len(which), len(_NAMES), 2), np.int64), np.empty(len(which), bool)
    _scan(cells.text, lines.rows, which, spans, fits)
    if not fits.all():
        spans[~fits] = 0
    cells.add_columns(kinds_of(_NAMES), which, spans)
    return which[np.flatnonzero(~fits)]


@borrowing
def _scan(text: Bytes, rows: Ints, which: Ints, spans: Ints, fits: Flags) -> None:
    for index in range(len(which)):
        at, end, own = rows[which[index], BODY], rows[which[index], BODY + 1], spans[index]
        at = _head(text, at, end, own)
        at = _request(text, at, end, own) if at else 0
        fits[index] = at > 0
        if at:
            _extras(text, at, end, own)


@inlined
def _opens(text: Bytes, at: int, end: int, byte: int) -> bool:
    """Whether a space and this byte come next."""
    return bool(at + 1 < end and text[at] == SPACE and text[at + 1] == byte)


@inlined
def _head(text: Bytes, at: int, end: int, spans: Ints) -> int:
    """Read as far as the time's bracket. Returns what follows it, or 0."""
    for word in range(4):
        stop = skip_word(text, at, end)
        if stop == at or stop >= end or text[stop] != SPACE:
            return 0
        if word < 2:
            spans[word, 0], spans[word, 1] = at, stop
        if word >= 2 and _opens(text, stop, end, OPEN_BRACKET):
            if word == 2:
                spans[_CLIENT, 0], spans[_CLIENT, 1] = spans[_HOST, 0], spans[_HOST, 1]
                spans[_HOST, 1] = spans[_HOST, 0]
            at = start = stop + 2
            while at < end and text[at] != CLOSE_BRACKET:
                at += 1
            spans[_TIME, 0], spans[_TIME, 1] = start, at
            return at + 1 if start < at < end else 0
        at = stop + 1
    return 0


@inlined
def _request(text: Bytes, at: int, end: int, spans: Ints) -> int:
    """Read the request, its status and its bytes. Returns what follows them, or 0."""
    if not _opens(text, at, end, QUOTE):
        return 0
    at = start = at + 2
    close = closing_quote(text, start, end)[0]
    if close + 6 >= end or text[close + 1] != SPACE or text[close + 5] != SPACE:
        return 0
    while is_letter(text[at]) and not text[at] & LOWER:
        at += 1
    stop = skip_word(text, at + 1, close)
    if at > start and text[at] == SPACE and stop > at + 1:
        spans[_METHOD, 0], spans[_METHOD, 1] = start, at
        spans[_PATH, 0], spans[_PATH, 1] = at + 1, stop
    status, size = close + 2, close + 6
    stop = size + 1 if text[size] == MINUS else skip_digits(text, size, end)
    spans[_STATUS, 0], spans[_STATUS, 1] = status, size - 1
    spans[_BYTES, 0], spans[_BYTES, 1] = size, stop
    return stop if skip_digits(text, status, end) == size - 1 and stop > size else 0


@inlined
def _extras(text: Bytes, at: int, end: int, spans: Ints) -> None:
    """The first two quoted parts are the referrer and the agent, which may be cut short."""
    quoted = 0
    while _opens(text, at, end, QUOTE):
        close = min(closing_quote(text, at + 2, end)[0], end)
        if quoted < 2:
            spans[_REFERRER + quoted, 0], spans[_REFERRER + quoted, 1] = at + 2, close
        at, quoted = close + 1, quoted + 1
    if quoted == 1:
        spans[_REFERRER, 1] = spans[_REFERRER, 0]
    _took(text, at, end, spans)


@inlined
def _took(text: Bytes, at: int, end: int, spans: Ints) -> None:
    """The first of the words left that is named as the time, or has a point or ends in ms.

    A whole number counts only by itself. Among others it is a length or a count.
    """
    first = at = skip_blanks(text, at, end)
    while at < end:
        stop = skip_word(text, at, end)
        equals = end_of_key(text, at, stop)
        named = find_word(text, at, equals, _TOOK_KEYS) >= 0
        start = equals + 1 if named else at
        digits = last = skip_digits(text, start, stop)
        if digits < stop - 1 and text[digits] == POINT:
            last = skip_digits(text, digits + 1, stop)
        alone = at == first and stop == end
        plain = last == stop and (named or alone or last > digits)
        if digits > start and (plain or find_word(text, last, stop, _MS) == 0):
            spans[_TOOK, 0], spans[_TOOK, 1] = start, stop
            return
        at = skip_blanks(text, stop, end)
