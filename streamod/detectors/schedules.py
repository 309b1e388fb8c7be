"""A message that has come on a schedule, and stays away."""

import numpy as np

from streamod.arrays import Indices
from streamod.compiled import borrowing, inlined
from streamod.detectors import findings, routine
from streamod.detectors.findings import PATIENCE, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.messages.severity import BENIGN
from streamod.series.clock import HOUR
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, Row, Structs, row_type

# Lines this close are one occasion. A period is kept within this share of it.
_TOGETHER, _TOLERANCE = 5.0, 0.05
# It is a schedule once it has been kept so often, or so often if it is under an hour.
_KEPT, _KEPT_SHORT = 4, 12
# A line may miss two turns, but be no later than this, which allows for summer time.
_MISSED, _LATEST = 2.5, 1.5 * HOUR

_LINE = row_type(last="f8", period="f8", kept="i8", due="f8", missed="?", **routine.FIELDS)
_KEY = row_type(due="f8", last="f8")


class Schedules:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._lines = scope.events.table("schedules", _LINE)
        self._keys = scope.keys.table("due", _KEY)

    def judge(self, batch: Batch, out: Findings) -> None:
        events = self._scope.events
        if len(events):
            state = self._lines.rows, self._keys.rows, events.heads.rows, events.index.rows
            # Nobody misses a warning or an error.
            harmless = batch.marks.severity <= BENIGN if len(batch.marks.severity) else False
            batch.call(
                _judge, *state, batch.moments, np.where(harmless, batch.events[:, 0], NONE), out
            )


@borrowing
def _judge(
    lines: Structs,
    keys: Structs,
    heads: Structs,
    index: Structs,
    moments: Structs,
    events: Indices,
    out: Findings,
) -> None:
    for row in range(len(moments)):
        moment = moments[row]
        key = keys[moment.slot]
        if moment.stamp != moment.stamp:
            continue
        if events[row] != NONE:
            line = lines[events[row]]
            _arrive(line, row, moment, index[events[row]].label, out)
            if line.due:
                key.due = min(key.due, line.due) if key.due else line.due
        if key.due and moment.now > key.due:
            key.due, next = 0, heads[moment.slot].first
            while next:
                line, pair = lines[next - 1], index[next - 1]
                if line.due and moment.now > line.due:
                    _miss(line, key, row, moment, pair.label, out)
                if line.due:
                    key.due = min(key.due, line.due) if key.due else line.due
                next = pair.next
        if key.due or key.last:
            key.last, key.changed = moment.now * (key.due > 0), WHOLE


@inlined
def _arrive(line: Row, row: int, moment: Row, label: int, out: Findings) -> None:
    gap, line.last, line.changed = moment.now - line.last, moment.now, WHOLE
    if line.missed:
        findings.report(out, row, moment, label, findings.OVERDUE, 0.0).calm = 0
    elif gap < _TOGETHER:
        pass
    elif abs(gap - line.period) <= _TOLERANCE * line.period:
        line.kept, line.period = line.kept + 1, line.period + (gap - line.period) / 4
    elif not (_is_kept(line) and gap > line.period):
        line.kept, line.period = 0, gap
    late = min(_MISSED * line.period, max(_LATEST, _TOLERANCE * line.period))
    line.due, line.missed = moment.now + line.period + late if _is_kept(line) else 0, False
    if gap < _TOGETHER and line.period < 4 * _TOGETHER:
        line.kept = line.due = 0


@inlined
def _is_kept(line: Row) -> bool:
    return bool(line.kept >= (_KEPT if line.period >= HOUR else _KEPT_SHORT))


@inlined
def _miss(line: Row, key: Row, row: int, moment: Row, label: int, out: Findings) -> None:
    line.due, line.changed, away = 0, WHOLE, moment.now - line.last
    # If the key said nothing at all when the line was due, that is a silence.
    if moment.now - key.last > away - line.period:
        return
    expected_at = moment.stamp - away + line.period
    usual = routine.allowance(line, expected_at, 1.0, 0.0) > 0
    routine.remember(line, expected_at, 1.0)
    if not usual:
        finding = findings.report(out, row, moment, label, findings.OVERDUE, 2.0)
        finding.value, finding.expected, line.missed = away, line.period, True
        finding.flags, finding.calm = findings.PERSISTING, max(PATIENCE, 1.5 * line.period)
