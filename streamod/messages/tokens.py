"""Messages cut into words and variables, and looked up by their shape, a batch at a time.

A shape is the hash of a message's words, with one mark for each run of variables and another for
each word that no template has. So a thousand user names make one shape, not a thousand.
"""

import unicodedata
from functools import cache

import numpy as np

from streamod.arrays import Bytes, Flags, Floats, Ints
from streamod.compiled import borrowing, inlined
from streamod.messages.lexicon import (
    ALARMING,
    BEFORE_CODE,
    BEFORE_ID,
    FIRST_UNIT,
    METHOD,
    PLAIN,
    STATE,
    UNITS,
    VARIABLE,
    WORDS,
)
from streamod.messages.table import ABSENT, Table, look_up, mixed

# Only this much of a message is read.
MAX_TOKENS, MAX_NUMBERS, MAX_BYTES = 48, 8, 4096
# The columns of a token, and of a number. A number's place counts from 1, and 0 ends the list.
START, END, HASH, KIND = range(4)
PLACE, VALUE, UNIT, GRAIN = range(4)

_STOP, _SPACE, _QUERY, _JOINER, _LETTER, _DIGIT, _WIDE, _PATH = range(8)
_CLASSES = np.full(256, _SPACE, np.uint8)
_CLASSES[0] = _STOP
_CLASSES[[*range(65, 91), *range(97, 123), ord("_")]] = _LETTER
_CLASSES[48:58] = _DIGIT
_CLASSES[128:] = _WIDE
_CLASSES[list(b"=&?%+#~")] = _QUERY
_CLASSES[list(b".-:$")] = _JOINER
_CLASSES[list(b"/\\@")] = _PATH
_SIZES = np.array(list(UNITS.values()))
_DOT, _COMMA, _COLON, _MINUS, _ZERO, _SLASH, _BRACKET, _HASH_SIGN, _I, _D = b".,:-0/[#id"
_EQUALS, _BLANK = b"= "
_LOWER = 32
_CEPTION, _ERROR = int.from_bytes(b"ception"), int.from_bytes(b"Error")
# The first bytes of characters from U+0800 on, whose scripts put no space around a number.
_UNSPACED = 0xE0


def joined(messages: list[str]) -> bytes:
    """The messages as `match` reads them: each ends with a zero byte."""
    text = "\0".join(messages)
    if not text.isascii():
        # Spaces that do not break, and accents written apart, make no other message.
        text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    raw = text.encode(errors="replace")
    if len(raw) - np.count_nonzero(np.frombuffer(raw, np.uint8)) >= len(messages):
        return joined([message.replace("\0", " ") for message in messages])
    # The padding lets a kernel look a few bytes ahead.
    return raw + bytes(5)


@cache
def lexicon() -> Ints:
    kinds = [*WORDS.items(), *enumerate(UNITS, FIRST_UNIT)]
    words = {word: kind for kind, listed in kinds for word in listed.split()}
    table, texts = Table(), (np.frombuffer(word.encode(), np.uint8) for word in words)
    table.put([_hash(text, 0, len(text)) for text in texts], [*words.values()])
    return table.rows


@borrowing
def match(
    text: Bytes,
    at: int,
    row: int,
    lexicon: Ints,
    known: Ints,
    wanted: Flags,
    ids: Ints,
    numbers: Floats,
    tokens: Ints,
) -> tuple[int, int, int, int]:
    """Fill `ids` and `numbers` from `row` on, whose message is at byte `at`.

    Stop after the first shape that is not `known`, if its row is `wanted` or it is alarming.
    Returns its row, the next message's byte, the shape and the count of its `tokens`.
    """
    while row < len(ids):
        count, at = _split(text, at, lexicon, tokens, numbers[row])
        shape, alarming = count, False
        for index in range(count):
            word, kind = tokens[index, HASH], tokens[index, KIND]
            shape = mixed(shape, 1 if kind == PLAIN and look_up(known, word) == ABSENT else word)
            alarming |= kind == ALARMING
        while text[at]:
            at += 1
        at += 1
        ids[row] = look_up(known, shape)
        if ids[row] == ABSENT and (wanted[row] or alarming):
            return row, at, shape, count
        row += 1
    return row, at, 0, 0


@inlined
def _class(text: Bytes, at: int) -> int:
    """An unsigned index is not checked for counting from the end, which is faster."""
    return int(_CLASSES[text[np.uint64(at)]])


