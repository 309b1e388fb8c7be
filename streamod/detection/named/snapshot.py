"""FNOD, INFLOF and LOF as snapshots of a stream. The window is used whole and as it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streamod.arrays import Floats, Ints
from streamod.detection.named.graph import Graph
from streamod.detection.named.rescoring import Rescored
from streamod.detection.verdicts import (
    EFFORT,
    MAX_BLAMES,
    NEAREST,
    SHARE_BLAMED,
    Blame,
    Explanation,
)
from streamod.settings.detection import Detection


@dataclass
class NamedSnapshot:
    # The columns that have a value in the window, and those values.
    columns: Ints
    values: Floats
    rescored: Rescored
    caution: float

    @classmethod
    def fit(
        cls,
        values: Floats,
        clock: Floats,
        strengths: Floats,
        names: Sequence[str],
        settings: Detection,
    ) -> "NamedSnapshot":
        columns = np.flatnonzero(~np.isnan(values).all(axis=0))
        values = values.take(columns, axis=1)
        with EFFORT.rebuilding():
            graph = Graph.build(values, settings)
        with EFFORT.rescoring():
            return cls(columns, values, Rescored.from_graph(graph, settings), settings.caution)

    @property
    def pruned_share(self) -> float:
        return self.rescored.pruned_share

    @property
    def size(self) -> int:
        # The values are also held as coordinates and in the tree. Pruning keeps a second graph.
        return 3 * self.values.nbytes + 4 * self.rescored.graph.neighbors.indices.nbytes

    def arrivals(
        self, values: Floats, clock: Floats, lift: float, caution: float, learn: bool
    ) -> tuple[Floats, Floats, dict[int, Explanation]]:
        values = values.take(self.columns, axis=1)
        scores = self.rescored.arrivals(values) / lift
        return scores, scores * self.caution, self._explain(values, scores)

    def catch_up(self, values: Floats, clock: Floats) -> None:
        """Nothing runs on between snapshots."""

    def follower(self, lift: float, caution: float) -> "_Follower":
        return _Follower(self.rescored.scorer(self.columns), lift)

    def own(
        self, values: Floats, clock: Floats, strengths: Floats, lift: float, caution: float
    ) -> tuple[Floats, Floats, Floats, dict[int, Explanation]]:
        scores = self.rescored.scores / lift
        explanations = self._explain(self.values, scores, skip=1)
        return scores, scores * self.caution, self.rescored.factors, explanations

    def _explain(self, values: Floats, scores: Floats, skip: int = 0) -> dict[int, Explanation]:
        """`skip` passes over a row's nearest, where that is the row itself."""
        rows = (scores > 1).nonzero()[0]
        if not len(rows):
            return {}
        explanations = {}
        for row, others, gaps in zip(rows, *self.rescored.explain(values[rows]), strict=True):
            order = np.argsort(-gaps, kind="stable")[:MAX_BLAMES]
            order = order[gaps[order] >= SHARE_BLAMED * gaps[order[0]]]
            usual = self.values[others[skip:]][:, order]
            middles = np.sort(usual, axis=0)[(~np.isnan(usual)).sum(0) // 2, range(len(order))]
            blames = [
                Blame(int(self.columns[at]), float(values[row, at]), float(middle))
                for at, middle in zip(order, middles, strict=True)
            ]
            explanations[int(row)] = Explanation(blames, usual[:NEAREST])
        return explanations


@dataclass
class _Follower:
    scorer: Callable[[Floats], float]
    lift: float
    remembers = False

    def score(self, row: Floats) -> float:
        return self.scorer(row) / self.lift

    def follow(self, row: Floats) -> None:
        """Nothing runs on between snapshots."""
