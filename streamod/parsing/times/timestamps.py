"""The spellings of a timestamp, and a matcher for them."""

import re

import numpy as np

from streamod.arrays import Bytes, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.values.scanning import (
    CLOSE_PAREN,
    COLON,
    COMMA,
    EQUALS,
    LOWER,
    MINUS,
    NINE,
    OPEN_BRACKET,
    OPEN_PAREN,
    PLUS,
    POINT,
    SLASH,
    SPACE,
    ZERO,
    find_word,
    is_digit,
    is_letter,
    skip_digits,
    word_list,
)
from streamod.parsing.values.vectors import WIDTH, between, first_set

# What a match fills in. A year, month or day that is not written is 0. ZONED is 1 after a
# zone's name, and 2 after an offset in digits.
YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, NANOS, ZONED, OFFSET = range(9)

# In a shape, letters stand for what they do in strftime, and besides: a and c are a day and a
# month in unknown order, f is a fraction, E is ten digits of epoch seconds, and A any zone's
# abbreviation. A slash is any of "/-.", a space is any run of spaces, and () is optional.
_CLOCK = "H:M(:S)(f)( p)(z)( z)( z)"
_WITH_YEAR = {
    f"Y/m/d(T)(t)(_)(,)( )(- ){_CLOCK}": "ISO 8601",
    "d/b/Y:H:M:S(f)( z)": "an access log's time",
    "Y-m-d-H.M.S(f)": "year-month-day-hour.minute.second",
    f"(w)(,)( )d(/)( )b(/)( )Y(,) {_CLOCK}": "day, month name, year",
    f"d/b/y {_CLOCK}": "day, month name, year",
    f"(w)(,)( )b d(,) Y(,) {_CLOCK}": "month name, day, year",
    f"w b d {_CLOCK}( A) Y": "weekday, month name, day, time, year",
    f"d.m.Y(,) {_CLOCK}": "day.month.year",
    f"d.m.y(,) {_CLOCK}": "day.month.year",
    f"a/c/Y(,) {_CLOCK}": "a date with slashes",
    f"a/c/y(,) {_CLOCK}": "a date with slashes",
    "Ymd(T)(-)( )H(:)M(:)S(f)(z)": "ISO 8601",
    "ymd HMS": "yymmdd hhmmss",
}
_AT_LINE_START = {
    "(w )b d H:M:S(f)": "syslog's time",
    "m(/)d H:M:S(f)": "month and day",
    "H:M:S(f)( p)": "a time of day",
    "E(f)": "seconds since 1970",
}
_IN_FIELDS = {
    "Y/m/d": "a date",
    "d(/)( )b(/)( )Y": "a date",
    "d/b/y": "a date",
    "b d(,) Y": "a date",
    "d.m.Y": "day.month.year",
    "a/c/Y": "a date with slashes",
    "H:M( p)": "a time of day",
    "ymd H:M:S": "yymmdd hh:mm:ss",
}
_ALL = _WITH_YEAR | _AT_LINE_START | _IN_FIELDS
SHAPES, SHAPE_NAMES = list(_ALL), list(_ALL.values())
# How many of the shapes to try within a log line, at its start, and on a whole field.
IN_LINE, AT_LINE_START, IN_FIELD = len(_WITH_YEAR), len(_ALL) - len(_IN_FIELDS), len(_ALL)
ISO, ACCESS, SYSLOG = 0, 1, IN_LINE

_SHAPES = np.array(SHAPES, f"S{max(map(len, SHAPES)) + 1}").view(np.uint8).reshape(len(SHAPES), -1)
# For each letter that stands for digits: its part, the fewest and most digits, and its range.
_DIGITS = np.zeros((128, 5), np.int64)
for _letter, _rule in {
    "Y": (YEAR, 4, 4, 1900, 2199), "y": (YEAR, 2, 2, 0, 99), "m": (MONTH, 1, 2, 1, 12),
    "d": (DAY, 1, 2, 1, 31), "a": (MONTH, 1, 2, 0, 99), "c": (DAY, 1, 2, 1, 31),
    "H": (HOUR, 1, 2, 0, 24), "M": (MINUTE, 2, 2, 0, 59), "S": (SECOND, 2, 2, 0, 60),
    "E": (SECOND, 10, 10, 10**9, 2 * 10**9),
}.items():  # fmt: skip
    _DIGITS[ord(_letter)] = _rule
