"""The six ways in which a series measures a value, and the score and the band that follow.

Each measure is in units of its own usual size, and has a threshold for each direction. The score is
the highest ratio to a threshold.
"""

import numpy as np

from streamod.compiled import inlined
from streamod.detectors.findings import HOLD
from streamod.detectors.forecast import LEAST_MEMORY, Forecast
from streamod.series.clock import DAY
from streamod.storage.tables import Row

# The measures: the value less its forecast; less the forecast from the last few values; the recent
# mean of the first; its recent change from value to value; the value less its long-run mean; and
# that less what the key's peers call for.
RESIDUAL, JUMP, MEAN, JITTER, RANGE, PEERS = range(6)
MEASURES = 6
# For each: the least threshold, in mean absolute deviations, and the margin over routine peaks.
LEAST = np.array([13.0, 8.4, 6.0, 4.2, 3.9, 6.5])
MARGIN = np.array([3.3, 1.8, 1.4, 1.4, 3.4, 2.0])
# What each counts for in ranking the values that are no outliers.
_RANKING = np.array([1.0, 2.3, 0.38, 0.55, 0.097, 1.0])
# What a new value counts for in the mean and the jitter. On a fast stream they span more values.
_MEAN_RATE = 0.036
_SPAN_SECONDS, _MOST_SPANNED = 600.0, 640.0
# The memories of the scales and of the long-run mean, in horizons.
_SCALE_SPAN, _RANGE_SPAN = 0.37, 1.7
# What the scales learn from a value is cut at so many of them.
_SCALE_CLIP = 5.8
# A fault that scores this much is severe. Its mean residual spans so many values.
SEVERE, FAULT_MEMORY = 3.0, 16
LARGEST = 1e30
# Thresholds start high, and come down with a series' count and over its first two days.
_YOUTH, _FIRST_DAYS = 41.0, 0.12
# A positive quantity that varies by as much as its mean has a long tail. A fast series can afford
# to wait so many times as long for that to show.
_LONG_TAIL = 15.0
# The centre of the band reaches this share of the way to each threshold.
CENTRE = 0.4

FIELDS = {
    # The last value's forecast, and the band that was normal for it.
    "expected": "f8",
    "lower": "f8",
    "upper": "f8",
    "centre_lower": "f8",
    "centre_upper": "f8",
    # What its residual was multiplied by, since noise grows with the level.
    "shrink": "f8",
    # The measure and side that scored highest, its size, and its threshold's unit.
    "worst": "i4",
    "excess": "f8",
    "excess_unit": "f8",
    # The weighted squares of all the measures' scores.
    "strangeness": "f8",
    "long_mean": "f8",
    "scale": ("f4", (MEASURES,)),
    "mean": "f4",
    "jitter": "f4",
    "usual_jitter": "f4",
    "last_residual": "f4",
    # The smallest step between two values, and the share of values that have made a step.
    "step": "f4",
    "stepping": "f4",
    # A regression on the peers' reading, in units of the range: its offset, and [product, square].
    "peer_offset": "f4",
    "peer_fit": ("f8", (2,)),
}


@inlined
def mean_rate(series: Row, gap: float) -> float:
    return min(_MEAN_RATE * (1 + series.steady), max(gap * (1 / _SPAN_SECONDS), 1 / _MOST_SPANNED))


@inlined
def brief_peak(series: Row, seen: Forecast) -> float:
    """How far the cycles take the forecast past the series' usual range, as a nightly job does."""
    cycles, usual = seen.expected - series.level - series.drift, 2 * series.scale[RANGE]
    return float(cycles - max(-usual, min(cycles, usual)))


