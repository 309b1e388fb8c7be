"""Searches for many points at once, on all cores."""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Indices, Singles
from streamod.compiled import borrowing
from streamod.neighbors.dense import scan_rows
from streamod.neighbors.lanes import LANES
from streamod.neighbors.query import Scratch, make_scratch, nearest
from streamod.neighbors.tree import NOBODY, Points, Tree
from streamod.threads import in_parallel

# The dense scan takes over from this many columns and leaves, if trial searches visit this share.
_DENSE_WIDTH, _DENSE_LEAVES = 10, 17
_DENSE_SHARE = 0.3
_TRIALS = 8


class Neighbors(NamedTuple):
    """A row for each query, nearest first."""

    indices: Indices
    squares: Singles

    @classmethod
    def blank(cls, rows: int, k: int) -> "Neighbors":
        return cls(np.zeros((rows, k), np.int32), np.zeros((rows, k), np.float32))


def search(tree: Tree, queries: Points, k: int) -> Neighbors:
    """The `k` nearest of the tree's points to each query."""
    found = Neighbors.blank(len(queries), k)
    queries = np.array(queries, tree.leaves.dtype, order="C")
    if queries.shape[1:] != tree.leaves.shape[1:2]:
        raise ValueError(f"expected rows of {tree.leaves.shape[1]} values, not {queries.shape}")
    _search(tree, queries, np.arange(len(queries), dtype=np.int32), False, found)
    return found


def search_some(tree: Tree, points: Points, wanted: Flags, found: Neighbors) -> None:
    """Fill in `found` with the nearest others to the `wanted` of the tree's own points."""
    order = tree_order(tree)
    _search(tree, points, order[wanted[order]], True, found)


def tree_order(tree: Tree) -> Indices:
    """The points' indices, leaf by leaf. Consecutive ones are close in space."""
    slots = tree.indices[: len(tree.leaves)].ravel()
    return slots[: len(slots) - np.count_nonzero(slots[-LANES:] == NOBODY)]


def search_cost(tree: Tree, k: int) -> int:
    """A rough count of the simple steps in one search."""
    leaf_count, width, _ = tree.leaves.shape
    return 60 * k + 10 * int(width * min(leaf_count, 2 * width))


def _search(tree: Tree, queries: Points, rows: Indices, own: bool, found: Neighbors) -> None:
    leaf_count, width, _ = tree.leaves.shape
    work = _walk_rows
    if width >= _DENSE_WIDTH and leaf_count >= _DENSE_LEAVES and len(rows) >= _TRIALS * LANES:
        trials = rows[len(rows) // (2 * _TRIALS) :: len(rows) // _TRIALS].copy()
        visited = _walk_rows(tree, queries, trials, own, found, 0, len(trials))
        if visited > _DENSE_SHARE * leaf_count * len(trials):
            work = scan_rows  # type: ignore[assignment]
    cost = search_cost(tree, found.indices.shape[1])
    in_parallel(work, len(rows), cost, tree, queries, rows, own, found)


def _walk_rows(
    tree: Tree, queries: Points, rows: Indices, own: bool, found: Neighbors, start: int, stop: int
) -> int:
    scratch = make_scratch(found.indices.shape[1], 1)
    return _walk(tree, queries, rows[start:stop], own, found, scratch)


@borrowing
def _walk(
    tree: Tree, queries: Points, rows: Indices, own: bool, found: Neighbors, scratch: Scratch
) -> int:
    visited = 0
    for row in rows:
        exclude = row if own else -1
        indices, squares = found.indices[row], found.squares[row]
        visited += nearest(tree, queries[row], exclude, indices, squares, scratch)
    return visited
