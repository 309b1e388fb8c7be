"""A record's fields weighed together, so that forty metrics are not forty times as noisy."""

import numpy as np

from streamod.arrays import Floats
from streamod.compiled import inlined
from streamod.detectors import calibration, faults
from streamod.detectors.calibration import SCORE_UNITS
from streamod.detectors.findings import HOLD
from streamod.portable import exp, log
from streamod.storage.tables import WHOLE, Row, row_type

# The least threshold grows by this with each factor of e in the number of fields.
_EACH_FOLD = 0.1
# What the other fields count for beside the worst, and the most that one's score counts for.
_OTHERS, _LOUD = 0.42, 3.3
# A record that is out alone counts for at least this.
_BLIP = 0.18
# The key's own threshold: its least, and its margin over routine peaks.
_LEAST, _MARGIN = 0.53, 2.0
# However wild the other fields have been, one that scores this much is an outlier. In a fast
# stream the second score will do for a field's first faults, of which the fields share so many.
_MOST_RAISED, _TRUSTED, _FIRST_FAULTS = 80.0, 1.6, 12
# For ranking ordinary records: what a healthy field adds, what a new record counts for, and the
# factor on a field's strangeness.
_RANK_USUAL, _RANK_RATE, _RANK_GAIN = 0.32, 0.37, 0.65

# The last record's size, and the lone outliers of about a week, with the time of the last.
KEY = row_type(last="f8", strangeness="f8", blips="f8", blipped="f8")


@inlined
def least_threshold(fields: int) -> float:
    return 1 + _EACH_FOLD * log(np.float64(fields))


@inlined
def strangeness(series: Row) -> float:
    """What a field adds to its record's rank."""
    return log(1 + _RANK_GAIN * min(series.strangeness, 1e9))


@inlined
def score_of(
    key: Row, threshold: Row, worst: Row, scores: Floats, fields: int, moment: Row
) -> float:
    """`worst` is the series with the highest of the `scores`."""
    size = worst.score
    # Where there is no time, the neighbours see to a record that is a little out in many fields.
    if moment.stamp == moment.stamp:
        others = 1 / (1 + min(size, _LOUD) ** 2)
        for score in scores:
            others = min(others * (1 + min(score, _LOUD) ** 2), 1e300)
        size *= exp(_OTHERS * log(others))
    trusted = worst.fast and worst.occasions * fields <= _FIRST_FAULTS
    sure = max(size / _MOST_RAISED, worst.score / _TRUSTED * trusted)
    rare = _among_blips(key, threshold, size, moment.now, faults.is_ongoing(worst))
    return float(min(size / least_threshold(fields), max(rare, sure)))


@inlined
def rank_of(key: Row, score: float, strange: float, fields: int) -> float:
    """`strange` is the sum of the sampled fields' `strangeness`."""
    key.strangeness += _RANK_RATE * (strange / (1 + fields * _RANK_USUAL) - key.strangeness)
    # Independent records are ranked by their neighbours, which this must not drown.
    return float(np.sqrt(key.strangeness) if strange else min(score, 1.0) / 3)


@inlined
def _among_blips(key: Row, threshold: Row, size: float, now: float, ongoing: bool) -> float:
    """A spiky server has a blip in some field on most days. A fault lasts."""
    last, key.last, key.changed = key.last, size, WHOLE
    lasting = max(np.sqrt(min(last / size, 1.0)), _BLIP)
    units = SCORE_UNITS * lasting * size
    rare = calibration.calibrated(threshold, units, now, SCORE_UNITS * _LEAST, _MARGIN, not ongoing)
    if size > HOLD:
        blips = key.blips * exp((key.blipped - now) / calibration.HORIZON)
        rare *= max(lasting, 1 / (1 + blips)) / lasting
        key.blips, key.blipped = blips + (size > 1 >= last), now
    return float(rare)
