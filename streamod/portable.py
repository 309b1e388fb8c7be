"""A logarithm and an exponential for kernels, with the same result on every processor.

The C library picks its versions by processor, and their last bits differ. These use only the four
exactly rounded operations, and are good to nine digits.
"""

import numpy as np

from streamod.compiled import inlined

# Its multiples, less their whole parts, spread evenly and keep step with no period.
GOLDEN = 0.6180339887498949
_LN2 = 0.6931471805599453
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inlined
def log(value: float) -> float:
    """For a positive, finite value."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    rest = np.int64(bits - (exponent << 52)).view(np.float64)
    t = (rest - 1) / (rest + 1)
    u = t * t
    return float(exponent * _LN2 + t * (2 + u * (2 / 3 + u * (2 / 5 + u * (2 / 7 + u * 2 / 9)))))


@inlined
def exp(value: float) -> float:
    value = max(-700.0, min(value, 700.0))
    exponent = np.int64(np.rint(value / _LN2))
    rest, total = value - exponent * _LN2, 1.0
    for term in range(9, 0, -1):
        total = 1 + total * (rest * (1 / term))
    return float(total * np.int64((exponent + 1023) << 52).view(np.float64))


@inlined
def lot(count: int) -> float:
    """A number from 0 to 1 for each count, to sample by."""
    multiple = count * GOLDEN
    return float(multiple - np.floor(multiple))
