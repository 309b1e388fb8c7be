"""The default method: a record beside its nearest normal records, at three scales.

- Each field by itself, against its own limits.
- The distance to the nearest few of a thousand normal records.
- That distance in a thin sample, over its neighbours' own: a local factor, as in LOF and INFLOF.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints, Singles
from streamod.compiled import kernel
from streamod.detection import calibration
from streamod.detection.blame import Judged, explain
from streamod.detection.lens import Lens, embed, fit_lens, new_averages
from streamod.detection.scaling import spread_out
from streamod.detection.signals import Signals, fit_signals, follow, new_memory
from streamod.detection.verdicts import EFFORT, Explanation
from streamod.detection.views import (
    ARRIVAL,
    View,
    make_room,
    make_view,
    measure,
    measure_rows,
    search_cost,
)
from streamod.neighbors.threads import in_parallel
from streamod.settings.detection import Detection

# Sample sizes. Larger ones ranked no better, and these make the cost independent of the window.
_REFERENCE, _THIN, _CALIBRATION, _STRANGEST = 1024, 256, 512, 128
_NEAREST, _NEAREST_IN_SERIES = 4, 2
# Among independent records, this share that lies farthest from the thin sample is no reference.
# Faults that recur would otherwise be each other's neighbours.
_CLEANED = 0.15
# A record of a series resembles those just beside it, which an arrival cannot lean on.
_ZONE = 12
# Added to distances, in units of spread, so that among copies a small step is not a vast ratio.
_SLACK, _SLACK_IN_SERIES, _LOCAL_SLACK = 0.1, 0.05, 0.25
# A record nearer to its neighbours than this share of the window gets no local factor.
_PRUNED = 0.75
_ALL_NORMAL = np.empty(0, bool)


class Limits(NamedTuple):
    slack: float
    median: float
    threshold: float
    pruned_below: float
    local_slack: float
    local_threshold: float


@dataclass
class AutoSnapshot:
    signals: Signals
    lens: Lens
    main: View
    local: View
    limits: Limits
    # [coordinate, row] of the normal records that explanations quote.
    reference: Singles
    # These run on with each record learnt.
    memory: Floats
    averages: Floats
    pruned_share: float

    @classmethod
    def fit(
        cls,
        values: Floats,
        clock: Floats,
        strengths: Floats,
        names: Sequence[str],
        settings: Detection,
    ) -> "AutoSnapshot":
        """Rows with a strength above 1 are left out of everything that says what is normal."""
        with EFFORT.rebuilding():
            normal = strengths <= 1
            gap = usual_gap(clock)
            depth = calibration.depth_for(gap)
            strict = max(depth, calibration.STRICT_DEPTH)
            rescale = settings.scale == "auto"
            roles = [settings.roles.get(name) for name in names]
            counters = [role and role == "counter" for role in roles] if rescale else None
            signals = fit_signals(values, clock, normal, gap, strict, counters)
            memory = new_memory(signals)
            deviations = follow(signals, memory, values, clock, normal)[0]
            lens = fit_lens(signals, deviations, clock, normal, gap, rescale)
            averages = new_averages(lens)
            points = embed(signals, lens, averages, deviations, clock)[0]
        with EFFORT.rescoring():
            window = _Window(points, np.flatnonzero(normal), strengths)
            if not len(lens.fields):
                main = local = make_view(np.zeros((1, 1), np.float32), np.zeros(1, int), 1)
                limits, pruned = Limits(0, 1, np.inf, np.inf, 0, np.inf), 1.0
            elif len(lens.weights) > 1:
                main, local, limits, pruned = window.as_series(depth)
            else:
                main, local, limits, pruned = window.as_records(strict, settings)
        reference = np.ascontiguousarray(points[window.sample(_REFERENCE)].T)
        return cls(signals, lens, main, local, limits, reference, memory, averages, pruned)

    def arrivals(
        self, values: Floats, clock: Floats, lift: float, caution: float, learn: bool
    ) -> tuple[Floats, Floats, dict[int, Explanation]]:
        """The rows' scores, their strengths at the default sensitivity, and why for outliers."""
        memory, averages = self.memory, self.averages
        if not learn:
            memory, averages = memory.copy(), averages.copy()
        judged = self._judge(values, clock, memory, averages, _ALL_NORMAL, ARRIVAL, lift, caution)
        return judged.results[0], judged.results[1], self._explain(judged, lift * caution)

    def catch_up(self, values: Floats, clock: Floats) -> None:
        """Run the memory on over rows that have already been judged."""
        deviations = follow(self.signals, self.memory, values, clock, _ALL_NORMAL)[0]
        embed(self.signals, self.lens, self.averages, deviations, clock)

    def own(
        self, values: Floats, clock: Floats, strengths: Floats, lift: float, caution: float
    ) -> tuple[Floats, Floats, Floats, dict[int, Explanation]]:
        """As `arrivals`, for the window's own rows, with their distances as factors."""
        fresh = new_memory(self.signals), new_averages(self.lens)
        judged = self._judge(values, clock, *fresh, strengths <= 1, 0, lift, caution)
        scores, strengths, factors, _ = judged.results
        return scores, strengths, factors, self._explain(judged, lift * caution)

    def _judge(
        self,
        values: Floats,
        clock: Floats,
        memory: Floats,
        averages: Floats,
        normal: Flags,
        first_row: int,
        lift: float,
        caution: float,
    ) -> Judged:
        deviations, levels = follow(self.signals, memory, values, clock, normal)
        points, alone = embed(self.signals, self.lens, averages, deviations, clock)
        results = np.empty((4, len(values)))
        arguments = self.main, self.local, self.limits, points, alone, first_row, lift, caution
        in_parallel(_score, len(values), search_cost(self.main), *arguments, results)
        return Judged(deviations, levels, points, results)

    def _explain(self, judged: Judged, limit: float) -> dict[int, Explanation]:
        return {
            row: explain(self.signals, self.lens, self.reference, judged, row, limit)
            for row in (judged.results[0] > 1).nonzero()[0].tolist()
        }