_USUAL_SIZE, _AFTER_SECONDS = len("2026-03-02T10:00:00"), SHAPES[ISO].index("(f)")
_USUAL_RANGES = _DIGITS[list(b"YmdHMS"), 3:].copy()

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
# Hours from UTC. Abbreviations that name several zones, such as CST and IST, are not here.
_ZONES = {
    "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "hkt": 8, "sgt": 8, "awst": 8, "jst": 9,
    "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13, "edt": -4, "est": -5, "cdt": -5,
    "mdt": -6, "mst": -7, "pdt": -7, "pst": -8,
}  # fmt: skip
_NAMES = [
    *(("b", name[:size], n) for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 9)),
    *(("w", name[:size], 0) for name in _DAYS.split() for size in (3, 9)),
    *[("b", "sept", 9), ("p", "am", 0), ("p", "pm", 12)],
    *(("z", name, 0) for name in ("z", "utc", "gmt")),
    *(("z", name, 3600 * hours) for name, hours in _ZONES.items()),
]
_WORDS = word_list(name for _, name, _ in _NAMES)
_MEANINGS = np.array([(ord(letter), value) for letter, _, value in _NAMES])
# Every shape has this, and no plain number does.
_PUNCTUATED = re.compile(r"\d[-/:Tt ,]\w|\d, \d|\d\.\d+\.\d|\d[A-Za-z]{3}\d")
_MONTH_NAME, _WEEKDAY, _HALF, _ZONE, _ABBREVIATION, _FRACTION, _T = b"bwpzAfT"


def is_timestamp(text: str) -> bool:
    """Whether a text is a date or a time of day, and nothing else.

    >>> is_timestamp("2026-03-02T10:00:00Z"), is_timestamp("Mar  2 10:00:00"), is_timestamp("1.2.3")
    (True, True, False)
    """
    if not 6 <= len(text) <= 64 or not _PUNCTUATED.search(text):
        return False
    data = text.strip().encode(errors="replace")
    padded, parts = _padded(data), np.empty(OFFSET + 1, np.int64)
    shape, stop = match_stamp(padded, 0, len(data), IN_FIELD, parts)
    return shape >= 0 and ends_field(padded, stop, len(data))


def starts_with_timestamp(line: bytes) -> bool:
    if not _PUNCTUATED.search(line[:64].decode(errors="replace")):
        return False
    data, parts = line[:64].lstrip(b"[<(#"), np.empty(OFFSET + 1, np.int64)
    return match_stamp(_padded(data), 0, len(data), AT_LINE_START, parts)[0] >= 0


def _padded(data: bytes) -> Bytes:
    return np.frombuffer(bytearray(data + bytes(2 * WIDTH)), np.uint8)


@borrowing
def ends_field(text: Bytes, stop: int, end: int) -> bool:
    """Whether a timestamp that stops here is all of a span. A zone's name may follow it."""
    named = text[stop] == SPACE and 4 <= end - stop <= 5
    for at in range(stop + 1, min(end, stop + 5)):
        named &= is_letter(text[at]) and not text[at] & LOWER
    # Go adds its monotonic clock, as in m=+1.5.
    named |= stop + 3 < end and text[stop] == SPACE and text[stop + 2] == EQUALS
    return bool(stop == end or named or text[stop] == OPEN_BRACKET)


@borrowing
def match_stamp(text: Bytes, start: int, end: int, shapes: int, parts: Ints) -> tuple[int, int]:
    """The first shape that the span starts with, or -1, and where the timestamp stops."""
    if is_digit(text[start]):
        # Digits with three points are an address, which would have to fail every shape.
        points = between(text, start, POINT, POINT)
        run = first_set(~(points | between(text, start, ZERO, NINE)))
        points &= (1 << min(run, end - start)) - 1
        points &= points - 1
        if points & (points - 1):
            return -1, start
    else:
        at = start
        while at < end and is_letter(text[at]):
            at += 1
        if find_word(text, start, at, _WORDS) < 0:
            return -1, start
    for shape in range(shapes):
        for part in range(OFFSET + 1):
            parts[part] = 0
        at, step, before_option = start, 0, -1
        if shape == ISO and end - start >= _USUAL_SIZE and _read_usual(text, start, parts):
            at, step = start + _USUAL_SIZE, _AFTER_SECONDS
        while _SHAPES[shape, step] and at >= 0:
            letter = _SHAPES[shape, np.uint64(step)]
            step += 1
            if letter == OPEN_PAREN:
                before_option = at
            elif letter == CLOSE_PAREN:
                before_option = -1
            else:
                at = _match_letter(text, at, end, letter, parts) if at < end else -1
                if at < 0 and before_option >= 0:
                    at = before_option
                    while _SHAPES[shape, np.uint64(step)] != CLOSE_PAREN:
                        step += 1
        if at >= 0 and (at == end or not (is_digit(text[at]) or is_letter(text[at]))):
            return shape, at
    return -1, start


