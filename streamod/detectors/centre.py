"""Pruning for a fast series: a value near the centre of its band is not measured.

This is K-means pruning with one cluster, whose centre is the forecast. A pruned value still moves
the running averages. One in every few is measured all the same, and is learnt from for them all.
"""

import numpy as np

from streamod.compiled import inlined
from streamod.detectors import forecast, measures, series
from streamod.series.clock import MINUTE
from streamod.storage.tables import Row

# Some value is measured every minute, and at least one in so many.
_LONGEST_STRIDE = 16
# A series is pruned only so far that its memory still holds this many measured values.
_MEASURED = 1024


@inlined
def prunes(own: Row, value: float, gap: float, lot: float) -> bool:
    """Take in the value if it needs no measuring. `lot` is spread evenly from 0 to 1."""
    if not own.centre_lower <= value <= own.centre_upper:
        return False
    if lot * own.stride < 1:
        own.skipped = own.pruned
        return False
    series.touch_often_written(own)
    rate, residual = measures.mean_rate(own, gap), (value - own.expected) * own.shrink
    measures.average(own, value, residual, np.inf, rate, rate)
    forecast.follow_level(own, value)
    own.pruned, own.pruned_sum = own.pruned + 1, own.pruned_sum + (value - own.expected)
    own.count, own.last = own.count + 1, value
    return True


@inlined
def set_stride(own: Row, gap: float, horizon: float, wanted: bool) -> None:
    """After a value has been measured. `horizon` is in seconds."""
    if own.skipped:
        own.skipped = own.pruned = own.pruned_sum = 0
    own.stride = 1
    if wanted and own.fast and own.score < measures.CENTRE and not own.fault_values:
        memory = min(own.count, horizon / gap)
        own.stride = int(max(min(memory / _MEASURED, MINUTE / gap, _LONGEST_STRIDE), 1))


@inlined
def rough_score(own: Row) -> float:
    """For a value that was pruned: its share of the way to the edge of the band."""
    edge = own.upper if own.last > own.expected else own.lower
    return float((own.last - own.expected) / (edge - own.expected)) if edge != own.expected else 0.0
