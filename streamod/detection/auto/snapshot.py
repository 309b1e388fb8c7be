"""The default method: a record beside its nearest normal records, at three scales.

- Each field by itself, against its own limits and against the fields that it follows.
- The distance to the nearest few of a thousand normal records.
- That distance in a thin sample, over its neighbours' own: a local factor, as in LOF and INFLOF.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamod.arrays import Flags, Floats, Singles, only_rows
from streamod.compiled import inlined, kernel, specialized
from streamod.detection import calibration
from streamod.detection.auto.blame import Judged, explain
from streamod.detection.auto.lens import Lens, embed, fit_lens, new_averages
from streamod.detection.auto.limits import REACH, strength
from streamod.detection.auto.links import Links, fit_links, parting
from streamod.detection.auto.scales import Sampler, Scales, local_factor
from streamod.detection.auto.signals import (
    COUNTER,
    DRIFT_RATE,
    NEEDED,
    Signals,
    fit_signals,
    follow,
    new_memory,
)
from streamod.detection.auto.views import ARRIVAL, make_room, measure, search_cost
from streamod.detection.verdicts import EFFORT, Explanation
from streamod.neighbors.threads import in_parallel
from streamod.settings.detection import Detection

_ALL_NORMAL, _NO_CLOCK = np.empty(0, bool), np.full(1, np.nan)
_FIXED_BYTES = 8192
_local_factor = inlined(local_factor)


@dataclass
class AutoSnapshot:
    signals: Signals
    links: Links
    lens: Lens
    scales: Scales
    # [coordinate, row] of the normal records that explanations quote.
    reference: Singles
    # These run on with each record learnt.
    memory: Floats
    averages: Floats

    @property
    def pruned_share(self) -> float:
        return self.scales.pruned_share

    @cached_property
    def size(self) -> int:
        # The two trees together hold about as many points as the reference.
        return _FIXED_BYTES + 5 * self.reference.nbytes // 2 + 32 * len(self.reference.T)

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
            counters = [role == "counter" if role else None for role in roles] if rescale else None
            signals = fit_signals(values, clock, normal, gap, strict, counters)
            memory = new_memory(signals)
            deviations = follow(signals, memory, values, clock, normal)[0]
            lens = fit_lens(signals, deviations, clock, normal, gap, rescale)
            averages = new_averages(lens)
            points = embed(signals, lens, averages, deviations, clock)
            links = fit_links(signals.table, only_rows(deviations, normal), strict)
        with EFFORT.rescoring():
            sampler = Sampler(points, np.flatnonzero(normal), strengths)
            scales = sampler.scales(lens, depth, strict, settings)
        return cls(signals, links, lens, scales, sampler.reference(), memory, averages)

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

    def follower(self, lift: float, caution: float) -> "_Follower":
        ahead = replace(self, memory=self.memory.copy(), averages=self.averages.copy())
        return _Follower(ahead, lift, caution)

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
        points = embed(self.signals, self.lens, averages, deviations, clock)
        results = np.empty((4, len(values)))
        arguments = self.signals, self.links, self.scales, deviations, points, first_row
        in_parallel(
            _score, len(values), search_cost(self.scales.main), *arguments, lift, caution, results
        )
        return Judged(deviations, levels, points, results)

    def _explain(self, judged: Judged, limit: float) -> dict[int, Explanation]:
        return {
            row: explain(self.signals, self.links, self.lens, self.reference, judged, row, limit)
            for row in (judged.results[0] > 1).nonzero()[0].tolist()
        }


class _Follower:
    def __init__(self, snapshot: AutoSnapshot, lift: float, caution: float) -> None:
        self._snapshot = one = snapshot
        parts = one.signals, one.links, one.lens, one.scales
        self._arguments = *parts, one.memory, one.averages, lift, caution
        self._score = specialized(_score_one, *self._arguments, np.empty((1, 1)))
        table = snapshot.signals.table
        self.remembers = bool(table[[COUNTER, DRIFT_RATE]].any()) or len(snapshot.lens.weights) > 1

    def score(self, row: Floats) -> float:
        return self._score(*self._arguments, row)

    def follow(self, row: Floats) -> None:
        self._snapshot.catch_up(row, _NO_CLOCK)


def score_all(values: Floats, settings: Detection) -> Floats:
    """Score the rows of one window against each other."""
    values = np.require(values, np.float64, ["C", "W"])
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


@kernel
def _score(
    signals: Signals,
    links: Links,
    scales: Scales,
    deviations: Floats,
    points: Singles,
    first_row: int,
    lift: float,
    caution: float,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Write each row's [score, strength, distance, strength of all fields together]."""
    table, main, local = signals.table, scales.main, scales.local
    main_room, local_room = make_room(main), make_room(local)
    for at in range(start, stop):
        alone = distance = factor = 0.0
        complete = points.shape[1] > 0
        for field in range(deviations.shape[1]):
            deviation = deviations[at, field]
            alone = max(alone, strength(table, field, deviation))
            complete &= not (np.isnan(deviation) and table[NEEDED, field] and table[REACH, field])
        for link in range(len(links.fields)):
            alone = max(alone, strength(links.limits, link, parting(links, link, deviations, at)))
        # The point of a row that lacks a usual field is partly a guess.
        if complete:
            distance = measure(main, points[at], first_row + at, main_room)[0] + scales.slack
        if distance > scales.pruned_below:
            reach, radius = measure(local, points[at], first_row + at, local_room)
            factor = _local_factor(reach, radius, scales.local_slack, scales.local_radius)
        together = max(distance / scales.threshold, factor / scales.local_threshold)
        out[1, at], out[2, at], out[3, at] = max(alone, together) / lift, distance, together
        score = out[1, at] / caution
        # Among ordinary records the distance ranks best. It is set against the median, which
        # moves less between snapshots than a threshold. The rest show only from near their own.
        if score <= 1:
            score = max(distance / (distance + 4 * scales.median), score**6)
        out[0, at] = score


@kernel
def _score_one(
    signals: Signals,
    links: Links,
    lens: Lens,
    scales: Scales,
    memory: Floats,
    averages: Floats,
    lift: float,
    caution: float,
    row: Floats,
) -> float:
    """The steps of `_judge` in one call, since for one row the calls cost more than the work."""
    # Numba would compile `_score` again for constant arguments, so they come from an array.
    clock, out, span = np.full(1, np.nan), np.empty((4, 1)), np.arange(2)
    deviations = follow(signals, memory.copy(), row, clock, np.empty(0, np.bool_))[0]
    points = embed(signals, lens, averages.copy(), deviations, clock)
    first_row = ARRIVAL + span[0]
    _score(
        signals, links, scales, deviations, points, first_row, lift, caution, out, span[0], span[1]
    )
    return float(out[0, 0])
