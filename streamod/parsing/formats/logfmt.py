"""logfmt: a line of key=value pairs."""

from functools import partial

import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.json_lines import TOO_WIDE, closing_quote, unescape
from streamod.parsing.limits import MAX_FIELDS
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import END, Cells, new_table, write_cell
from streamod.parsing.values.scanning import (
    COMMA,
    EQUALS,
    QUOTE,
    intern,
    skip_blanks,
    skip_word,
    with_names,
)

_IN_KEY = np.array([chr(byte).isalnum() or byte in b"_.-/@#" or byte > 127 for byte in range(256)])


def scan(lines: Lines, which: Ints, cells: Cells, remarks: Remarks) -> Ints:
    """Add the cells of some lines, and return those that are not logfmt or were rejected."""
    most = int(lines.lengths()[which].sum()) // 2 + 1
    table, pairs = new_table(most), np.empty_like(which)
    count, entries = with_names(partial(_scan, cells.text, lines.rows, which, table, pairs), most)
    fields = [cells.field(name.decode(errors="replace")) for name in cells.get(entries[:, :2])]
    cells.add(table[:count], fields, unescape)
    for line in which[pairs > MAX_FIELDS].tolist():
        remarks.rejections.append(lines.reject(line, "too_wide", TOO_WIDE))
    return which[np.flatnonzero((pairs == 0) | (pairs > MAX_FIELDS))]


@inlined
def end_of_key(text: Bytes, start: int, end: int) -> int:
    """The place of the equals sign after a key, or `start` if no key is here."""
    at = start
    while at < end and _IN_KEY[text[at]]:
        at += 1
    return at if at < end and text[at] == EQUALS else start


@borrowing
def _scan(
    text: Bytes,
    rows: Ints,
    which: Ints,
    table: Indices,
    pairs: Ints,
    slots: Indices,
    entries: Indices,
) -> int:
    count = int(np.int64(0))
    for index in range(len(which)):
        line, first_cell, loose_words, quoted = which[index], count, 0, True
        end = rows[line, BODY + 1]
        at = skip_blanks(text, rows[line, BODY], end)
        while at < end:
            equals = end_of_key(text, at, end)
            if equals == at:
                # Writers often fail to quote a value with spaces.
                if quoted:
                    break
                table[count - 1, END] = at = skip_word(text, at, end)
                loose_words += 1
            else:
                name, escaped = intern(text, at, equals, int(np.int64(0)), slots, entries), False
                quoted = equals + 1 < end and text[equals + 1] == QUOTE
                start = equals + 1 + quoted
                if quoted:
                    stop, escaped = closing_quote(text, start, end)
                    if stop >= end:
                        break
                    at = stop + 1 + (text[stop + 1] == COMMA)
                else:
                    at = skip_word(text, start, end)
                    stop = at - (text[at - 1] == COMMA)
                write_cell(table, count, line, name - 1, start, stop, escaped)
                count += 1
            at = skip_blanks(text, at, end)
        found = count - first_cell
        pairs[index] = 0 if at < end or (loose_words and found < 2) else found
        if not 0 < pairs[index] <= MAX_FIELDS:
            count = first_cell
    return count
