"""The names in a table's header, and a header that takes the place of another."""

import csv
from collections import Counter

import numpy as np

from streamod.arrays import Bytes, Flags, Ints
from streamod.compiled import borrowing
from streamod.errors import StreamodError
from streamod.parsing.limits import MAX_FIELDS, MAX_NAME, abridged
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.values.scanning import QUOTE, is_blank, is_digit, is_letter, skip_digits

# The header of the W3C's extended log format, which IIS and CloudFront write.
W3C = b"#Fields:"
# Its fields under the names that they have in other request logs.
_W3C_NAMES = {
    "c-ip": "client", "cs-method": "method", "cs-uri-stem": "path", "sc-status": "status",
    "sc-bytes": "bytes", "time-taken": "request_time", "cs(referer)": "referrer",
    "cs(user-agent)": "agent", "sc-substatus": "sc-sub-status",
}  # fmt: skip


def split_row(line: bytes, delimiter: str, longest: int = 2**17) -> list[str]:
    """One row's cells. A space as the delimiter stands for any run of blanks.

    A line too long to be worth trying as a table's first has none.
    """
    text = line.decode(errors="replace") if len(line) <= longest else ""
    if delimiter == " ":
        return text.split()
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def names_in(header: bytes, delimiter: str) -> list[str]:
    if header.startswith(W3C):
        cells = [_W3C_NAMES.get(cell.lower(), cell) for cell in split_row(header[len(W3C) :], " ")]
    else:
        cells = split_row(header.removeprefix(b"#"), delimiter)
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return distinct_names(cells or [""])


def distinct_names(cells: list[str]) -> list[str]:
    if len(cells) > MAX_FIELDS:
        raise StreamodError(f"the table has {len(cells):,} columns; the limit is {MAX_FIELDS:,}")
    names, seen = [], Counter[str]()
    for number, cell in enumerate(cells, 1):
        name = abridged(cell, MAX_NAME - len(".1000")) or f"column{number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    return names


def is_header(line: bytes, delimiter: str, names: list[str]) -> bool:
    """Whether a line without numbers heads the same table, perhaps with other columns."""
    if line.startswith(W3C):
        return delimiter == " "
    cells = set(split_row(line.removeprefix(b"#"), delimiter)) - {""}
    # One name alone may be a value, or a word of a title.
    shared = len(cells.intersection(names))
    return 2 * shared > min(len(cells), len(names)) and (shared > 1 or len(names) == 1)


def without_numbers(lines: Lines, delimiter: str) -> Ints:
    """The lines in which no cell starts with a number. Names such as 5m and 2xx are none."""
    found = np.empty(len(lines), bool)
    _find_numbers(np.frombuffer(lines.text, np.uint8), lines.rows, ord(delimiter), found)
    return np.flatnonzero(~found & (lines.lengths() > 0))


@borrowing
def _find_numbers(text: Bytes, rows: Ints, delimiter: int, found: Flags) -> None:
    for line in range(len(rows)):
        end, starts, found[line] = rows[line, BODY + 1], True, False
        for at in range(rows[line, BODY], end):
            if starts and is_digit(text[at]) and not is_letter(text[skip_digits(text, at, end)]):
                found[line] = True
                break
            padding = is_blank(text[at]) | (text[at] == QUOTE)
            starts = (text[at] == delimiter) | (starts & padding)
