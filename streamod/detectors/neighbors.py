"""Independent records, such as requests or a table's rows, beside their nearest normal records."""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Indices, Singles
from streamod.compiled import borrowing, inlined
from streamod.detectors import findings, joint, reference, samples
from streamod.detectors.calibration import RIPE, THRESHOLD, calibrated
from streamod.detectors.findings import HOLD, NEAREST, PATIENCE, SHARE_NAMED, Findings
from streamod.detectors.protocol import Batch, Numbers, Scope
from streamod.detectors.reference import SAMPLE, Reference, Room
from streamod.parsing.limits import MAX_FIELDS
from streamod.portable import lot
from streamod.series.clock import SAMPLED
from streamod.storage.tables import PAGE, WHOLE, Masks, Row, Structs, row_type

# The least thresholds, on the distance over the usual one and on INFLOF.
LEAST_DISTANCE, LEAST_FACTOR, MARGIN = 5.0, 5.0, 2.2
_YOUTH = 128.0
# The records that a sample stands for, unless --window says otherwise.
_WINDOW = 16_384
# With more keys than this, young ones are fitted less often, and there is no room for the text of
# all records that could not be scored.
_FEW_KEYS = 16

_KEY = row_type(**joint.FIELDS, **reference.FIELDS, **samples.FIELDS, pruned="i8")
_MODEL = row_type(page="i8", pages="i8")


class _State(NamedTuple):
    keys: Structs
    models: Structs
    # The thresholds on the distance and on INFLOF.
    distances: Structs
    factors: Structs
    # The arenas of the samples and of the references, each as two types.
    sample_singles: Singles
    sample_integers: Indices
    sample_marks: Masks
    singles: Singles
    integers: Indices


