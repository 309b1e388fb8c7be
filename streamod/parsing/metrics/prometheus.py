"""The samples of Prometheus' text format and of OpenMetrics.

name{label="value",...} number [timestamp] [# exemplar]
"""

from functools import partial

import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.json_lines import unescape, unescape_all
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.metrics.series import Samples
from streamod.parsing.values.cells import GAUGE, KIND, Cells, new_table, write_cell
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.scanning import (
    CLOSE_BRACE,
    COMMA,
    EQUALS,
    OPEN_BRACE,
    QUOTE,
    closing_quote,
    find_word,
    intern,
    is_digit,
    skip_blanks,
    skip_word,
    with_names,
    word_list,
)

_IN_NAME = np.array([(byte < 128 and chr(byte).isalnum()) or byte in b"_:" for byte in range(256)])
_NOT_FINITE = word_list(["nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"])
_HASH = ord("#")


def scan(lines: Lines, which: Ints, cells: Cells) -> tuple[Samples, Ints]:
    """The samples on those of some lines that are valid, and the span of each line's timestamp."""
    most = int(lines.lengths()[which].sum()) // len('a="",') + len(which)
    values, labels = new_table(len(which)), new_table(most)
    stamps, label_count = np.zeros((len(lines), 2), np.int64), np.zeros(1, np.int64)
    count, entries = with_names(
        partial(_scan, cells.text, lines.rows, which, values, labels, label_count, stamps), most
    )
    names = [unescape(name).decode(errors="replace") for name in cells.get(entries[:, :2])]
    values, labels = values[:count], labels[: label_count[0]]
    values[:, KIND] = GAUGE
    cells.unescape(labels, unescape_all)
    return Samples(values, names, labels, names), stamps


@inlined
def _name(text: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The span of a name, which is empty if there is none, and what follows it."""
    if at < end and text[at] == QUOTE:
        stop = closing_quote(text, at + 1, end)[0]
        return at + 1, stop if stop < end else at + 1, skip_blanks(text, stop + 1, end)
    stop = at
    while stop < end and _IN_NAME[text[np.uint64(stop)]] and not is_digit(text[at]):
        stop += 1
    return at, stop, skip_blanks(text, stop, end)


@borrowing
def _scan(
    text: Bytes,
    rows: Ints,
    which: Ints,
    values: Indices,
    labels: Indices,
    label_count: Ints,
    stamps: Ints,
    slots: Indices,
    entries: Indices,
) -> int:
    count, kept, no_tag = 0, int(np.int64(0)), int(np.int64(0))
    for line in which:
        end, found = rows[line, BODY + 1], kept
        name, name_end, at = _name(text, skip_blanks(text, rows[line, BODY], end), end)
        closed = at >= end or text[at] != OPEN_BRACE
        while not closed and at < end:
            start, stop, at = _name(text, skip_blanks(text, at + 1, end), end)
            if stop > start and text[at] == EQUALS:
                first = skip_blanks(text, at + 1, end) + 1
                last, escaped = closing_quote(text, first, end)
                if text[first - 1] != QUOTE or last >= end:
                    break
                label = intern(text, start, stop, no_tag, slots, entries)
                write_cell(labels, found, line, label - 1, first, last, escaped)
                found, at = found + 1, skip_blanks(text, last + 1, end)
            elif stop > start and name == name_end:
                # A name that needs quotes stands among the labels.
                name, name_end = start, stop
            elif stop > start or text[at] != CLOSE_BRACE:
                break
            if text[at] == CLOSE_BRACE:
                closed, at = True, skip_blanks(text, at + 1, end)
            elif text[at] != COMMA:
                break
        stop = skip_word(text, at, end)
        if not closed or name == name_end or at >= end:
            continue
        if read_number(text, at, stop)[1] < stop and find_word(text, at, stop, _NOT_FINITE) < 0:
            continue
        stamp = stamp_end = skip_blanks(text, stop, end)
        if stamp < end:
            stamp_end = read_number(text, stamp, end)[1]
        rest = skip_blanks(text, stamp_end, end)
        if rest == end or text[rest] == _HASH:
            metric = intern(text, name, name_end, no_tag, slots, entries)
            write_cell(values, count, line, metric - 1, at, stop, False)
            stamps[line, 0], stamps[line, 1] = stamp, stamp_end
            count, kept = count + 1, found
    label_count[0] = kept
    return count
