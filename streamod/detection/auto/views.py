"""A sample of the window to measure points against."""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats, Indices, Ints, Singles
from streamod.compiled import borrowing, kernel
from streamod.neighbors import Scratch, Tree, build_tree, make_scratch, nearest
from streamod.neighbors.threads import in_parallel

# The row number of a record that is not in the window.
ARRIVAL = -(2**40)


class View(NamedTuple):
    tree: Tree
    # For each point of the tree: its row in the window, and its own distance from the others.
    rows: Ints
    radii: Floats
    # What a point's coordinates are multiplied by to lie in the tree's space.
    weights: Singles
    k: int
    # A row of the window is not compared with those this close to it in time.
    zone: int


class Room(NamedTuple):
    query: Singles
    indices: Indices
    squares: Singles
    scratch: Scratch


def make_view(
    points: Singles, rows: Ints, k: int, zone: int = 0, weights: Floats | None = None
) -> View:
    scale = np.ones(points.shape[1], np.float32) if weights is None else weights.astype(np.float32)
    k = max(min(k, len(rows) // 3), 1)
    return View(build_tree(points[rows] * scale), rows, np.zeros(len(rows)), scale, k, zone)


def measure_rows(view: View, points: Singles, rows: Ints) -> tuple[Floats, Indices]:
    """For these rows of the window: the mean distance to their neighbours, and those neighbours."""
    out = np.empty(len(rows)), np.empty((len(rows), view.k), np.int32)
    in_parallel(_measure_rows, len(rows), search_cost(view), view, points, rows, *out)
    return out


def search_cost(view: View) -> int:
    return len(view.rows) * (len(view.weights) + 4) // 4


@kernel
def make_room(view: View) -> Room:
    most = view.k + 2 * view.zone + 1
    return Room(
        np.empty(len(view.weights), np.float32),
        np.empty(most, np.int32),
        np.empty(most, np.float32),
        make_scratch(most, 1),
    )


@borrowing
def measure(view: View, point: Singles, row: int, room: Room) -> tuple[float, float]:
    """The mean distance to the k nearest points, and the mean of their radii.

    The points are left at the start of `room.indices`.
    """
    query, indices, squares, scratch = room
    for at in range(len(query)):
        query[at] = point[at] * view.weights[at]
    # Few of a row's nearest are within its zone, so the search for all that could be is rare.
    wanted = view.k if row < 0 else min(view.k + 8, len(indices))
    while True:
        nearest(view.tree, query, -1, indices[:wanted], squares[:wanted], scratch)
        distance, radius, count = 0.0, 0.0, 0
        for rank in range(wanted):
            other = indices[rank]
            if count < view.k and other >= 0 and abs(view.rows[other] - row) > view.zone:
                distance += np.sqrt(squares[rank])
                radius += view.radii[other]
                indices[count] = other
                count += 1
        if count == view.k or wanted == len(indices):
            return distance / max(count, 1), radius / max(count, 1)
        wanted = len(indices)


@kernel
def _measure_rows(
    view: View,
    points: Singles,
    rows: Ints,
    distances: Floats,
    neighbors: Indices,
    start: int,
    stop: int,
) -> None:
    room = make_room(view)
    for at in range(start, stop):
        distances[at] = measure(view, points[rows[at]], rows[at], room)[0]
        for rank in range(view.k):
            neighbors[at, rank] = room.indices[rank]
