"""FNOD, INFLOF and LOF on a stream. Each key's window is used whole and as it is."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats, Indices, Ints
from streamod.detectors.findings import (
    ELSEWHERE,
    HOLD,
    NEAREST,
    SHARE_NAMED,
    SUSPECT,
    VALUE,
    Findings,
)
from streamod.detectors.numbers import FEWEST_JUDGED
from streamod.detectors.protocol import Batch, Numbers, Scope
from streamod.detectors.window import Windows, by_key
from streamod.factors.graph import Graph
from streamod.factors.rescoring import Rescored
from streamod.storage.slots import NONE

_MOST_NAMED = 8
# Every one of a key's first so many records is a suspect, and stays one for as many more. Later
# only a near outlier is, until the next rescoring.
_YOUNG = 256
_MOST_LATE = 3
# A second look is another chance of a false alarm, so it takes a higher score.
_LATE_SCORE = 1.25
# The trees and neighbours of so many rescorings' records are kept. Others are made again.
_CACHED_BYTES = 2**28


class _Model(NamedTuple):
    # The number of its last record.
    seq: int
    labels: Indices
    values: Floats
    rescored: Rescored

    @property
    def size(self) -> int:
        return 4 * self.values.nbytes + 4 * self.rescored.graph.neighbors.indices.nbytes


class NamedMethod:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._windows = scope, Windows(scope, "windows")
        # A model is a function of the window's settled rows, so it is never saved.
        self._models: dict[int, _Model] = {}
        self._cached = 0

    def judge(self, batch: Batch, out: Findings) -> None:
        windows, numbers, moments = self._windows, batch.numbers, batch.moments
        # A record without numbers, such as a plain log line, takes no place in a window.
        filled = np.flatnonzero((numbers.pairs != NONE).any(axis=1))
        for slot, own in by_key(moments["slot"], filled):
            for rows, due in windows.slides(batch, own, slot):
                if model := self._model(slot):
                    values = _columns(numbers, rows, model.labels)
                    scores = model.rescored.arrivals(values)
                    out.ranks[rows] = np.minimum(scores, 1)
                    self._report(model, values, scores, rows, 0, batch, out)
                else:
                    scores = np.zeros(len(rows))
                present = numbers.pairs[rows] != NONE
                # New columns are in the order of their first values, which no cut can change.
                columns = np.flatnonzero(present.any(axis=0))
                columns = columns[np.argsort(present.argmax(axis=0)[columns], kind="stable")]
                values = numbers.values[rows][:, columns]
                windows.add(batch, rows, slot, numbers.labels[columns], values)
                young = windows.keys.rows["total"][slot] - np.arange(len(rows))[::-1] <= _YOUNG
                suspects = (scores <= 1) & (young | (scores > HOLD))
                windows.suspects(slot)[-len(rows) :] = suspects
                out.marks[rows] = SUSPECT * suspects
                alone = batch.opening and len(rows) == len(filled) >= FEWEST_JUDGED
                if due or alone:
                    windows.slide(slot, not np.isnan(moments["stamp"][rows[-1]]))
                    self._rescored(slot, rows, alone, batch, out)

    def scorer(self, batch: Batch, slot: int) -> tuple[Callable[[Floats], float] | None, int]:
        """For one row that has the batch's fields, and the records until the next rescoring."""
        model, columns = self._model(slot), batch.numbers.columns
        if not model or model.labels.max() >= len(columns) or (columns[model.labels] == NONE).any():
            return None, 0
        own = columns[model.labels].astype(np.int64)
        return model.rescored.scorer(own), self._windows.until_due(slot)

    def _model(self, slot: int) -> _Model | None:
        """Made when first needed, so a key that has gone quiet costs no rescoring."""
        seq, model = self._windows.keys.rows["settled_seq"][slot], self._models.get(slot)
        if not seq or (model and model.seq == seq):
            return model if seq else None
        values, effort = self._windows.settled(slot)[1], self._scope.effort
        used = np.flatnonzero(~np.isnan(values).all(axis=0))
        values, settings = values.take(used, axis=1), self._scope.settings
        if settings.neighbors == "auto" and self._windows.keys.rows["timed"][slot]:
            # In a series, a larger k reaches into other phases of the cycle and finds fewer faults.
            settings = replace(settings, neighbors=settings.neighbor_count)
        with effort.rebuilding():
            graph = Graph.build(values, settings)
        with effort.rescoring():
            rescored = Rescored.from_graph(graph, settings)
        effort.pruned_share = rescored.pruned_share
        self._cached -= self._models.pop(slot).size if model else 0
        while self._models and self._cached > min(_CACHED_BYTES, settings.memory * 2**18):
            self._cached -= self._models.pop(next(iter(self._models))).size
        model = self._models[slot] = _Model(seq, self._windows.labels(slot)[used], values, rescored)
        self._cached += model.size
        return model

    def _rescored(self, slot: int, rows: Ints, alone: bool, batch: Batch, out: Findings) -> None:
        """If the `rows` are `alone` in the stream, they are judged by the window that they make."""
        windows, ranked = self._windows, self._scope.settings.emit == "windows"
        suspects = windows.suspects(slot)
        if not (ranked or alone or suspects.any()) or not (model := self._model(slot)):
            return
        scores = model.rescored.scores
        if ranked:
            batch.rescorings.append(windows.ranking(slot, model.rescored.factors, scores))
        if alone:
            out.ranks[rows[-len(scores) :]] = np.minimum(scores, 1)
            self._report(model, model.values, scores, rows[-len(scores) :], 1, batch, out)
            suspects *= scores <= 1
        late = np.flatnonzero(scores * suspects > _LATE_SCORE)
        times, seqs = windows.times(slot), windows.settled(slot)[0]
        for at in late[np.argsort(-scores[late], kind="stable")[:_MOST_LATE]]:
            first = out.filled[0]
            self._report(model, model.values[[at]], scores[[at]], rows[-1:], 1, batch, out)
            found = out.found[first : out.filled[0]]
            found["flags"], found["seq"] = ELSEWHERE, seqs[at]
            found["stamp"] = batch.moments["stamp"][rows[-1]] - (times[-1] - times[at])
        suspects[late] = 0
        suspects *= windows.keys.rows["total"][slot] < 2 * _YOUNG

    def _report(
        self,
        model: _Model,
        values: Floats,
        scores: Floats,
        rows: Ints,
        skip: int,
        batch: Batch,
        out: Findings,
    ) -> None:
        """`skip` passes over a row's nearest, where that is the row itself."""
        outliers = np.flatnonzero(scores > 1)
        if not len(outliers):
            return
        for at, others, gaps in zip(
            outliers, *model.rescored.explain(values[outliers]), strict=True
        ):
            order = np.argsort(-gaps, kind="stable")[:_MOST_NAMED]
            for column in order[gaps[order] >= SHARE_NAMED * gaps[order[0]]]:
                usual = model.values[others[skip:], column]
                known = np.sort(usual[~np.isnan(usual)])
                out.add(
                    rows[at],
                    batch.moments[rows[at]],
                    model.labels[column],
                    VALUE,
                    scores[at] * (gaps[column] / gaps[order[0]] if gaps[column] else 1),
                    value=values[at, column],
                    expected=known[len(known) // 2] if len(known) else np.nan,
                    nearest=np.resize(usual, NEAREST),
                )


def _columns(numbers: Numbers, rows: Ints, labels: Indices) -> Floats:
    """The rows' values in these fields, some of which the stream may have retired."""
    columns = np.r_[numbers.columns, NONE][np.minimum(labels, len(numbers.columns))]
    return np.where(columns == NONE, np.nan, numbers.values[rows][:, columns])
