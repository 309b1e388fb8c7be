"""Errors that are not routine. Each time that one returns is a fault, for as long as it goes on.

An error is routine if the stream has it about once an hour or more, on any key, or on a schedule.
"""

import numpy as np

from streamod.arrays import Floats, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.detectors import findings, routine
from streamod.detectors.findings import CALM, PATIENCE, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.messages.severity import ERROR, FATAL
from streamod.portable import exp
from streamod.series.clock import DAY, HOUR
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, Row, Structs, row_type

# Until this many records or this long, an error that is not fatal is taken as routine.
_FIRST_RECORDS, _FIRST_SECONDS = 500, HOUR
EARLY_NOTE = (
    f"errors among the first {_FIRST_RECORDS} records are taken as routine unless they are fatal, "
    "since there is nothing yet to compare them with"
)
# An error has stopped after this many of its usual gaps. A longer gap is between two faults.
_CALM_GAPS, _LONGEST_GAP = 8.0, 1800.0
# One that goes on is routine at once if the stream's age at its start was under so many gaps.
_UNSEEN_GAPS = 6.0
# An error is also routine after so many occasions, if there is one for each so many lines. So are
# all errors, once there are so many kinds of them.
_OCCASIONS, _LINES, _KINDS = 4, 200, 12
# However young the log, an error that has paged is no habit until it has come this often.
_HABITUAL = 2.5

_ERROR = row_type(
    **routine.FIELDS,
    # Its occasions, which are forgotten over a day, and when the last was counted.
    habit="f8",
    counted="f8",
    last="f8",
    gap="f8",
    gaps="i8",
    began="f8",
    seen="?",
    usual="?",
)
# `crowd` counts the errors that were not routine and came hard on each other's heels.
_STREAM = row_type(kinds="i8", occasions="i8", last="f8", crowd="i8", crowded="f8")
_TOLD = row_type(began="f8", told="?")


class Errors:
    def __init__(self, scope: Scope) -> None:
        self._errors = scope.labels.table("errors", _ERROR)
        self._told = scope.events.table("told", _TOLD)
        self._stream = scope.pools.table("errors.stream", _STREAM, 1)

    def judge(self, batch: Batch, out: Findings) -> None:
        marks = batch.marks
        if len(rows := np.flatnonzero(marks.severity >= ERROR)):
            chosen = rows, marks.subject[rows]
            if batch.call(
                _judge,
                self._errors.rows,
                self._told.rows,
                self._stream.rows,
                rows,
                marks.labels[chosen],
                batch.events[chosen],
                marks.severity[rows],
                batch.age,
                batch.moments,
                out,
            ):
                batch.notes.append(EARLY_NOTE)


@borrowing
def _judge(
    errors: Structs,
    all_told: Structs,
    streams: Structs,
    rows: Ints,
    labels: Indices,
    events: Indices,
    severities: Floats,
    age: int,
    moments: Structs,
    out: Findings,
) -> bool:
    """True if an error was taken as routine only because it came early."""
    excused = False
    for at in range(len(rows)):
        if labels[at] == NONE:
            continue
        error, moment, fatal = errors[labels[at]], moments[rows[at]], severities[at] >= FATAL
        now, since = moment.tick, moment.tick - error.last
        error.changed = WHOLE
        returned = not error.seen or since > _calm(error)
        if error.seen and since >= 1:
            error.gaps = error.gaps + 1 if since < _LONGEST_GAP else 0
            error.gap += (since - error.gap) / min(error.gaps, 8) if error.gaps else -error.gap
        if returned:
            early = not fatal and age + rows[at] < _FIRST_RECORDS and now < _FIRST_SECONDS
            excused |= early and not error.seen
            error.usual = _returns(error, streams[0], moment, age + rows[at] + 1, fatal) or early
        # One that comes so seldom may well have been there from the start.
        trickle = error.gaps >= 2 and error.began < _UNSEEN_GAPS * error.gap and not fatal
        if not error.usual:
            told = all_told[events[at]]
            news = not told.told or told.began != error.began
            told.told, told.began, told.changed = True, error.began, WHOLE
            # Only its first line on each key is an outlier. The others keep the incident open.
            score = severities[at] if news else out.caution
            finding = findings.report(out, rows[at], moment, labels[at], findings.ERROR, score)
            finding.flags, finding.calm = findings.CRITICAL * fatal, _calm(error)
            finding.value = since if error.seen else np.nan
            if trickle or now - error.began > PATIENCE:
                finding.flags, finding.calm, error.usual = findings.PERSISTING, 0, True
                error.habit += DAY / HOUR
        else:
            _count(error, now)
        error.last, error.seen = now, True
    return excused


@inlined
def _calm(error: Row) -> float:
    return float(max(CALM, _CALM_GAPS * error.gap))


@inlined
def _returns(error: Row, stream: Row, moment: Row, lines: int, fatal: bool) -> bool:
    """Begin an occasion. True if it is routine."""
    now = error.began = moment.tick
    hours = DAY * (1 - exp(-now / DAY)) / HOUR
    hourly = error.seen and _habit(error, now) >= (hours if error.usual else max(hours, _HABITUAL))
    scheduled = routine.allowance(error, moment.stamp, 1.0, 0.0) > 0
    routine.remember(error, moment.stamp, 1.0)
    _count(error, now)
    # A slow log has few lines to an hour, so there an error is set against the lines.
    common = error.occasions >= _OCCASIONS and error.occasions * _LINES >= lines and not fatal
    # The many errors of one fault are one occasion.
    stream.occasions += now - stream.last >= CALM
    stream.kinds, stream.last, stream.changed = stream.kinds + (not error.seen), now, WHOLE
    swarming = stream.kinds >= _KINDS and stream.occasions * _LINES >= lines
    if hourly or scheduled or common or swarming:
        return True
    # One fault's first errors have said what there is to say.
    stream.crowd, stream.crowded = stream.crowd * (now - stream.crowded < CALM) + 1, now
    return bool(stream.crowd > _KINDS and not fatal)


@inlined
def _habit(row: Row, now: float) -> float:
    return float(row.habit * exp((row.counted - now) / DAY))


@inlined
def _count(row: Row, now: float) -> None:
    """Count an occasion, unless one has just been."""
    if not row.habit or now - row.counted >= CALM:
        row.habit, row.counted = _habit(row, now) + 1, now
