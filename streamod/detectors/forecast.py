"""What a series is expected to be: its level and drift, its time of day and its day of the week.

The daily profile holds the usual value at each time, and the weekly one what that leaves over. Each
counts for as much as it has lately predicted, so a series without cycles has none.
"""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Singles
from streamod.compiled import inlined
from streamod.detectors.summer_time import clock_change
from streamod.series.clock import DAY
from streamod.storage.tables import Row, touch

DAY_BIN, WEEK_BIN = 300.0, 1800.0
# The level follows this part of the series' life so far, but at least so many values.
_LEVEL_SHARE = 0.1
_LEVEL_VALUES = 21.0
# The level's and the drift's longest memories, and that of the profiles' weights, in horizons.
_LEVEL_SPAN = 0.064
_DRIFT_SPAN = 0.14
_WEIGHT_SPAN = 0.4
# What a new value counts for in the recent level, a new day and a new week in the profiles, and
# a day in an event that has come on schedule.
_RECENT_RATE = 0.11
_DAY_RATE = 0.048
_WEEK_RATE = 0.35
_SCHEDULED_RATE = 0.5
# No memory is shorter than so many values.
LEAST_MEMORY = 1000.0

FIELDS = {
    # It has had a value below zero.
    "negative": "?",
    # Profiles are kept as differences from this, in single precision.
    "origin": "f8",
    "moved": "f8",
    "level": "f8",
    "recent": "f8",
    "drift": "f8",
    # Each profile's level, and the recent level of both, averaged just as the series' are.
    "day_level": "f8",
    "week_level": "f8",
    "season_recent": "f8",
    # The last reading of both.
    "season": "f8",
    # The pruned values that have not been learnt from, and their residuals' sum. While a value
    # stands for them, they are `skipped`.
    "pruned_sum": "f8",
    "pruned": "i4",
    "skipped": "i4",
    # [product with the value, square] of each: a regression gives its weight.
    "day_fit": ("f8", (2,)),
    "week_fit": ("f8", (2,)),
    "recent_fit": ("f8", (2,)),
    # The bin being filled, and its values' sum and count, for each profile.
    "bin": ("i8", (2,)),
    "bin_sum": ("f8", (2,)),
    "bin_count": ("i4", (2,)),
    # Seconds that are added to the time of day. After clocks change, how much better it is to add
    # an hour more: lately, and in all, beside the error without it.
    "shift": "f4",
    "shift_lead": "f8",
    "shift_gain": "f8",
    "shift_error": "f8",
    "shift_tried": "f4",
    "seasonal": "?",
}
# Zero stands for a bin that has not been seen.
PROFILES = {"day": ("f4", (288,)), "week": ("f4", (336,))}


class Forecast(NamedTuple):
    expected: float
    # Going by the last few values.
    local: float
    # How much the profiles change around this time. A cycle is never exactly on time.
    slope: float
    # The profiles' readings, NaN where unseen, and the time at which they were read.
    day: float
    week: float
    stamp: float


@inlined
def start(series: Row, level: float) -> None:
    if not series.seasonal:
        series.origin = level
    series.level = series.recent = level
    series.drift = 0


@inlined
def forecast(series: Row, value: float, stamp: float) -> Forecast:
    """`value` serves only to tell whether the cycle has moved with summer time."""
    if not abs(stamp) < 1e12:
        return Forecast(series.level + series.drift, series.recent, 0.0, np.nan, np.nan, np.nan)
    change = clock_change(stamp) if series.seasonal else 0.0
    if change != series.shift_tried:
        if series.shift_gain > 0.25 * series.shift_error:
            series.shift += series.shift_tried
        series.shift_tried, series.shift_lead = change, 0
        series.shift_gain = series.shift_error = 0
    best = _at(series, stamp + series.shift)
    if change:
        moved = _at(series, stamp + series.shift + change)
        gain = (value - best.expected) ** 2 - (value - moved.expected) ** 2
        series.shift_lead += (gain - series.shift_lead) / 8
        series.shift_gain += gain
        series.shift_error += (value - best.expected) ** 2
        best = moved if series.shift_lead > 0 else best
    return best


@inlined
def _at(series: Row, stamp: float) -> Forecast:
    day, day_slope = _read(series.day, stamp / DAY_BIN)
    week, week_slope = _read(series.week, stamp / WEEK_BIN)
    if day != day:
        return Forecast(series.level + series.drift, series.recent, 0.0, day, week, stamp)
    if not series.seasonal:
        series.seasonal, series.day_level, series.season_recent = True, day, day
    day_weight, week_weight = _weight(series.day_fit), _weight(series.week_fit)
    weekly = week_weight * (week - series.week_level) if week == week else 0.0
    expected = series.level + series.drift + day_weight * (day - series.day_level) + weekly
    local = series.recent + _weight(series.recent_fit) * (day + weekly - series.season_recent)
    if not series.negative:
        expected, local = max(expected, 0.0), max(local, 0.0)
    slope = max(day_weight * day_slope, week_weight * week_slope)
    return Forecast(expected, local, slope, day, week, stamp)


