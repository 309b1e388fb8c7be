"""How far a quantity may stray by itself: its centre, its unit, and a limit on either side."""

import math

import numpy as np

from streamod.arrays import Floats
from streamod.compiled import inlined
from streamod.detection.calibration import block_size, peak_rank, threshold
from streamod.detection.scaling import WOBBLE, spread_out

# Rows of a table of limits. REACH is how far out the quantity usually gets, or 0 if it hardly
# ever leaves its centre. FROM_ZERO is for one that has only been 0, and so has no unit.
CENTRE, BELOW, ABOVE, UNIT, REACH, FROM_ZERO = range(6)
FIGURES = 6

# A limit lies at least this many units out: with the least unit, a change of 2%.
_LEAST_LIMIT = 4.0
# A tail is taken to be nearly as long as a bell curve's, whatever a small sample shows.
_LEAST_SLOPE = 0.6
# After this many zeros, any other value is an outlier.
_ZEROS = 500
_SAMPLE = 1024


def fit_limits(series: Floats, depth: float) -> Floats:
    """`series` is [quantity, row], NaN where absent. All the quantities share one `depth`."""
    fields, rows = np.arange(len(series)), series.shape[1]
    known = ~np.isnan(series)
    counts = np.maximum(known.sum(axis=1), 1)
    ordered = np.sort(series if 2 * counts.min() < rows else series[:, spread_out(rows, _SAMPLE)])
    places = (np.array([[0.1], [0.5], [0.9]]) * (~np.isnan(ordered)).sum(axis=1)).astype(int)
    low, centre, high = np.nan_to_num(ordered[fields, places])

    series = series - centre[:, None]
    starts = np.arange(0, rows, block_size(rows))
    # [below or above, quantity, block], farthest first.
    peaks = np.fmax([-np.fmin.reduceat(series, starts, 1), np.fmax.reduceat(series, starts, 1)], 0)
    peaks = np.sort(peaks)[:, :, ::-1]
    rank = peak_rank(np.minimum(len(starts), counts))
    # The single farthest peak may be a fault that nothing has judged yet.
    second, usual = peaks[:, :, 1], peaks[:, fields, rank - 1]
    bulk = np.array([centre - low, high - centre])
    # A quantity that seldom stirs has no tail. What it has done twice is its measure.
    peak = np.where(usual > 0, usual, second)
    limits = threshold(bulk, peak, counts, rank, depth + math.log(len(series)), _LEAST_SLOPE)

    spread = np.abs(series.clip(-second[0, :, None], second[1, :, None])).sum(axis=1, where=known)
    unit = np.maximum(spread / counts, WOBBLE * np.abs(centre))
    below, above = np.maximum(limits, _LEAST_LIMIT * unit)
    reach = second.max(axis=0) * usual.any(axis=0)
    return np.array([centre, below, above, unit, reach, np.log(counts) / math.log(_ZEROS)])


@inlined
def strength(limits: Floats, field: int, deviation: float) -> float:
    """How far a quantity is out: 1 at its limit."""
    if not abs(deviation) > 0:
        return 0.0
    limit = limits[ABOVE if deviation > 0 else BELOW, field]
    if limit:
        return float(min(abs(deviation) / limit, 1e100))
    # With nothing to go by, it is taken for a count.
    return float(limits[FROM_ZERO, field] * max(abs(deviation) / _LEAST_LIMIT, 1))
