"""Reading a number that is written with a unit."""

import math

import numpy as np

from streamod.arrays import Bytes, Floats, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.values.cells import DROPPED, END, FIELD, LINE, START
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.scanning import LOWER, SPACE, find_word, is_digit, word_list
from streamod.units import MEGA, SECONDS, UNITS

_NAMES, _SIZES = word_list(UNITS), np.array(list(UNITS.values()))
_DURATIONS, _MINUTE = len(SECONDS), list(UNITS).index("m")
# The bytes that may follow a number which has a unit.
STARTS_UNIT = np.zeros(256, bool)
STARTS_UNIT[[form.encode()[0] for unit in (" ", *UNITS) for form in (unit, unit.upper())]] = True


@borrowing
def read_quantities(text: Bytes, table: Indices, rows: Ints, places: Ints, numbers: Floats) -> None:
    """Replace each infinity among the numbers by its cell's size, or by NaN if it has none."""
    # Backwards, because the last of a record's values for one field is the one that counts.
    for cell in range(len(table) - 1, -1, -1):
        place, row = places[table[cell, FIELD]], rows[table[cell, LINE]]
        if table[cell, FIELD] == DROPPED or numbers[place, row] != math.inf:
            continue
        at, end = int(np.int64(table[cell, START])), int(np.int64(table[cell, END]))
        total, first, sign = 0.0, True, 1.0
        numbers[place, row] = math.nan
        # Durations add up, as in 1h30m.
        while True:
            number, stop = read_number(text, at, end)
            if (stop == at) | (stop == end):
                break
            sign = -1.0 if first and number < 0 else sign
            start = at = stop + (text[stop] == SPACE)
            while at < end and not is_digit(text[at]) and text[at] != SPACE:
                at += 1
            unit = find_word(text, start, at, _NAMES)
            if unit < 0 or (unit >= _DURATIONS and not (first and at == end)):
                break
            size = _SIZES[unit] if unit != _MINUTE or text[start] & LOWER else MEGA
            total += abs(number) * size
            if at == end:
                numbers[place, row] = sign * total if total < math.inf else math.nan
                break
            at, first = at + (text[at] == SPACE), False


@inlined
def is_duration(text: Bytes, start: int, end: int) -> bool:
    """Whether a span is a unit of time."""
    return 0 <= find_word(text, start, end, _NAMES) < _DURATIONS


@inlined
def is_unit(text: Bytes, start: int, end: int) -> bool:
    return find_word(text, start, end, _NAMES) >= 0
