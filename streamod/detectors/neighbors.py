"""Independent records, such as requests or a table's rows, beside their nearest normal records."""

from functools import partial
from typing import Any

import numpy as np

from streamod.arrays import Floats, Indices, Ints, Singles
from streamod.compiled import borrowing, inlined, specialized
from streamod.detectors import calibration, findings, joint, reference
from streamod.detectors.findings import HOLD, NEAREST, PATIENCE, SHARE_NAMED, Findings
from streamod.detectors.protocol import Batch, Numbers, Scope, Step
from streamod.detectors.reference import SAMPLE, Reference, Room
from streamod.parsing.limits import MAX_FIELDS
from streamod.portable import lot
from streamod.series.clock import SAMPLED
from streamod.storage.tables import PAGE, WHOLE, Masks, Row, Structs, row_type, touch_block

# The least thresholds, on the distance over the usual one and on INFLOF.
LEAST_DISTANCE, LEAST_FACTOR, MARGIN = 5.0, 5.0, 2.2
_YOUTH = 128.0
# The records that a sample stands for, unless --window says otherwise.
_WINDOW = 16_384
# With more keys than this, there is no room for the text of all records that could not be scored.
_QUOTED_KEYS = 16

# A key's sample is a block of its labels, its fields' origins and then a ring of rows. After its
# values, a suspect's row has its number, counted from the key's `seq`, and its seconds since
# the key began.
_EXTRA = 2
_KEY = row_type(
    **joint.FIELDS,
    **reference.FIELDS,
    **calibration.SINGLE,
    room="i8",
    kept="i8",
    share="f8",
    # The record before its first, the next row that is due a second look, and its counters.
    seq="i8",
    reviewed="i8",
    counters="i8",
    pruned="i8",
)
_MODEL = row_type(page="i8", pages="i8", **calibration.SINGLE)


