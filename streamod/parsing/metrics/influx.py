"""InfluxDB's line protocol.

measurement[,tag=value...] field=value[,field=value...] [timestamp]
"""

import re
from functools import partial

import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.metrics.series import Samples
from streamod.parsing.values.cells import (
    COUNTER,
    FIELD,
    GAUGE,
    KIND,
    Cells,
    new_table,
    write_cell,
)
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.scanning import (
    BACKSLASH,
    COMMA,
    EQUALS,
    MINUS,
    QUOTE,
    SPACE,
    closing_quote,
    find_word,
    intern,
    skip_blanks,
    skip_digits,
    with_names,
    word_list,
)

_BOOLEANS = word_list(["t", "f", "true", "false"])
_SIGNED, _UNSIGNED = b"iu"
_IN_NAME, _IN_STRING = re.compile(rb"\\([,= \\])"), re.compile(rb'\\(["\\])')


def field_name(measurement: str, field: str) -> tuple[str, bool]:
    """A field's name, and whether it is a counter, as Telegraf's `counter` from Prometheus is."""
    return f"{measurement}.{field}", field == "counter"


def scan(lines: Lines, which: Ints, cells: Cells) -> tuple[Samples, Ints]:
    """The fields on those of some lines that are valid, and the span of each line's timestamp."""
    most = int(lines.lengths()[which].sum()) // len(",a=1") + 2 * len(which)
    values, tags, stamps = new_table(most), new_table(most), np.zeros((len(lines), 2), np.int64)
    words, tag_count = cells.put([b"true", b"false"]), np.zeros(1, np.int64)
    count, entries = with_names(
        partial(_scan, cells.text, lines.rows, which, words, values, tags, tag_count, stamps), most
    )
    values, tags = values[:count], tags[: tag_count[0]]
    plain = [_IN_NAME.sub(rb"\1", n).decode(errors="replace") for n in cells.get(entries[:, :2])]
    fields = [
        field_name(plain[parent - 1], name) if parent else (name, False)
        for name, parent in zip(plain, entries[:, 2].tolist(), strict=True)
    ]
    cells.unescape(tags, lambda pieces: [_IN_NAME.sub(rb"\1", piece) for piece in pieces])
    cells.unescape(values, lambda pieces: [_IN_STRING.sub(rb"\1", piece) for piece in pieces])
    kinds = np.array([COUNTER if counter else GAUGE for _, counter in fields], np.int32)
    values[:, KIND] = kinds[values[:, FIELD]]
    return Samples(values, [name for name, _ in fields], tags, plain), stamps


@inlined
def _end_of_name(text: Bytes, at: int, end: int, also: int) -> tuple[int, bool]:
    """The next comma, space or `also` that is not escaped, and whether an escape came before."""
    escaped = False
    while at < end:
        byte = text[np.uint64(at)]
        if (byte == COMMA) | (byte == SPACE) | (byte == also):
            break
        escaped |= byte == BACKSLASH
        at += 1 + (byte == BACKSLASH)
    return min(at, end), escaped


@borrowing
def _scan(
    text: Bytes,
    rows: Ints,
    which: Ints,
    words: Ints,
    values: Indices,
    tags: Indices,
    tag_count: Ints,
    stamps: Ints,
    slots: Indices,
    entries: Indices,
) -> int:
    """`words` has the spans of "true" and "false". A field's tag in `intern` is its measurement."""
    count, kept, no_tag = int(np.int64(0)), int(np.int64(0)), int(np.int64(0))
    equals, comma = int(np.int64(EQUALS)), int(np.int64(COMMA))
    for line in which:
        end = rows[line, BODY + 1]
        start = skip_blanks(text, rows[line, BODY], end)
        at = _end_of_name(text, start, end, comma)[0]
        measurement = intern(text, start, at, no_tag, slots, entries)
        found, fields, in_fields, valid = kept, count, False, at > start
        while valid and at < end and not (in_fields and text[at] == SPACE):
            in_fields |= text[at] == SPACE
            key = skip_blanks(text, at, end) if text[at] == SPACE else at + 1
            key_end = _end_of_name(text, key, end, equals)[0]
            start = key_end + 1
            if key == key_end or start >= end or text[key_end] != EQUALS:
                valid = False
                break
            name = intern(text, key, key_end, measurement * in_fields, slots, entries) - 1
            stop, escaped = _end_of_name(text, start, end, comma)
            at = stop
            if not in_fields:
                write_cell(tags, found, line, name, start, stop, escaped)
                found += 1
                continue
            digits = read_number(text, start, stop)[1]
            if text[start] == QUOTE:
                start += 1
                stop, escaped = closing_quote(text, start, end)
                at = stop + 1
                valid = at == end or (at < end and (text[at] == COMMA) | (text[at] == SPACE))
            elif digits > start:
                whole = (text[digits] == _SIGNED) | (text[digits] == _UNSIGNED)
                valid, stop = digits + whole == stop, digits
            else:
                word = find_word(text, start, stop, _BOOLEANS)
                valid, start, stop = word >= 0, words[word % 2, 0], words[word % 2, 1]
            write_cell(values, fields, line, name, start, stop, escaped)
            fields += 1
        stamp = skip_blanks(text, at, end)
        stamp_end = skip_digits(text, stamp + (stamp < end and text[stamp] == MINUS), end)
        if valid and fields > count and skip_blanks(text, stamp_end, end) == end:
            stamps[line, 0], stamps[line, 1] = stamp, stamp_end
            count, kept = fields, found
    tag_count[0] = kept
    return count
