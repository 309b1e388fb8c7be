"""Free text and syslog: a line's timestamp, level, host and program, and what is left of it."""

import re

import numpy as np

from streamod.arrays import Bytes, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.levels import LEVEL_SPANS, LEVEL_TEXT, find_level, level_of_initial
from streamod.parsing.formats.logfmt import end_of_key
from streamod.parsing.lines import BODY, STAMP, Lines
from streamod.parsing.times import timestamps
from streamod.parsing.times.timestamps import (
    ACCESS,
    AT_LINE_START,
    IN_LINE,
    ISO,
    SYSLOG,
    match_stamp,
)
from streamod.parsing.values.cells import Cells
from streamod.parsing.values.numbers import read_number
from streamod.parsing.values.scanning import (
    BAR,
    CLOSE_BRACE,
    COLON,
    COMMA,
    GREATER,
    LESS,
    LOWER,
    MINUS,
    OPEN_BRACE,
    OPEN_BRACKET,
    OPEN_PAREN,
    QUOTE,
    SPACE,
    is_blank,
    is_digit,
    is_letter,
    skip_blanks,
    skip_digits,
    skip_word,
)

# What a line looks like, after its timestamp if it starts with one.
BLANK, JSON, LOGFMT, NUMBER, REQUEST, TEXT, METRIC = range(7)
# Columns of a table of headers. The last four start spans. CONTENT is where the line goes on after
# a leading timestamp, which LEADS tells of.
LOOK, LEADS, CONTENT, LEVEL, TIME, HOST, PROGRAM, MESSAGE = 0, 1, 2, 3, 4, 6, 8, 10

_OPENS = np.array([byte in b"[<(" for byte in range(256)])
_CLOSES = np.array([byte in b"]>)" for byte in range(256)])
_HASH = ord("#")
# A timestamp is looked for at the start of this many words.
_STAMP_WORDS = 5
# Of the ISO spellings, rsyslog writes one that few other programs do.
_RSYSLOG = len("2026-03-02T10:00:00.000000+00:00")
_RFC_5424 = re.compile(
    rb"<\d{1,3}>1 (?:-|(\S++)) (?:-|(\S++)) (?:-|(\S++)) \S++ \S++ "
    rb'(?:-|(?:\[(?:[^"\]]++|"(?:[^"\\]++|\\.)*+")*+\])++) ?(?:\xef\xbb\xbf)?(.*)',
    re.DOTALL,
)


def read_headers(lines: Lines, which: Ints, cells: Cells, syslog: bool) -> Ints:
    """A row for every line, filled in for the chosen ones. With `syslog`, all have a host."""
    headers = np.zeros((len(lines), MESSAGE + 2), np.int64)
    spare, parts = np.empty(len(cells.text), np.uint8), np.empty(timestamps.OFFSET + 1, np.int64)
    if used := _read(cells.text, lines.rows, which, syslog, parts, headers, spare):
        cells.store(spare[:used])
    for line in np.intersect1d(lines.having(b"<"), which, assume_unique=True).tolist():
        if found := _RFC_5424.match(lines.text, *lines.rows[line, BODY : BODY + 2]):
            headers[line, TIME:] = np.maximum(found.regs[1:], 0).ravel()
            headers[line, LEADS] = True
    return headers


def take_stamps(lines: Lines, which: Ints, headers: Ints) -> None:
    """Let lines take their time from their header, unless a wrapper gave them one."""
    which = which.compress(lines.lengths(STAMP).take(which) == 0)
    for edge in (0, 1):
        lines.rows[:, STAMP + edge][which] = headers[:, TIME + edge].take(which)


def add_cells(which: Ints, headers: Ints, cells: Cells) -> None:
    chosen = headers.take(which, axis=0)
    cells.add_column("message", which, chosen[:, MESSAGE : MESSAGE + 2])
    for name, spans in header_spans(chosen, cells).items():
        cells.add_column(name, which, spans)


def header_spans(headers: Ints, cells: Cells) -> dict[str, Ints]:
    return {
        "level": LEVEL_SPANS[headers[:, LEVEL]] + cells.store(LEVEL_TEXT),
        "host": headers[:, HOST : HOST + 2],
        "program": headers[:, PROGRAM : PROGRAM + 2],
    }


