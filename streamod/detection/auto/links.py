"""Fields that follow other fields, as CPU follows traffic, and how far they may part from them.

Among a few noisy fields, a broken link is too small a step for any distance to show.
"""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats, Ints
from streamod.compiled import inlined, kernel
from streamod.detection.auto.limits import ABOVE, BELOW, CENTRE, FIGURES, REACH, UNIT, fit_limits
from streamod.detection.auto.signals import NEEDED
from streamod.detection.scaling import spread_out

# A field is linked if the others explain all but this share of its variance.
_UNEXPLAINED = 0.1
# To matter, it must part from them by at least this many of its own units.
_LEAST_BREAK = 1.0
# A fit takes this many rows for each field, and its cost grows with the square of their number.
_ROWS_A_FIELD, _MAX_FIELDS, _SAMPLE = 64, 64, 1024


class Links(NamedTuple):
    fields: Ints
    # [link, field]: deviations times these add up to how far the linked field is from its due.
    weights: Floats
    limits: Floats


def fit_links(limits: Floats, deviations: Floats, depth: float) -> Links:
    """`deviations` is [row, field], of the normal rows."""
    none = Links(np.empty(0, int), np.empty((0, limits.shape[1])), np.empty((FIGURES, 0)))
    used = np.flatnonzero((limits[REACH] > 0) & (limits[NEEDED] > 0))
    if not 2 <= len(used) <= min(_MAX_FIELDS, len(deviations) // _ROWS_A_FIELD):
        return none
    reach, sample = limits[REACH, used], spread_out(len(deviations), _SAMPLE)
    covariance = _covariance(deviations, sample, used, reach)
    variances = covariance.diagonal() + 1e-9
    precision = np.linalg.inv(covariance + np.diag(1e-3 * variances))
    linked = np.flatnonzero(precision.diagonal() * variances > 1 / _UNEXPLAINED)
    if not len(linked):
        return none
    fields, weights = used[linked], np.zeros((len(linked), limits.shape[1]))
    weights[:, used] = precision[linked] / reach
    weights /= weights[np.arange(len(linked)), fields][:, None]
    gaps = fit_limits(
        np.einsum("lf,rf->rl", weights[:, used], deviations[:, used], order="C"), depth
    )
    gaps[[BELOW, ABOVE]] = np.maximum(gaps[[BELOW, ABOVE]], _LEAST_BREAK * limits[UNIT, fields])
    return Links(fields, weights, gaps)


@kernel
def _covariance(deviations: Floats, sample: Ints, used: Ints, reach: Floats) -> Floats:
    """In units of reach. It is no matrix product, whose rounding may depend on the threads."""
    width = len(used)
    products, sums, scaled = np.zeros((width, width)), np.zeros(width), np.empty(width)
    for row in sample:
        for at in range(width):
            value = deviations[row, used[at]] / reach[at]
            scaled[at] = max(-1.0, min(value, 1.0)) if value == value else 0.0
            sums[at] += scaled[at]
        for one in range(width):
            for other in range(width):
                products[one, other] += scaled[one] * scaled[other]
    for one in range(width):
        for other in range(width):
            products[one, other] -= sums[one] * sums[other] / len(sample)
    return products


@inlined
def parting(links: Links, link: int, deviations: Floats, row: int) -> float:
    """How far the linked field is from what the others call for. NaN if one is absent."""
    gap = -links.limits[CENTRE, link]
    for field in range(links.weights.shape[1]):
        if links.weights[link, field]:
            gap += links.weights[link, field] * deviations[row, field]
    return float(gap)
