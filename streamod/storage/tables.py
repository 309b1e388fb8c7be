"""Growing arrays that note which of their parts have been written."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamod.arrays import Bytes, Ints
from streamod.compiled import borrowing, inlined

# A structured array, and one of its rows inside a kernel.
Structs = NDArray[Any]
Row = Any
Masks = NDArray[np.uint64]

# Changes are tracked in parts of this many bytes, one bit for each, so a row has at most 64.
PART = 128
# What a kernel writes to a row's `changed` after changing any of it.
WHOLE = np.uint64(2**64 - 1)
PAGE = 2048


def row_type(**fields: Any) -> np.dtype[Any]:
    """A table's row. A field is a NumPy type, or a type and a shape."""
    pairs = [(name, *(kind if type(kind) is tuple else [kind])) for name, kind in fields.items()]
    dtype = np.dtype([("changed", "u8"), *pairs], align=True)
    assert dtype.itemsize <= 64 * PART
    return dtype


def offset_of(dtype: np.dtype[Any], name: str) -> int:
    assert dtype.fields
    return int(dtype.fields[name][1])


@inlined
def touch(row: Row, start: int, stop: int) -> None:
    """Note a write to a range of a row's bytes."""
    below_stop = WHOLE >> np.uint64(63 - (stop - 1) // PART)
    row.changed |= below_stop & (WHOLE << np.uint64(start // PART))


class Table:
    """Rows start as zeros. Whoever writes to one sets its `changed`.

    Growing and shrinking may move the rows, so keep no view of them.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.rows: Structs = np.zeros(0, dtype)
        self._length = self._longest = 0

    @property
    def length(self) -> int:
        """The rows in use. The others are spare. Lowering it gives their memory back."""
        return self._length

    @length.setter
    def length(self, length: int) -> None:
        if length < self._length:
            # A little is kept, since a table that has shrunk tends to grow again.
            self.rows.resize(min(length + length // 16, len(self.rows)), refcheck=False)
            self.bytes[length : self._length] = 0
        self._length, self._longest = length, max(self._longest, length)

    @property
    def bytes(self) -> Bytes:
        """[row, byte]"""
        return self.rows.view(np.uint8).reshape(len(self.rows), self.rows.itemsize)

    def reserve(self, count: int) -> None:
        if count > len(self.rows):
            # In place, since a copy would need the memory twice.
            self.rows.resize(count + count // 64, refcheck=False)

    def extend_to(self, length: int) -> None:
        if length > self._length:
            self.reserve(length)
            # A checkpoint may still hold what these rows were before the table shrank.
            self._mark(slice(self._length, min(length, self._longest)))
            self.length = length

    def _mark(self, rows: slice) -> None:
        self.rows["changed"][rows] = WHOLE

    def clear(self, ids: Ints) -> None:
        self.bytes[ids] = 0
        self.rows["changed"][ids] = WHOLE

    def take_changes(self) -> Masks:
        """For each row, its parts that were written since the last call."""
        masks = np.empty(self.length, np.uint64)
        if self.length:
            _take_masks(self.bytes.view(np.uint64), masks)
        return masks


class Arena(Table):
    """Pages for blocks whose size depends on the data.

    A block's owner is a row with its first `page` and its count of `pages`.
    """

    def __init__(self) -> None:
        super().__init__(np.dtype([("page", "u1", PAGE)]))
        # One for each page. Kernels set them with `touch_block`.
        self.marks: Masks = np.zeros(0, np.uint64)

    def reserve(self, count: int) -> None:
        super().reserve(count)
        self.marks.resize(len(self.rows), refcheck=False)

    def _mark(self, rows: slice) -> None:
        self.marks[rows] = WHOLE

    def numbers(self, dtype: type[np.generic]) -> NDArray[Any]:
        """All pages as one run of numbers."""
        return self.rows.view(dtype)

    def allocate(self, owner: Row, size: int) -> Bytes:
        """Give a row a new block of so many zero bytes. Its old one waits for `compact`."""
        owner["page"], owner["pages"], owner["changed"] = self.length, -(-size // PAGE), WHOLE
        self.extend_to(self.length + int(owner["pages"]))
        block = self.block(owner, writing=True)
        block[:] = 0
        return block

    def block(self, owner: Row, writing: bool = False) -> Bytes:
        pages = slice(int(owner["page"]), int(owner["page"] + owner["pages"]))
        if writing:
            self.marks[pages] = WHOLE
        return self.bytes[pages].reshape(-1)

    def compact(self, owners: Structs) -> None:
        """Close the gaps between blocks, once they take an eighth of the room."""
        if not self.length or 8 * owners["pages"].sum() >= 7 * self.length:
            return
        used, length = np.flatnonzero(owners["pages"]), 0
        for owner in (owners[at] for at in used[np.argsort(owners["page"][used])]):
            block = self.block(owner)
            owner["page"], owner["changed"] = length, WHOLE
            self.block(owner, writing=True)[:] = block
            length += int(owner["pages"])
        self.length = length

    def take_changes(self) -> Masks:
        masks = self.marks[: self.length].copy()
        self.marks[:] = 0
        return masks


@inlined
def touch_block(marks: Masks, start: int, stop: int) -> None:
    """Note a write to a range of an arena's bytes."""
    for page in range(start // PAGE, (stop - 1) // PAGE + 1):
        marks[page] = WHOLE


@borrowing
def _take_masks(words: Masks, masks: Masks) -> None:
    for row in range(len(masks)):
        masks[row] = words[row, 0]
        if masks[row]:
            words[row, 0] = 0


def pack(table: Bytes, masks: Masks) -> Bytes:
    """The parts that the masks choose, one after another."""
    packed = np.empty(packed_size(table, masks), np.uint8)
    _move(table.view(np.uint64), masks, packed.view(np.uint64), True)
    return packed


def unpack(table: Bytes, masks: Masks, packed: Bytes) -> None:
    if len(masks) > len(table) or len(packed) != packed_size(table, masks):
        raise ValueError("a table's rows do not match their list")
    _move(table.view(np.uint64), masks, np.require(packed, None, ["A", "W"]).view(np.uint64), False)


@borrowing
def take_zeros(words: Masks, masks: Masks, zeros: Masks) -> None:
    """Move the bits of the parts that hold only zeros from `masks` to `zeros`."""
    step = PART // 8
    for row in range(len(masks)):
        for start in range(0, words.shape[1] * (masks[row] != 0), step):
            bit, word = np.uint64(1) << np.uint64(start // step), start
            stop = min(start + step, words.shape[1]) if masks[row] & bit else start
            while word < stop and not words[row, word]:
                word += 1
            if word == stop:
                zeros[row] |= masks[row] & bit
        masks[row] &= ~zeros[row]


def clear_parts(table: Bytes, masks: Masks) -> None:
    unpack(table, masks, np.zeros(packed_size(table, masks), np.uint8))


def packed_size(table: Bytes, masks: Masks) -> int:
    whole, rest = divmod(table.shape[1], PART)
    size = PART * int(np.bitwise_count(masks & np.uint64(2**whole - 1)).sum())
    return int(size + rest * np.count_nonzero(masks & np.uint64(2**whole % 2**64)))


@borrowing
def _move(words: Masks, masks: Masks, packed: Masks, packing: bool) -> None:
    at, step = 0, PART // 8
    for row in range(len(masks)):
        mask, start = masks[row], 0
        while mask and start < words.shape[1]:
            if mask & np.uint64(1):
                for word in range(start, min(start + step, words.shape[1])):
                    if packing:
                        packed[np.uint64(at)] = words[row, np.uint64(word)]
                    else:
                        words[row, np.uint64(word)] = packed[np.uint64(at)]
                    at += 1
            mask >>= np.uint64(1)
            start += step
