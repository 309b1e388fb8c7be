"""Reading cells as numbers, quantities, texts or nothing. Every format goes through this."""

import math

import numpy as np

from streamod.arrays import Bytes, Flags, Floats, Indices, Ints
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
from streamod.parsing.values.quantities import read_quantity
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


def read_columns(
    cells: Cells, table: Indices, rows: Ints, count: int, names: list[str]
) -> dict[str, Column]:
    """Some cells as named columns. `rows` gives each line's place among the `count` records."""
    places = np.zeros(len(cells.fields), np.int64)
    places[[cells.fields[name] for name in names]] = np.arange(len(names))
    numbers = np.full((len(names), count), np.nan)
    codes, has_text = np.zeros(numbers.shape, np.int32), np.zeros(len(names), bool)
    joined = np.empty(int(table[:, END].sum() - table[:, START].sum()) + len(table), np.uint8)
    shared = span_table()
    code_of = np.empty(len(shared[1]), np.int32)
    size = _fill(
        cells.text, table, rows, places, numbers, codes, has_text, joined, *shared, code_of
    )
    texts = str(joined[:size].data, "utf-8", "replace").split("\0")
    pool = np.fromiter(texts, object, len(texts))
    pool[0] = None
    counters = _counters(table, places, len(names))
    return {
        name: Column(
            numbers[place], pool[codes[place]] if has_text[place] else None, counters[place]
        )
        for place, name in enumerate(names)
    }


def _counters(table: Indices, places: Ints, count: int) -> list[bool]:
    """For each column, whether its first cell is a counter's."""
    counters = np.zeros(count, bool)
    if (table[:, KIND] == COUNTER).any():
        kept = table.compress(table[:, FIELD] != DROPPED, axis=0)
        firsts = np.full(count, np.iinfo(np.int64).max)
        marked = 2 * kept[:, LINE].astype(np.int64) + (kept[:, KIND] == COUNTER)
        np.minimum.at(firsts, places[kept[:, FIELD]], marked)
        counters = firsts % 2 == 1
    return list(map(bool, counters))


@borrowing
def _fill(
    text: Bytes,
    table: Indices,
    rows: Ints,
    places: Ints,
    numbers: Floats,
    codes: Indices,
    has_text: Flags,
    joined: Bytes,
    slots: Indices,
    entries: Indices,
    code_of: Indices,
) -> int:
    """Write numbers in place. Texts get codes from 1, and go to `joined`, each after a zero."""
    size = count = 0
    for cell in range(len(table)):
        if table[cell, FIELD] == DROPPED:
            continue
        place, row = places[table[cell, FIELD]], rows[table[cell, LINE]]
        start, end = int(np.int64(table[cell, START])), int(np.int64(table[cell, END]))
        number, is_text = math.nan, end > start
        if is_text and table[cell, KIND] != VERBATIM:
            start = skip_blanks(text, start, end)
            while end > start and is_blank(text[end - 1]):
                end -= 1
            found, stop = read_number(text, start, end)
            if stop == start:
                word = find_word(text, start, end, _WORDS)
                is_text = word < _FIRST_ABSENT
                if is_text and word >= 0:
                    for at in range(start, end):
                        text[at] |= LOWER
            elif stop < end:
                number = read_quantity(text, found, stop, end)
            elif not (text[start] == ZERO and end > start + 1 and is_digit(text[start + 1])):
                number, is_text = found, not math.isfinite(found)
        numbers[place, row] = number if math.isfinite(number) else math.nan
        if not is_text:
            if has_text[place]:
                codes[place, row] = 0
            continue
        known, entry = entries[0, 0], 0
        if end - start <= _LONGEST_SHARED:
            entry = intern(text, start, end, place, slots, entries)
        if entry == 0 or entry > known:
            count += 1
            code_of[entry] = count
            joined[size] = 0
            for at in range(end - start):
                joined[np.uint64(size + 1 + at)] = text[np.uint64(start + at)]
            size += 1 + end - start
        codes[place, row], has_text[place] = code_of[entry], True
    return size
