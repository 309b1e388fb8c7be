"""JSON Lines. One pass over the bytes checks each line and finds its values."""

import json
import re
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.outcome import Cause
from streamod.parsing.limits import MAX_DEPTH, MAX_FIELDS, MAX_ITEMS, abridged
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import Cells, new_table, write_cell
from streamod.parsing.values.scanning import (
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COLON,
    COMMA,
    LOWER,
    MINUS,
    OPEN_BRACE,
    OPEN_BRACKET,
    PLUS,
    POINT,
    QUOTE,
    closing_quote,
    find_word,
    intern,
    is_entry,
    is_letter,
    skip_blanks,
    skip_digits,
    with_names,
    word_list,
)

_READ, _MALFORMED, _TOO_DEEP, _TOO_WIDE = range(4)
TOO_WIDE = f"the record has more than {MAX_FIELDS:,} fields"
_FAULTS: dict[int, tuple[Cause, str]] = {
    _TOO_DEEP: ("too_deep", f"the JSON is nested more than {MAX_DEPTH} deep"),
    _TOO_WIDE: ("too_wide", TOO_WIDE),
}

_LITERALS = word_list(["true", "false", "null", "nan", "infinity", "inf"])
_NULL, _FIRST_SIGNED = 2, 3
_E = ord("e")
# A name's tag is its parent's id times _TAGS, plus 0 for a key or 1 and up for an array's item.
_TAGS = MAX_ITEMS + 1
# What is kept for each open object or array.
_NAME, _CLOSER, _ITEMS, _FIRST_CELL = range(4)
# What is told of each line: its fault and where, and its first array that is too long, with the
# values that all such arrays hold.
_FAULT, _AT, _ARRAY, _LEFT_OUT = range(4)
_decode_texts = msgspec.json.Decoder(list[str]).decode
_ESCAPE = re.compile(rb'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


def scan(lines: Lines, which: Ints, cells: Cells, remarks: Remarks) -> Ints:
    """Add the cells of some lines, and return the lines that were rejected instead."""
    # A value takes two bytes at the least, and a name one.
    most = int(lines.lengths()[which].sum())
    table = new_table(most // 2 + 1)
    faults, stack = np.zeros((len(which), 4), np.int64), np.empty((MAX_DEPTH + 1, 4), np.int64)
    count, entries = with_names(
        partial(_scan, cells.text, lines.rows, which, table, stack, faults), most
    )
    names = [""]
    for start, end, tag in entries.tolist():
        parent, item = divmod(tag, _TAGS)
        name = str(item - 1) if item else unescape(lines.text[start:end]).decode(errors="replace")
        names.append(abridged(f"{names[parent]}.{name}" if parent else name))
    cells.add(table[:count], [cells.field(name) for name in names[1:]], unescape_all)
    if len(cut := np.flatnonzero(faults[:, _LEFT_OUT])):
        remarks.folded["array items"] += int(faults[cut, _LEFT_OUT].sum())
        name = names[faults[cut[0], _ARRAY]]
        remarks.note("arrays", f"arrays of over {MAX_ITEMS} items, such as {name!r}, are left out")
    failed = np.flatnonzero(faults[:, _FAULT])
    for line, (fault, at, _, _) in zip(
        which[failed].tolist(), faults[failed].tolist(), strict=True
    ):
        start, end = lines.rows[line, BODY : BODY + 2]
        problem = "ends too soon" if at >= end else f"is invalid at byte {at - start + 1}"
        cause, detail = _FAULTS.get(fault, ("malformed", f"the JSON {problem}"))
        remarks.rejections.append(lines.reject(line, cause, detail))
    return which[failed]


def unescape_all(texts: list[bytes]) -> list[bytes]:
    joined = b'["%b"]' % b'","'.join(texts)
    if b"\\u0000" not in joined:
        with suppress(ValueError):
            return list(map(str.encode, _decode_texts(joined)))
    return list(map(unescape, texts))


def unescape(text: bytes) -> bytes:
    """Undo JSON's escapes, and keep a backslash that starts none."""
    if b"\\" not in text:
        return text
    try:
        plain: str = json.loads(f'"{text.decode(errors="replace")}"', strict=False)
    except ValueError:
        return _ESCAPE.sub(lambda escapes: unescape(escapes[0]), text)
    return plain.replace("\0", "\ufffd").encode(errors="replace")


@inlined
def _end_of_number(text: Bytes, start: int, end: int) -> int:
    """Where a number's digits end, or `start` if there are none."""
    at = skip_digits(text, start, end)
    if at > start and text[np.uint64(at)] == POINT:
        after = skip_digits(text, at + 1, end)
        at = after if after > at + 1 else at
    if at > start and (text[np.uint64(at)] | LOWER) == _E:
        first = at + 1 + ((text[at + 1] == MINUS) | (text[at + 1] == PLUS))
        after = skip_digits(text, first, end)
        at = after if after > first else at
    return at


@borrowing
def _scan(
    text: Bytes,
    rows: Ints,
    which: Ints,
    table: Indices,
    stack: Ints,
    faults: Ints,
    slots: Indices,
    entries: Indices,
) -> int:
    count = int(np.int64(0))
    for index in range(len(which)):
        line, first_cell = which[index], count
        end = rows[line, BODY + 1]
        at = skip_blanks(text, rows[line, BODY], end)
        fault = _MALFORMED
        depth = 1 if text[np.uint64(at)] == OPEN_BRACE else 0
        name, parent, closer, items, opened_at = 0, 0, CLOSE_BRACE, 0, count
        at += depth
        while depth:
            at = skip_blanks(text, at, end)
            if at >= end:
                break
            if text[np.uint64(at)] == closer:
                if closer == CLOSE_BRACKET and items > MAX_ITEMS:
                    if not faults[index, _LEFT_OUT]:
                        faults[index, _ARRAY] = parent
                    faults[index, _LEFT_OUT] += count - opened_at
                    count = opened_at
                at += 1
                depth -= 1
                if not depth:
                    # A comma may follow, as it does in an array with one item a line.
                    at = skip_blanks(text, at + (text[np.uint64(at)] == COMMA), end)
                    if at >= end:
                        fault = _TOO_WIDE if count - first_cell > MAX_FIELDS else _READ
                    break
                parent, closer = stack[depth, _NAME], stack[depth, _CLOSER]
                items, opened_at = stack[depth, _ITEMS], stack[depth, _FIRST_CELL]
                continue
            if items:
                if text[np.uint64(at)] != COMMA:
                    break
                at = skip_blanks(text, at + 1, end)
            items += 1

            start, stop, tag, known = at, at, parent * _TAGS, False
            if closer == CLOSE_BRACKET:
                tag += min(items, MAX_ITEMS)
            else:
                if at >= end or text[np.uint64(at)] != QUOTE:
                    break
                start = at + 1
                # Lines mostly have the same names in the same order, so try the next one first.
                name = name + 1 if name < entries[0, 0] else 0
                stop = start + entries[name, 1] - entries[name, 0]
                known = name > 0 and stop < end and text[np.uint64(stop)] == QUOTE
                known = known and is_entry(text, start, stop, tag, entries, name)
                if not known:
                    stop, _ = closing_quote(text, start, end)
                at = skip_blanks(text, stop + 1, end)
                if at >= end or text[np.uint64(at)] != COLON:
                    break
                at = skip_blanks(text, at + 1, end)
            if at >= end:
                break
            if not known:
                name = intern(text, start, stop, tag, slots, entries)

            byte, escaped = text[np.uint64(at)], False
            if (byte == OPEN_BRACE) | (byte == OPEN_BRACKET):
                if depth == MAX_DEPTH:
                    fault = _TOO_DEEP
                    break
                stack[depth, _NAME], stack[depth, _CLOSER] = parent, closer
                stack[depth, _ITEMS], stack[depth, _FIRST_CELL] = items, opened_at
                closer = CLOSE_BRACE if byte == OPEN_BRACE else CLOSE_BRACKET
                parent, items, opened_at, depth, at = name, 0, count, depth + 1, at + 1
                continue
            if byte == QUOTE:
                start = at + 1
                stop, escaped = closing_quote(text, start, end)
                at = stop + 1
            else:
                start, unsigned = at, at + (byte == MINUS)
                at = stop = _end_of_number(text, unsigned, end)
                if stop == unsigned:
                    while stop < end and is_letter(text[stop]):
                        stop += 1
                    literal = find_word(text, unsigned, stop, _LITERALS)
                    if literal < (_FIRST_SIGNED if byte == MINUS else 0):
                        break
                    at, stop = stop, start if _NULL <= literal <= _FIRST_SIGNED else stop
            write_cell(table, count, line, name - 1, start, stop, escaped)
            count += 1
        if fault:
            count, faults[index, _FAULT], faults[index, _AT] = first_cell, fault, at
            faults[index, _LEFT_OUT] = 0
    return count
