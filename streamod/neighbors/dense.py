"""The search for wide data, where boxes rule out few leaves.

Each leaf is read once for 32 queries, and measured against two at a time, which keeps the
processor's arithmetic busy where the tree search would wait for memory.
"""

from typing import Any

import numpy as np

from streamod.arrays import Indices, Singles
from streamod.compiled import inlined, kernel
from streamod.neighbors import lanes
from streamod.neighbors.lanes import LANES, first_lane, key_room
from streamod.neighbors.query import clear, make_scratch, offer, write_out
from streamod.neighbors.tree import Points, Tree


@kernel
def scan_rows(
    tree: Tree,
    queries: Points,
    rows: Indices,
    own: bool,
    out: tuple[Indices, Singles],
    start: int,
    stop: int,
) -> None:
    """Search for `queries[rows[start:stop]]`. If they are the tree's `own`, leave each one out."""
    leaves, boxes, indices, _ = tree
    indices_out, squares_out = out
    leaf_count, width, k = len(leaves), leaves.shape[1], indices_out.shape[1]
    keys, squares, _ = make_scratch(k, np.int64(LANES))
    room = key_room(k)
    group = np.empty((1, width, LANES), leaves.dtype)
    worst, bounds = np.empty(LANES, np.float64), np.empty(LANES, np.float32)
    for first in range(start, stop, LANES):
        size = min(LANES, stop - first)
        for lane in range(LANES):
            worst[lane] = clear(keys, LANES + lane * room, k)
            bounds[lane] = np.inf if lane < size else -1
            for column in range(width):
                group[0, column, lane] = queries[rows[first + min(lane, size - 1)], column]
        # Rows in tree order have their neighbours near the same place among the leaves.
        home = (first + size // 2) * leaf_count // len(rows)
        for step in range(2 * leaf_count):
            leaf = home + (step // 2 if step % 2 == 0 else -1 - step // 2)
            if not 0 <= leaf < leaf_count:
                continue
            hopeful = lanes.at_most(_box_squares(boxes, leaf, group), lanes.load(bounds, 0))
            while hopeful:
                one = first_lane(hopeful)
                hopeful &= hopeful - 1
                other = first_lane(hopeful) if hopeful else one
                hopeful &= hopeful - 1
                found, following = _pair_squares(leaves, leaf, group, one, other)
                while True:
                    if lanes.at_most(found, lanes.repeat(bounds, lanes.item(bounds, one))):
                        exclude = lanes.item(rows, first + one) if own else -1
                        at = LANES + one * room
                        key = offer(found, indices, leaf, exclude, worst[one], keys, at, k, squares)
                        worst[one], bounds[one] = key, lanes.split_key(key)[0]
                    if one == other:
                        break
                    one, found = other, following
        for lane in range(size):
            row = rows[first + lane]
            write_out(keys, LANES + lane * room, indices_out[row], squares_out[row])


@inlined
def _box_squares(boxes: Points, leaf: int, group: Points) -> Any:
    """From each query of a group to the box of one leaf."""
    width = boxes.shape[1]
    total = lanes.repeat(boxes, 0)
    for column in range(width):
        at = (leaf // LANES * width + column) * 2 * LANES + leaf % LANES
        low = lanes.repeat(boxes, lanes.item(boxes, at))
        high = lanes.repeat(boxes, lanes.item(boxes, at + LANES))
        values = lanes.load(group, column * LANES)
        total = lanes.add_square(total, lanes.minus(values, lanes.clamp(values, low, high)))
    return lanes.singles(total)


@inlined
def _pair_squares(leaves: Points, leaf: int, group: Points, one: int, other: int) -> Any:
    """From two queries of a group to each point of one leaf."""
    width = leaves.shape[1]
    first = second = lanes.repeat(leaves, 0)
    for column in range(width):
        values = lanes.load(leaves, (leaf * width + column) * LANES)
        query = lanes.repeat(leaves, lanes.item(group, column * LANES + one))
        first = lanes.add_square(first, lanes.minus(query, values))
        query = lanes.repeat(leaves, lanes.item(group, column * LANES + other))
        second = lanes.add_square(second, lanes.minus(query, values))
    return lanes.singles(first), lanes.singles(second)