def score_all(values: Floats, settings: Detection) -> Floats:
    """Score the rows of one window against each other."""
    values = np.require(values, np.float64, "CW")
    clock, strengths = np.full(len(values), np.nan), np.zeros(len(values))
    snapshot = AutoSnapshot.fit(values, clock, strengths, (), settings)
    fresh = new_memory(snapshot.signals), new_averages(snapshot.lens)
    judged = snapshot._judge(values, clock, *fresh, _ALL_NORMAL, 0, 1.0, settings.caution)
    return np.asarray(judged.results[0])


def usual_gap(clock: Floats) -> float:
    """Seconds between records, or 0 without a clock. One long pause does not count."""
    stride = max(len(clock) // 16, 1)
    spans = np.diff(clock[::stride])
    spans = np.sort(spans[spans >= 0])
    return float(spans[len(spans) // 2]) / stride if len(spans) else 0.0


class _Window:
    """Builds the views of one window, and finds their thresholds."""

    def __init__(self, points: Singles, normal: Ints, strengths: Floats) -> None:
        self.points, self.normal = points, normal
        # The tail is among the rows that were strangest on arrival, so only they are rescored.
        count = min(_STRANGEST, len(normal))
        keys = strengths[normal]
        cut = np.partition(keys, -count)[-count]
        self.strangest = np.r_[normal[keys > cut], normal[keys == cut]][:count]

    def sample(self, size: int) -> Ints:
        return self.normal[spread_out(len(self.normal), size)]

    def as_series(self, depth: float) -> tuple[View, View, Limits, float]:
        rows = np.union1d(self.sample(_REFERENCE), self.strangest)
        view = make_view(self.points, rows, _NEAREST_IN_SERIES, min(_ZONE, len(rows) // 8))
        bulk, threshold = self._distances(view, _SLACK_IN_SERIES, depth)
        limits = Limits(_SLACK_IN_SERIES, bulk[len(bulk) // 2], threshold, np.inf, 0, np.inf)
        return view, view, limits, 1 - len(bulk) / len(self.normal)

    def as_records(self, depth: float, settings: Detection) -> tuple[View, View, Limits, float]:
        rows = self.sample(_REFERENCE)
        local = make_view(self.points, rows[spread_out(len(rows), _THIN)], settings.neighbors)
        local.radii[:] = measure_rows(local, self.points, local.rows)[0]
        local_slack = 0.5 * float(local.radii.mean()) + _SLACK
        measured = np.r_[rows, self.strangest]
        distances, radii = measure_rows(local, self.points, measured)
        factors = distances / (radii + local_slack) + _LOCAL_SLACK
        local_threshold = self._threshold(factors, measured, depth)[1]

        distances = distances[: len(rows)]
        clean = rows[distances <= np.sort(distances)[int((1 - _CLEANED) * len(rows))]]
        weights = None
        if settings.scale == "auto":
            # Faults in the window widened the first guess at each field's spread.
            weights = 1 / (np.abs(self.points[clean]).mean(axis=0, dtype=float) + 0.2)
        main = make_view(self.points, clean, _NEAREST, weights=weights)
        bulk, threshold = self._distances(main, _SLACK, depth)
        pruned = 0.0 if settings.prune == "none" else _PRUNED
        median, pruned_below = bulk[len(bulk) // 2], bulk[int(pruned * len(bulk))] * bool(pruned)
        limits = Limits(_SLACK, median, threshold, pruned_below, local_slack, local_threshold)
        return main, local, limits, pruned

    def _distances(self, view: View, slack: float, depth: float) -> tuple[list[float], float]:
        rows = np.r_[self.sample(_CALIBRATION), self.strangest]
        return self._threshold(measure_rows(view, self.points, rows)[0] + slack, rows, depth)

    def _threshold(self, values: Floats, rows: Ints, depth: float) -> tuple[list[float], float]:
        """The sample's values in order, and the threshold. The strangest rows come last."""
        count = len(self.normal)
        bulk = np.sort(values[: -len(self.strangest)])
        blocks = np.searchsorted(self.normal, rows) // calibration.block_size(count)
        peaks = np.zeros(blocks.max() + 1)
        np.maximum.at(peaks, blocks, values)
        rank = calibration.peak_rank(len(peaks))
        high, peak = bulk[int(0.9 * len(bulk))], np.sort(peaks)[-rank]
        return bulk.tolist(), float(calibration.threshold(high, peak, np.array(count), rank, depth))


@kernel
def _score(
    main: View,
    local: View,
    limits: Limits,
    points: Singles,
    alone: Floats,
    first_row: int,
    lift: float,
    caution: float,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Write each row's [score, strength, distance, strength of all fields together]."""
    main_room, local_room = make_room(main), make_room(local)
    for at in range(start, stop):
        distance = factor = 0.0
        if alone[at, 2] and points.shape[1]:
            distance = measure(main, points[at], first_row + at, main_room)[0] + limits.slack
        if distance >= limits.pruned_below:
            reach, radius = measure(local, points[at], first_row + at, local_room)
            factor = (reach / (radius + limits.local_slack) + _LOCAL_SLACK) / limits.local_threshold
        together = distance / limits.threshold
        leading, backing = max(together, alone[at, 1]) / lift, max(factor, alone[at, 0]) / lift
        out[1, at], out[2, at] = max(leading, backing), distance
        out[3, at] = max(together, factor)
        leading, backing = leading / caution, backing / caution
        # The distance ranks records best, so it leads. Below its threshold it is set against the
        # median, which moves less between snapshots. The other scales show from near their own.
        if leading <= 1:
            leading = max(distance / (distance + 4 * limits.median), leading**6)
        out[0, at] = max(leading, 1 + 0.3 * np.log10(backing) if backing > 1 else backing**6)
