"""NPF and K-means pruning, which choose the points of a window that are scored."""

import math
from dataclasses import dataclass

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Singles
from streamod.compiled import borrowing, inlined, kernel
from streamod.factors.factors import mutual_counts
from streamod.factors.graph import Graph
from streamod.factors.scaling import spread_out
from streamod.neighbors import Neighbors, Tree, build_tree, lanes, search
from streamod.neighbors.lanes import LANES, first_lane
from streamod.neighbors.query import leaf_squares
from streamod.neighbors.tree import Points
from streamod.neighbors.within import surrounded
from streamod.settings.detection import Detection

_DEFAULTS = {"auto": "none", "fnod": "npf", "inflof": "kmeans", "lof": "none"}
_ROUNDS = 10
_SAMPLE_PER_CLUSTER = 100
# Shrinks a bound by more than rounding can have stretched it.
_MARGIN = 1e-3


@dataclass
class Npf:
    """Keeps the largest (k + 1) / (M_k + 1), which are the smallest M_k, then the larger d(p)."""

    kept: Flags
    # The whole window's tree, its k, and the square of each point's d(p).
    tree: Tree
    k: int
    squares: Singles
    # M_k and the square of d(p), of the last point that was kept.
    last_count: int
    last_square: float

    @classmethod
    def fit(cls, graph: Graph, share: float) -> "Npf":
        graph.search()
        counts, squares = mutual_counts(graph.neighbors), graph.neighbors.squares[:, -1].copy()
        # Past the first k, copies of a record are nobody's neighbour. They must not fill the share.
        counts[squares == 0] = graph.k + 1
        wanted = max(math.ceil(round(share * len(counts), 6)), 1)
        last = int(np.searchsorted(np.bincount(counts).cumsum(), wanted))
        kept: Flags = counts < last
        tied = np.flatnonzero(counts == last)
        tied = tied[np.argsort(-squares[tied], kind="stable")[: wanted - np.count_nonzero(kept)]]
        kept[tied] = True
        return cls(kept, graph.tree, graph.k, squares, last, float(squares[tied[-1]]))

    def keeps(self, coordinates: Floats) -> Flags:
        """Which new points would rank before the last kept one. A new point loses every tie."""
        found, kept = search(self.tree, coordinates, self.k), np.empty(len(coordinates), bool)
        _rank_all(found, self.squares, self.last_count, self.last_square, kept)
        return kept


@inlined
def ranks_before(
    indices: Indices, squares: Singles, own_squares: Singles, last_count: int, last_square: float
) -> bool:
    """Whether NPF keeps a new point that has these neighbours."""
    count = 0
    for rank in range(len(indices)):
        count += squares[rank] < own_squares[indices[rank]]
    ahead = squares[-1] > last_square if count == last_count else count < last_count
    return bool(ahead and squares[-1] > 0)


@borrowing
def _rank_all(found: Neighbors, squares: Singles, count: int, square: float, kept: Flags) -> None:
    for row in range(len(kept)):
        kept[row] = ranks_before(found.indices[row], found.squares[row], squares, count, square)


@dataclass
class KMeans:
    """Keeps the points on the outside of their cluster, and all of a cluster of k or fewer."""

    kept: Flags
    # How near to each point a kept one can be.
    clearances: Floats
    # The centres, laid out as a tree's leaves.
    leaves: Points
    # From how far out each cluster's points are kept.
    radii: Floats

    @classmethod
    def fit(cls, graph: Graph, clusters: int) -> "KMeans":
        rows = len(graph.points)
        sample = graph.points.take(spread_out(rows, clusters * _SAMPLE_PER_CLUSTER), axis=0)
        centres = _centres(build_tree(sample).leaves, len(sample), min(clusters, len(sample)))
        kept, clearances, radii = _outskirts(_as_leaves(graph.points), rows, centres, graph.k)
        return cls(kept, clearances, _as_leaves(centres), radii)

    def keeps(self, coordinates: Floats) -> Flags:
        """Which new points lie on the outside of the nearest cluster."""
        points, kept = coordinates.astype(self.leaves.dtype), np.empty(len(coordinates), bool)
        _place_all(self.leaves, self.radii, points, np.empty(LANES, np.float32), kept)
        return kept


@inlined
def nearest_centre(leaves: Points, point: Points, room: Singles) -> tuple[int, float]:
    """Its number and its distance."""
    cluster, best = 0, np.inf
    for leaf in range(len(leaves)):
        squares = leaf_squares(leaves, leaf, point)
        lane = first_lane(lanes.at_most(squares, lanes.smallest(squares)))
        lanes.store(room, 0, squares)
        if room[lane] < best:
            cluster, best = leaf * LANES + lane, room[lane]
    return cluster, np.sqrt(best)


@borrowing
def _place_all(leaves: Points, radii: Floats, points: Points, room: Singles, kept: Flags) -> None:
    for row in range(len(points)):
        cluster, distance = nearest_centre(leaves, points[row], room)
        kept[row] = distance >= radii[cluster]


def _as_leaves(points: Points) -> Points:
    """For the vector code, but in their own order. Empty lanes are infinitely far."""
    rows, width = points.shape
    padded = np.full((-(-rows // LANES) * LANES, width), np.inf, points.dtype)
    padded[:rows] = points
    return np.ascontiguousarray(padded.reshape(-1, LANES, width).transpose(0, 2, 1))


Pruning = Npf | KMeans


def fit_pruning(graph: Graph, settings: Detection) -> Pruning | None:
    """The pruning that the settings ask for, if any."""
    name = _DEFAULTS[settings.method] if settings.prune == "auto" else settings.prune
    if name == "none":
        return None
    return Npf.fit(graph, settings.keep) if name == "npf" else KMeans.fit(graph, settings.clusters)


def prune(graph: Graph, settings: Detection) -> Flags:
    """Which points are kept. Afterwards `graph` holds all that their factors need."""
    pruning = fit_pruning(graph, settings)
    if not isinstance(pruning, KMeans):
        graph.search()
        return pruning.kept if pruning else graph.searched.copy()
    if settings.method in ("auto", "inflof"):
        # A point is in no kept point's R if k others are nearer to it than any kept one can be.
        graph.search(~surrounded(graph.tree, graph.points, pruning.clearances, graph.k))
    needed = pruning.kept
    for _ in range(2 if settings.method == "lof" else 1):
        graph.search(needed)
        needed = graph.with_neighbors(needed)
    graph.search(needed)
    return pruning.kept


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
    """Slot by slot: each point's nearest centre, and squared distances to it and to the next."""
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
def _outskirts(leaves: Points, rows: int, centres: Points, k: int) -> tuple[Flags, Floats, Floats]:
    labels, nearest, second = _assign(leaves, centres)
    sums, sizes, radii = np.zeros(len(centres)), np.zeros(len(centres)), np.zeros(len(centres))
    for row in range(rows):
        sums[labels[row]] += np.sqrt(nearest[row])
        sizes[labels[row]] += 1
    for cluster in range(len(centres)):
        if sizes[cluster] > k:
            # The mean of equal distances may round above them all.
            radii[cluster] = sums[cluster] / sizes[cluster] * (1 - 1e-6)
    kept, clearances = np.zeros(rows, np.bool_), np.zeros(rows)
    for row in range(rows):
        distance, radius = np.sqrt(nearest[row]), radii[labels[row]]
        if distance >= radius:
            kept[row] = True
        else:
            # A kept point lies beyond this cluster's radius, or over its border with another.
            border = (np.sqrt(second[row]) + distance) / 2
            clearances[row] = min(radius, border) * (1 - _MARGIN) - distance
    return kept, clearances, radii
