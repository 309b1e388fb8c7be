"""Turns a window's values into coordinates that distances can be taken in."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats, Ints
from streamod.compiled import inlined, kernel
from streamod.portable import GOLDEN

# Coordinates stop here, so that squared distances stay finite in single precision.
FARTHEST = 2.0**55
# A change of this share of a column's level is too small to matter.
WOBBLE = 0.005
# No value adds more than this many typical deviations to its column's spread.
_CAP = 100
# Where a column held only zeros there is no unit to measure in: any other value lies this far.
_NOVEL = 100.0
_SAMPLE = 255
_LARGEST = float(np.finfo(np.float64).max)


class Scaling(NamedTuple):
    """A coordinate is (value - centre) / unit. An absent value lies at the centre."""

    centres: Floats
    units: Floats
    # Gaps up to this, in each column's coordinates, are too small to matter.
    wobbles: Floats
    # The size of an ordinary deviation in coordinates, for where neighbours are all copies.
    crowd_radius: float

    @classmethod
    def fit(cls, values: Floats, rescale: bool) -> "Scaling":
        """Each column in units of its spread or, without `rescale`, all in one power of two."""
        sample = values.take(spread_out(len(values), _SAMPLE), axis=0).T
        centres = _medians(sample)
        for column in np.flatnonzero(np.isnan(centres)):
            centres[column] = _medians(values[None, :, column])[0]
        with np.errstate(over="ignore"):
            deviations = np.abs(sample - centres[:, None])
            deviations[deviations == 0] = np.nan
            caps = _CAP * _medians(deviations)
        spreads = _spreads(values, centres, np.fmin(caps, _LARGEST))
        if rescale:
            wobbles = WOBBLE * np.abs(centres)
            units = np.maximum(spreads, wobbles)
            return cls(centres, units, wobbles / np.where(units > 0, units, 1), 1.0)
        # The typical row's deviation, since one huge value must not set everyone's unit.
        typical = _medians(np.fmax.reduce(deviations, axis=0, keepdims=True))[0]
        spread = float(np.fmin(typical, spreads.max())) or 1.0
        unit = np.ldexp(0.5, np.frexp(spread)[1])
        return cls(
            centres, np.full_like(centres, unit), np.zeros_like(centres), float(spread / unit)
        )

    def apply(self, values: Floats) -> Floats:
        if values.ndim != 2 or values.shape[1] != len(self.centres):
            raise ValueError(f"expected rows of {len(self.centres)} values, not {values.shape}")
        return to_coordinates(np.require(values, np.float64, ["C", "W"]), self.centres, self.units)


@lru_cache(maxsize=64)
def spread_out(rows: int, count: int) -> Ints:
    """Up to `count` row numbers that cover the range evenly and keep step with no period."""
    if rows <= count:
        return np.arange(rows)
    return np.sort((np.arange(count) * GOLDEN % 1 * rows).astype(np.int64))


def _medians(columns: Floats) -> Floats:
    """The lower median of each row's finite values, or NaN. It is one of them, so it is exact."""
    finite = np.isfinite(columns)
    ordered = np.where(finite, columns, np.nan)
    ordered.sort(axis=1)
    middles: Floats = ordered[np.arange(len(ordered)), (finite.sum(axis=1) - 1) // 2]
    return middles


@kernel
def _spreads(values: Floats, centres: Floats, caps: Floats) -> Floats:
    """Each column's mean absolute deviation, over its finite values."""
    rows, width = values.shape
    spreads, counts, share = np.zeros(width), np.zeros(width), 1 / rows
    for row in range(rows):
        for column in range(width):
            value = values[row, column]
            finite = abs(value) <= _LARGEST
            deviation = min(abs(value - centres[column]), caps[column])
            spreads[column] += deviation * share if finite else 0.0
            counts[column] += share if finite else 0.0
    for column in range(width):
        spreads[column] = min(spreads[column] / max(counts[column], share), _LARGEST)
    return spreads


@kernel
def to_coordinates(values: Floats, centres: Floats, units: Floats) -> Floats:
    points = np.empty(values.shape)
    for row in range(len(values)):
        for column in range(len(centres)):
            points[row, column] = coordinate(values[row, column], centres[column], units[column])
    return points


@inlined
def coordinate(value: float, centre: float, unit: float) -> float:
    point, limit = (value - centre) / unit, FARTHEST if unit > 0 else _NOVEL
    return max(-limit, min(point, limit)) if point == point else 0.0
