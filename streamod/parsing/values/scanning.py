"""What the byte-level kernels share: classes of characters, word lists and a table of spans.

The innermost loops index with `np.uint64`, which spares Numba's test for a negative index.
Hashes are computed in `np.uint64` too, because a signed overflow is undefined in compiled code.
"""

import secrets
from collections.abc import Callable, Iterable

import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import inlined
from streamod.parsing.values.vectors import WIDTH, between, first_set, packed

TAB, RETURN, SPACE, QUOTE, PLUS, COMMA, MINUS, POINT, SLASH, ZERO, NINE = b'\t\r "+,-./09'
COLON, LESS, EQUALS, GREATER, BACKSLASH, BAR = b":<=>\\|"
OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE, OPEN_PAREN, CLOSE_PAREN = b"[]{}()"
# Set in a lower-case letter, and clear in its capital.
LOWER = 0x20

_LONGEST_WORD = 13
# Not a constant: kernels get it through their table.
_multiplier = secrets.randbits(30) | 2**30 | 1


@inlined
def is_digit(byte: int) -> bool:
    return (byte >= 0x30) & (byte <= 0x39)


@inlined
def is_letter(byte: int) -> bool:
    return ((byte | LOWER) >= 0x61) & ((byte | LOWER) <= 0x7A)


@inlined
def is_blank(byte: int) -> bool:
    return (byte == SPACE) | ((byte >= 0x09) & (byte <= 0x0D))


@inlined
def skip_blanks(text: Bytes, at: int, end: int) -> int:
    while at < end and is_blank(text[np.uint64(at)]):
        at += 1
    return at


@inlined
def skip_digits(text: Bytes, at: int, end: int) -> int:
    while at < end and is_digit(text[np.uint64(at)]):
        at += 1
    return at


@inlined
def skip_word(text: Bytes, at: int, end: int) -> int:
    run = WIDTH
    while at < end and run == WIDTH:
        run = first_set(between(text, at, SPACE, SPACE) | between(text, at, TAB, RETURN))
        at = min(at + run, end)
    return at


@inlined
def closing_quote(text: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Where the string whose contents start here ends, and whether it has escapes."""
    escaped = False
    while at < end:
        run = first_set(between(text, at, QUOTE, QUOTE) | between(text, at, BACKSLASH, BACKSLASH))
        at += run
        if run < WIDTH and at < end:
            if text[np.uint64(at)] == QUOTE:
                break
            escaped, at = True, at + 2
    return min(at, end), escaped


def word_list(words: Iterable[str]) -> Ints:
    """A hash table for `find_word`. Each row has a word's code and its place, or -1."""
    words = list(words)
    table = np.full((2 << len(words).bit_length(), 2), -1)
    for place, word in enumerate(words):
        code = 0
        for byte in word.encode():
            code = (code * 257 + (byte | LOWER if 0x41 <= byte <= 0x5A else byte)) % 2**63
        slot = code % len(table)
        while table[slot, 1] >= 0:
            slot = (slot + 1) % len(table)
        table[slot] = code, place
    return table


@inlined
def find_word(text: Bytes, start: int, end: int, words: Ints) -> int:
    """The place of a span in a word list, whatever its case, or -1."""
    if end - start > _LONGEST_WORD:
        return -1
    wide = np.uint64(0)
    for at in range(start, end):
        byte = text[np.uint64(at)]
        wide = wide * np.uint64(257) + np.uint64(byte | LOWER * is_letter(byte))
    code, mask = np.int64(wide) & 0x7FFF_FFFF_FFFF_FFFF, len(words) - 1
    slot = code & mask
    while words[slot, 1] >= 0 and words[slot, 0] != code:
        slot = (slot + 1) & mask
    return int(words[slot, 1])


def span_table(most: int = 4095) -> tuple[Indices, Indices]:
    """Slots and entries for `intern`, with room for `most` distinct spans.

    Entry 0 holds the count and the hash's multiplier, which is random so that no input can be
    made to collide. Ids follow first appearance, and so do not depend on it.
    """
    entries = np.empty((most + 1, 3), np.int32)
    entries[0, :2] = 0, _multiplier
    return np.zeros(2 << most.bit_length(), np.int32), entries


def with_names(scan: Callable[[Indices, Indices], int], most: int) -> tuple[int, Indices]:
    """Run a scanner that interns up to `most` names. Returns its result and the names' entries."""
    slots, entries = span_table()
    result = scan(slots, entries)
    if entries[0, 0] + 1 == len(entries):
        slots, entries = span_table(most)
        result = scan(slots, entries)
    return result, entries[1 : entries[0, 0] + 1]


@inlined
def is_entry(text: Bytes, start: int, end: int, tag: int, entries: Indices, id: int) -> bool:
    row = np.uint64(id)
    other = np.int64(entries[row, 0])
    same = (entries[row, 2] == tag) & (entries[row, 1] - other == end - start)
    while same and start < end:
        count = min(end - start, 8)
        same = packed(text, start, count) == packed(text, other, count)
        start, other = start + 8, other + 8
    return bool(same)


@inlined
def intern(text: Bytes, start: int, end: int, tag: int, slots: Indices, entries: Indices) -> int:
    """An id from 1 up that is the same for equal bytes with equal tags, or 0 if full."""
    multiplier, mask = np.uint64(entries[0, 1]), len(slots) - 1
    code = np.uint64(tag + 1) * multiplier
    # Seven bytes at a time, since a change in a number's top bit survives any multiplier.
    for at in range(start, end, 7):
        code = (code ^ (packed(text, at, min(end - at, 7)) >> np.uint64(8))) * multiplier
        code ^= code >> np.uint64(29)
    slot = np.int64((code * multiplier) >> np.uint64(24)) & mask
    found = np.int64(slots[slot])
    while found and not is_entry(text, start, end, tag, entries, int(found)):
        slot = (slot + 1) & mask
        found = np.int64(slots[slot])
    if not found and entries[0, 0] + 1 < len(entries):
        found = entries[0, 0] + np.int64(1)
        slots[slot] = entries[0, 0] = found
        entries[found, 0], entries[found, 1], entries[found, 2] = start, end, tag
    return int(found)
