"""logfmt: a line of key=value pairs. A key without a value is true."""

from functools import partial

import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.json_lines import TOO_WIDE, unescape_all
from streamod.parsing.limits import MAX_FIELDS
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import END, Cells, new_table, write_cell
from streamod.parsing.values.quantities import is_unit
from streamod.parsing.values.scanning import (
    COMMA,
    EQUALS,
    QUOTE,
    closing_quote,
    find_word,
    intern,
    is_digit,
    is_letter,
    skip_blanks,
    skip_word,
    with_names,
    word_list,
)

_IN_KEY = np.array([chr(byte).isalnum() or byte in b"_.-/@#" or byte > 127 for byte in range(256)])
# Words after the value of one of these keys are more of that value.
_FREE_TEXT = word_list(["msg", "message", "error", "err", "reason", "text", "description"])
# After other values, up to so many words are keys without values. More of them are a message.
_MOST_BARE_KEYS = 2
# In place of the number of pairs, for a line with other words too.
_LOOSE = -1


def scan(lines: Lines, which: Ints, cells: Cells, remarks: Remarks) -> Ints:
    """Add the cells of some lines, and return those that are not logfmt or were rejected."""
    pairs = _add_cells(lines, which, None, cells)
    # The rules for words outside pairs are compiled only when a line needs them.
    if (loose := pairs == _LOOSE).any():
        pairs[loose] = _add_cells(lines, which[loose], cells.put([b"true", b"message"]), cells)
    for line in which[pairs > MAX_FIELDS].tolist():
        remarks.rejections.append(lines.reject(line, "too_wide", TOO_WIDE))
    return which[np.flatnonzero((pairs == 0) | (pairs > MAX_FIELDS))]


def scan_strictly(lines: Lines, which: Ints, cells: Cells) -> Ints:
    """Add the cells of the lines that are nothing but pairs, and return those lines."""
    pairs = _add_cells(lines, which, None, cells)
    return which.compress((pairs > 0) & (pairs <= MAX_FIELDS))


def _add_cells(lines: Lines, which: Ints, words: Ints | None, cells: Cells) -> Ints:
    """Returns each line's number of pairs."""
    most = int(lines.lengths()[which].sum()) // 2 + 1
    table, pairs = new_table(most), np.empty_like(which)
    scanner = partial(_scan, cells.text, lines.rows, which, words, table, pairs)
    count, entries = with_names(scanner, most)
    fields = [cells.field(name.decode(errors="replace")) for name in cells.get(entries[:, :2])]
    cells.add(table[:count], fields, unescape_all)
    return pairs


@inlined
def end_of_key(text: Bytes, start: int, end: int) -> int:
    """The place of the equals sign after a key, or `start` if no key is here."""
    at = start
    while at < end and _IN_KEY[text[at]]:
        at += 1
    return at if at < end and text[at] == EQUALS else start


@inlined
def _is_name(text: Bytes, start: int, end: int) -> bool:
    name = is_letter(text[start])
    for at in range(start, end):
        name &= _IN_KEY[text[at]]
    return name


@borrowing
def _scan(
    text: Bytes,
    rows: Ints,
    which: Ints,
    words: Ints | None,
    table: Indices,
    pairs: Ints,
    slots: Indices,
    entries: Indices,
) -> int:
    """`words` has the spans of "true" and "message". Without it, loose words end a line."""
    count, no_tag = int(np.int64(0)), int(np.int64(0))
    for index in range(len(which)):
        line, first_cell, found, loose = which[index], count, 0, False
        end = rows[line, BODY + 1]
        at = key = key_end = skip_blanks(text, rows[line, BODY], end)
        quoted = True
        while at < end:
            equals, escaped = end_of_key(text, at, end), False
            if equals > at:
                key, key_end, found = at, equals, found + 1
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
            elif words is None:
                loose = True
                break
            else:
                # The words up to the next pair.
                after, run, names, loose = at, 0, True, True
                while after < end and end_of_key(text, after, end) == after:
                    stop = skip_word(text, after, end)
                    run, names = run + 1, names and _is_name(text, after, stop)
                    after = skip_blanks(text, stop, end)
                word = skip_word(text, at, end)
                measured = not quoted and is_digit(text[table[count - 1, END] - 1])
                if measured and is_unit(text, at, word):
                    table[count - 1, END], at = word, skip_blanks(text, word, end)
                    continue
                # Writers often fail to quote a value with spaces.
                free = find_word(text, key, key_end, _FREE_TEXT) >= 0
                if not quoted and (free or not (names or is_letter(text[at]))):
                    table[count - 1, END], at = stop, after
                    continue
                if names and run <= _MOST_BARE_KEYS:
                    key, key_end, start, stop, at = at, word, words[0, 0], words[0, 1], word
                elif quoted:
                    break
                else:
                    key, key_end, start, at = words[1, 0], words[1, 1], at, after
                quoted = True
            name = intern(text, key, key_end, no_tag, slots, entries)
            write_cell(table, count, line, name - 1, start, stop, escaped)
            count += 1
            at = skip_blanks(text, at, end)
        pairs[index] = 0 if at < end or (loose and found < 2) else count - first_cell
        if words is None and loose:
            pairs[index] = _LOOSE
        if not 0 < pairs[index] <= MAX_FIELDS:
            count = first_cell
    return count
