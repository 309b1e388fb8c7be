"""Fields that follow other fields, as CPU follows traffic, and how far they may part from them.

Among a few noisy fields, a broken link is too small a step for any distance to show.
"""

import numpy as np

from streamod.arrays import Floats, Indices
from streamod.compiled import borrowing, inlined
from streamod.detectors import calibration, findings, joint
from streamod.detectors.findings import HOLD, PATIENCE, Findings
from streamod.detectors.protocol import Batch, Numbers, Scope
from streamod.storage.tables import PAGE, WHOLE, Masks, Row, Structs, row_type, touch_block

# A field is linked if the others explain all but this share of its variance.
_UNEXPLAINED = 0.1
# No link is tighter than this share of its field's standard deviation.
_TIGHTEST = 0.12
# In standard deviations: the least threshold, and how far a link is trusted to hold.
_LEAST, _REACH = 7.5, 4.0
_MARGIN = 2.0
# A fit takes this many records for each field, and its cost grows with the square of their number.
_RECORDS_A_FIELD, _MAX_FIELDS, _MEMORY, _SLIDE = 64, 64, 4096, 256

_KEY = row_type(**joint.FIELDS, linked="?")
# After the labels, a block has these rows, then the covariance and each field's weights.
_MEAN, _SPREAD, _GAP_SPREAD, _MATRICES = range(1, 5)


class Links:
    def __init__(self, scope: Scope) -> None:
        self._slots = scope.keys
        self._keys = scope.keys.optional_table("links", _KEY)
        self._thresholds = scope.keys.optional_table("links.thresholds", calibration.THRESHOLD)
        self._arena = scope.keys.arena("links.blocks", self._keys)

    def judge(self, batch: Batch, out: Findings) -> None:
        row, arena, room = 0, self._arena, np.empty((2, _MAX_FIELDS))
        while len(batch.names) > 1:
            self._slots.use(self._keys, self._thresholds)
            views = arena.numbers(np.float64), arena.numbers(np.int32), arena.marks
            state = self._keys.rows, self._thresholds.rows, *views, room
            row = batch.call(_judge, *state, batch.moments, batch.numbers, out, row)
            if row == len(batch.moments):
                return
            self._begin(batch, row)

    def _begin(self, batch: Batch, row: int) -> None:
        slot, labels = batch.moments["slot"][row], joint.labels_of(batch.numbers, row)[:_MAX_FIELDS]
        self._keys.clear(slot)
        self._thresholds.clear(slot)
        key, width = self._keys.rows[slot], len(labels)
        block = self._arena.allocate(key, 8 * width * (_MATRICES + 2 * width))
        block.view(np.int32)[:width] = labels
        key["width"], key["began"] = width, batch.moments["now"][row]
        key["left"] = key["slide"] = _SLIDE


@borrowing
def _judge(
    keys: Structs,
    thresholds: Structs,
    doubles: Floats,
    integers: Indices,
    marks: Masks,
    room: Floats,
    moments: Structs,
    numbers: Numbers,
    out: Findings,
    start: int,
) -> int:
    """Returns the row of a key that needs a new block, or the number of rows."""
    values = room[0]
    for row in range(start, len(moments)):
        moment = moments[row]
        key = keys[moment.slot]
        if key.left <= 0:
            count = joint.present_count(numbers, row)
            if count < 2 or moment.count < joint.FIRST_FIT:
                continue
            if not key.width or (2 * key.misfits > _SLIDE and key.width < _MAX_FIELDS):
                return row
        at, width, key.changed = key.page * PAGE // 8, key.width, WHOLE
        block = doubles[at : at + width * (_MATRICES + 2 * width)].reshape((-1, width))
        if key.left <= 0:
            key.left, key.misfits = _SLIDE, 0
            key.linked = key.count >= _RECORDS_A_FIELD * width and _fit(block)
            touch_block(marks, 8 * at, 8 * (at + block.size))
        labels = integers[2 * at : 2 * at + width]
        if not joint.gather(key, labels, numbers, row, values):
            continue
        threshold = thresholds[moment.slot]
        score = _score(key, threshold, block, labels, room, row, moment, out) if key.linked else 0.0
        if key.fault_records and moment.now - key.fault_began > PATIENCE:
            key.count, key.linked, key.fault_records = 1, False, 0
        if score < 1 and (key.count < _MEMORY or key.count % 4 == 0):
            _learn(block, values, key.count)
            touch_block(marks, 8 * at, 8 * (at + width * (_MATRICES + width)))
    return len(moments)


