"""One series, one value at a time. Every quantity that varies over time is judged here.

A value is measured against its forecast and scored. Above 1 a fault begins, and until it ends the
series learns nothing from the values that are far out.
"""

import numpy as np

from streamod.compiled import borrowing, inlined
from streamod.detectors import calibration, faults, findings, forecast, measures, routine
from streamod.detectors.faults import WARM_UP
from streamod.detectors.findings import HOLD, Findings
from streamod.detectors.measures import (
    JITTER,
    JUMP,
    LARGEST,
    MEAN,
    MEASURES,
    PEERS,
    RESIDUAL,
    limit_of,
)
from streamod.series.clock import HOUR
from streamod.storage.tables import WHOLE, Row, offset_of, row_type, touch

# Each measure's kind of finding.
_KINDS = np.array(
    [findings.VALUE] * 2 + [findings.AVERAGE, findings.JITTER, findings.VALUE, findings.PEERS]
)
# The level spans at least this many times as many values as the recent mean.
_LEVEL_MEANS = 7.0
# What the forecast learns from a value is cut at so many scales.
_FORECAST_CLIP = 5.3
# No scale is below this share of the level, of the smallest step seen, of the cycle's slope, or of
# a brief peak of the cycle.
_LEVEL_FLOOR, _STEP_FLOOR, _SLOPE_FLOOR, _PEAK_FLOOR = 0.0082, 0.56, 0.29, 0.06

SERIES = row_type(
    count="f8",
    began="f8",
    last="f8",
    score="f8",
    **measures.FIELDS,
    **faults.FIELDS,
    # Set by whoever keeps the series: it is a counter's increase; it comes from a log, where what
    # is normal changes slowly.
    counting="?",
    steady="?",
    # Also set by them, or else 0: its values are events and not samples; --neighbors; and one in
    # how many ordinary values is measured.
    fast="?",
    neighbors="i2",
    stride="i2",
    # In a log, the highest score of this fault that made an outlier.
    told_score="f4",
    # Without a clock, the share of values that lie far from the rest.
    far_share="f4",
    # The latest values that were normal.
    usual=("f8", (findings.NEAREST,)),
    **forecast.FIELDS,
    **calibration.calibration_fields(2 * MEASURES),
    # The fields from here on are seldom written.
    first_values=("f8", (WARM_UP,)),
    **routine.FIELDS,
    **forecast.PROFILES,
    **calibration.peak_fields(2 * MEASURES),
)
_SELDOM_AT, _PROFILES_AT = offset_of(SERIES, "first_values"), offset_of(SERIES, "day")
_PEAKS_AT = offset_of(SERIES, "peaks")


@inlined
def touch_often_written(series: Row) -> None:
    touch(series, 0, _SELDOM_AT)


