"""The normal records among a sample of independent ones, and a new record's distance from them.

A sample is rescored by INFLOF. Its strangest fifth is left out of the reference, so that faults
which recur are not each other's neighbours. K-means prunes the arrivals that lie within a cluster
of the rest. The others are searched for. Their distance finds odd combinations, and their INFLOF
finds a point just off a dense cluster.
"""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Bytes, Floats, Indices, Ints, Singles
from streamod.compiled import borrowing, inlined, kernel
from streamod.detectors.findings import NEAREST
from streamod.factors import factors, pruning
from streamod.factors.arrivals import influence_ratio
from streamod.factors.graph import Graph
from streamod.factors.scaling import Scaling, coordinate
from streamod.neighbors import Scratch, Tree, make_scratch, nearest
from streamod.neighbors.lanes import LANES
from streamod.portable import exp, log
from streamod.settings.detection import DEFAULT_NEIGHBORS, Detection
from streamod.storage.tables import Row

# Few enough for a tree of one root and its leaves, and for one leaf of centres.
SAMPLE = 512
# An arrival's k, unless --neighbors says otherwise.
_NEIGHBORS = 8
# Faults that make up less than about this share of the sample do not hide each other.
_CROWD = 0.08
_LEFT_OUT = 0.2
# Clusters are small, so an arrival is pruned somewhat beyond their mean radius.
_CLUSTER_SIZE, _REACH = 13, 1.4
# A field whose steps are below this share of its spread is a series, and is left out.
_MEMORY = 0.6
# Added to distances, so that among copies a small step is not a vast ratio.
_SLACK = 0.1
# Added to each d(p) for the same reason: a share of their mean, and a constant.
_RADIUS_SLACK, _LEAST_RADIUS = 0.01, 0.0005
# Rows of a reference's table of fields. A field that is left out has no weight.
CENTRE, UNIT, WEIGHT = range(3)

FIELDS = {
    # The points in the tree, which are 0 while there is no reference.
    "size": "i8",
    "k": "i8",
    "usual_distance": "f8",
    "usual_radius": "f8",
    # What NPF pruning needs. Without it, every count is low enough.
    "last_count": "i8",
    "last_square": "f8",
}


class Reference(NamedTuple):
    fields: Singles
    tree: Tree
    # Each point's d(p), with some slack, and its square without.
    radii: Singles
    squares: Singles
    # K-means' centres as one leaf, and how far from each an arrival is pruned.
    centres: Singles
    reaches: Singles


class Room(NamedTuple):
    # The record to be measured, and the values of the normal records nearest to it.
    values: Floats
    usual: Floats
    # One zero, as the first child of a tree's root.
    root: Ints
    point: Singles
    indices: Indices
    squares: Singles
    scratch: Scratch


def make_room(width: int) -> Room:
    found = np.empty(SAMPLE, np.int32), np.empty(SAMPLE, np.float32)
    values = np.empty(width), np.empty((NEAREST, width)), np.zeros(1, np.int64)
    return Room(*values, np.empty(width, np.float32), *found, make_scratch(SAMPLE, 1))


