"""Telling from an input's first lines whether it is a table, and what its header is."""

import re
from collections import Counter
from typing import Literal, NamedTuple

from streamod.errors import StreamodError
from streamod.parsing.limits import MAX_FIELDS, MAX_NAME
from streamod.parsing.tables import Table, split_row
from streamod.parsing.timestamps import is_timestamp, starts_with_timestamp
from streamod.parsing.values import ABSENT

# The most lines that are looked at, not counting comments and blank lines, and with them.
MAX_OPENING, MAX_PREAMBLE = 16, 200

_DELIMITERS = {"auto": "\t;|, ", "csv": "\t;|,", "tsv": "\t"}
_NUMBER = re.compile(
    r"[-+]?[$€£]?[.,]?\d[\d.,'\u00a0\u202f]*+(?:[eE][-+]?\d++)?(?: ?%|[a-zA-Z]{1,3})?"
)
_NAME = re.compile(r"[^\W\d][\w./()%-]*+(?: [\w./()%-]++){0,3}")
_UNIT = re.compile(r"[(\[].*[)\]]|")
_STRUCTURED = re.compile(rb'\s*+(?:\[\s*+)?\{\s*+["}]|(?!sep=)[\w.@-]++=\S|<\d{1,3}>')


class Found(NamedTuple):
    table: Table
    # How many of the lines come before the first row.
    skipped: int


Verdict = Found | Literal["log", "indented"] | None


def judge(lines: list[bytes], format: str, earlier: Table | None, final: bool) -> Verdict:
    """Decide from the lines so far, none of them blank, or return None to wait for another.

    `earlier` is the last input's table, whose rows may go on without a header.
    """
    line = lines[-1]
    if format in ("auto", "json"):
        if len(lines) == 1 and line.strip() in (b"{", b"["):
            return "indented"
        if format == "json" or _STRUCTURED.match(line):
            return "log"
    if earlier and len(lines) == 1 and (found := _resume(line, earlier)):
        return found
    final = final or sum(not line.startswith(b"#") for line in lines) >= MAX_OPENING
    rows_so_far = False
    for delimiter in _DELIMITERS[format]:
        found, rows = _find_table(lines, delimiter, format)
        if found and rows >= (1 if final and len(lines) < MAX_OPENING else 2):
            return found
        rows_so_far |= rows > 0
    if format != "auto":
        return _first_line_as_header(lines, format) if final else None
    if rows := _single_column(lines):
        if rows == len(lines) and b"," not in line:
            return "log"
        if rows < len(lines) and (rows >= 2 or final):
            return _table(lines, len(lines) - rows - 1, ";")
        rows_so_far = True
    if final and len(lines) == 1 and len(cells := split_row(line, ",")) > 1 and b" " not in line:
        return _table(lines, 0, ",") if _is_header(cells) else "log"
    return "log" if final or (not rows_so_far and starts_with_timestamp(line)) else None


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or is_timestamp(cell)


def _values(cells: list[str]) -> int:
    return sum(_is_value(cell) or (cell != "" and cell.lower() in ABSENT) for cell in cells)


def _is_header(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    # What pandas calls columns that have no names.
    if len(names) > 2 and all(name == str(at) for at, name in enumerate(names)):
        return True
    numbers = sum(_is_value(name) and not name[-1].isalpha() for name in names)
    enough = len(names) > len(cells) / 2 or (len(cells) == 2 and not cells[0] and bool(names))
    return enough and not numbers and not any(map(is_timestamp, names))


def _needs_no_header(cells: list[str]) -> bool:
    """Mostly values, and no prose: a log line too may be a time, a comma and more."""
    prose = any(" " in cell and not _is_value(cell) for cell in cells)
    return 2 * _values(cells) >= len(_trimmed(cells)) and not prose


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _find_table(lines: list[bytes], delimiter: str, format: str) -> tuple[Found | None, int]:
    """The table of which the last line would be a row, and how many rows speak for it."""
    latest = split_row(lines[-1], delimiter)
    width = len(latest)
    if width < 2 or lines[-1].startswith(b"#"):
        return None, 0
    split = {at: split_row(line, delimiter) for at, line in enumerate(lines)}
    alike = {
        at: cells
        for at, cells in split.items()
        if len(cells) == width
        or len(_trimmed(latest)) <= len(_trimmed(cells)) == len(cells) == width - 1
    }
    # Words with spaces between them are only a row if all are values.
    needed = width if delimiter == " " else 1
    headers = [at for at, cells in alike.items() if _is_header(cells)]
    rows = [at for at, cells in alike.items() if at not in headers and _values(cells) >= needed]
    if rows and rows[-1] == len(lines) - 1:
        above = [at for at in headers if at < rows[-1]]
        named = [at for at in above if not all(map(_UNIT.fullmatch, alike[at]))]
        if named:
            header = named[-1]
            found = _table(lines, header, delimiter)
            return Found(found.table, above[-1] + 1), sum(at > header for at in rows)
        uncommented = sum(not line.startswith(b"#") for line in lines)
        if len(rows) == uncommented and all(_needs_no_header(alike[at]) for at in rows):
            names = [f"column{number}" for number in range(1, width + 1)]
            return Found(Table(delimiter, _checked(names), []), rows[0]), len(rows)
    elif len(headers) == len(lines) and delimiter != " ":
        # A table with no numbers looks like prose with commas, but for its plain header.
        plain = all(map(_NAME.fullmatch, alike[0])) and f"{delimiter} ".encode() not in lines[0]
        if (plain or format != "auto") and len(lines) > 3:
            found = _table(lines, 0, delimiter)
            found.table.has_values = False
            return found, len(lines) - 1
    return None, 0


def _single_column(lines: list[bytes]) -> int:
    """How many of the last lines are one number each."""
    cells = [line.decode(errors="replace").strip(' "') for line in reversed(lines)]
    return next((at for at, cell in enumerate(cells) if not _NUMBER.fullmatch(cell)), len(cells))


def _first_line_as_header(lines: list[bytes], format: str) -> Found:
    header = next((at for at, line in enumerate(lines) if not line.startswith(b"#")), 0)
    delimiter = max(_DELIMITERS[format][::-1], key=lambda d: len(split_row(lines[header], d)))
    return _table(lines, header, delimiter)


def _resume(line: bytes, earlier: Table) -> Found | None:
    if line in earlier.headings:
        return None
    cells = split_row(line, earlier.delimiter)
    renamed = _is_header(cells) and (earlier.has_values or set(cells) & set(earlier.names))
    return Found(earlier, 0) if len(cells) == len(earlier.names) and not renamed else None


def _table(lines: list[bytes], header: int, delimiter: str) -> Found:
    cells = _trimmed(split_row(lines[header].removeprefix(b"#"), delimiter)) or [""]
    names, seen = [], Counter[str]()
    for number, cell in enumerate(cells, 1):
        name = cell[: MAX_NAME - 8] or f"column{number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}.{seen[name]}")
    headings = lines[max(header - 3, 0) : header + 1]
    return Found(Table(delimiter, _checked(names), headings), header + 1)


def _checked(names: list[str]) -> list[str]:
    if len(names) > MAX_FIELDS:
        raise StreamodError(f"the table has {len(names):,} columns; the limit is {MAX_FIELDS:,}")
    return names