@borrowing
def observe(
    series: Row,
    value: float,
    moment: Row,
    gap: float,
    floor: float,
    peers: float,
    horizon: float,
) -> float:
    """Score a value, then learn from it.

    `gap` is the usual seconds between values, and `floor` the least scale, as from counting noise.
    `peers` is how far the key's peers are from their own means, or NaN. `horizon` is in seconds.
    """
    touch_often_written(series)
    value, series.adopted = max(-LARGEST, min(value, LARGEST)), False
    series.negative |= value < 0
    if series.count < WARM_UP:
        _warm_up(series, value, moment.now)
        return 0.0
    series.count += 1
    gap, age = max(gap, 1e-3), moment.now - series.began
    young = measures.youth(series, moment.now)
    seen = forecast.forecast(series, value, moment.stamp)

    # The noise of a positive quantity grows with its level.
    growth = seen.expected / series.long_mean if series.long_mean and not series.negative else 1.0
    growth = np.sqrt(np.sqrt(min(max(growth, 1.0), 9.0)))
    step, stepping = np.float64(series.step), np.float64(series.stepping)
    if not (step or seen.expected):
        # With only zeros to go by, a value is taken for a count that has stepped once.
        step, stepping = np.float64(min(abs(value), 1.0)), 1 / series.count
    stepping = _STEP_FLOOR * step * min(1.0, 100 * stepping)
    own = max(_LEVEL_FLOOR * abs(seen.expected), stepping, 1 / LARGEST)
    peak = measures.brief_peak(series, seen)
    growth = max(growth, _PEAK_FLOOR * abs(peak) / max(series.scale[RESIDUAL], own))
    own = max(own, _SLOPE_FLOOR * seen.slope)
    floor, of_averages = max(floor, own), max(floor / 6, own / 2)
    sizes = measures.measure_value(series, seen, value, peers, gap, growth, floor, young)
    score = measures.score_of(series, sizes, peak, growth, floor, of_averages, young)
    measures.set_band(series, seen, peak, growth, floor, young)

    residual = value - seen.expected
    scheduled = faults.follow(series, score, residual, moment, gap, (_SELDOM_AT, _PROFILES_AT))
    normal = scheduled or score < faults.frozen_from(series)
    clip = _FORECAST_CLIP * max(series.scale[RESIDUAL] * growth, floor)
    cut = seen.expected + max(-clip, min(residual, clip))
    if series.skipped:
        cut = seen.expected + (cut - seen.expected + series.pruned_sum) / (1 + series.skipped)
    values = horizon / gap
    rate = forecast.weight_rate(series, values)
    clip = _FORECAST_CLIP * max(series.scale[JUMP] * growth, floor)
    followed = value
    if series.fault_values and abs(residual) < clip < abs(value - seen.local):
        # It is back from a fault, which the recent level had followed.
        series.recent, rate = series.recent + value - seen.local, 0.0
    elif abs(value - seen.local) > clip:
        # The recent level follows a leap only once the next value agrees.
        last, rate = series.last - seen.local, 0.0
        reach = max(clip, last if value > seen.local else -last)
        followed = seen.local + max(-reach, min(value - seen.local, reach))
    forecast.follow(series, seen, followed, rate)
    if not series.adopted:
        # On its first day or week, what lasts may well be a part of the cycle.
        lasting = normal or moment.now - series.fault_began > HOUR
        whole = cut if series.skipped else value
        by_day = whole if scheduled or (lasting and seen.day != seen.day) else cut
        by_week = whole if scheduled or (lasting and seen.week != seen.week) else cut
        forecast.record(series, seen, by_day, by_week, gap, age, scheduled, _PROFILES_AT)
        if normal:
            # A level that moved as fast as the mean would hide each shift from it.
            least = (
                series.count
                if series.steady
                else min(series.count / 2, _LEVEL_MEANS / measures.mean_rate(series, gap))
            )
            forecast.learn(series, seen, cut, least, values)
            measures.learn(series, sizes, value, peers, floor, of_averages, values)
    if score < HOLD:
        series.usual[int(series.count) % findings.NEAREST] = value
    series.last = value
    if calibration.block_is_full(series, moment.now, age, horizon):
        _end_block(series, moment.now, young)
    series.score = score / (1 + score) * HOLD if scheduled else score
    return float(series.score)


@borrowing
def _warm_up(series: Row, value: float, now: float) -> None:
    """The first values are kept in order, so that a wild one among them sets nothing."""
    first, count = series.first_values, int(series.count)
    touch(series, _SELDOM_AT, _PROFILES_AT)
    if not count:
        series.began = series.block_began = now
        series.step = series.stepping = 0
    else:
        measures.note_step(series, abs(value - series.last), 1 / WARM_UP)
    while count and first[count - 1] > value:
        first[count] = first[count - 1]
        count -= 1
    first[count], series.last, series.count = value, value, series.count + 1
    if series.count == WARM_UP:
        quarter = WARM_UP // 4
        middle, spread = first[2 * quarter], (first[3 * quarter] - first[quarter - 1]) / 2
        assume(series, middle, spread, now)


@borrowing
def assume(series: Row, level: float, spread: float, now: float) -> None:
    """End the warm-up with a level and a mean deviation."""
    touch_often_written(series)
    level, spread = max(-LARGEST, min(level, LARGEST)), min(spread, LARGEST)
    if not series.count:
        series.began = series.block_began = now
        series.last = level
    forecast.start(series, level)
    series.count, series.long_mean, series.expected = WARM_UP, level, level
    for measure in range(MEASURES):
        series.scale[measure] = spread / 2 if measure in (MEAN, JITTER) else spread
    series.jitter = series.usual_jitter = 1.4 * spread
    series.mean = series.last_residual = 0
    for at in range(findings.NEAREST):
        series.usual[at] = level