class Neighbors:
    def __init__(self, scope: Scope) -> None:
        self._scope, keys = scope, scope.keys
        self._keys, self._models = (
            keys.optional_table("samples", _KEY),
            keys.optional_table("references", _MODEL),
        )
        self._samples = keys.arena("samples.blocks", self._keys)
        self._references = keys.arena("references.blocks", self._models)
        self._thresholds = [
            keys.optional_table(name, THRESHOLD) for name in ("distances", "factors")
        ]

    def judge(self, batch: Batch, out: Findings) -> None:
        if len(batch.names) < 2:
            return
        self._scope.keys.use(self._keys, self._models, *self._thresholds)
        if (batch.moments["gap"] >= SAMPLED).all():
            return
        # A key may still look at fields that the stream has retired.
        row, room = 0, reference.make_room(MAX_FIELDS)
        while True:
            row = batch.call(_judge, self._state(), room, batch.moments, batch.numbers, out, row)
            if row == len(batch.moments):
                return
            with self._scope.effort.rebuilding():
                self._refit(batch, row)

    def _state(self) -> _State:
        own, fitted = self._samples, self._references
        tables = [table.rows for table in (self._keys, self._models, *self._thresholds)]
        sampled = own.numbers(np.float32), own.numbers(np.int32), own.marks
        return _State._make([*tables, *sampled, *map(fitted.numbers, (np.float32, np.int32))])

    def _refit(self, batch: Batch, row: int) -> None:
        scope, moment, slot = self._scope, batch.moments[row], batch.moments["slot"][row]
        key, model = self._keys.rows[slot], self._models.rows[slot]
        if joint.has_changed(key):
            for table in (self._keys, self._models, *self._thresholds):
                table.clear(slot)
            sample = samples.begin(key, batch, row)
        else:
            sample = samples.read(self._samples, key)
        if key["size"]:
            scope.effort.pruned_share = float(key["pruned"] / key["slide"])
        if len(values := samples.values_of(sample)) >= joint.FIRST_FIT // 2:
            packed = reference.fit(values, key, scope.settings)
            if len(packed) > PAGE * model["pages"]:
                self._references.allocate(model, len(packed))
            self._references.block(model, writing=True)[: len(packed)] = packed
        # By default, a lasting change is taken in about as soon as a series would take it.
        longest = min(_WINDOW, int(2 * PATIENCE / max(moment["gap"], 1)))
        window = max(scope.span_in_records("window", moment["gap"], longest), joint.FIRST_FIT)
        slide = scope.span_in_records("slide", moment["gap"], window // 2)
        young = max(key["count"] * (3 if moment["keys"] > _FEW_KEYS else 1), joint.FIRST_FIT)
        key["slide"] = key["left"] = max(min(young, slide), 1)
        samples.write(self._samples, key, sample, window)
        reviews = key["count"] <= SAMPLE and self._thresholds[0].rows["blocks"][slot] >= RIPE
        key["reviewed"], key["misfits"], key["pruned"] = 0 if reviews else SAMPLE, 0, 0


@borrowing
def _judge(
    state: _State, room: Room, moments: Structs, numbers: Numbers, out: Findings, start: int
) -> int:
    """Returns the row of a key that is due to be fitted, or the number of rows."""
    singles, integers, marks = state.sample_singles, state.sample_integers, state.sample_marks
    values = room.values
    for row in range(start, len(moments)):
        moment = moments[row]
        if moment.gap >= SAMPLED:
            continue
        key = state.keys[moment.slot]
        if key.left <= 0:
            # A few records show a key's gap, and so whether it is a sampled metric.
            if moment.count > 4 and joint.present_count(numbers, row) > 1:
                return row
            continue
        key.changed, origins_at = WHOLE, samples.start_of(key, 1)
        if not joint.gather(key, integers[samples.start_of(key, 0) :], numbers, row, values):
            continue
        for field in range(key.width):
            values[field] -= singles[origins_at + field]
        young = key.count <= SAMPLE
        if young and samples.has_new_counters(key, numbers, row):
            samples.clear_suspects(key, integers, marks, 0, min(key.kept, key.room))
        suspect = _score(state, room, row, moment, out) if key.size else True
        if lot(key.count) < key.share:
            suspect &= young and not out.marks[row] & findings.FOUND
            samples.keep(key, singles, integers, marks, values, moment.seq * suspect, moment.now)
            if suspect and (key.size or moment.keys <= _FEW_KEYS):
                out.marks[row] |= findings.SUSPECT
        if key.size and key.reviewed < SAMPLE:
            _review(state, room, row, moment, out)
    return len(moments)


@inlined
def _reference(state: _State, room: Room, slot: int) -> Reference:
    key, at = state.keys[slot], state.models[slot].page * (PAGE // 4)
    return reference.unpack(key, key.width, state.singles, state.integers, room.root, at)


@inlined
def _score(state: _State, room: Room, row: int, moment: Row, out: Findings) -> bool:
    """Returns whether the record would be near an outlier if the key were not young."""
    key, distances = state.keys[moment.slot], state.distances[moment.slot]
    distance, factor = reference.measure(key, _reference(state, room, moment.slot), room)
    age, onset = moment.now - key.began, key.fault_records < 3
    plain = max(
        calibrated(distances, distance, age, LEAST_DISTANCE, MARGIN, onset),
        calibrated(state.factors[moment.slot], factor, age, LEAST_FACTOR, MARGIN, onset),
    )
    score = plain / (1 + _YOUTH / key.count) if distances.blocks >= RIPE else 0.0
    out.ranks[row] = max(out.ranks[row], ordinary_rank(distance))
    findings.rank(out, row, score)
    key.pruned += not factor
    joint.follow_fault(key, score > (HOLD if key.fault_records else 1), moment.now)
    if score > HOLD * min(out.caution, 1.0):
        _report(state, room, score, row, moment, out)
    return bool(plain > HOLD and not key.fault_records)


@borrowing
def _review(state: _State, room: Room, row: int, moment: Row, out: Findings) -> None:
    """Measure a young key's suspects by its new reference, and tell of the first that is out."""
    key, integers, first = state.keys[moment.slot], state.sample_integers, out.filled[0]
    while out.filled[0] == first:
        seq, then = samples.next_suspect(key, state.sample_singles, integers, room.values)
        if not seq:
            return
        distance, factor = reference.measure(key, _reference(state, room, moment.slot), room)
        limits = state.distances[moment.slot].limit[0], state.factors[moment.slot].limit[0]
        score = max(distance / limits[0], factor / limits[1]) / (1 + _YOUTH / key.count)
        if score > out.caution:
            _report(state, room, score, row, moment, out)
    for at in range(first, out.filled[0]):
        findings.backdate(out.found[at], seq, moment.stamp - (moment.now - then))
    samples.clear_suspects(key, integers, state.sample_marks, key.reviewed - 1, key.reviewed)


@inlined
def ordinary_rank(distance: float) -> float:
    """Among ordinary records, the distance ranks best."""
    return distance / (distance + 4)


@borrowing
def _report(state: _State, room: Room, score: float, row: int, moment: Row, out: Findings) -> None:
    """Blame the fields that part the record just measured from its nearest normal records."""
    key, normal = state.keys[moment.slot], _reference(state, room, moment.slot)
    labels = state.sample_integers[samples.start_of(key, 0) :]
    origins = state.sample_singles[samples.start_of(key, 1) :]
    values, usual, farthest = room.values, room.usual, 0.0
    reference.find_usual(normal, room)
    for at in range(key.width):
        gap = np.inf
        for other in range(NEAREST):
            gap = min(gap, abs(values[at] - usual[other, at]))
        used, unit = normal.fields[reference.WEIGHT, at], normal.fields[reference.UNIT, at]
        room.point[at] = gap / unit if used else 0.0
        farthest = max(farthest, room.point[at])
    for at in range(key.width if farthest else 0):
        if room.point[at] >= SHARE_NAMED * farthest:
            share = room.point[at] / farthest
            finding = findings.report(out, row, moment, labels[at], findings.VALUE, score * share)
            finding.flags = findings.MEASURED | findings.ONGOING * (key.fault_records > 3)
            for other in range(NEAREST):
                finding.nearest[other] = origins[at] + usual[other, at]
            finding.value, finding.expected = origins[at] + values[at], finding.nearest[0]