class Neighbors:
    def __init__(self, scope: Scope) -> None:
        self._scope, keys = scope, scope.keys
        self._keys, self._models = keys.table("samples", _KEY), keys.table("references", _MODEL)
        self._samples = keys.arena("samples.blocks", self._keys)
        self._references = keys.arena("references.blocks", self._models)

    def judge(self, batch: Batch, out: Findings) -> None:
        if len(batch.names) < 2 or (batch.moments["gap"] >= SAMPLED).all():
            return
        row, room = 0, _room()
        while True:
            row = _judge(*self._arguments(batch, out, room, row))
            if row == len(batch.moments):
                return
            with self._scope.effort.rebuilding():
                self._refit(batch, row)

    def step(self, batch: Batch, out: Findings) -> Step:
        arguments = self._arguments(batch, out, _room(), 0)
        call = partial(specialized(_judge, *arguments), *arguments)
        calls = self._keys.rows["left"][0] if len(batch.names) > 1 else 2**62
        # A row of the sample needs no undoing: the next record takes the same place.
        return Step(call, [self._keys.rows, self._models.rows], calls)

    def _arguments(
        self, batch: Batch, out: Findings, room: tuple[Any, ...], row: int
    ) -> tuple[Any, ...]:
        arenas = self._samples, self._references
        views = [arena.numbers(kind) for arena in arenas for kind in (np.float32, np.int32)]
        state = self._keys.rows, self._models.rows, *views, self._samples.marks
        return *state, *room, batch.moments, batch.numbers, out, row

    def _refit(self, batch: Batch, row: int) -> None:
        scope, moment = self._scope, batch.moments[row]
        key, model = self._keys.rows[moment["slot"]], self._models.rows[moment["slot"]]
        # By default, a lasting change is taken in about as soon as a series would take it.
        longest = min(_WINDOW, int(2 * PATIENCE / max(moment["gap"], 1)))
        window = max(scope.span_in_records("window", moment["gap"], longest), joint.FIRST_FIT)
        sample = self._begin(batch, row) if joint.has_changed(key) else self._sample(key)
        rows = sample[2:]
        if key["size"]:
            scope.effort.pruned_share = key["pruned"] / key["slide"]
        if len(rows) >= joint.FIRST_FIT // 2:
            packed = reference.fit(rows[:, :-_EXTRA].copy(), key, scope.settings)
            if len(packed) > PAGE * model["pages"]:
                self._references.allocate(model, len(packed))
            self._references.block(model, writing=True)[: len(packed)] = packed
        slide = scope.span_in_records("slide", moment["gap"], window // 2)
        key["slide"] = key["left"] = max(min(max(key["count"], joint.FIRST_FIT), slide), 1)
        key["room"] = min(len(rows) + key["slide"], SAMPLE, window)
        key["share"] = min(SAMPLE / min(window, key["count"] + key["slide"]), 1)
        sample = np.vstack([sample[:2], rows[-key["room"] :]])
        if (size := sample[0].nbytes * (2 + key["room"])) > PAGE * key["pages"]:
            self._samples.allocate(key, size)
        self._samples.block(key, writing=True).view(np.float32)[: sample.size] = sample.ravel()
        key["kept"], key["changed"] = len(sample) - 2, WHOLE
        key["reviewed"] = 0 if key["count"] <= SAMPLE and key["blocks"] >= 3 else SAMPLE
        key["misfits"] = key["pruned"] = 0

    def _begin(self, batch: Batch, row: int) -> Singles:
        """Start over with the fields of this record, and return an empty sample."""
        moment, labels = batch.moments[row], joint.labels_of(batch.numbers, row)
        self._keys.clear(moment["slot"])
        self._models.clear(moment["slot"])
        key, sample = self._keys.rows[moment["slot"]], np.zeros((2, len(labels) + _EXTRA), "f4")
        origins = np.nan_to_num(batch.numbers.values[row, batch.numbers.columns[labels]])
        sample[:, :-_EXTRA] = labels.view(np.float32), origins.clip(-1e30, 1e30).astype("f4")
        key["width"], key["began"], key["seq"] = len(labels), moment["now"], moment["seq"] - 1
        return sample

    def _sample(self, key: Row) -> Singles:
        """The labels, the origins, and the rows from the oldest on."""
        count, width = min(key["kept"], key["room"]), key["width"] + _EXTRA
        table = self._samples.block(key).view(np.float32)[: (2 + count) * width].reshape(-1, width)
        return np.vstack([table[:2], np.roll(table[2:], -(key["kept"] % max(count, 1)), axis=0)])


def _room() -> tuple[Any, ...]:
    # A key may still look at fields that the stream has retired.
    width = MAX_FIELDS
    return np.empty((1 + NEAREST, width)), np.zeros(1, np.int64), reference.make_room(width)


@borrowing
def _judge(
    keys: Structs,
    models: Structs,
    samples: Singles,
    labels: Indices,
    singles: Singles,
    integers: Indices,
    marks: Masks,
    table: Floats,
    root: Ints,
    room: Room,
    moments: Structs,
    numbers: Numbers,
    out: Findings,
    start: int,
) -> int:
    """Returns the row of a key that is due to be fitted, or the number of rows."""
    values = table[0]
    for row in range(start, len(moments)):
        moment = moments[row]
        if moment.gap >= SAMPLED:
            continue
        key, model = keys[moment.slot], models[moment.slot]
        if key.left <= 0:
            # A few records show a key's gap, and so whether it is a sampled metric.
            if moment.count > 4 and joint.present_count(numbers, row) > 1:
                return row
            continue
        at, width, key.changed = key.page * PAGE // 4, key.width, WHOLE
        if not joint.gather(key, labels[at : at + width], numbers, row, values):
            continue
        stride, age = width + _EXTRA, moment.now - key.began
        origins = samples[at + stride : at + stride + width]
        for field in range(width):
            values[field] -= origins[field]
        suspect = not key.size
        if key.count <= SAMPLE and _has_new_counters(key, numbers, row):
            for kept in range(min(key.kept, key.room)):
                labels[at + (2 + kept) * stride + width] = 0
            touch_block(marks, 4 * at, 4 * (at + (2 + key.room) * stride))
        if key.size:
            normal = reference.unpack(key, width, singles, integers, root, model.page * PAGE // 4)
            score, ripe = _score(key, model, normal, values, room, row, moment.now, out)
            suspect = score * _youth(key) > HOLD and key.count <= SAMPLE and not key.fault_records
            if ripe and score > HOLD * min(out.caution, 1.0):
                _report(key, normal, labels[at:], origins, table, room, score, row, moment, out)
        if lot(key.count) < key.share:
            place = at + (2 + key.kept % key.room) * stride
            for field in range(width):
                samples[place + field] = values[field]
            suspect &= key.count <= SAMPLE and not out.marks[row] & findings.FOUND
            labels[place + width] = min(moment.seq - key.seq, 2**31 - 1) * suspect
            samples[place + width + 1] = age
            if suspect and (key.size or moment.keys <= _QUOTED_KEYS):
                out.marks[row] |= findings.SUSPECT
            touch_block(marks, 4 * place, 4 * (place + stride))
            key.kept += 1
        # At most one late finding comes with each record.
        while key.size and key.reviewed < min(key.kept, key.room):
            place = at + (2 + key.reviewed) * stride
            key.reviewed += 1
            if labels[place + width]:
                for field in range(width):
                    values[field] = samples[place + field]
                distance, factor = reference.measure(key, normal, values, room)
                score = max(
                    distance / max(key.limit[0], LEAST_DISTANCE),
                    factor / max(model.limit[0], LEAST_FACTOR),
                ) / _youth(key)
                if score > out.caution:
                    first = out.filled[0]
                    _report(key, normal, labels[at:], origins, table, room, score, row, moment, out)
                    stamp = moment.stamp - age + samples[place + width + 1]
                    for late in range(first, out.filled[0]):
                        findings.backdate(out.found[late], key.seq + labels[place + width], stamp)
                    labels[place + width] = 0
                    touch_block(marks, 4 * place, 4 * (place + stride))
                    break
        if key.reviewed >= min(key.kept, key.room) - 1:
            key.reviewed = SAMPLE
    return len(moments)


@inlined
def _has_new_counters(key: Row, numbers: Numbers, row: int) -> bool:
    """A counter's totals are not to be compared with its increases."""
    before, key.counters = key.counters, 0
    for counting in numbers.counting[row]:
        key.counters += counting
    return bool(key.counters != before)


@inlined
def _youth(key: Row) -> float:
    return float(1 + _YOUTH / key.count)


@inlined
def _score(
    key: Row,
    model: Row,
    normal: Reference,
    values: Floats,
    room: Room,
    row: int,
    now: float,
    out: Findings,
) -> tuple[float, bool]:
    """Also whether its thresholds are known well enough to go by."""
    distance, factor = reference.measure(key, normal, values, room)
    age, onset = now - key.began, key.fault_records < 3
    score = max(
        calibration.calibrated(key, distance, age, LEAST_DISTANCE, MARGIN, onset),
        calibration.calibrated(model, factor, age, LEAST_FACTOR, MARGIN, onset),
    ) / _youth(key)
    out.ranks[row], ripe = max(out.ranks[row], ordinary_rank(distance)), key.blocks >= 3
    key.pruned += not factor
    joint.follow_fault(key, ripe and score > (HOLD if key.fault_records else 1), now)
    findings.rank(out, row, score * ripe)
    return float(score), ripe


@inlined
def ordinary_rank(distance: float) -> float:
    """Among ordinary records, the distance ranks best."""
    return distance / (distance + 4)


@borrowing
def _report(
    key: Row,
    normal: Reference,
    labels: Indices,
    origins: Singles,
    table: Floats,
    room: Room,
    score: float,
    row: int,
    moment: Row,
    out: Findings,
) -> None:
    """Blame the fields that part a record from its nearest normal records."""
    values, usual, farthest = table[0], table[1:], 0.0
    reference.usual_values(normal, room, usual)
    for at in range(key.width):
        gap, unit = np.inf, normal.fields[reference.UNIT, at]
        for other in range(NEAREST):
            gap = min(gap, abs(values[at] - usual[other, at]))
        room.point[at] = gap / unit if normal.fields[reference.WEIGHT, at] else 0.0
        farthest = max(farthest, room.point[at])
    for at in range(key.width if farthest else 0):
        if room.point[at] >= SHARE_NAMED * farthest:
            share = room.point[at] / farthest
            finding = findings.report(out, row, moment, labels[at], findings.VALUE, score * share)
            finding.flags = findings.MEASURED | findings.ONGOING * (key.fault_records > 3)
            for other in range(NEAREST):
                finding.nearest[other] = origins[at] + usual[other, at]
            finding.value, finding.expected = origins[at] + values[at], finding.nearest[0]
