"""Each number field of each key as a series."""

import numpy as np

from streamod.arrays import Floats
from streamod.compiled import borrowing, inlined
from streamod.detectors import (
    calibration,
    centre,
    faults,
    findings,
    measures,
    peers,
    series,
    suspects,
    together,
)
from streamod.detectors.findings import HOLD, Findings
from streamod.detectors.protocol import Batch, Numbers, Scope
from streamod.outcome import SeriesFacts
from streamod.portable import lot
from streamod.series.clock import SAMPLED
from streamod.storage.slots import NONE
from streamod.storage.tables import Row, Structs

# A value is far at so many scales, or shares of the level, and rare below this share of values.
_FAR, _FAR_FLOOR, _RARE = 50.0, 0.01, 0.01
# With fewer records than this, nothing can be called normal.
FEWEST_JUDGED = 8


class NumberFields:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._series = scope.fields.table("series", series.SERIES)
        self._newcomers = scope.fields.table("newcomers", peers.NEWCOMER)
        self._suspects = scope.fields.table("suspects", suspects.SUSPECT)
        self._together = scope.keys.optional_table("together", together.KEY)
        self._thresholds = scope.keys.optional_table("together.thresholds", calibration.THRESHOLD)
        self._fleets = scope.labels.table("fleets", peers.FLEET)

    def judge(self, batch: Batch, out: Findings) -> None:
        if not batch.names:
            return
        if batch.opening:
            self._prime(batch)
        scope, settings = self._scope, self._scope.settings
        if len(batch.names) > 1:
            scope.keys.use(self._together, self._thresholds)
        of_fields = self._series.rows, self._newcomers.rows, self._suspects.rows
        state = *of_fields, self._together.rows, self._thresholds.rows, self._fleets.rows
        neighbors = 0 if settings.neighbors == "auto" else settings.neighbors
        options = *scope.horizon, neighbors, settings.prune != "none"
        scores = np.empty(len(batch.names))
        batch.call(_judge, *state, *options, batch.moments, batch.numbers, scores, out)

    def facts(self, slot: int) -> list[SeriesFacts]:
        """Where each of a key's series stands."""
        scope, facts = self._scope, []
        for id in scope.fields.of(slot):
            name, _ = scope.labels.parts(int(scope.fields.index.rows["label"][id]), 0)
            own = self._series.rows[id]
            judged = own["count"] > faults.WARM_UP
            band = (own["expected"], *_band(self._series.rows, id), own["score"])
            figures = map(float, band) if judged else [None] * 4
            facts.append(SeriesFacts(name, float(own["last"]), *figures))
        return facts

    def _prime(self, batch: Batch) -> None:
        """The first records are judged by their own middle, so that a fault among them is seen."""
        numbers = batch.numbers
        for id in np.unique(numbers.pairs[numbers.pairs != NONE]).tolist():
            own = numbers.pairs == id
            values = np.sort(numbers.values[own])
            if len(values) >= FEWEST_JUDGED and not numbers.counting[own].any():
                low, middle, high = values[[len(values) * part // 4 for part in (1, 2, 3)]]
                _assume(self._series.rows, id, values, middle, high / 2 - low / 2)


@borrowing
def _assume(all_series: Structs, id: int, ordered: Floats, middle: float, spread: float) -> None:
    own = all_series[id]
    series.assume(own, middle, spread, 0.0)
    for at in range(1, len(ordered)):
        measures.note_step(own, ordered[at] - ordered[at - 1], 1 / len(ordered))


@borrowing
def _band(all_series: Structs, id: int) -> tuple[float, float]:
    return series.band(all_series[id])


@borrowing
def _judge(
    all_series: Structs,
    newcomers: Structs,
    all_suspects: Structs,
    keys: Structs,
    thresholds: Structs,
    fleets: Structs,
    seconds: float,
    records: float,
    neighbors: int,
    prune: bool,
    moments: Structs,
    numbers: Numbers,
    scores: Floats,
    out: Findings,
) -> None:
    for row in range(len(moments)):
        moment = moments[row]
        horizon, in_fleet = seconds or records * moment.gap, moment.keys >= peers.FEWEST_KEYS
        strange, turn = 0.0, lot(moment.count)
        worst, worst_id, fields, adopted = 0.0, 0, 0, False
        for column in range(len(scores)):
            fields += numbers.values[row, column] == numbers.values[row, column]
        for column in range(len(scores)):
            id, value = numbers.pairs[row, column], numbers.values[row, column]
            scores[column] = 0
            if id == NONE or value != value:
                continue
            own, label = all_series[id], numbers.labels[column]
            if own.counting != numbers.counting[row, column]:
                series.forget(own)
                own.counting = not own.counting
            if centre.prunes(own, value, moment.gap, turn):
                if len(numbers.bands):
                    numbers.bands[row, column, 0], numbers.bands[row, column, 1] = series.band(own)
                if fields == 1:
                    findings.rank(out, row, centre.rough_score(own))
                continue
            fleet, own.neighbors, own.fast = fleets[label], neighbors, 0 < moment.gap < SAMPLED
            others = peers.reading(fleet) if in_fleet else np.nan
            scores[column] = series.observe(own, value, moment, moment.gap, 0.0, others, horizon)
            if len(numbers.bands) and own.count > faults.WARM_UP:
                numbers.bands[row, column, 0], numbers.bands[row, column, 1] = series.band(own)
            if moment.stamp != moment.stamp:
                _keep_apart(own, row, moment, label, out)
            centre.set_stride(own, moment.gap, horizon, prune)
            if own.count <= suspects.YOUNG:
                margin = together.least_threshold(fields)
                suspects.follow(all_suspects[id], own, row, moment, label, margin, out)
            if in_fleet:
                count = numbers.counts[row, column]
                if fleet.known and (count == 1 or newcomers[id].strange_values):
                    peers.judge_newcomer(fleet, newcomers[id], own, count, row, moment, label, out)
                peers.offer(fleet, own, moment.keys)
            if moment.gap >= SAMPLED:
                strange += together.strangeness(own)
            adopted |= own.adopted
            if scores[column] > worst:
                worst, worst_id = scores[column], id
        score = size = worst
        if fields > 1 and worst:
            key, threshold = keys[moment.slot], thresholds[moment.slot]
            score = together.score_of(key, threshold, all_series[worst_id], scores, fields, moment)
            size = together.rank_of(key, score, strange, fields)
        findings.rank(out, row, size)
        if max(worst, score) > HOLD * min(out.caution, 1.0) or adopted:
            _report(all_series, numbers, scores, score / worst, worst, row, moment, out)


@inlined
def _keep_apart(own: Row, row: int, moment: Row, label: int, out: Findings) -> None:
    """Where there is no time, a rare value far from the rest stays an outlier though routine."""
    unit = max(own.scale[measures.RANGE], _FAR_FLOOR * abs(own.long_mean), own.step)
    score = abs(own.last - own.long_mean) / (_FAR * unit) if unit else 0.0
    rate = (1 + own.skipped) / min(own.count, 1 / _RARE**2)
    own.far_share += rate * ((score > 1) - own.far_share)
    if score > 1 and own.far_share < _RARE and own.count * _RARE > 1:
        finding = findings.report(out, row, moment, label, findings.VALUE, score)
        finding.flags, finding.value, finding.expected = findings.CONTEXT, own.last, own.long_mean


@borrowing
def _report(
    all_series: Structs,
    numbers: Numbers,
    scores: Floats,
    weight: float,
    worst: float,
    row: int,
    moment: Row,
    out: Findings,
) -> None:
    for column in range(len(scores)):
        if not scores[column]:
            continue
        own, score = all_series[numbers.pairs[row, column]], scores[column] * weight
        named = scores[column] >= findings.SHARE_NAMED * worst or scores[column] > 1
        if own.adopted or (named and score > HOLD * min(out.caution, 1.0)):
            finding = series.report(out, row, moment, numbers.labels[column], own, score)
            if own.counting and finding.kind != findings.JITTER:
                finding.kind = findings.INCREASE