@inlined
def _split(text: Bytes, at: int, lexicon: Ints, tokens: Ints, numbers: Floats) -> tuple[int, int]:
    """Fill `tokens` and `numbers` from a message. Returns the tokens' count, and the last byte."""
    count = found = in_run = 0
    cue, bare_end, limit = PLAIN, -2, at + MAX_BYTES
    while _class(text, at) != _STOP and at < limit and count < MAX_TOKENS:
        if _class(text, at) < _LETTER:
            at += 1
            continue
        start = at
        at, variable = _token_end(text, start)
        kind, word, shown = VARIABLE, 0, at
        if not variable:
            word = _hash(text, start, at)
            kind = max(look_up(lexicon, word), PLAIN)
            if kind >= FIRST_UNIT and start == bare_end + 1:
                for column in range(VALUE, GRAIN + 1):
                    numbers[found - 1, column] *= _SIZES[kind - FIRST_UNIT]
                continue
            cue = kind
            if text[at - 1] | _LOWER == _D and text[at - 2] | _LOWER == _I:
                cue = BEFORE_ID
            if kind > ALARMING:
                kind = STATE if kind == METHOD else PLAIN
            elif kind == ALARMING and _counts_none(text, at):
                kind, word = STATE, mixed(word, 0)
        elif _class(text, start) == _DIGIT:
            value, unit, grain, digits_end = _quantity(text, start, at, lexicon)
            whole = digits_end == at and grain == 1
            status = cue == METHOD and 100 <= value < 600
            if whole and (status or (cue == BEFORE_CODE and value < 600)):
                kind, word = ALARMING if value >= 500 else STATE, _hash(text, start, at)
            elif unit:
                shown = digits_end
                label = cue == BEFORE_ID or text[start - 1] in (_BRACKET, _HASH_SIGN)
                if found < MAX_NUMBERS and not (label and digits_end == at):
                    negative = text[start - 1] == _MINUS and _CLASSES[text[start - 2]] < _JOINER
                    # A run of variables is one token, which is the last or the next.
                    numbers[found, PLACE] = 1 + count - (in_run > 0) + MAX_TOKENS * in_run
                    numbers[found, VALUE] = -value if negative else value
                    numbers[found, UNIT], numbers[found, GRAIN] = unit, grain
                    found += 1
                    if digits_end == at:
                        bare_end = at
            cue = PLAIN
        elif cue != METHOD:
            cue = PLAIN
        if kind != VARIABLE or not in_run:
            tokens[count, START], tokens[count, HASH], tokens[count, KIND] = start, word, kind
            count += 1
        tokens[count - 1, END] = shown
        in_run = in_run + 1 if kind == VARIABLE else 0
    if found < MAX_NUMBERS:
        numbers[found, PLACE] = 0
    return count, at


@inlined
def _token_end(text: Bytes, start: int) -> tuple[int, bool]:
    """Where a token ends, and whether it is a number, id, path, address or dotted name."""
    at, digits, path, dotted = start, False, False, False
    while True:
        while _class(text, at) == _LETTER:
            at += 1
        byte, kind = text[at], _class(text, at)
        if kind == _SPACE and byte != _COMMA:
            break
        if kind == _DIGIT:
            if not path and at - start >= 3 and text[at - 3] >= _UNSPACED:
                break
            digits = True
        elif kind == _WIDE:
            if digits and not path and byte >= _UNSPACED:
                break
        elif kind == _PATH:
            path = True
        elif kind == _JOINER:
            if _class(text, at + 1) < (_QUERY if path else _LETTER):
                break
            labelled = byte == _COLON and at - start > 2 and text[at + 1] != _SLASH
            if labelled and not digits and not path:
                break
            dotted |= byte == _DOT
        elif not (path and kind == _QUERY) and not (byte == _COMMA and _thousands(text, at)):
            break
        at += 1
    # The name of an exception says what happened. Other dotted names say where.
    return at, digits or path or (dotted and not _names_exception(text, start, at))


@inlined
def _counts_none(text: Bytes, at: int) -> bool:
    """As after the word in "errors=0" or "expired: 0.", but not in "failed: 0 bytes read"."""
    spaced = text[at] == _COLON and text[at + 1] == _BLANK
    zero = at + 1 + spaced
    if not (spaced or text[at] == _EQUALS) or text[zero] != _ZERO:
        return False
    after = zero + 1 + (text[zero + 1] == _DOT)
    return _class(text, after) < _JOINER and not (spaced and text[zero + 1] == _BLANK)


@inlined
def _thousands(text: Bytes, comma: int) -> bool:
    for at in range(comma - 1, comma + 5):
        if at != comma and (_CLASSES[text[at]] == _DIGIT) != (at < comma + 4):
            return False
    return True


@inlined
def _names_exception(text: Bytes, start: int, end: int) -> bool:
    tail = 0
    for at in range(max(start, end - 7), end):
        tail = tail << 8 | text[at]
    return tail == _CEPTION or tail % 2**40 == _ERROR


@borrowing
def _quantity(text: Bytes, at: int, end: int, lexicon: Ints) -> tuple[float, float, float, int]:
    """Read 12, 1,200.5, 3ms or 1m30s: its value, its unit, its last digit's worth, and where
    its first digits end. The unit is 0 for anything else."""
    total, first_unit, grain, first_end = 0.0, 0.0, 1.0, end
    while at < end:
        start, value, grain, fraction = at, 0.0, 1.0, False
        while at < end and _class(text, at) != _LETTER and _class(text, at) != _WIDE:
            if _class(text, at) == _DIGIT:
                value = 10 * value + (text[at] - _ZERO)
                grain *= 0.1 if fraction else 1.0
            elif text[at] == _DOT and not fraction:
                fraction = True
            elif text[at] != _COMMA:
                return 0.0, 0.0, 0.0, end
            at += 1
        digits_end, unit = at, 1.0
        padded = text[start] == _ZERO and _class(text, start + 1) == _DIGIT
        if at - start > 24 or (value >= 1e15 and not fraction) or (padded and not first_unit):
            return 0.0, 0.0, 0.0, end
        while at < end and _class(text, at) != _DIGIT:
            at += 1
        if at > digits_end:
            kind = look_up(lexicon, _hash(text, digits_end, at))
            if kind < FIRST_UNIT:
                return 0.0, 0.0, 0.0, end
            unit = _SIZES[kind - FIRST_UNIT]
        if not first_unit:
            first_unit, first_end = unit, digits_end
        grain *= unit
        total += value * grain
    return total, first_unit, grain, first_end


@borrowing
def _hash(text: Bytes, start: int, end: int) -> int:
    """The same in upper and lower case."""
    digest = end - start
    for at in range(start, end):
        digest = mixed(digest, text[np.uint64(at)] | _LOWER)
    return digest