@borrowing
def forget(series: Row) -> None:
    """Begin again, as when the series turns out to be another kind of quantity."""
    series.changed, series.count, series.seasonal = WHOLE, 0, False
    series.fault_values = series.blocks = series.block_values = series.stride = 0
    series.pruned = series.pruned_sum = series.skipped = 0
    series.day_level = series.week_level = series.peer_offset = series.score = 0
    for pair in (series.day_fit, series.week_fit, series.recent_fit, series.peer_fit):
        pair[0] = pair[1] = 0
    series.bin_count[0] = series.bin_count[1] = 0
    for at in range(len(series.week)):
        series.week[at] = series.day[at % len(series.day)] = 0
    for side in range(2 * MEASURES):
        series.peak[side] = series.limit[side] = 0
        for block in range(calibration.BLOCKS):
            series.peaks[block, side] = 0


@inlined
def is_level(series: Row) -> bool:
    """Is the last score about the series' level, and not about its jitter?"""
    return bool(series.worst // 2 != JITTER)


@borrowing
def for_a_log(series: Row, score: float, first: int, caution: float) -> float:
    """Only a fault's `first` lines are outliers, and those that are far worse. The others keep
    its incident open."""
    touch_often_written(series)
    news = series.out_values <= first or not series.fault_values or score > 2 * series.told_score
    series.told_score = (
        max(score, series.told_score * (series.out_values > 1)) if news else series.told_score
    )
    return score if news else min(score, caution)


@borrowing
def _end_block(series: Row, now: float, young: float) -> None:
    lasting = series.fault_values and 4 * series.out_values > series.fault_values
    if (
        lasting
        and series.fault_score > faults.frozen_from(series)
        and series.fault_began < series.block_began
    ):
        # However long a fault lasts, it is one block.
        for side in range(2 * MEASURES):
            series.peak[side] = 0
        series.block_values, series.block_began = 0, now
        return
    for side in range(2 * MEASURES):
        calibration.recalibrate(
            series,
            side,
            now,
            now - series.began,
            calibration.HORIZON,
            measures.LEAST[side // 2],
            measures.MARGIN[side // 2],
            young,
            series.neighbors,
        )
    at = _PEAKS_AT + series.blocks % calibration.BLOCKS * 2 * MEASURES
    touch(series, at, at + 2 * MEASURES)
    calibration.end_block(series, now)


@inlined
def band(series: Row) -> tuple[float, float]:
    """The range that was normal for the last value."""
    return series.lower, series.upper


@borrowing
def report(out: Findings, row: int, moment: Row, label: int, series: Row, score: float) -> Row:
    """Add a finding on the last value. `score` is the series' own, as others have weighed it."""
    measure = series.worst // 2
    finding = findings.report(out, row, moment, label, _KINDS[measure], score)
    finding.flags = findings.MEASURED | findings.ONGOING * faults.is_ongoing(series)
    if series.adopted:
        finding.flags, finding.calm = finding.flags | findings.PERSISTING | findings.ONGOING, 0
    finding.value, finding.expected = series.last, series.last - series.excess
    unit = series.excess_unit * series.score / max(finding.score, 1e-9)
    if measure != PEERS and not series.lower <= series.last <= series.upper:
        # The plainest reason is the best, if it is enough.
        finding.kind, finding.expected, measure = findings.VALUE, series.expected, RESIDUAL
    elif measure == MEAN:
        finding.value, finding.expected = series.expected + series.excess, series.expected
    elif measure == JITTER:
        finding.value, finding.expected = series.usual_jitter + series.excess, series.usual_jitter
    finding.lower = finding.expected - unit * limit_of(series, 2 * measure + 1)
    finding.upper = finding.expected + unit * limit_of(series, 2 * measure)
    if measure == RESIDUAL and not series.lower <= series.last <= series.upper:
        finding.lower, finding.upper = series.lower, series.upper
    if measure == JITTER or not series.negative:
        finding.lower = max(finding.lower, 0.0)
    for at in range(findings.NEAREST if measure != JITTER else 0):
        finding.nearest[at] = series.usual[at]
    return finding
