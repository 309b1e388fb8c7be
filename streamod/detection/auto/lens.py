"""Deviations as the coordinates of a point, in which distance means something.

Independent records get one coordinate a field. A series also gets its recent shape and its place
in the day and the week.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints, Singles
from streamod.compiled import kernel
from streamod.detection.auto.limits import ABOVE, BELOW, REACH, UNIT
from streamod.detection.auto.signals import Signals
from streamod.detection.calibration import DAY
from streamod.detection.scaling import spread_out
from streamod.detection.window import SLOW_GAP

# A series' coordinates for each field, and the share of each that a new record replaces.
VALUE, SHORT_MEAN, LONG_MEAN, JITTER = range(4)
ASPECTS = 4
_SHORT, _LONG, _JITTER = 1 / 4, 1 / 48, 1 / 12
# The value and the time count for more than each of the averages, which overlap.
_VALUE_WEIGHT = _TIME_WEIGHT = 1.5
# A stream is a series if it is sampled slowly, or if a field follows its last value so well.
_MEMORY = 0.5
# A heavy tail is bent by asinh until it ends this many units out. It would drown other fields.
_TAMED = 20.0
_KNEES = np.geomspace(1e3, 0.1, 200)
_FARTHEST_FOR_KNEE = _KNEES * np.sinh(_TAMED / _KNEES)
# Weeks repeat if what the time of day leaves unexplained correlates so well from week to week,
# and is this much of the spread.
_WEEKLY, _WEEKLY_SIZE = 0.6, 0.2
_HOURS = 168
# Rows enough to tell a field's memory, or its spread.
_LATELY = 1024
_OUTERMOST = 1e15


class Lens(NamedTuple):
    # The fields that vary. The others are judged only by themselves.
    fields: Ints
    # [aspect, field]: coordinates per unit of deviation. Independent records have one aspect.
    weights: Floats
    # Where each field's coordinate turns from linear to logarithmic, or 0 for nowhere.
    knees: Floats
    # [hour of the week, coordinate], for a series with a daily cycle; otherwise no columns.
    calendar: Floats
    # Coordinates are raised to the power 3/4, so that being out in many fields counts for more.
    softened: bool = False


def fit_lens(
    signals: Signals, deviations: Floats, clock: Floats, normal: Flags, gap: float, rescale: bool
) -> Lens:
    table = signals.table
    fields = np.flatnonzero(table[REACH] > 0)
    units, farthest = table[UNIT, fields], table[REACH, fields]
    straight, timeless = np.zeros(len(fields)), np.empty((_HOURS, 0))
    if not rescale or not len(fields):
        return Lens(
            fields, np.full((1, len(fields)), 1 / units.max(initial=1e-300)), straight, timeless
        )
    rows = np.flatnonzero(normal)

    lately = _usual(deviations, rows[-_LATELY:], fields, farthest, units)
    if gap < SLOW_GAP and not (_correlation(lately[1:], lately[:-1]) > _MEMORY).any():
        knees = np.interp(farthest / units, _FARTHEST_FOR_KNEE, _KNEES) * (
            farthest > _TAMED * units
        )
        return Lens(fields, 1 / units[None], knees, timeless, True)

    lens = Lens(fields, np.tile(1 / units, (ASPECTS, 1)), straight, timeless)
    shapes = embed(signals, lens, new_averages(lens), deviations, clock)
    shapes = shapes[rows[spread_out(len(rows), _LATELY)]]
    # The least spread keeps an average that barely moves from being blown up.
    spreads = np.maximum(shapes.std(axis=0, dtype=float), 0.3).reshape(ASPECTS, -1)
    weights = lens.weights / spreads / np.sqrt(len(fields))
    weights[VALUE] *= _VALUE_WEIGHT
    return Lens(
        fields,
        weights,
        straight,
        _calendar(lambda: _usual(deviations, rows, fields, farthest, units), clock[rows]),
    )


def new_averages(lens: Lens) -> Floats:
    return np.zeros((ASPECTS, len(lens.fields)))


@kernel
def embed(
    signals: Signals, lens: Lens, averages: Floats, deviations: Floats, clock: Floats
) -> Singles:
    """The rows' points. An absent value lies at the centre, or in a series where it last was."""
    table = signals.table
    fields, weights, knees, calendar, softened = lens
    width, aspects = len(fields), len(weights)
    points = np.empty((len(deviations), aspects * width + calendar.shape[1]), np.float32)
    for row in range(len(deviations)):
        for at in range(width):
            field = fields[at]
            deviation = deviations[row, field]
            if aspects == 1:
                point = deviation * weights[0, at] if deviation == deviation else 0.0
                if knees[at]:
                    point = knees[at] * np.arcsinh(point / knees[at])
                size = np.float32(min(abs(point), _OUTERMOST))
                size = np.sqrt(size * np.sqrt(size)) if softened else size
                points[row, at] = np.copysign(size, point)
                continue
            deviation = deviation if deviation == deviation else averages[VALUE, at]
            # A value past its own limit is reported as that. It would linger in the averages.
            inside = -table[BELOW, field] <= deviation <= table[ABOVE, field]
            cut = deviation if inside else averages[VALUE, at]
            averages[JITTER, at] += _JITTER * (
                abs(cut - averages[VALUE, at]) - averages[JITTER, at]
            )
            averages[SHORT_MEAN, at] += _SHORT * (cut - averages[SHORT_MEAN, at])
            averages[LONG_MEAN, at] += _LONG * (cut - averages[LONG_MEAN, at])
            averages[VALUE, at] = cut
            points[row, at] = max(-_OUTERMOST, min(deviation * weights[VALUE, at], _OUTERMOST))
            for aspect in range(1, aspects):
                point = averages[aspect, at] * weights[aspect, at]
                points[row, aspect * width + at] = max(-_OUTERMOST, min(point, _OUTERMOST))
        hour = clock[row] / 3600 % _HOURS if clock[row] == clock[row] else 0.0
        before, part = int(hour) % _HOURS, hour - int(hour)
        for at in range(calendar.shape[1]):
            early, late = calendar[before, at], calendar[(before + 1) % _HOURS, at]
            points[row, aspects * width + at] = early + part * (late - early)
    return points


