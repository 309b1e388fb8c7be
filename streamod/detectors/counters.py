"""Numbers that only count up: they are judged by their increases, and by how often they restart."""

import numpy as np

from streamod.arrays import Indices
from streamod.compiled import borrowing, inlined
from streamod.detectors import findings
from streamod.detectors.findings import CALM, PATIENCE, Findings
from streamod.detectors.protocol import Batch, Numbers, Scope
from streamod.series.clock import SAMPLED
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, Row, Structs, row_type

# A counter has risen so often, and so often again for each restart and for each smaller fall.
_RISES, _RISES_A_RESTART, _RISES_A_DIP = 5, 8, 128
# So many runs in a row, each this many times shorter than is usual, are a loop of crashes.
_LOOP, _SHORTER = 3, 16.0
_GAUGE, _COUNTER, _UNDECLARED = range(3)

_TRACK = row_type(
    last="f8",
    last_time="f8",
    # Rises so far, and those that its restarts and dips call for.
    rises="i8",
    needed="i8",
    # When the present run began, how long runs last, and when short ones began.
    run_began="f8",
    usual_run="f8",
    loop_began="f8",
    short_runs="i4",
    counting="?",
)


class Counters:
    def __init__(self, scope: Scope) -> None:
        self._settings, self._tracks = scope.settings, scope.fields.table("counters", _TRACK)

    def judge(self, batch: Batch, out: Findings) -> None:
        roles, unscaled = self._settings.roles, self._settings.scale == "none"
        declared = [
            _COUNTER if counter else _GAUGE if name in roles or unscaled else _UNDECLARED
            for name, counter in zip(batch.names, batch.counters, strict=True)
        ]
        if declared:
            arguments = np.array(declared, np.int32), batch.moments, batch.numbers, out
            batch.call(_judge, self._tracks.rows, *arguments)


@borrowing
def _judge(
    tracks: Structs, declared: Indices, moments: Structs, numbers: Numbers, out: Findings
) -> None:
    for row in range(len(moments)):
        moment = moments[row]
        for column in range(len(declared)):
            if numbers.pairs[row, column] == NONE:
                continue
            track, value = tracks[numbers.pairs[row, column]], numbers.values[row, column]
            first = numbers.counts[row, column] == 1
            increase = np.nan if first else value - track.last
            # With no branch, since a gauge rises and falls at random.
            restarted = (increase < 0) & (value >= 0) & (value <= track.last / 2)
            dipped = ((increase < 0) | (value < 0)) > restarted
            track.rises += increase > 0
            track.needed += _RISES_A_RESTART * restarted + _RISES_A_DIP * dipped
            # It takes more to become a counter than to stay one.
            enough = track.rises * (1 + track.counting) >= _RISES + track.needed
            track.counting = enough if declared[column] == _UNDECLARED else declared[column]
            numbers.counting[row, column] = track.counting
            if track.counting:
                # A counter that missed samples rose for longer.
                steps = (moment.now - track.last_time) / moment.gap if moment.gap else 1.0
                steps = steps if steps > 1.5 and moment.gap >= SAMPLED / 10 else 1.0
                known = increase >= 0 and not moment.leaping
                numbers.values[row, column] = increase / steps if known else np.nan
                if restarted:
                    _restart(track, row, moment, numbers.labels[column], out)
            track.run_began = moment.now if first | restarted else track.run_began
            track.last, track.last_time, track.changed = value, moment.now, WHOLE


@inlined
def _restart(track: Row, row: int, moment: Row, label: int, out: Findings) -> None:
    run = moment.now - track.run_began
    if _SHORTER * run >= track.usual_run:
        track.short_runs, track.usual_run = 0, max(run, 0.8 * track.usual_run)
        return
    track.short_runs += 1
    if track.short_runs == 1:
        track.loop_began = moment.now
    if track.short_runs >= _LOOP:
        finding = findings.report(out, row, moment, label, findings.RESTARTS, 2.0)
        finding.value, finding.expected, finding.calm = run, track.usual_run, max(CALM, 4 * run)
        if moment.now - track.loop_began > PATIENCE:
            finding.flags, finding.calm, track.usual_run = findings.PERSISTING, 0, run