@borrowing
def _read(
    text: Bytes, rows: Ints, which: Ints, syslog: bool, parts: Ints, headers: Ints, spare: Bytes
) -> int:
    """A message with its timestamp cut from the middle goes to `spare`, which follows `text`."""
    used = 0
    for line in which:
        end = rows[line, BODY + 1]
        start = skip_blanks(text, rows[line, BODY], end)
        indented, level = start > rows[line, BODY], -1
        while end > start and is_blank(text[end - 1]):
            end -= 1
        if start == end:
            continue
        close = skip_digits(text, start + 1, end)
        if text[start] == LESS and text[close] == GREATER and 1 < close - start <= 4:
            level = int(read_number(text, start + 1, close)[0]) % 8
            start = close + 1
        elif close == start + 5 and text[close] == SPACE and text[close + 3] == COLON:
            level = level_of_initial(text[start])
            start += level >= 0

        shape, word, first, stop = _find_stamp(text, start, end, parts)
        content = start
        if shape >= 0:
            headers[line, TIME], headers[line, TIME + 1] = first, stop
            stop += first > word and _CLOSES[text[stop]]
            stop = skip_blanks(text, stop + ((text[stop] == COLON) | (text[stop] == COMMA)), end)
            if (text[stop] == MINUS) | (text[stop] == BAR) and is_blank(text[stop + 1]):
                stop = skip_blanks(text, stop + 1, end)
            stop = min(stop, end)
            if word == start:
                content, headers[line, LEADS] = stop, True
        headers[line, CONTENT] = content
        look = _look(text, content, end)
        # After a timestamp, a message may well start with some JSON and go on.
        goes_on = look == JSON and content > start and text[end - 1] != CLOSE_BRACE
        if goes_on or (look == LOGFMT and indented):
            look = TEXT
        headers[line, LOOK] = REQUEST if shape == ACCESS and word > start else look

        if content > start:
            sure = syslog or shape == SYSLOG
            sure |= headers[line, TIME + 1] - first == _RSYSLOG and text[first + 10] != SPACE
            if sure or shape == ISO:
                content = _skip_syslog_tag(text, content, end, sure, headers, line)
        headers[line, LEVEL] = level if level >= 0 else find_level(text, content, end)
        headers[line, MESSAGE], headers[line, MESSAGE + 1] = content, end
        if shape >= 0 and word > start:
            headers[line, MESSAGE] = len(text) + used
            for at in range(start, end):
                spare[used] = text[at]
                used += (at < word) | (at >= stop)
            headers[line, MESSAGE + 1] = len(text) + used
    return used


@inlined
def _find_stamp(text: Bytes, start: int, end: int, parts: Ints) -> tuple[int, int, int, int]:
    """The shape of the header's timestamp or -1, the start of its word, and its own span."""
    word, in_prose = start, False
    for count in range(_STAMP_WORDS):
        first = word
        # WebLogic starts a line with ####.
        while text[first] == _HASH:
            first += 1
        first = first + 1 if _OPENS[text[first]] else word
        if first < end and (not in_prose or (first > word and text[word] != OPEN_PAREN)):
            shape, stop = match_stamp(text, first, end, IN_LINE if count else AT_LINE_START, parts)
            # Ten digits with nothing after them are a value.
            if shape >= 0 and (stop < end or parts[timestamps.SECOND] <= 60):
                return shape, word, first, stop
        stop = skip_word(text, word, min(end, start + 200))
        # As in "expired at 2020-01-01 10:00", which is not the line's own time.
        in_prose = True
        for at in range(word, stop):
            in_prose &= is_letter(text[at]) or text[at] == COLON
        in_prose &= (text[stop - 1] & LOWER) != 0 and find_level(text, word, stop) < 0
        word = skip_blanks(text, stop, end)
    return -1, start, start, start


@inlined
def _look(text: Bytes, start: int, end: int) -> int:
    if start == end:
        return TEXT
    if text[start] == OPEN_BRACE:
        after = skip_blanks(text, start + 1, end)
        empty = after == end - 1 and text[after] == CLOSE_BRACE
        return JSON if empty or (after < end and text[after] == QUOTE) else TEXT
    if not is_letter(text[start]) and read_number(text, start, end)[1] == end:
        return NUMBER
    return LOGFMT if end_of_key(text, start, end) > start else TEXT


@inlined
def _skip_syslog_tag(
    text: Bytes, start: int, end: int, sure: bool, headers: Ints, line: int
) -> int:
    """Read "host program[pid]: " and return what follows. Unless `sure`, it needs the pid."""
    host_end = skip_word(text, start, end)
    program = skip_blanks(text, host_end, end)
    stop = skip_word(text, program, end)
    pid = stop - 3
    while pid > program and is_digit(text[pid]):
        pid -= 1
    has_pid = program < pid < stop - 3 and text[pid] == OPEN_BRACKET
    if stop - program < 2 or text[stop - 1] != COLON or not (sure or has_pid):
        return start
    if not (is_letter(text[start]) or is_digit(text[start])) or text[host_end - 1] == COLON:
        return start
    if find_level(text, start, host_end) >= 0:
        return start
    headers[line, HOST], headers[line, HOST + 1] = start, host_end
    headers[line, PROGRAM], headers[line, PROGRAM + 1] = program, pid if has_pid else stop - 1
    return skip_blanks(text, stop, end)
