"""Numbers in tables as locales write them: 1,5 and 1.234,5 and 1,234.5 and 1 234."""

import numpy as np

from streamod.arrays import Bytes, Flags, Indices, Ints
from streamod.compiled import borrowing
from streamod.parsing.values.cells import END, FIELD, START
from streamod.parsing.values.scanning import (
    COMMA,
    MINUS,
    NINE,
    PLUS,
    POINT,
    SPACE,
    ZERO,
    is_digit,
    is_letter,
)
from streamod.parsing.values.vectors import between, first_set

# The bytes of ordinary, non-breaking and narrow spaces, and of apostrophes.
_GROUPING = np.array([byte in " '\u00a0\u202f\u2019".encode() for byte in range(256)])
_PERCENT, _SEMICOLON = b"%;"


@borrowing
def make_plain(
    text: Bytes, table: Indices, verbatim: Flags, marks: Ints, mark: int, delimiter: int
) -> tuple[int, int]:
    """Rewrite numbers with a decimal point and no grouping.

    `marks` has each column's decimal mark and `mark` the table's, or 0 until a number has shown
    it. Returns the table's mark, and the first cell that was read by a guess, or -1.
    """
    usual = COMMA if delimiter == _SEMICOLON else POINT
    guessed = -1
    for cell in range(len(table)):
        start, end = int(np.int64(table[cell, START])), int(np.int64(table[cell, END]))
        first = at = start + ((text[start] == MINUS) | (text[start] == PLUS))
        if verbatim[table[cell, FIELD]] or at >= end or not is_digit(text[at]):
            continue
        # Most numbers are plain already.
        plain = between(text, at, POINT if marks[table[cell, FIELD]] == POINT else ZERO, NINE)
        if at + first_set(~plain) >= end:
            continue
        # The last separator, the kind and number of those before it, and the digits after it.
        last, group, groups, run, lead, valid = 0, 0, 0, 0, 0, True
        while at < end:
            byte = np.int64(text[at])
            if is_digit(text[at]):
                run, at = run + 1, at + 1
                continue
            after = at + 1
            if _GROUPING[byte]:
                while after < end and _GROUPING[text[after]]:
                    after += 1
                byte = np.int64(SPACE)
            elif byte != COMMA and byte != POINT:
                break
            if after >= end or not is_digit(text[after]):
                break
            if last:
                valid &= run == 3 and (group == 0 or group == last)
                group, groups = last, groups + 1
            else:
                lead = run
            last, run, at = int(byte), 0, after
        # What follows the digits may only be an exponent or a unit.
        valid &= at == end or is_letter(text[at]) or text[at] == _PERCENT or text[at] == SPACE
        may_group = lead <= 3 and text[first] != ZERO
        if not last or not valid or (groups and not may_group):
            continue
        field = table[cell, FIELD]
        # A quoted "1,2" in plain CSV may be a list, and says nothing of other columns' points.
        known = marks[field] or (mark if last == COMMA or delimiter != COMMA else 0)
        if (last == SPACE) | (last == group):
            if run != 3 or not may_group or (groups and last != group):
                continue
            # Four groups with points are an address.
            if last == POINT and (groups == 2 or known != COMMA):
                continue
            decimal = 0
        elif groups or run != 3 or not may_group:
            decimal = last
            if at == end:
                mark, marks[field] = mark or last, marks[field] or last
        else:
            decimal = known or (last if usual == COMMA else POINT)
            if not known and guessed < 0 and last != usual:
                guessed = cell
        if last == POINT and decimal == POINT and not groups:
            continue
        size = first
        for read in range(first, end):
            if read == at - run - 1 and last == decimal:
                text[size] = POINT
            elif read >= at or is_digit(text[read]):
                text[size] = text[read]
            else:
                continue
            size += 1
        table[cell, END] = size
    return mark, guessed
