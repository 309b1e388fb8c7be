"""Timestamps to seconds since 1970. What one leaves unsaid comes from those before it."""

import math

import numpy as np

from streamod.arrays import Bytes, Flags, Floats, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.times.timestamps import (
    DAY,
    HOUR,
    IN_FIELD,
    MINUTE,
    MONTH,
    NANOS,
    OFFSET,
    SECOND,
    SHAPES,
    YEAR,
    ZONED,
    ends_field,
    match_stamp,
)
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.scanning import skip_digits

# What is remembered between timestamps: the last time, the order of a date's parts, and the day
# added once a log without years has had a 29 February.
LAST, ORDER, LEAP_DAYS = range(3)
# Until the order is known: the last time if days come first, and if months do.
_LAST_IF_DMY, _LAST_IF_MDY = 3, 4
ORDERS = ("auto", "dmy", "mdy", "ymd")
_UNKNOWN, _DMY, _MDY, _YMD = range(4)
# What a span was, besides a shape.
UNREADABLE, NUMBER = -1, -2

_DAY = 86_400
# Stands in for the year until a timestamp gives one. No real one is so early, so it is never shown.
_FIRST_YEAR, _FIRST_DAY = 1801, -61_726
UNORDERED = np.array([shape.startswith("a") for shape in SHAPES])
HAS_YEAR = np.array(["y" in shape.lower() for shape in SHAPES])


def new_memory() -> Floats:
    return np.array([math.nan, _UNKNOWN, 0, math.nan, math.nan])


def read_times(
    text: Bytes, spans: Ints, in_header: Flags, memory: Floats
) -> tuple[Floats, Ints, Flags]:
    """Each span's seconds or NaN, its shape, and whether it is a time without a zone.

    `in_header` marks the spans that head a log line.
    """
    seconds, shapes = np.empty(len(spans)), np.empty(len(spans), np.int64)
    parts, local = np.empty(OFFSET + 1, np.int64), np.zeros(len(spans), bool)
    written = np.empty(len(spans), bool)
    _read_counts(text, spans, seconds, shapes, written)
    # The shapes are slow to compile, and many inputs have only counts.
    if written.any():
        _read(text, spans, written, in_header, memory, parts, seconds, shapes, local)
    return seconds, shapes, local


@inlined
def _days(year: int, month: int, day: int) -> int:
    """Days since 1970, counted in years that start in March so that a leap day comes last."""
    year, month = year - (month <= 2), (month + 9) % 12
    return (
        year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719_469
    )


@borrowing
def _read_counts(text: Bytes, spans: Ints, seconds: Floats, shapes: Ints, written: Flags) -> None:
    """Read numbers as counts since 1970, and mark the spans that may have a shape instead."""
    for row in range(len(spans)):
        start, end = spans[row, 0], spans[row, 1]
        digits = skip_digits(text, start, end) - start
        seconds[row], shapes[row], written[row] = math.nan, UNREADABLE, end > start
        number, stop = read_number(text, start, end)
        size = abs(number)
        if stop == end and stop > start and size < math.inf:
            # Seconds, milliseconds, microseconds or nanoseconds.
            unit = 1.0 if size < 1e11 else 1e3 if size < 1e14 else 1e6 if size < 1e17 else 1e9
            seconds[row], shapes[row] = number / unit, NUMBER
            # Those have 10, 13, 16 or 19 digits, which no date and time has.
            written[row] = digits < 10 or digits % 3 != 1


@borrowing
def _read(
    text: Bytes,
    spans: Ints,
    written: Flags,
    in_header: Flags,
    memory: Floats,
    parts: Ints,
    seconds: Floats,
    shapes: Ints,
    local: Flags,
) -> None:
    for row in range(len(spans)):
        if not written[row]:
            continue
        start, end, time = spans[row, 0], spans[row, 1], math.nan
        shape, stop = match_stamp(text, start, end, int(np.int64(IN_FIELD)), parts)
        if shape >= 0 and ends_field(text, stop, end):
            seconds[row], shapes[row] = math.nan, shape
        if shapes[row] >= 0 and parts[SECOND] <= 60:
            year, month, day, last = parts[YEAR], parts[MONTH], parts[DAY], memory[LAST]
            clock = parts[HOUR] * 3600 + parts[MINUTE] * 60 + parts[SECOND] - parts[OFFSET]
            order = _order(parts, clock, in_header[row], memory) if UNORDERED[shape] else _MDY
            if order == _DMY:
                month, day = day, month
            elif order == _YMD:
                year, month, day = month, day, year
            if order == _UNKNOWN:
                time = math.nan
            elif HAS_YEAR[shape]:
                year += 2000 * (year < 100)
                if 1 <= month <= 12 and 1 <= day <= 31:
                    time = _days(year, month, day) * _DAY + clock
            elif month:
                time = _nearest_year(month, day, clock, memory)
            elif last == last:
                time = clock + math.floor((last - clock) / _DAY + 0.5) * _DAY
            else:
                time = clock + _FIRST_DAY * _DAY
            if time == time:
                time += parts[NANOS] / 1e9
                seconds[row], memory[LAST], local[row] = time, time, not parts[ZONED]


@inlined
def _order(parts: Ints, clock: int, in_header: bool, memory: Floats) -> int:
    """The order of a date such as 01/02/2024, once the stream has shown it."""
    year, first, second = parts[YEAR], parts[MONTH], parts[DAY]
    if memory[ORDER] == _UNKNOWN:
        if in_header and 1 <= year <= 31 and second <= 12 and first > 12:
            memory[ORDER] = _YMD
        elif first > 12 or second > 12:
            memory[ORDER] = _DMY if first > 12 else _MDY
        else:
            year += 2000 * (year < 100)
            if_dmy = _days(year, second, first) * _DAY + clock
            if_mdy = _days(year, first, second) * _DAY + clock
            # Past midnight, only one reading carries on from the evening before.
            dmy_runs_on = 0 <= if_dmy - memory[_LAST_IF_DMY] < _DAY
            if dmy_runs_on != (0 <= if_mdy - memory[_LAST_IF_MDY] < _DAY):
                memory[ORDER] = _DMY if dmy_runs_on else _MDY
            memory[_LAST_IF_DMY], memory[_LAST_IF_MDY] = if_dmy, if_mdy
            if first == second:
                return _MDY
    return int(memory[ORDER])


@inlined
def _nearest_year(month: int, day: int, clock: int, memory: Floats) -> float:
    """A date's time in the year that puts it nearest to the last time."""
    year, last = int(np.int64(_FIRST_YEAR)), memory[LAST]
    if last == last:
        year += math.floor((last / _DAY - _days(year, month, day)) / 365.2425 + 0.5)
    days = _days(year, month, day)
    if month == 2 and day == 29 and days == _days(year, month + 1, day - 28):
        # The year that stands in has no such day, so later dates move up by one to make room.
        memory[LEAP_DAYS] = 1
        days -= 1
    return float((days + memory[LEAP_DAYS]) * _DAY + clock)