def deviation_of(lens: Lens, aspect: int, at: int, coordinates: np.ndarray) -> Floats:
    """The way back from coordinates to the user's units."""
    knee = lens.knees[at]
    if lens.softened:
        coordinates = np.copysign(np.abs(coordinates) ** (4 / 3), coordinates)
    straight = knee * np.sinh(coordinates / knee) if knee else coordinates
    return np.asarray(straight / lens.weights[aspect, at])


def _calendar(usual: Callable[[], Floats], clock: Floats) -> Floats:
    """The time of day as a circle and, where weeks repeat, how busy that part of the week is."""
    if not clock[-1] - clock[0] >= 2 * DAY:
        return np.empty((_HOURS, 0))
    angles = 2 * np.pi * np.arange(_HOURS) / 24
    coordinates = [np.cos(angles), np.sin(angles)]
    if clock[-1] - clock[0] >= 13 * DAY and (week := _week(usual(), clock)) is not None:
        coordinates.append(week)
    return np.asarray(_TIME_WEIGHT * np.column_stack(coordinates))


def _week(usual: Floats, clock: Floats) -> Floats | None:
    hours = (clock // 3600).astype(int)
    rest = usual - _means(usual, hours % 24, 24)[hours % 24]
    earlier = np.searchsorted(clock, clock - 7 * DAY)
    paired = np.abs(clock - 7 * DAY - clock[earlier]) < 1800
    if paired.sum() < len(clock) // 4:
        return None
    repeats = _correlation(rest[paired], rest[earlier[paired]])
    repeats[rest.std(axis=0) < _WEEKLY_SIZE * usual.std(axis=0)] = 0
    if repeats.max() < _WEEKLY:
        return None
    profile = _means(rest[:, [repeats.argmax()]], hours % _HOURS, _HOURS)[:, 0]
    return np.asarray(profile / np.ptp(profile) * 2)


def _means(rows: Floats, groups: Ints, count: int) -> Floats:
    sums = np.column_stack([np.bincount(groups, column, count) for column in rows.T])
    return np.asarray(sums / np.maximum(np.bincount(groups, minlength=count), 1)[:, None])


@kernel
def _usual(deviations: Floats, rows: Ints, fields: Ints, farthest: Floats, units: Floats) -> Floats:
    """Deviations in units, with none absent and none beyond the farthest that is usual."""
    usual = np.empty((len(rows), len(fields)))
    for row in range(len(rows)):
        for at in range(len(fields)):
            value = deviations[rows[row], fields[at]]
            cut = max(-farthest[at], min(value, farthest[at])) if value == value else 0.0
            usual[row, at] = cut / units[at]
    return usual


@kernel
def _correlation(one: Floats, other: Floats) -> Floats:
    """For each column."""
    correlations, count = np.empty(one.shape[1]), len(one)
    for at in range(one.shape[1]):
        a = b = aa = bb = ab = 0.0
        for row in range(count):
            x, y = one[row, at], other[row, at]
            a, b, aa, bb, ab = a + x, b + y, aa + x * x, bb + y * y, ab + x * y
        spreads = (aa - a * a / count) * (bb - b * b / count)
        correlations[at] = (ab - a * b / count) / np.sqrt(abs(spreads) + 1e-12)
    return correlations