@inlined
def _read_usual(text: Bytes, start: int, parts: Ints) -> bool:
    """A short cut through the first shape for the timestamps that have every digit."""
    fits = between(text, start, ZERO, NINE) == 0b1101_1011_0110_1111
    fits &= between(text, start + 4, MINUS, SLASH) & 0b1001 == 0b1001
    fits &= between(text, start + 13, COLON, COLON) & 0b1001 == 0b1001
    fits &= between(text, start + 17, ZERO, NINE) & 0b11 == 0b11
    if not fits or (text[start + 10] != SPACE and text[start + 10] != _T):
        return False
    century = (text[start] - ZERO) * 1000 + (text[start + 1] - ZERO) * 100
    for part in range(SECOND + 1):
        at = np.uint64(start + 2 + 3 * part)
        value = century + (text[at] - ZERO) * 10 + (text[at + np.uint64(1)] - ZERO)
        fits &= _USUAL_RANGES[part, 0] <= value <= _USUAL_RANGES[part, 1]
        parts[part], century = value, 0
    return bool(fits)


@inlined
def _match_letter(text: Bytes, start: int, end: int, letter: int, parts: Ints) -> int:
    """Where the bytes that one letter of a shape stands for stop, or -1."""
    at, byte, value = start, text[start], 0
    if _DIGITS[letter, 1]:
        while at < min(end, start + _DIGITS[letter, 2]) and is_digit(text[at]):
            value = value * 10 + (text[at] - ZERO)
            at += 1
        parts[_DIGITS[letter, 0]] = value
        fits = at - start >= _DIGITS[letter, 1]
        fits &= _DIGITS[letter, 3] <= value <= _DIGITS[letter, 4]
    elif letter == SPACE:
        while at < end and text[at] == SPACE:
            at += 1
        fits = at > start
    elif letter == SLASH:
        at, fits = at + 1, MINUS <= byte <= SLASH
    elif letter == _FRACTION:
        at = skip_digits(text, start + 1, end)
        fits = (byte == POINT) | (byte == COMMA) | (byte == COLON) and at > start + 1
        if fits:
            for digit in range(start + 1, start + 10):
                value = value * 10 + (text[digit] - ZERO if digit < at else 0)
            parts[NANOS] = value
    elif letter == _ZONE and (byte == PLUS) | (byte == MINUS):
        at = skip_digits(text, start + 1, end)
        if at == start + 3 and text[at] == COLON:
            at = skip_digits(text, at + 1, end)
        # After a space, two digits with a sign may start the message, unless they are +09 or -05.
        zonal = text[start - 1] != SPACE or byte == PLUS or text[start + 1] == ZERO
        fits = 5 <= at - start <= 6 or (at == start + 3 and zonal)
        if fits:
            value = (text[start + 1] - ZERO) * 600 + (text[start + 2] - ZERO) * 60
            if at > start + 3:
                value += (text[at - 2] - ZERO) * 10 + (text[at - 1] - ZERO)
            fits = value <= 14 * 60
            if fits:
                parts[OFFSET], parts[ZONED] = (value if byte == PLUS else -value) * 60, 2
    elif (letter == _MONTH_NAME) | (letter == _WEEKDAY) | (letter == _HALF) | (letter == _ZONE):
        while at < end and is_letter(text[at]):
            at += 1
        word = find_word(text, start, at, _WORDS) if at > start else -1
        fits = word >= 0 and _MEANINGS[word, 0] == letter
        if fits and letter == _MONTH_NAME:
            parts[MONTH] = _MEANINGS[word, 1]
        elif fits and letter == _HALF:
            parts[HOUR] = parts[HOUR] % 12 + _MEANINGS[word, 1]
        elif fits and letter == _ZONE:
            # In lower case it is more likely a word of the message.
            fits = not (_MEANINGS[word, 1] and text[start + 1] & LOWER)
            # Digits count for more than a name: PST is also the Philippines' zone.
            if fits and parts[ZONED] < 2:
                parts[OFFSET], parts[ZONED] = _MEANINGS[word, 1], 1
    elif letter == _ABBREVIATION:
        while at < end and is_letter(text[at]):
            at += 1
        fits = 3 <= at - start <= 4
    else:
        at, fits = at + 1, byte == letter
    return at if fits else -1