@inlined
def _learn(block: Floats, values: Floats, count: int) -> None:
    width, rate = block.shape[1], 1 / min(count, _MEMORY)
    for one in range(width):
        deviation, reach = values[one] - block[_MEAN, one], _REACH * block[_SPREAD, one]
        values[one] = max(-reach, min(deviation, reach)) if reach else deviation
        block[_MEAN, one] += rate * values[one]
    for one in range(width):
        products, scaled = block[_MATRICES + one], rate * values[one]
        for other in range(width):
            products[other] = (1 - rate) * (products[other] + scaled * values[other])


@borrowing
def _fit(block: Floats) -> bool:
    """Invert the correlations. A row of the inverse gives one field's gap from all the others."""
    width = block.shape[1]
    spreads, inverse = block[_SPREAD], block[_MATRICES + width :]
    for one in range(width):
        spreads[one] = np.sqrt(block[_MATRICES + one, one])
    for one in range(width):
        for other in range(width):
            both = spreads[one] * spreads[other]
            inverse[one, other] = block[_MATRICES + one, other] / both if both > 0 else 0.0
        inverse[one, one] = 1.001
    for pivot in range(width):
        divisor, inverse[pivot, pivot] = inverse[pivot, pivot], 1.0
        for other in range(width):
            inverse[pivot, other] /= divisor
        for one in range(width):
            if one != pivot:
                factor, inverse[one, pivot] = inverse[one, pivot], 0.0
                for other in range(width):
                    inverse[one, other] -= factor * inverse[pivot, other]
    linked = False
    for one in range(width):
        unexplained = 1 / inverse[one, one]
        for other in range(width):
            ratio = spreads[one] / spreads[other] if spreads[other] > 0 else 0.0
            inverse[one, other] *= unexplained * ratio
        tight = 0 < unexplained < _UNEXPLAINED
        block[_GAP_SPREAD, one] = (
            spreads[one] * max(np.sqrt(unexplained), _TIGHTEST) if tight else 0
        )
        linked |= tight
    return linked


@inlined
def _score(
    key: Row,
    threshold: Row,
    block: Floats,
    labels: Indices,
    room: Floats,
    row: int,
    moment: Row,
    out: Findings,
) -> float:
    width, values, gaps, worst = key.width, room[0], room[1], 0.0
    for one in range(width):
        # A field that is out by itself breaks all of its links, and is told as that.
        if abs(values[one] - block[_MEAN, one]) > _REACH * block[_SPREAD, one] > 0:
            return 0.0
    for one in range(width):
        gaps[one] = 0
        if block[_GAP_SPREAD, one]:
            weights = block[_MATRICES + width + one]
            for other in range(width):
                gaps[one] += weights[other] * (values[other] - block[_MEAN, other])
            worst = max(worst, abs(gaps[one]) / block[_GAP_SPREAD, one])
    age, onset = moment.now - key.began, key.fault_records < 3
    score = calibration.calibrated(threshold, worst, age, _LEAST, _MARGIN, onset)
    if threshold.blocks < calibration.RIPE:
        return 0.0
    joint.follow_fault(key, score > (HOLD if key.fault_records else 1), moment.now)
    for one in range(width if score > HOLD * min(out.caution, 1.0) else 0):
        share = abs(gaps[one]) / block[_GAP_SPREAD, one] / worst if gaps[one] else 0.0
        if share > 0.8:
            finding = findings.report(out, row, moment, labels[one], findings.VALUE, score * share)
            finding.flags = findings.MEASURED | findings.ONGOING * (not onset)
            if key.fault_records and moment.now - key.fault_began > PATIENCE:
                finding.flags, finding.calm = finding.flags | findings.PERSISTING, 0
            finding.value, finding.expected = values[one], values[one] - gaps[one]
            reach = abs(gaps[one]) / finding.score
            finding.lower, finding.upper = finding.expected - reach, finding.expected + reach
    return score
