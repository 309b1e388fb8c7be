"""Chooses which of a window's points are scored, and searches for no more than they need.

Neighbours always come from the whole window, so pruning changes no kept point's factor.
"""

import math

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Singles
from streamod.compiled import kernel
from streamod.detection.named.factors import mutual_counts
from streamod.detection.named.graph import Graph
from streamod.detection.scaling import spread_out
from streamod.neighbors import build_tree, lanes
from streamod.neighbors.batch import tree_order
from streamod.neighbors.lanes import LANES
from streamod.neighbors.query import leaf_squares
from streamod.neighbors.tree import Points
from streamod.neighbors.within import surrounded
from streamod.settings.detection import Detection

_DEFAULTS = {"fnod": "npf", "inflof": "kmeans", "lof": "none"}
_ROUNDS = 10
_SAMPLE_PER_CLUSTER = 100
# Shrinks a bound by more than rounding can have stretched it.
_MARGIN = 1e-3


def prune(graph: Graph, settings: Detection) -> Flags:
    """Which points are kept. Afterwards `graph` holds all that their factors need."""
    pruning = _DEFAULTS[settings.method] if settings.prune == "auto" else settings.prune
    if pruning != "kmeans":
        graph.search()
        return _npf(graph, settings.keep) if pruning == "npf" else graph.searched.copy()
    kept, clearances = _kmeans(graph, settings.clusters)
    if settings.method == "inflof":
        # A point is in no kept point's R if k others are nearer to it than any kept one can be.
        graph.search(~surrounded(graph.tree, graph.points, clearances, graph.k))
    needed = kept
    for _ in range(2 if settings.method == "lof" else 1):
        graph.search(needed)
        needed = graph.with_neighbors(needed)
    graph.search(needed)
    return kept


def _npf(graph: Graph, share: float) -> Flags:
    """The largest (k + 1) / (M_k + 1) are the smallest M_k. Ties go to the larger d(p)."""
    counts, squares = mutual_counts(graph.neighbors), graph.neighbors.squares[:, -1]
    # All but the first k copies of a record are nobody's neighbour, and must not fill the share.
    counts[squares == 0] = graph.k + 1
    wanted = max(math.ceil(round(share * len(counts), 6)), 1)
    last = np.searchsorted(np.bincount(counts).cumsum(), wanted)
    kept: Flags = counts < last
    tied = np.flatnonzero(counts == last)
    kept[tied[np.argsort(-squares[tied], kind="stable")[: wanted - np.count_nonzero(kept)]]] = True
    return kept


def _kmeans(graph: Graph, clusters: int) -> tuple[Flags, Floats]:
    """The points on the outside of their cluster, and how near to each point any of them can be."""
    rows = len(graph.points)
    sample = graph.points.take(spread_out(rows, clusters * _SAMPLE_PER_CLUSTER), axis=0)
    centres = _centres(build_tree(sample).leaves, len(sample), min(clusters, len(sample)))
    return _outskirts(graph.tree.leaves, tree_order(graph.tree), centres, graph.k)


@kernel
def _centres(leaves: Points, rows: int, clusters: int) -> Points:
    """Lloyd's algorithm. It starts from equal stretches of the tree, so it needs no chance."""
    width = leaves.shape[1]
    centres = np.zeros((clusters, width), leaves.dtype)
    labels = np.empty(rows, np.int32)
    for slot in range(rows):
        labels[slot] = slot * clusters // rows
    for finished in range(_ROUNDS):
        if finished:
            labels = _assign(leaves, centres)[0]
        sums, sizes = np.zeros((clusters, width)), np.zeros(clusters)
        for slot in range(rows):
            sizes[labels[slot]] += 1
            for column in range(width):
                sums[labels[slot], column] += leaves[slot // LANES, column, slot % LANES]
        for cluster in range(clusters):
            for column in range(width if sizes[cluster] else 0):
                centres[cluster, column] = sums[cluster, column] / sizes[cluster]
    return centres


@kernel
def _assign(leaves: Points, centres: Points) -> tuple[Indices, Singles, Singles]:
    """In tree order: each point's nearest centre, and squared distances to it and to the next."""
    slots = len(leaves) * LANES
    labels, squares = np.zeros(slots, np.int32), np.empty(LANES, np.float32)
    nearest, second = np.empty(slots, np.float32), np.empty(slots, np.float32)
    for slot in range(slots):
        nearest[slot] = second[slot] = np.inf
    for cluster in range(len(centres)):
        centre = centres[cluster]
        for leaf in range(len(leaves)):
            lanes.store(squares, 0, leaf_squares(leaves, leaf, centre))
            for lane in range(LANES):
                at = np.uint64(leaf * LANES + lane)
                square, best = squares[lane], nearest[at]
                labels[at] = cluster if square < best else labels[at]
                nearest[at], second[at] = (
                    min(square, best),
                    min(second[at], max(square, best)),
                )
    return labels, nearest, second


@kernel
def _outskirts(leaves: Points, order: Indices, centres: Points, k: int) -> tuple[Flags, Floats]:
    labels, nearest, second = _assign(leaves, centres)
    sums, sizes = np.zeros(len(centres)), np.zeros(len(centres))
    for slot in range(len(order)):
        sums[labels[slot]] += np.sqrt(nearest[slot])
        sizes[labels[slot]] += 1
    kept, clearances = np.zeros(len(order), np.bool_), np.zeros(len(order))
    for slot in range(len(order)):
        distance, size = np.sqrt(nearest[slot]), sizes[labels[slot]]
        radius = sums[labels[slot]] / size
        # The mean of equal distances may round above them all.
        if size <= k or distance >= radius * (1 - 1e-6):
            kept[order[slot]] = True
        else:
            # A kept point lies beyond this cluster's radius, or over its border with another.
            border = (np.sqrt(second[slot]) + distance) / 2
            clearances[order[slot]] = min(radius, border) * (1 - _MARGIN) - distance
    return kept, clearances
