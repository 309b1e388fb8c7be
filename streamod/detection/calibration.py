"""Where healthy values end, judged from the tail of a sample of them."""

import numpy as np

from streamod.arrays import Floats

# The chance that a healthy record is called an outlier.
RARITY = 1e-5


def fence(values: Floats, rarity: float = RARITY) -> float:
    """The value that a healthy record exceeds with chance `rarity`. High values are strange.

    The tail is taken to be exponential, and measured between two quantiles so that the
    outliers beyond them cannot stretch it.
    """
    low, high = np.quantile(values, [0.9, 0.99])
    return float(high + (high - low) * np.log10(0.01 / rarity))