@inlined
def limit_of(series: Row, side: int) -> float:
    return float(max(series.limit[side], LEAST[side // 2]))


@inlined
def youth(series: Row, now: float) -> float:
    """What the thresholds are multiplied by."""
    early = max(0.0, 1 - (now - series.began) / (2 * DAY))
    spread = 0.0 if series.negative else series.scale[RANGE] / max(series.long_mean, 1 / LARGEST)
    values = _YOUTH * (1 + _LONG_TAIL * min(spread, 1.0) * series.fast)
    return float(1 + values / series.count + _FIRST_DAYS * early)


@inlined
def reach(series: Row, direction: float, young: float) -> float:
    """How far from the long-run mean a value of any time may lie."""
    by_range = series.scale[RANGE] * young * limit_of(series, 2 * RANGE + (direction < 0))
    return float(max(by_range, series.upper - series.expected))


@inlined
def average(
    series: Row, value: float, residual: float, largest_step: float, rate: float, jitter_rate: float
) -> None:
    step = min(abs(residual - series.last_residual), largest_step) * (value != series.last)
    series.mean += rate * (residual - series.mean)
    series.jitter += jitter_rate * (step - series.jitter)
    series.last_residual = residual


@inlined
def measure_value(
    series: Row,
    seen: Forecast,
    value: float,
    peers: float,
    gap: float,
    growth: float,
    floor: float,
    young: float,
) -> tuple[float, float, float, float, float, float]:
    residual, jump = (value - seen.expected) / growth, (value - seen.local) / growth
    unit = max(series.scale[RESIDUAL], floor / growth) * young
    limit = unit * limit_of(series, 2 * RESIDUAL + (residual < 0))
    if abs(residual) > limit:
        # One value that is out is told as that, and would only linger in the averages.
        if series.fault_values and not series.calm_values:
            series.mean += mean_rate(series, gap) * (np.copysign(limit, residual) - series.mean)
    elif series.fault_values and abs(jump) > limit:
        # It has leapt back from a fault.
        series.mean = 0
    else:
        # A spike that is routine must not pass for restlessness.
        rate, most = mean_rate(series, gap), 2 * LEAST[RESIDUAL] * unit
        average(series, value, residual, most, rate, max(rate, 1 / series.count))
        if series.fault_values and series.fault_score > SEVERE:
            # The last few values show the end of a severe fault long before a wide mean does.
            eased = series.fault_residual * series.mean < series.mean**2 / 2
            series.mean -= eased * series.mean / FAULT_MEMORY
    leapt_back = abs(residual) < _SCALE_CLIP * series.scale[JUMP] < abs(jump)
    if leapt_back or (series.fault_values and abs(residual) < abs(jump)):
        # The way back from a fault or a spike is no fault.
        jump = residual
    off, apart = value - series.long_mean, 0.0
    # Where most of the fleet is far out, those that are not are no news.
    if abs(peers) < _SCALE_CLIP and series.peer_fit[1] > 0:
        called_for = series.peer_offset + series.peer_fit[0] / series.peer_fit[1] * peers
        apart = off - series.scale[RANGE] * called_for
    return (
        residual,
        jump,
        np.float64(series.mean),
        np.float64(series.jitter) - series.usual_jitter,
        off,
        apart,
    )


@inlined
def score_of(
    series: Row,
    sizes: tuple[float, ...],
    peak: float,
    growth: float,
    floor: float,
    of_averages: float,
    young: float,
) -> float:
    best = in_range = series.strangeness = 0.0
    for measure in range(MEASURES):
        size, side = sizes[measure], 2 * measure + (sizes[measure] < 0)
        if measure == RANGE and size * peak > 0:
            size = np.copysign(max(abs(size) - 2 * abs(peak), 0.0), size)
        least = floor / growth if measure <= JUMP else of_averages if measure <= JITTER else floor
        unit = max(series.scale[measure], least)
        # Peers say nothing of a series that has not moved with them.
        if measure == PEERS and not 2 * unit < series.scale[RANGE]:
            continue
        series.peak[side] = max(series.peak[side], min(abs(size) / unit, LARGEST))
        score = abs(size) / (unit * young * limit_of(series, side))
        series.strangeness += _RANKING[measure] * score * score
        in_range = score if measure == RANGE else in_range
        if score > best:
            grown = growth if measure <= JITTER else 1.0
            best, series.worst = score, side
            series.excess, series.excess_unit = size * grown, unit * young * grown
    if best > HOLD / 2:
        # A value that the series has often had needs more evidence than one that it never has.
        doubt = np.sqrt(np.sqrt(np.sqrt(max(in_range / best, 0.25))))
        series.excess_unit /= doubt
        best *= doubt
    return best


@inlined
def learn(
    series: Row,
    sizes: tuple[float, ...],
    value: float,
    peers: float,
    floor: float,
    of_averages: float,
    horizon: float,
) -> None:
    """`horizon` is in values. While young, later values count for more than the first."""
    weight = 1 + series.skipped
    rate = weight / min(series.count / 2, max(LEAST_MEMORY, _SCALE_SPAN * horizon))
    slow = weight / min(series.count, max(LEAST_MEMORY, _RANGE_SPAN * horizon))
    clip = _SCALE_CLIP * max(series.scale[RANGE], floor)
    off = max(-clip, min(sizes[RANGE], clip))
    series.long_mean += slow * off
    series.usual_jitter += rate * (series.jitter - series.usual_jitter)
    for measure in range(MEASURES):
        scale = series.scale[measure]
        size = abs(sizes[RANGE if measure == PEERS and not sizes[PEERS] else measure])
        least = of_averages if measure in (MEAN, JITTER) else floor
        series.scale[measure] += rate * (min(size, _SCALE_CLIP * max(scale, least)) - scale)
    if peers == peers:
        unit = max(series.scale[RANGE], floor)
        moved = max(-_SCALE_CLIP, min(peers, _SCALE_CLIP))
        series.peer_offset += rate * max(-1.0, min(sizes[PEERS] / unit, 1.0))
        series.peer_fit[0] += rate * (
            moved * (off / unit - series.peer_offset) - series.peer_fit[0]
        )
        series.peer_fit[1] += rate * (moved * moved - series.peer_fit[1])
    # The way back from a fault may be a count's step of one, but is no larger step.
    step = abs(value - series.last)
    note_step(series, min(step, 1.0) if series.fault_values else step, rate)


@inlined
def note_step(series: Row, step: float, rate: float) -> None:
    series.stepping += rate * ((step > 0) - series.stepping)
    if step:
        series.step = min(series.step, step) if series.step else min(step, LARGEST)


@inlined
def set_band(
    series: Row, seen: Forecast, peak: float, growth: float, floor: float, young: float
) -> None:
    """It is where none of the measures of a single value is past its threshold."""
    lower, upper = -np.inf if series.negative else 0.0, np.inf
    near_lower, near_upper = lower, upper
    for measure in (RESIDUAL, JUMP, RANGE):
        centre = seen.local if measure == JUMP and not series.fault_values else seen.expected
        centre, grown = (series.long_mean, 1.0) if measure == RANGE else (centre, growth)
        unit = max(series.scale[measure] * grown, floor) * young
        more = 2 * peak if measure == RANGE else 0.0
        low, below = centre + min(more, 0.0), unit * limit_of(series, 2 * measure + 1)
        high, above = centre + max(more, 0.0), unit * limit_of(series, 2 * measure)
        lower, upper = max(lower, low - below), min(upper, high + above)
        # What is routine only because it recurs must go on being measured.
        most = unit * LEAST[JUMP]
        near_lower = max(near_lower, low - min(CENTRE * below, most))
        near_upper = min(near_upper, high + min(CENTRE * above, most))
    series.expected, series.shrink = seen.expected, 1 / growth
    series.centre_lower, series.centre_upper = near_lower, near_upper
    series.lower, series.upper = (
        min(lower, seen.expected - floor),
        max(upper, seen.expected + floor),
    )
    series.lower = series.lower if series.negative else max(series.lower, 0.0)