@inlined
def _read(profile: Singles, position: float) -> tuple[float, float]:
    """The value and the change across two bins. A ramp is interpolated, and a step stays one."""
    bins, whole = len(profile), np.floor(position)
    at = int(whole) % bins
    here, before, after = profile[at], profile[at - 1], profile[at + 1 if at + 1 < bins else 0]
    if not here:
        return np.nan, 0.0
    if not (before and after):
        return np.float64(here), 0.0
    rise, next_rise = np.float64(here) - before, np.float64(after) - here
    gentler = rise if abs(rise) < abs(next_rise) else next_rise
    slope = gentler if rise * next_rise > 0 else 0.0
    return float(here + slope * (position - whole - 0.5)), float(abs(rise + next_rise))


@inlined
def _weight(fit: Singles) -> float:
    return float(min(max(fit[0] / fit[1], 0.0), 1.0)) if fit[1] > 0 else 0.0


@inlined
def _fit(fit: Singles, predictor: float, value: float, rate: float) -> None:
    fit[0] += rate * (predictor * value - fit[0])
    fit[1] += rate * (predictor * predictor - fit[1])


@inlined
def follow(series: Row, seen: Forecast, value: float, weight_rate: float) -> None:
    """Move the recent level, which follows a fault too."""
    if seen.day == seen.day:
        week = seen.week - series.week_level if seen.week == seen.week else 0.0
        series.season = seen.day + _weight(series.week_fit) * week
        change = series.season - series.season_recent
        _fit(series.recent_fit, change, value - series.recent, weight_rate)
    else:
        series.season = series.season_recent
    follow_level(series, value)


@inlined
def follow_level(series: Row, value: float) -> None:
    series.season_recent += _RECENT_RATE * (series.season - series.season_recent)
    series.recent += _RECENT_RATE * (value - series.recent)


@inlined
def weight_rate(series: Row, horizon: float) -> float:
    """`horizon` is in values."""
    memory = min(series.count, max(LEAST_MEMORY, _WEIGHT_SPAN * horizon))
    return float((1 + series.skipped) / memory)


@inlined
def learn(series: Row, seen: Forecast, value: float, least: float, horizon: float) -> None:
    """Move the level and the weights towards a normal value. The level spans `least` or more."""
    count, weight = series.count, 1 + series.skipped
    rate = weight / max(min(max(_LEVEL_SHARE * count, least), _LEVEL_SPAN * horizon), _LEVEL_VALUES)
    if seen.day == seen.day:
        day = seen.day - series.day_level
        week = seen.week - series.week_level if seen.week == seen.week else 0.0
        rest, slow = value - series.level - series.drift, weight_rate(series, horizon)
        by_day, by_week = _weight(series.day_fit) * day, _weight(series.week_fit) * week
        _fit(series.day_fit, day, rest - by_week, slow)
        _fit(series.week_fit, week, rest - by_day, slow / 4)
        series.day_level += rate * day
        series.week_level += rate * week
    series.level += rate * (value - series.level)
    memory = min(count, max(LEAST_MEMORY, _DRIFT_SPAN * horizon))
    series.drift += weight * (value - seen.expected) / memory


@inlined
def record(
    series: Row,
    seen: Forecast,
    value: float,
    by_week: float,
    gap: float,
    age: float,
    scheduled: bool,
    at: int,
) -> None:
    """Add a value to the profiles, which start at byte `at` of the row."""
    if seen.stamp != seen.stamp or (series.shift_tried and seen.day == seen.day):
        return
    rate = _SCHEDULED_RATE if scheduled else max(_DAY_RATE, 1 / (1 + age // DAY))
    value -= series.origin
    _add(series, 0, series.day, seen.stamp / DAY_BIN, gap / DAY_BIN, value, rate, at)
    at += 4 * len(series.day)
    rest, rate = by_week - series.origin - seen.day, max(_WEEK_RATE, 1 / (1 + age // (7 * DAY)))
    rest += series.moved * (seen.week != seen.week)
    _add(series, 1, series.week, seen.stamp / WEEK_BIN, gap / WEEK_BIN, rest, rate, at)


@inlined
def _add(
    series: Row,
    which: int,
    profile: Singles,
    position: float,
    width: float,
    value: float,
    rate: float,
    at: int,
) -> None:
    """A value stands for `width` bins, so a slow series leaves no holes."""
    bin, first = int(np.floor(position)), series.bin[which]
    if bin != first:
        if series.bin_count[which]:
            mean = series.bin_sum[which] / series.bin_count[which]
            for filled in range(first, first + max(1, min(bin - first, int(width + 0.5), 288))):
                place = filled % len(profile)
                old = profile[place]
                profile[place] = np.float32(old + rate * (mean - old) if old else mean) or 1e-37
                touch(series, at + 4 * place, at + 4 * place + 4)
        series.bin[which], series.bin_sum[which], series.bin_count[which] = bin, 0, 0
    if value == value:
        series.bin_sum[which] += (1 + series.skipped) * value
        series.bin_count[which] += 1 + series.skipped


@inlined
def move(series: Row, change: float, age: float) -> None:
    """Take a lasting change of level into the forecast, cycles included."""
    series.level += change
    series.origin += change * series.seasonal
    # In the first week it may be the weekend, which the weekly profile must not miss.
    series.moved += change * series.seasonal * (age < 7 * DAY)
