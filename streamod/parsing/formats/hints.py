"""One quick look at lines of text, so that a scanner is compiled and run only for its own lines."""

import numpy as np

from streamod.arrays import Bytes, Ints
from streamod.compiled import borrowing, inlined
from streamod.parsing.formats.logfmt import end_of_key
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.values.cells import Cells
from streamod.parsing.values.scanning import (
    BACKSLASH,
    COMMA,
    EQUALS,
    OPEN_BRACE,
    SPACE,
    find_word,
    is_digit,
    is_letter,
    skip_blanks,
    skip_digits,
    skip_word,
    word_list,
)
from streamod.parsing.values.vectors import WIDTH, between, first_set

# What a line may be. Any other line may have the last three bits, though no pair is sought
# after a request.
PROMETHEUS, INFLUX, COMMENT, HAS_REQUEST, HAS_PAIR, STARTS_PAIR = 1, 2, 4, 8, 16, 32

METHODS = ("get", "post", "put", "delete", "patch", "head", "options", "connect")
# A request's line has one of these words, then a space and one of these bytes.
_CUES = word_list([*METHODS, "completed", "sent", "badreq"])
_AFTER_CUE = np.array([byte in b'/h"|* 12345' for byte in range(256)])
_STARTS_VALUE = np.array([byte in b"0123456789+-.NI" for byte in range(256)])
_HASH, _ANGLE, _B, _S = b"#>BS"


def read_hints(lines: Lines, which: Ints, cells: Cells) -> Ints:
    hints = np.zeros(len(lines), np.int64)
    _read(cells.text, lines.rows, which, hints)
    return hints


@borrowing
def _read(text: Bytes, rows: Ints, which: Ints, hints: Ints) -> None:
    for line in which:
        start, end = rows[line, BODY], rows[line, BODY + 1]
        hint = COMMENT if text[start] == _HASH else _metric(text, start, end)
        at = end if hint else start
        while at < end:
            # Every cue starts with one of these capitals.
            run = first_set(between(text, at, EQUALS, EQUALS) | between(text, at, _B, _S))
            at += run
            if run == WIDTH:
                continue
            stop = at + 1
            if at < end and text[at] == EQUALS:
                hint |= HAS_PAIR
            elif at < end:
                while stop < end and is_letter(text[stop]):
                    stop += 1
                cued = text[stop] == _ANGLE or (text[stop] == SPACE and _AFTER_CUE[text[stop + 1]])
                if cued and find_word(text, at, stop, _CUES) >= 0:
                    hint |= HAS_REQUEST
                    break
            at = stop
        if hint & HAS_PAIR and end_of_key(text, start, end) > start:
            hint |= STARTS_PAIR
        hints[line] = hint


@inlined
def _metric(text: Bytes, start: int, end: int) -> int:
    at, commas = start, False
    while at < end and text[at] != SPACE:
        if text[at] == OPEN_BRACE and not commas:
            return PROMETHEUS if at > start else 0
        if text[at] == EQUALS:
            return INFLUX if commas else 0
        commas |= text[at] == COMMA
        at += 1 + (text[at] == BACKSLASH)
    if at >= end or at == start or is_digit(text[start]):
        return 0
    second = skip_blanks(text, at, end)
    third = skip_blanks(text, skip_word(text, second, end), end)
    if _STARTS_VALUE[text[second]] or text[second] == OPEN_BRACE:
        ends = skip_blanks(text, skip_word(text, third, end), end) == end
        if text[second] == OPEN_BRACE:
            return PROMETHEUS if is_letter(text[skip_blanks(text, second + 1, end)]) else 0
        if third == end or (is_digit(text[third]) and ends) or text[third] == _HASH:
            return PROMETHEUS
    # Without tags, only its timestamp tells Influx's line from a word and some pairs.
    stamped = end - third >= 10 and skip_digits(text, end - 10, end) == end
    while stamped and second < third and text[second] != EQUALS:
        second += 1
    return INFLUX if stamped and second < third else 0
