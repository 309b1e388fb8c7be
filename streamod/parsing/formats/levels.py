"""The level of a line of text."""

import numpy as np

from streamod.arrays import Bytes
from streamod.compiled import inlined
from streamod.parsing.lines import pack
from streamod.parsing.values.scanning import (
    BAR,
    COLON,
    LESS,
    LOWER,
    OPEN_BRACKET,
    TAB,
    find_word,
    is_letter,
    word_list,
)
from streamod.parsing.values.vectors import WIDTH, between, first_set

# The first eight are syslog's severities, in their order.
LEVELS = (
    "emergency", "alert", "critical", "error", "warning", "notice", "info", "debug",
    "trace", "fatal",
)  # fmt: skip
_SPELLINGS = {level: level for level in LEVELS} | {
    "emerg": "emergency", "crit": "critical", "err": "error", "erro": "error", "severe": "error",
    "fail": "error", "warn": "warning", "wrn": "warning", "inf": "info", "information": "info",
    "dbg": "debug", "dbug": "debug", "trce": "trace",
    "fine": "debug", "ftl": "fatal", "panic": "fatal",
}  # fmt: skip
# The last span is empty, so that level -1 is no value.
LEVEL_TEXT, LEVEL_SPANS = pack([*map(str.encode, LEVELS), b""])

_WORDS = word_list(_SPELLINGS)
_LEVEL_OF_WORD = np.array([LEVELS.index(level) for level in _SPELLINGS.values()])
_LEVEL_OF_INITIAL = np.full(256, -1)
_LEVEL_OF_INITIAL[list(b"IWEF")] = [LEVELS.index(n) for n in ("info", "warning", "error", "fatal")]
_IN_WORD = np.array([chr(byte).isalnum() or byte in b"_/" for byte in range(256)])
_OPENS = np.array([byte in b"[<:|\t" for byte in range(256)])
_CLOSES = np.array([byte in b"]>|\t" for byte in range(256)])
# A level stands in a line's header, so within this many bytes.
_REACH = 128
_A, _Z = b"AZ"


def is_level(word: bytes) -> bool:
    return word.decode(errors="replace").lower() in _SPELLINGS


@inlined
def level_of_initial(byte: int) -> int:
    """The level that starts a line of glog or klog, or -1."""
    return int(_LEVEL_OF_INITIAL[byte])


@inlined
def find_level(text: Bytes, start: int, end: int) -> int:
    """The first word that is a level and is set off as one: INFO, [error], or a leading "warn:"."""
    at = start
    while at < min(end, start + _REACH):
        if at > start:
            # After the first word, only one that has a capital or may be set off is worth a look.
            before = at - 1
            opens = between(text, before, COLON, LESS) | between(text, before, TAB, TAB)
            opens |= between(text, before, OPEN_BRACKET, OPEN_BRACKET) | between(
                text, before, BAR, BAR
            )
            run = first_set(opens | between(text, at, _A, _Z))
            at += run
            if run == WIDTH or at >= start + _REACH:
                continue
        first, capitals = at, at == start or not _IN_WORD[text[at - 1]]
        while at < end and _IN_WORD[text[at]]:
            capitals &= is_letter(text[at]) & (text[at] & LOWER == 0)
            at += 1
        if at - first >= 3:
            if first == start:
                set_off = at < end and (text[at] == COLON or _CLOSES[text[at]])
            else:
                set_off = at < end and _OPENS[text[first - 1]] and _CLOSES[text[at]]
            word = find_word(text, first, at, _WORDS) if capitals or set_off else -1
            if word >= 0:
                return int(_LEVEL_OF_WORD[word])
        at += 1
    return -1
