"""A window's tree, and its points' neighbours, searched for only when they are needed."""

from dataclasses import dataclass, replace

import numpy as np

from streamod.arrays import Flags, Floats
from streamod.compiled import kernel
from streamod.errors import UsageError
from streamod.factors.scaling import Scaling
from streamod.neighbors import Neighbors, Tree, build_tree
from streamod.neighbors.batch import search_some
from streamod.neighbors.tree import Points
from streamod.settings.detection import Detection

# Up to this many columns neighbours lie so close that single precision often blurs them, and
# double precision costs little.
_NARROW = 8


@dataclass
class Graph:
    scaling: Scaling
    coordinates: Points
    # The coordinates in the tree's precision.
    points: Points
    # Only the rows that are `searched` mean anything.
    neighbors: Neighbors
    searched: Flags
    _tree: Tree | None = None

    @classmethod
    def build(cls, values: Floats, settings: Detection) -> "Graph":
        """Scale a window and build its tree. With k rows or fewer, all others are neighbours."""
        rows, width = values.shape
        if rows < 3 or not width:
            raise UsageError(f"scoring needs 3 records with a number each, not {rows} of {width}")
        values = np.require(values, np.float64, ["C", "W"])
        scaling = Scaling.fit(values, settings.scale == "auto")
        graph = cls.over(scaling, scaling.apply(values), min(settings.neighbor_count, rows - 1))
        # Among kept points, the whole window's tree may never be needed.
        return graph if settings.among == "kept" else replace(graph, _tree=build_tree(graph.points))

    @classmethod
    def over(cls, scaling: Scaling, coordinates: Points, k: int) -> "Graph":
        rows, width = coordinates.shape
        points = coordinates if width <= _NARROW else coordinates.astype(np.float32, copy=False)
        return cls(scaling, coordinates, points, Neighbors.blank(rows, k), np.zeros(rows, bool))

    def subset(self, rows: Flags) -> "Graph":
        """A graph of these rows alone, in the same coordinates. There must be more than k."""
        return self.over(self.scaling, self.coordinates.compress(rows, axis=0), self.k)

    def with_k(self, k: int) -> "Graph":
        """The same points and tree, with no neighbours found yet."""
        rows = len(self.points)
        return replace(self, neighbors=Neighbors.blank(rows, k), searched=np.zeros(rows, bool))

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            self._tree = build_tree(self.points)
        return self._tree

    @property
    def k(self) -> int:
        return int(self.neighbors.indices.shape[1])

    def search(self, wanted: Flags | None = None) -> None:
        """Find the neighbours of the `wanted` points, or of all."""
        missing = ~self.searched if wanted is None else wanted & ~self.searched
        if not missing.any():
            return
        search_some(self.tree, self.points, missing, self.neighbors)
        self.searched |= missing
        if self.points is not self.coordinates and _blurred(
            self.coordinates, self.neighbors, missing
        ):
            self.points, self._tree = self.coordinates, None
            search_some(self.tree, self.points, self.searched, self.neighbors)

    def with_neighbors(self, rows: Flags) -> Flags:
        """`rows`, which must have been searched, and all of their neighbours."""
        return _with_neighbors(self.neighbors, rows)

    def radii(self, found: Neighbors) -> Floats:
        """d(p) for each row of `found`. The crowd radius stands in for zero."""
        squares = found.squares[:, -1].astype(np.float64)
        return np.where(squares > 0, np.sqrt(squares), self.scaling.crowd_radius)


@kernel
def _blurred(coordinates: Points, found: Neighbors, rows: Flags) -> bool:
    """Whether rounding moved some d(p) in its fifth digit, or a nearest distance in its second."""
    for row in range(len(rows)):
        if rows[row]:
            first, last = found.indices[row, 0], found.indices[row, -1]
            near = far = 0.0
            for column in range(coordinates.shape[1]):
                near += (coordinates[row, column] - coordinates[first, column]) ** 2
                far += (coordinates[row, column] - coordinates[last, column]) ** 2
            if abs(near - found.squares[row, 0]) > 0.02 * near:
                return True
            if abs(far - found.squares[row, -1]) > 1e-4 * far:
                return True
    return False


@kernel
def _with_neighbors(found: Neighbors, rows: Flags) -> Flags:
    reached = np.zeros(len(rows), np.bool_)
    for row in range(len(rows)):
        if rows[row]:
            reached[row] = True
            for rank in range(found.indices.shape[1]):
                reached[found.indices[row, rank]] = True
    return reached
