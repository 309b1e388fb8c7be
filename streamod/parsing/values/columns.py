"""Reading cells as numbers, quantities, texts or nothing. Every format goes through this."""

import math

import numpy as np

from streamod.arrays import Bytes, Floats, Indices, Ints
from streamod.compiled import borrowing
from streamod.parsing.records import Column
from streamod.parsing.values.cells import (
    COUNTER,
    DROPPED,
    END,
    FIELD,
    KIND,
    LINE,
    START,
    VERBATIM,
    Cells,
)
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.quantities import STARTS_UNIT, read_quantities
from streamod.parsing.values.scanning import (
    LOWER,
    ZERO,
    find_word,
    intern,
    is_blank,
    is_digit,
    skip_blanks,
    span_table,
    word_list,
)

ABSENT = (
    "", "-", "--", "\u2013", "\u2014", "?", "n/a", "na", "<na>", "nan", "-nan", "nat", "null",
    "\\n", "none", "nil", "<nil>", "undefined", "#n/a",
)  # fmt: skip
# What stands in the place of a number that could not be computed.
NOT_COMPUTED = (
    "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "#div/0!", "#value!", "#num!",
    "#ref!",
)  # fmt: skip
NO_VALUE = ABSENT + NOT_COMPUTED
# JSON has no number for these, so what writes JSON for the reader spells them out.
INFINITIES: dict[object, str] = {math.inf: "Infinity", -math.inf: "-Infinity"}
_BOOLEANS = ("true", "false")
_WORDS, _FIRST_ABSENT = word_list(_BOOLEANS + ABSENT), len(_BOOLEANS)
# Longer texts seldom repeat, so they are not worth looking up.
_LONGEST_SHARED = 32
# What is found out about each column. Its first cell tells whether it is a counter.
_HAS_TEXT, _HAS_UNIT, _FIRST_ROW, _FIRST_KIND = range(4)


def read_columns(
    cells: Cells, table: Indices, rows: Ints, count: int, names: list[str]
) -> dict[str, Column]:
    """Some cells as named columns. `rows` gives each line's place among the `count` records."""
    places = np.zeros(len(cells.fields), np.int64)
    places[[cells.fields[name] for name in names]] = np.arange(len(names))
    numbers = np.full((len(names), count), np.nan)
    codes, traits = np.zeros(numbers.shape, np.int32), np.zeros((len(names), 4), np.int64)
    traits[:, _FIRST_ROW] = count
    joined = np.empty(int((table[:, END] - table[:, START]).sum()) + len(table), np.uint8)
    shared = span_table()
    code_of = np.empty(len(shared[1]), np.int32)
    size = _fill(cells.text, table, rows, places, numbers, codes, traits, joined, *shared, code_of)
    # A kernel of its own, so that it is compiled only for an input that may have units.
    if traits[:, _HAS_UNIT].any():
        read_quantities(cells.text, table, rows, places, numbers)
    texts = str(joined[:size].data, "utf-8", "replace").split("\0")
    pool = np.fromiter(texts, object, len(texts))
    pool[0] = None
    return {
        name: Column(
            numbers[place],
            pool.take(codes[place]) if own[_HAS_TEXT] else None,
            own[_FIRST_KIND] == COUNTER,
        )
        for place, (name, own) in enumerate(zip(names, traits.tolist(), strict=True))
    }


@borrowing
def _fill(
    text: Bytes,
    table: Indices,
    rows: Ints,
    places: Ints,
    numbers: Floats,
    codes: Indices,
    traits: Ints,
    joined: Bytes,
    slots: Indices,
    entries: Indices,
    code_of: Indices,
) -> int:
    """Write numbers in place. Texts get codes from 1, and go to `joined`, each after a zero.

    A number that may have a unit after it is written as infinity, for `read_quantities`.
    """
    size = count = 0
    for cell in range(len(table)):
        if table[cell, FIELD] == DROPPED:
            continue
        place = np.uint64(places[np.uint64(table[cell, FIELD])])
        row = rows[np.uint64(table[cell, LINE])]
        if row < traits[place, _FIRST_ROW]:
            traits[place, _FIRST_ROW], traits[place, _FIRST_KIND] = row, table[cell, KIND]
        start, end = int(np.int64(table[cell, START])), int(np.int64(table[cell, END]))
        number, is_text = math.nan, end > start
        if is_text and table[cell, KIND] != VERBATIM:
            start = skip_blanks(text, start, end)
            while end > start and is_blank(text[np.uint64(end - 1)]):
                end -= 1
            found, stop = read_number(text, start, end)
            if stop == start:
                word = find_word(text, start, end, _WORDS)
                is_text = word < _FIRST_ABSENT
                if is_text and word >= 0:
                    for at in range(start, end):
                        text[np.uint64(at)] |= LOWER
            elif stop < end:
                if STARTS_UNIT[text[stop]]:
                    table[cell, START], table[cell, END] = start, end
                    number, traits[place, _HAS_UNIT] = math.inf, True
            elif abs(found) < math.inf and not (
                text[np.uint64(start)] == ZERO and end > start + 1 and is_digit(text[start + 1])
            ):
                number, is_text = found, False
        numbers[place, np.uint64(row)] = number
        if not is_text:
            if traits[place, _HAS_TEXT]:
                codes[place, row] = 0
            continue
        if entries[0, 0] + 1 == len(entries):
            # A field of ids must not leave the fields after it without room.
            entries[0, 0] = 0
            for slot in range(len(slots)):
                slots[slot] = 0
        known, entry = entries[0, 0], 0
        if end - start <= _LONGEST_SHARED:
            entry = intern(text, start, end, int(np.int64(place)), slots, entries)
        if entry == 0 or entry > known:
            count += 1
            code_of[entry] = count
            joined[size] = 0
            for at in range(end - start):
                joined[np.uint64(size + 1 + at)] = text[np.uint64(start + at)]
            size += 1 + end - start
        codes[place, np.uint64(row)], traits[place, _HAS_TEXT] = code_of[entry], True
    return size
