"""From a factor to a score, which is above 1 for an outlier."""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats, Ints
from streamod.compiled import kernel
from streamod.factors.arrivals import Densities, ratios
from streamod.factors.factors import fluctuations
from streamod.factors.scaling import Scaling, to_coordinates
from streamod.neighbors import Neighbors, Tree, make_scratch, nearest
from streamod.neighbors.tree import Points

# The score of what would be an outlier, were its change not too small to matter.
_ALMOST = 0.99


class Yardstick(NamedTuple):
    is_fnod: bool
    # Where a score is 1: an INFLOF or LOF, or the d(p) of a point whose FNOD is zero.
    threshold: float
    # The window's coordinates, and the gap in each that is too small to matter.
    window: Points
    wobbles: Floats


@kernel
def to_scores(stick: Yardstick, coordinates: Points, found: Neighbors, factors: Floats) -> Floats:
    """A pruned record scores 0, and so does one with k copies of itself."""
    scores, k = np.zeros(len(factors)), found.indices.shape[1]
    for row in range(len(factors)):
        radius, factor = np.sqrt(np.float64(found.squares[row, -1])), factors[row]
        if radius == 0 or np.isnan(factor):
            continue
        score = factor / stick.threshold
        if stick.is_fnod:
            # By the sum of squared steps, smallest first, then by d(p). Every healthy window has
            # points with an FNOD of zero, so only d(p) can make an outlier of one.
            steps, size = np.rint(factor**2 * (k - 1)), radius / stick.threshold
            score = 0.5 / (steps + 1 / (1 + size)) if steps else (1 + size) / 2
        slight, last = score > _ALMOST, found.indices[row, -1]
        for column in range(len(stick.wobbles) if slight else 0):
            gap = abs(coordinates[row, column] - stick.window[last, column])
            slight &= gap <= stick.wobbles[column]
        scores[row] = _ALMOST if slight else score if score > 0 else 0.0
    return scores


@kernel
def score_one(
    columns: Ints,
    scaling: Scaling,
    tree: Tree,
    window: Neighbors,
    densities: Densities,
    stick: Yardstick,
    is_lof: bool,
    row: Floats,
) -> float:
    """An arrival's steps in one call, since for one row the calls cost more than the work."""
    # Numba would compile a callee again for constant arguments, so they come from an array.
    span, k = np.arange(2), window.indices.shape[1]
    values = np.empty((1, len(columns)))
    for at in range(len(columns)):
        values[0, at] = row[0, columns[at]]
    coordinates = to_coordinates(values, scaling.centres, scaling.units)
    points = coordinates.astype(tree.leaves.dtype)
    found = Neighbors(np.empty((1, k), np.int32), np.empty((1, k), np.float32))
    nearest(tree, points[0], -span[1], found.indices[0], found.squares[0], make_scratch(k, span[1]))
    factors, wanted = np.ones(1), np.ones(1, np.bool_)
    if stick.is_fnod:
        fluctuations(window, found, not wanted[0], wanted, factors, span[0], span[1])
    else:
        ratios(tree, window, densities, points, found, is_lof, factors, span[0], span[1])
    return float(to_scores(stick, coordinates, found, factors)[0])
