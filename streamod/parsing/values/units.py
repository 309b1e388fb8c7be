"""Durations and sizes that are written with a unit."""

import math
import re

import numpy as np

from streamod.arrays import Bytes
from streamod.compiled import inlined
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.scanning import LOWER, SPACE, find_word, is_digit, word_list

_SECONDS = {
    "ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "secs": 1.0,
    "seconds": 1.0, "m": 60.0, "min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0,
    "d": 86_400.0, "days": 86_400.0,
}  # fmt: skip
_BYTES = {"b": 1.0, "bytes": 1.0, "k": 1e3, "g": 1e9} | {
    prefix + suffix: float(base**power)
    for power, prefix in enumerate("kmgtp", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}
# What one of each unit is in seconds or bytes. A percentage keeps its number.
_UNITS = _SECONDS | _BYTES | {"%": 1.0}
# The one unit whose case matters: "5M" is five million, and "5m" five minutes.
_MEGA = 1e6

_NAMES, _SIZES = word_list(_UNITS), np.array(list(_UNITS.values()))
_DURATIONS, _MINUTE = len(_SECONDS), list(_UNITS).index("m")
_LAST_UNIT = re.compile(r"\d( ?)([^\d\s.]+)$")


def like(number: float, spelling: str) -> str:
    """Write seconds or bytes in the unit that `spelling` has.

    >>> like(0.25, "12ms"), like(3 * 2**20, "1.5 MiB"), like(95, "1m30s")
    ('250ms', '3 MiB', '95s')
    """
    suffix, one = unit_of(spelling)
    size = number / one
    return f"{size:{'.0f' if 1e3 <= abs(size) < 1e15 else '.4g'}}{suffix}"


def unit_of(spelling: str) -> tuple[str, float]:
    """How a quantity's unit is written, and the seconds or bytes in one."""
    found = _LAST_UNIT.search(spelling.strip()[-16:])
    space, unit = found.groups() if found and found[2].lower() in _UNITS else ("", "")
    return space + unit, _MEGA if unit == "M" else _UNITS.get(unit.lower(), 1.0)


@inlined
def read_quantity(text: Bytes, number: float, at: int, end: int) -> float:
    """The size of `number` with the unit that follows it, or NaN. Durations add up: 1h30m."""
    total, sign, first = 0.0, -1.0 if number < 0 else 1.0, True
    while at < end:
        start = at = at + (text[at] == SPACE)
        while at < end and not is_digit(text[at]) and text[at] != SPACE:
            at += 1
        unit = find_word(text, start, at, _NAMES)
        if unit < 0 or (unit >= _DURATIONS and not (first and at == end)):
            break
        total += abs(number) * (_SIZES[unit] if unit != _MINUTE or text[start] & LOWER else _MEGA)
        if at == end:
            return sign * total
        start, first = at + (text[at] == SPACE), False
        number, at = read_number(text, start, end)
        if at == start:
            break
    return math.nan