def fit(values: Singles, key: Row, settings: Detection) -> Bytes:
    """Set the key's FIELDS, and return what `unpack` reads. Rows are in order of arrival."""
    rescale, key["size"] = settings.scale == "auto", 0
    scaling = Scaling.fit(values.astype(np.float64), rescale)
    fields = np.array([scaling.centres, scaling.units, scaling.units > 0], np.float32)
    points = _embed(fields, values)
    fields[WEIGHT] = _mean_sizes(np.diff(points, axis=0)) > _MEMORY * _mean_sizes(points)
    if np.count_nonzero(fields[WEIGHT]) < 2:
        return np.empty(0, np.uint8)
    points *= fields[WEIGHT]
    points = points[_normal_rows(scaling, points, settings)]
    if rescale:
        # This favours the fields that are tight but for their faults.
        fields[WEIGHT] /= np.square(_mean_sizes(points) + np.float32(0.2))
    k = _NEIGHBORS if settings.neighbors == "auto" else settings.neighbors
    graph = Graph.over(scaling, points * fields[WEIGHT], min(k, len(points) // 3))
    graph.search()
    squares = graph.neighbors.squares[:, -1].copy()
    radii = np.sqrt(squares)
    mean = _mean_sizes(radii[:, None])[0]
    slack = np.float32(
        _RADIUS_SLACK * mean + _LEAST_RADIUS + np.count_nonzero(radii == 0) / len(radii)
    )
    key["size"], key["k"], key["usual_radius"] = len(points), graph.k, mean + slack
    distances = _mean_sizes(np.sqrt(graph.neighbors.squares).T)
    key["usual_distance"] = np.sort(distances)[len(distances) // 2] + _SLACK
    arrays = fields, *graph.tree[:3], radii + slack, squares, *_fit_pruning(graph, key, settings)
    return np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])


def _normal_rows(scaling: Scaling, points: Singles, settings: Detection) -> Ints:
    """By default every row is a candidate. Either pruning lets more faults into the reference."""
    k = min(max(int(_CROWD * len(points)), DEFAULT_NEIGHBORS), len(points) // 3)
    graph = Graph.over(scaling, points, k)
    candidates = pruning.prune(graph, settings)
    sizes = np.where(candidates, _strangeness(graph), 0)
    return np.flatnonzero(sizes <= np.sort(sizes)[int((1 - _LEFT_OUT) * len(sizes))])


def _strangeness(graph: Graph) -> Floats:
    """INFLOF times d(p), since a crowd of faults is far from the rest but no sparser."""
    return np.asarray(factors.inflof(graph) * np.sqrt(graph.neighbors.squares[:, -1]))


def _fit_pruning(graph: Graph, key: Row, settings: Detection) -> tuple[Singles, Singles]:
    rows, width = graph.points.shape
    centres, reaches = np.zeros((width, LANES), np.float32), np.zeros(LANES, np.float32)
    key["last_count"] = graph.k + 1
    if settings.prune == "npf":
        npf = pruning.Npf.fit(graph, settings.keep)
        key["last_count"], key["last_square"] = npf.last_count, npf.last_square
    elif settings.prune != "none":
        kmeans = pruning.KMeans.fit(graph, min(rows // _CLUSTER_SIZE + 1, LANES))
        centres, reaches[: len(kmeans.radii)] = kmeans.leaves, _REACH * kmeans.radii
    return centres, reaches


@inlined
def unpack(
    key: Row, width: int, singles: Singles, integers: Indices, root: Ints, at: int
) -> Reference:
    """`singles` and `integers` are the same memory, in which the reference begins `at`."""
    count, leaf = (key.size + LANES - 1) // LANES, width * LANES
    leaves_at = at + 3 * width
    boxes_at = leaves_at + count * leaf
    indices_at = boxes_at + 2 * leaf
    radii_at = indices_at + (count + 1) * LANES
    centres_at = radii_at + 2 * key.size
    tree = Tree(
        singles[leaves_at:boxes_at].reshape((count, width, LANES)),
        singles[boxes_at:indices_at].reshape((1, width, 2, LANES)),
        integers[indices_at:radii_at].reshape((count + 1, LANES)),
        root,
    )
    return Reference(
        singles[at:leaves_at].reshape((3, width)),
        tree,
        singles[radii_at : radii_at + key.size],
        singles[radii_at + key.size : centres_at],
        singles[centres_at : centres_at + leaf].reshape((1, width, LANES)),
        singles[centres_at + leaf : centres_at + leaf + LANES],
    )


@borrowing
def measure(key: Row, reference: Reference, room: Room) -> tuple[float, float]:
    """The mean distance to the neighbours over the usual one, and INFLOF, which is 0 if pruned.

    Within a cluster, the centre stands for the neighbours.
    """
    point = room.point[: reference.fields.shape[1]]
    for at in range(len(point)):
        point[at] = _coordinate(reference.fields, at, room.values[at])
    cluster, distance = pruning.nearest_centre(reference.centres, point, room.squares)
    if distance < reference.reaches[cluster]:
        return float((distance + _SLACK) / key.usual_distance), 0.0
    indices, squares = room.indices[: key.k], room.squares[: key.k]
    nearest(reference.tree, point, np.int64(-1), indices, squares, room.scratch)
    distance, radius, factor = 0.0, np.sqrt(np.float64(squares[-1])), 0.0
    for square in squares:
        distance += np.sqrt(square) / key.k
    if pruning.ranks_before(indices, squares, reference.squares, key.last_count, key.last_square):
        # A record that is far enough to matter is nobody's neighbour, so its R is left out.
        factor = influence_ratio(radius, reference.radii, indices)
        # Beside sparse neighbours it counts for less, since that is just a tail.
        factor /= max(radius / (factor * key.usual_radius), 1.0)
    return float((distance + _SLACK) / key.usual_distance), float(factor)


@borrowing
def find_usual(reference: Reference, room: Room) -> None:
    """For the record that was just measured."""
    tree, fields, count = reference.tree, reference.fields, NEAREST
    point, indices = room.point[: fields.shape[1]], room.indices[:count]
    nearest(tree, point, np.int64(-1), indices, room.squares[:count], room.scratch)
    for leaf in range(len(tree.leaves)):
        for lane in range(LANES):
            for rank in range(count):
                for at in range(len(point) * (tree.indices[leaf, lane] == indices[rank])):
                    size = np.float64(tree.leaves[leaf, at, lane]) / (fields[WEIGHT, at] or 1.0)
                    deviation = size * exp(log(max(abs(size), 1e-30)) / 3) * fields[UNIT, at]
                    room.usual[rank, at] = fields[CENTRE, at] + deviation


@inlined
def _coordinate(fields: Singles, at: int, value: float) -> float:
    """Raised to the power 3/4, so that being out in many fields counts for more."""
    deviation = np.float32(coordinate(value, fields[CENTRE, at], fields[UNIT, at]))
    size = abs(deviation)
    return float(np.copysign(np.sqrt(size * np.sqrt(size)), deviation) * fields[WEIGHT, at])


@kernel
def _embed(fields: Singles, values: Singles) -> Singles:
    points = np.empty(values.shape, np.float32)
    for row in range(len(values)):
        for at in range(values.shape[1]):
            points[row, at] = _coordinate(fields, at, np.float64(values[row, at]))
    return points


def _mean_sizes(points: Singles) -> Singles:
    """For each column. A running sum adds in the same order on every processor."""
    means: Singles = np.abs(points).cumsum(axis=0)[-1] / np.float32(len(points))
    return means
