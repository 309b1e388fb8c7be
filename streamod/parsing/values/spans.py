"""Joining and comparing many spans of a text, without an object for each."""

import numpy as np

from streamod.arrays import Bytes, Indices, Ints
from streamod.compiled import borrowing
from streamod.parsing.values.cells import Cells
from streamod.parsing.values.scanning import intern, span_table

_LINE_FEED = ord("\n")


def joined(cells: Cells, spans: Ints | Indices, groups: Ints | Indices, between: bytes) -> Ints:
    """Join each run of spans that have the same group, and return the spans of the results."""
    spans, groups = np.ascontiguousarray(spans, np.int64), np.ascontiguousarray(groups, np.int64)
    size = int(spans[:, 1].sum() - spans[:, 0].sum()) + len(spans) * (len(between) + 1)
    text, results = np.empty(size, np.uint8), np.empty_like(spans)
    count = _join(cells.text, spans, groups, np.frombuffer(between, np.uint8), text, results)
    return results[:count] + cells.store(text[: results[count - 1, 1] + 1 if count else 0])


def with_suffix(cells: Cells, spans: Ints | Indices, suffix: bytes) -> Ints:
    pairs = cells.put([suffix]).repeat(2 * len(spans), axis=0)
    pairs[::2] = spans
    return joined(cells, pairs, np.arange(len(spans)).repeat(2), b"")


def distinct(cells: Cells, spans: Ints | Indices) -> tuple[Ints, list[bytes]]:
    """The different texts among the spans, and each span's place among them."""
    places, (slots, entries) = np.empty(len(spans), np.int64), span_table(max(len(spans), 1))
    _number(cells.text, np.ascontiguousarray(spans, np.int64), slots, entries, places)
    return places, cells.get(entries[1 : entries[0, 0] + 1, :2])


def numbered(codes: Ints) -> tuple[list[int], Ints]:
    """As `np.unique` gives the different codes and each one's place, but mostly without sorting."""
    if codes.max(initial=0) > 4 * len(codes):
        used, places = np.unique(codes, return_inverse=True)
        return used.tolist(), places
    present = np.bincount(codes) > 0
    return np.flatnonzero(present).tolist(), (np.cumsum(present) - 1).take(codes)


@borrowing
def _join(text: Bytes, spans: Ints, groups: Ints, between: Bytes, out: Bytes, results: Ints) -> int:
    count = first = size = 0
    for row in range(len(spans)):
        for at in range(spans[row, 0], spans[row, 1]):
            out[np.uint64(size)] = text[np.uint64(at)]
            size += 1
        if row + 1 < len(spans) and groups[row + 1] == groups[row]:
            for at in range(len(between)):
                out[size + at] = between[at]
            size += len(between)
        else:
            results[count, 0], results[count, 1], out[size] = first, size, _LINE_FEED
            count += 1
            first = size = size + 1
    return count


@borrowing
def _number(text: Bytes, spans: Ints, slots: Indices, entries: Indices, places: Ints) -> None:
    for row in range(len(spans)):
        found = intern(text, spans[row, 0], spans[row, 1], int(np.int64(0)), slots, entries)
        places[row] = found - 1
