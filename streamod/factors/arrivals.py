"""The INFLOF or LOF of a new record: the definition on the window plus that record alone.

The record comes last, so it loses every tie. It displaces the k-th neighbour of each point in its
R, which shrinks that point's d; nothing else in the window changes.
"""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Singles
from streamod.compiled import inlined, kernel
from streamod.factors.graph import Graph
from streamod.neighbors import Neighbors, Tree, make_scratch
from streamod.neighbors.batch import search_cost
from streamod.neighbors.tree import Points
from streamod.neighbors.within import lay_out_reach, reaching
from streamod.threads import in_parallel


class Densities(NamedTuple):
    """What an arrival's factor needs of a window."""

    reach: Singles
    radii: Floats
    crowd_radius: float

    @classmethod
    def of(cls, graph: Graph) -> "Densities":
        reach = lay_out_reach(graph.tree, graph.neighbors.squares[:, -1])
        return cls(reach, graph.radii(graph.neighbors), float(graph.scaling.crowd_radius))


def arrival_factors(
    graph: Graph, densities: Densities, points: Points, found: Neighbors, is_lof: bool
) -> Floats:
    factors = np.ones(len(points))
    window = graph.tree, graph.neighbors, densities
    cost = search_cost(graph.tree, graph.k)
    in_parallel(ratios, len(points), cost, *window, points, found, is_lof, factors)
    return factors


@kernel
def ratios(
    tree: Tree,
    window: Neighbors,
    densities: Densities,
    points: Points,
    found: Neighbors,
    is_lof: bool,
    factors: Floats,
    start: int,
    stop: int,
) -> None:
    reach, radii, crowd_radius = densities
    size, k = window.indices.shape
    scratch = make_scratch(k, np.int64(1))
    space, squares = np.empty(size, np.int32), np.empty(size, np.float32)
    # Which points are in the arrival's R, and each point's d beside the arrival.
    reverse, shrunk = np.zeros(size, np.bool_), radii.copy()
    for row in range(start, stop):
        if found.squares[row, -1] == 0:
            continue
        count = reaching(tree, reach, points[row], space, squares, scratch)
        for place in range(count):
            square = np.float64(max(squares[place], window.squares[space[place], k - 2]))
            shrunk[space[place]] = np.sqrt(square) if square > 0 else crowd_radius
            reverse[space[place]] = True
        for other in found.indices[row]:
            if not reverse[other]:
                space[count] = other
                count += 1
        if is_lof:
            factors[row] = _lof(window, shrunk, reverse, found, row)
        else:
            radius = np.sqrt(np.float64(found.squares[row, -1]))
            factors[row] = influence_ratio(radius, shrunk, space[:count])
        for other in space[:count]:
            reverse[other], shrunk[other] = False, radii[other]


@inlined
def influence_ratio(radius: float, radii: Points, space: Indices) -> float:
    """INFLOF, from a point's d and the points of its influence space."""
    total = 0.0
    for other in space:
        total += 1 / radii[other]
    return float(radius * total / len(space))


@inlined
def _lof(window: Neighbors, radii: Floats, reverse: Flags, found: Neighbors, row: int) -> float:
    k = found.indices.shape[1]
    own_reach = total = 0.0
    for rank in range(k):
        other, distance = found.indices[row, rank], np.sqrt(found.squares[row, rank])
        own_reach += max(distance, radii[other])
        # As a neighbour's neighbour, the arrival is always within its own d.
        reach = np.sqrt(np.float64(found.squares[row, -1])) if reverse[other] else 0.0
        for onward in range(k - 1 if reverse[other] else k):
            third = window.indices[other, onward]
            reach += max(np.sqrt(window.squares[other, onward]), radii[third])
        total += 1 / reach
    return float(own_reach * total / k)
