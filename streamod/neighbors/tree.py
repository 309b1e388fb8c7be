"""A KD-tree whose nodes have 32 children, so that one pass of vector code measures them all."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamod.arrays import Indices, Ints
from streamod.compiled import borrowing, kernel
from streamod.neighbors.lanes import LANES

# Single or double precision. Squared distances come out in single precision from either.
Points = NDArray[np.floating[Any]]
# Numba compiles a kernel anew for each literal that it is passed, so callers pass np.int64(1).
Count = int | np.int64

NOBODY = 2**31 - 1
# Levels enough for any number of points that an index can count.
MAX_DEPTH = 8
_SAMPLE = 24


class Tree(NamedTuple):
    """Nodes are numbered level by level, leaves first and the root last.

    Every node but the last of its level is full. Empty lanes are infinitely far from anything.
    """

    # [leaf, column, lane]: the points.
    leaves: Points
    # [node - len(leaves), column, low or high, lane]: the tight box around each child.
    boxes: Points
    # [node, lane]: a point's index, or the earliest index under a child; NOBODY if empty.
    indices: Indices
    # [node - len(leaves)]: the child in lane 0. The others follow it.
    children: Ints


@kernel
def build_tree(points: Points) -> Tree:
    """Index the rows of a C-contiguous array. They must be finite, as must squared distances."""
    count, width = points.shape
    leaf_count = max((count + LANES - 1) // LANES, 1)
    level = inner_count = (leaf_count + LANES - 1) // LANES
    while level > 1:
        level = (level + LANES - 1) // LANES
        inner_count += level
    leaves = np.empty((leaf_count, width, LANES), points.dtype)
    boxes = np.empty((inner_count, width, 2, LANES), points.dtype)
    indices = np.empty((leaf_count + inner_count, LANES), np.int32)
    children = np.empty(inner_count, np.int64)

    order = np.empty(count, np.int64)
    _arrange(
        points, order, np.empty(2 * LANES * MAX_DEPTH, np.int64), np.empty((2, width), points.dtype)
    )
    for slot in range(leaf_count * LANES):
        leaf, lane = slot // LANES, slot % LANES
        index = order[slot] & NOBODY if slot < count else NOBODY
        indices[leaf, lane] = index
        for column in range(width):
            leaves[leaf, column, lane] = points[index, column] if slot < count else np.inf

    child, level_end = 0, leaf_count
    for inner in range(inner_count):
        if child >= level_end:
            child, level_end = level_end, leaf_count + inner
        children[inner] = child
        for lane in range(LANES):
            earliest, used = NOBODY, 0
            while child < level_end and used < LANES and indices[child, used] != NOBODY:
                earliest = min(earliest, indices[child, used])
                used += 1
            indices[leaf_count + inner, lane] = earliest
            for column in range(width):
                low, high = np.inf, -np.inf
                for part in range(used):
                    if child < leaf_count:
                        low = min(low, leaves[child, column, part])
                        high = max(high, leaves[child, column, part])
                    else:
                        low = min(low, boxes[child - leaf_count, column, 0, part])
                        high = max(high, boxes[child - leaf_count, column, 1, part])
                boxes[inner, column, 0, lane], boxes[inner, column, 1, lane] = low, high
            child += 1
    return Tree(leaves, boxes, indices, children)


@borrowing
def _arrange(points: Points, order: Ints, stack: Ints, box: Points) -> None:
    """Put the points in tree order. An entry's low half is an index, its high half a sort key.

    A range is cut across its widest column, as near the middle of that width as leaves whole
    nodes on the left. Equal values are cut by index, which lets a search skip later copies.
    """
    for slot in range(len(order)):
        order[slot] = slot
    stack[0], stack[1], depth = 0, len(order), 2
    while depth:
        depth -= 2
        start, stop = stack[depth], stack[depth + 1]
        size = stop - start
        if size <= LANES:
            continue
        part = order[start:stop]
        column, low, high = _widest(points, part, size // _SAMPLE, box)
        if low == high:
            column, low, high = _widest(points, part, np.int64(1), box)
        # Keys are offsets from a member, which single precision can tell apart.
        origin, middle, left = points[part[size // 2] & NOBODY, column], (low + high) / 2, 0
        for slot in range(size):
            index = part[slot] & NOBODY
            value = points[index, column]
            left += value < middle
            bits = np.int64(np.float32(value - origin).view(np.int32))
            part[slot] = (bits ^ (bits >> 31 & NOBODY)) << 32 | index
        unit = LANES
        while unit * LANES < size:
            unit *= LANES
        left = left if low < high else size // 2
        cut = min(max((left + unit // 2) // unit, 1), (size - 1) // unit) * unit
        _select(part, cut)
        stack[depth + 1], stack[depth + 2], stack[depth + 3] = start + cut, start + cut, stop
        depth += 4


@borrowing
def _widest(points: Points, part: Ints, step: Count, box: Points) -> tuple[int, float, float]:
    """The column in which every `step`-th point spreads most, and its ends."""
    width = points.shape[1]
    for column in range(width):
        box[0, column], box[1, column] = np.inf, -np.inf
    for slot in range(0, len(part), step):
        index = part[slot] & NOBODY
        for column in range(width):
            box[0, column] = min(box[0, column], points[index, column])
            box[1, column] = max(box[1, column], points[index, column])
    best = 0
    for column in range(width):
        if box[1, column] - box[0, column] > box[1, best] - box[0, best]:
            best = column
    return best, box[0, best], box[1, best]


@borrowing
def _select(keys: Ints, cut: int) -> None:
    """Move the `cut` smallest of distinct keys to the front, with no branch to mispredict."""
    start, stop, seed = 0, len(keys), 1
    while start < cut < stop:
        seed = (seed * 1103515245 + 12345) & NOBODY
        pivot = keys[start + (seed * (stop - start) >> 31)]
        end = np.uint64(start)
        for slot in range(np.uint64(start), np.uint64(stop)):
            key = keys[slot]
            keys[slot] = keys[end]
            keys[end] = key
            end += np.uint64(key < pivot)
        if np.int64(end) <= cut:
            start = int(np.int64(end))
        else:
            stop = int(np.int64(end))
