"""The default method on rows that are all known at once, and that have no order."""

import numpy as np

from streamod.arrays import Floats, Indices, Singles
from streamod.compiled import borrowing
from streamod.detectors import reference
from streamod.detectors.calibration import threshold_of
from streamod.detectors.neighbors import LEAST_DISTANCE, LEAST_FACTOR, MARGIN, ordinary_rank
from streamod.detectors.reference import SAMPLE, Room
from streamod.factors.scaling import Scaling, spread_out
from streamod.portable import GOLDEN
from streamod.settings.detection import Detection
from streamod.storage.tables import Structs, row_type

# A column by itself, in mean deviations: the least threshold, and the margin over routine peaks.
_LEAST, _MARGIN = 8.0, 2.0
_KEY = row_type(**reference.FIELDS)


def score_table(values: Floats, settings: Detection) -> Floats:
    points = Scaling.fit(values, settings.scale == "auto").apply(values)
    # Any order that the rows have must not be taken for a series, or bunch their peaks.
    order = np.argsort(np.arange(len(points)) * GOLDEN % 1, kind="stable")
    scores, ranks = np.zeros(len(points)), np.zeros(len(points))
    for side in (*points.T, *-points.T):
        np.maximum(scores, side / threshold_of(side[order], _LEAST, _MARGIN), out=scores)
    sample = points[spread_out(len(points), SAMPLE)].astype(np.float32)
    sample = sample[np.random.default_rng(0).permutation(len(sample))]
    keys = np.zeros(1, _KEY)
    packed = reference.fit(sample, keys[0], settings)
    if len(packed):
        found, room = np.empty((3, len(points))), reference.make_room(points.shape[1])
        views = packed.view(np.float32), packed.view(np.int32)
        _measure(keys, *views, points, room, found)
        for sizes, least in ((found[0], LEAST_DISTANCE), (found[1], LEAST_FACTOR)):
            np.maximum(scores, sizes / threshold_of(sizes[order], least, MARGIN), out=scores)
        ranks = found[2]
    scores /= settings.caution
    return np.where(scores > 1, scores, np.maximum(ranks, np.square(np.square(scores.clip(0, 1)))))


@borrowing
def _measure(
    keys: Structs,
    singles: Singles,
    integers: Indices,
    points: Floats,
    room: Room,
    found: Floats,
) -> None:
    normal = reference.unpack(keys[0], points.shape[1], singles, integers, room.root, 0)
    for row in range(len(points)):
        for at in range(points.shape[1]):
            room.values[at] = points[row, at]
        found[0, row], found[1, row] = reference.measure(keys[0], normal, room)
        found[2, row] = ordinary_rank(found[0, row])
