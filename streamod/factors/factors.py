"""FNOD, INFLOF and LOF of a window's points, from one neighbour search.

N(p) is p's k nearest, ties to the earlier; d(p) is the distance to the k-th; R(p) is the points
that have p in their N. Unlike the papers, which divide by zero there, a point with k copies of
itself takes the window's crowd radius as d(p) and has an INFLOF and LOF of 1.
"""

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Ints, Singles
from streamod.compiled import inlined, kernel
from streamod.factors.graph import Graph
from streamod.neighbors import Neighbors
from streamod.neighbors.lanes import make_key
from streamod.neighbors.tree import NOBODY
from streamod.threads import in_parallel


def fnod(graph: Graph, found: Neighbors, wanted: Flags) -> Floats:
    """The FNOD of the `wanted` rows of `found`: the window's own neighbours, or arrivals'."""
    factors = np.zeros(len(wanted))
    own = found is graph.neighbors
    in_parallel(fluctuations, len(wanted), graph.k**2, graph.neighbors, found, own, wanted, factors)
    return factors


def inflof(graph: Graph) -> Floats:
    """Right for each point that was searched, as were all of its N and R."""
    return _inflof(graph.neighbors, graph.searched, graph.radii(graph.neighbors))


def lof(graph: Graph) -> Floats:
    """Right for each point that was searched, as were its neighbours and theirs."""
    return _lof(graph.neighbors, graph.searched, graph.radii(graph.neighbors))


@kernel
def mutual_counts(neighbors: Neighbors) -> Ints:
    """M_k(p): how many of p's neighbours have p as a neighbour."""
    indices, squares = neighbors
    rows, k = indices.shape
    edges, counts = _edges(indices, squares), np.empty(rows, np.int64)
    for row in range(rows):
        count = 0
        for rank in range(k):
            count += make_key(squares[row, rank], row) <= edges[np.uint32(indices[row, rank])]
        counts[row] = count
    return counts


@kernel
def _edges(indices: Indices, squares: Singles) -> Floats:
    """The key of each point's k-th neighbour. Whoever sorts no later is a neighbour too."""
    edges = np.empty(len(indices))
    for row in range(len(indices)):
        edges[row] = make_key(squares[row, -1], indices[row, -1])
    return edges


@inlined
def _rank(window: Neighbors, other: int, square: float, index: int) -> int:
    """How many of `other`'s neighbours come before the point `index`, which lies at `square`."""
    indices, squares = window
    low, size, key = 0, indices.shape[1], make_key(square, index)
    while size:
        half = size // 2
        middle = np.uint32(low + half)
        earlier = make_key(squares[other, middle], indices[other, middle]) < key
        low, size = low + earlier * (size - half), half
    return low


@kernel
def fluctuations(
    window: Neighbors,
    found: Neighbors,
    own: bool,
    wanted: Flags,
    factors: Floats,
    start: int,
    stop: int,
) -> None:
    """Two points become mutual at the larger of their ranks, so M_i's steps are a histogram."""
    k = found.indices.shape[1]
    steps = np.zeros(k + 1, np.int64)
    for row in range(start, stop):
        if wanted[row]:
            index = row if own else NOBODY
            for rank in range(k):
                back = _rank(window, found.indices[row, rank], found.squares[row, rank], index)
                steps[max(rank, back)] += 1
            total = 0
            for rank in range(1, k):
                total += steps[rank] * steps[rank]
                steps[rank] = 0
            factors[row] = np.sqrt(total / (k - 1))


@kernel
def _inflof(neighbors: Neighbors, searched: Flags, radii: Floats) -> Floats:
    indices, squares = neighbors
    rows, k = indices.shape
    edges = _edges(indices, squares)
    # Side by side, so that an edge costs one cache miss.
    edge, density, total, size = 0, 1, 2, 3
    sums = np.zeros((rows, 4))
    for row in range(rows):
        sums[row, edge], sums[row, density] = edges[row], 1 / radii[row]
    for row in range(rows):
        if searched[row]:
            own, forward = sums[row, density], 0.0
            for rank in range(k):
                other = np.uint32(indices[row, rank])
                forward += sums[other, density]
                one_way = np.float64(make_key(squares[row, rank], row) > sums[other, edge])
                sums[other, total] += one_way * own
                sums[other, size] += one_way
            sums[row, total] += forward
    factors = np.empty(rows)
    for row in range(rows):
        mean = sums[row, total] / (sums[row, size] + k)
        factors[row] = radii[row] * mean if squares[row, -1] > 0 else 1.0
    return factors


@kernel
def _lof(neighbors: Neighbors, searched: Flags, radii: Floats) -> Floats:
    indices, squares = neighbors
    rows, k = indices.shape
    densities, factors = np.zeros(rows), np.zeros(rows)
    for row in range(rows):
        if searched[row]:
            reach = 0.0
            for rank in range(k):
                reach += max(np.sqrt(squares[row, rank]), radii[indices[row, rank]])
            densities[row] = k / reach
    for row in range(rows):
        if searched[row]:
            total = 0.0
            for rank in range(k):
                total += densities[indices[row, rank]]
            factors[row] = total / k / densities[row] if squares[row, -1] > 0 else 1.0
    return factors
