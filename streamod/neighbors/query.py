"""Searches for one point, to be called from kernels. They allocate nothing.

A box's distance is summed in the same order as a point's, so rounding never puts it above that of
a point inside, and every route through the tree gives the same answer to the last bit.
"""

from typing import Any, NamedTuple

import numpy as np

from streamod.arrays import Floats, Indices, Ints, Singles
from streamod.compiled import borrowing, inlined, kernel
from streamod.neighbors import lanes
from streamod.neighbors.lanes import LANES, RUN, first_lane, key_room, place_of
from streamod.neighbors.tree import MAX_DEPTH, Count, Points, Tree

_FARTHEST = float(np.finfo(np.float32).max)


class Scratch(NamedTuple):
    """Working space for one thread."""

    # Keys on their way from one run to the next, then each query's nearest so far.
    keys: Floats
    # Squared distances to the points of a leaf, then to the children of each node on the path.
    squares: Singles
    path: Ints


@kernel
def make_scratch(k: int, queries: Count) -> Scratch:
    """Room for up to `k` neighbours of so many queries at once. `nearest` needs one."""
    return Scratch(
        np.empty(LANES + queries * key_room(k), np.float64),
        np.empty((MAX_DEPTH + 1) * LANES, np.float32),
        np.empty(MAX_DEPTH * LANES, np.int64),
    )


@borrowing
def nearest(
    tree: Tree,
    query: Points,
    exclude: Count,
    indices_out: Indices,
    squares_out: Singles,
    scratch: Scratch,
) -> int:
    """Write the `len(indices_out)` nearest points, nearest first, and count the leaves visited.

    The point `exclude` is left out; -1 leaves out none. Places that the tree has too few points
    to fill get the index -1 and an infinite distance.
    """
    leaves, boxes, indices, children = tree
    keys, squares, path = scratch
    k, leaf_count = len(indices_out), len(leaves)
    at = np.int64(LANES)
    worst = clear(keys, at, k)
    node, depth, visited = len(indices) - 1, 0, 0
    while True:
        if node < leaf_count:
            found = leaf_squares(leaves, node, query)
            worst = offer(found, indices, node, exclude, worst, keys, at, k, squares)
            visited += 1
        else:
            depth += 1
            path[depth] = node
            lanes.store(squares, depth * LANES, box_squares(boxes, node - leaf_count, query))
        # Go on with the nearest child, at the deepest level, that may hold a better point.
        while depth:
            waiting = lanes.load(squares, depth * LANES)
            parent = lanes.item(path, depth)
            hopeful = lanes.before(waiting, lanes.load(indices, parent * LANES), worst)
            if hopeful:
                lane = first_lane(hopeful & lanes.at_most(waiting, lanes.smallest(waiting)))
                squares[depth * LANES + lane] = np.inf
                node = lanes.item(children, parent - leaf_count) + lane
                break
            depth -= 1
        if not depth:
            write_out(keys, at, indices_out, squares_out)
            return visited


@inlined
def leaf_squares(leaves: Points, leaf: int, query: Points) -> Any:
    width = leaves.shape[1]
    total = lanes.repeat(leaves, 0)
    for column in range(width):
        values = lanes.load(leaves, (leaf * width + column) * LANES)
        total = lanes.add_square(total, lanes.minus(lanes.repeat(leaves, query[column]), values))
    return lanes.singles(total)


@inlined
def box_squares(boxes: Points, inner: int, query: Points) -> Any:
    width = boxes.shape[1]
    total = lanes.repeat(boxes, 0)
    for column in range(width):
        at = (inner * width + column) * 2 * LANES
        value = lanes.repeat(boxes, query[column])
        closest = lanes.clamp(value, lanes.load(boxes, at), lanes.load(boxes, at + LANES))
        total = lanes.add_square(total, lanes.minus(value, closest))
    return lanes.singles(total)


@inlined
def clear(keys: Floats, at: Count, k: int) -> float:
    """Empty the list of keys that starts `at`, and return the key to beat."""
    empty: float = lanes.make_key(_FARTHEST, -1)
    for place in range(np.uint64(at), np.uint64(at + key_room(k))):
        keys[place] = empty
    return empty


@inlined
def offer(
    found: Any,
    indices: Indices,
    leaf: int,
    exclude: Count,
    worst: float,
    keys: Floats,
    at: Count,
    k: int,
    squares: Singles,
) -> float:
    """Merge a leaf's points into the list of keys that starts `at`; return the key to beat."""
    better = lanes.before(found, lanes.load(indices, leaf * LANES), worst)
    if better:
        lanes.store(squares, 0, found)
        run, count = lanes.load_run(keys, at), 0
        while better:
            lane = first_lane(better)
            better &= better - 1
            index = lanes.item(indices, leaf * LANES + lane)
            if index != exclude:
                key = lanes.make_key(lanes.item(squares, lane), index)
                run, keys[np.uint64(count)] = lanes.insert(run, key)
                count += 1
        lanes.store(keys, at, run)
        for start in range(at + RUN, at + k, RUN):
            run = lanes.load_run(keys, start)
            for dropped in range(count):
                run, keys[dropped] = lanes.insert(run, keys[dropped])
            lanes.store(keys, start, run)
        worst = lanes.item(keys, at + place_of(k - 1))
    return worst


@inlined
def write_out(keys: Floats, at: Count, indices_out: Indices, squares_out: Singles) -> None:
    for rank in range(len(indices_out)):
        square, index = lanes.split_key(lanes.item(keys, at + place_of(rank)))
        indices_out[rank] = index
        squares_out[rank] = square if index >= 0 else np.inf
