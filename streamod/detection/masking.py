"""When outliers are let into what counts as normal.

Too soon, and an outage hides itself. Never, and a lasting shift alerts for ever.
"""

import numpy as np

from streamod.arrays import Floats
from streamod.detection.calibration import DETACHED
from streamod.detection.window import FEWEST_JUDGED

# A mild outlier is let in once this many records have followed it, or half a slide.
_HOLD = 512
# Strong ones are let in only when they touch this many records of the last five times as many,
# counted in whole stretches. An outage of 300 records or a spike in every 300 stays out.
# A new kind of record that makes up 1% of the stream gets in.
PATIENCE, _STRETCH = 768, 32


def admit_mild(strengths: Floats, slide: int) -> None:
    old = strengths[: max(len(strengths) - min(_HOLD, slide // 2), 0)]
    old[(old > 1) & (old <= DETACHED)] = 1


def admit_lasting(strengths: Floats, slide: int) -> None:
    """Let in the recent outliers, if they are so many that they have become the way things are."""
    patience = max(min(PATIENCE, len(strengths) // 4, slide), 2 * _STRETCH)
    recent = strengths[-5 * patience :]
    stretches = np.flatnonzero(recent > 1) // _STRETCH
    if len(stretches) and _STRETCH * (np.count_nonzero(np.diff(stretches)) + 1) >= patience:
        np.minimum(recent, 1, out=recent)


def admit_if_alone(strengths: Floats) -> None:
    """Let in all outliers if too few other rows are left to say what is normal."""
    if np.count_nonzero(strengths <= 1) < FEWEST_JUDGED:
        np.minimum(strengths, 1, out=strengths)
