"""A series' fault: when it begins, when it has ended, and when it becomes the new normal."""

from streamod.compiled import borrowing, inlined
from streamod.detectors import forecast, routine
from streamod.detectors.findings import CALM, CALM_GAPS, HOLD, PATIENCE
from streamod.detectors.measures import (
    FAULT_MEMORY,
    JITTER,
    LARGEST,
    MEAN,
    MEASURES,
    RESIDUAL,
    SEVERE,
)
from streamod.storage.tables import Row, touch

# A series is judged after so many values, and is that young again after a severe change.
WARM_UP = 12
# Nothing is learnt from a fault that scores this much.
_FROZEN = 2.6
# After so many values, a fast series knows the usual size of its averages.
_KNOWN = 4000
# A fault that is not severe becomes normal sooner, but not within so many values.
_LEAST_FAULT = 29.0
# A series ends a fault after this share of an incident's calm, in time to tell how it ended.
_ENDED = 0.7
# A fault's first so many values are its onset.
_ONSET = 3

FIELDS = {
    # Its values, those that were out and those since, and the times of its first and of that one.
    "fault_values": "i4",
    "out_values": "i4",
    "calm_values": "i4",
    "fault_score": "f4",
    "fault_began": "f8",
    "fault_seen": "f8",
    # Its mean residual, the level before it, and the farthest that the level has been from that.
    "fault_residual": "f8",
    "fault_level": "f8",
    "fault_shift": "f8",
    # Up to this size, a residual is routine.
    "scheduled": "f4",
    # The last value made it the new normal.
    "adopted": "?",
}


@inlined
def is_ongoing(series: Row) -> bool:
    return bool(series.fault_values > _ONSET)


@inlined
def frozen_from(series: Row) -> float:
    # A fast series would learn a mild shift within minutes, and its incident would close early.
    known = series.fast and series.fault_values > 0 and series.count > _KNOWN
    shifted = known and series.worst // 2 in (MEAN, JITTER)
    return HOLD if series.steady or shifted else _FROZEN


@inlined
def follow(
    series: Row,
    score: float,
    residual: float,
    moment: Row,
    gap: float,
    routine_bytes: tuple[int, int],
) -> bool:
    """Begin, continue or end a fault. True if this value is part of one that keeps a schedule."""
    if not series.fault_values:
        if score <= 1:
            return False
        _begin(series, residual, moment, gap)
    series.fault_values += 1
    series.calm_values += 1
    series.fault_residual += (residual - series.fault_residual) / min(
        series.fault_values, FAULT_MEMORY
    )
    series.fault_score = max(series.fault_score, min(score, LARGEST))
    if routine.grow(series, residual) or series.fault_values == 1:
        touch(series, *routine_bytes)
    if score > HOLD:
        series.calm_values, series.fault_seen = 0, moment.now
        series.out_values += 1
    mildness = min(max(series.fault_score / SEVERE, 0.35), 1.0) ** 2
    shift = series.level + series.drift + series.mean - series.fault_level
    series.fault_shift = shift if abs(shift) > abs(series.fault_shift) else series.fault_shift
    calm = min(series.calm_values / CALM_GAPS, (moment.now - series.fault_seen) / CALM)
    if calm > _ENDED:
        # A mild fault is learnt from, so it can fade from view while it lasts.
        stayed = shift * series.fault_shift > _ENDED * series.fault_shift**2
        series.adopted = (
            stayed and series.out_values > _LEAST_FAULT and abs(shift) > series.scale[RESIDUAL]
        )
        series.fault_values = 0
    elif (
        score > HOLD
        and moment.now - series.fault_began > PATIENCE * mildness
        and series.fault_values > _LEAST_FAULT
    ):
        _adopt(series, moment.now - series.began)
    return bool(abs(residual) <= series.scheduled and series.fault_values)


@borrowing
def _begin(series: Row, residual: float, moment: Row, gap: float) -> None:
    series.fault_began = series.fault_seen = moment.now
    series.fault_level = series.level + series.drift
    series.fault_residual = series.fault_shift = series.fault_score = series.out_values = 0
    series.scheduled = routine.allowance(series, moment.stamp, residual, gap)
    routine.remember(series, moment.stamp, residual)


@borrowing
def _adopt(series: Row, age: float) -> None:
    """Take a fault as the new normal. Unless it was mild, the series is young again."""
    change = series.fault_residual
    forecast.move(series, change, age)
    series.long_mean += change
    series.mean, series.usual_jitter, series.last_residual = 0, series.jitter, 0
    series.fault_values, series.adopted = 0, True
    if series.fault_score > SEVERE:
        series.count = WARM_UP
        for measure in range(MEASURES):
            series.scale[measure] = max(series.scale[measure], abs(change) / 8)
