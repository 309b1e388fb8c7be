"""How far a quantity may stray by itself: its centre, its unit, and a limit on either side."""

import math

import numpy as np

from streamod.arrays import Floats
from streamod.compiled import inlined, kernel
from streamod.detection.calibration import RANK, block_size, peak_rank, threshold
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


def fit_limits(rows: Floats, depth: float) -> Floats:
    """`rows` is [row, quantity], NaN where absent. All the quantities share one `depth`."""
    ordered = rows.take(spread_out(len(rows), _SAMPLE), axis=0).T.copy()
    ordered.sort()
    if np.isnan(ordered[:, ordered.shape[1] // 2]).any():
        # A sample would hold too little of a quantity that is mostly absent.
        ordered = np.sort(rows.T.copy())
    return _limits(rows, ordered, block_size(len(rows)), depth + math.log(len(ordered)))


@kernel
def _limits(rows: Floats, ordered: Floats, block: int, depth: float) -> Floats:
    table, peaks = np.empty((FIGURES, len(ordered))), np.empty((2, RANK))
    for field in range(len(ordered)):
        known = 0
        for value in ordered[field]:
            known += value == value
        centre = ordered[field, known // 2] if known else 0.0
        count = _block_peaks(rows, field, centre, block, peaks)
        rank = peak_rank(min(len(rows) // block, count))
        # The single farthest peak may be a fault that nothing has judged yet.
        below, above, spread = peaks[0, 1], peaks[1, 1], 0.0
        for row in range(len(rows)):
            gap = rows[row, field] - centre
            spread += abs(max(-below, min(gap, above))) if gap == gap else 0.0
        unit = max(spread / count, WOBBLE * abs(centre))
        for side in range(2):
            bulk = abs(ordered[field, int((0.1 + 0.8 * side) * known)] - centre) if known else 0.0
            # A quantity that seldom stirs has no tail. What it has done twice is its measure.
            peak = peaks[side, rank - 1] if peaks[side, rank - 1] else peaks[side, 1]
            limit = threshold(bulk, peak, count, rank, depth, _LEAST_SLOPE)
            table[BELOW + side, field] = max(limit, _LEAST_LIMIT * unit)
        table[CENTRE, field], table[UNIT, field] = centre, unit
        table[REACH, field] = max(below, above) * (peaks[0, rank - 1] + peaks[1, rank - 1] > 0)
        table[FROM_ZERO, field] = math.log(count) / math.log(_ZEROS)
    return table


@inlined
def _block_peaks(rows: Floats, field: int, centre: float, block: int, peaks: Floats) -> int:
    """Write the farthest peaks below and above, in order. Returns the values seen, at least 1."""
    count = 0
    for rank in range(RANK):
        peaks[0, rank] = peaks[1, rank] = 0
    for start in range(0, len(rows), block):
        below = above = 0.0
        for row in range(start, min(start + block, len(rows))):
            gap = rows[row, field] - centre
            count += gap == gap
            below, above = -gap if -gap > below else below, gap if gap > above else above
        for rank in range(RANK):
            peaks[0, rank], below = max(peaks[0, rank], below), min(peaks[0, rank], below)
            peaks[1, rank], above = max(peaks[1, rank], above), min(peaks[1, rank], above)
    return max(count, 1)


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
