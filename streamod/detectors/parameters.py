"""The numbers inside known messages. Each is a series on a logarithmic scale."""

import numpy as np

from streamod.arrays import Floats, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.detectors import centre, findings, measures, series
from streamod.detectors.findings import CALM, CALM_GAPS, HOLD, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.messages.tokens import GRAIN, MAX_NUMBERS, PLACE, UNIT, VALUE
from streamod.portable import exp, log, lot
from streamod.series.labels import FOLLOWED
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, Row, Structs, row_type

# The least scale. With it, one value must be out by a factor of 5, and a lasting shift by 1.5.
_FLOOR = 0.4
# A number whose changes are this lopsided counts something, so it may leap or start again.
_COUNTER = 0.6
# The most seconds for which a rare message holds its incident open, and a fault's outlying lines.
_LONGEST_CALM, _FIRST_LINES = 3600.0, 3

_NUMBER = row_type(unit="f8", grain="f8", rising="f8")


class Parameters:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._pairs = scope, scope.events.pairs("parameters", labelled=False)
        self._numbers = self._pairs.table("parameters.units", _NUMBER)
        self._series = self._pairs.table("parameters.series", series.SERIES)

    def judge(self, batch: Batch, out: Findings) -> None:
        found = batch.marks.numbers
        if len(found):
            places = np.empty((len(found), MAX_NUMBERS), np.int32)
            width = _places(found, batch.event_counts, places)
            ids, _ = self._pairs.find(batch.events[:, 0].copy(), places[:, :width].copy())
            state = self._numbers.rows, self._series.rows, *self._scope.horizon
            prune = self._scope.settings.prune != "none"
            batch.call(_judge, *state, prune, batch.moments, batch.marks.labels, found, ids, out)


@borrowing
def _places(found: Floats, counts: Ints, places: Indices) -> int:
    """Write the places of the numbers that are followed. Returns the most that a record has."""
    width = 0
    for row in range(len(found)):
        more = counts[row, 0] >= FOLLOWED
        for at in range(MAX_NUMBERS):
            more = more and found[row, at, PLACE] > 0
            places[row, at] = found[row, at, PLACE] if more else NONE
            width = max(width, (at + 1) * more)
    return width


@borrowing
def _judge(
    numbers: Structs,
    all_series: Structs,
    seconds: float,
    records: float,
    prune: bool,
    moments: Structs,
    labels: Indices,
    found: Floats,
    ids: Indices,
    out: Findings,
) -> None:
    for row in range(len(moments)):
        moment = moments[row]
        for at in range(ids.shape[1]):
            if ids[row, at] == NONE:
                break
            number, own = numbers[ids[row, at]], all_series[ids[row, at]]
            if not own.count:
                own.steady = True
                # Below a few of its last digit, a number's ratios mean nothing.
                number.unit, number.grain = found[row, at, UNIT], 4 * found[row, at, GRAIN]
            value = found[row, at, VALUE]
            size = min(abs(value) / number.grain, 1e100)
            level = np.copysign(log(size + np.sqrt(size * size + 1)), value)
            if level != own.last:
                number.rising += (np.sign(level - own.last) - number.rising) / 16
            number.changed = WHOLE
            gap = (moment.now - own.began) / own.count if own.count else 0.0
            if centre.prunes(own, level, gap, lot(own.count)):
                continue
            horizon = seconds or records * moment.gap
            score = series.observe(own, level, moment, gap, _FLOOR, np.nan, horizon)
            centre.set_stride(own, gap, horizon, prune)
            strange = score > HOLD * min(out.caution, 1.0) and series.is_level(own)
            # On this scale an id that happens to be small is far out, so a fall must last.
            strange &= own.excess > 0 or own.worst // 2 == measures.MEAN
            strange &= abs(number.rising) < _COUNTER
            if own.adopted or strange:
                score = series.for_a_log(own, score * strange, _FIRST_LINES, out.caution)
                finding = series.report(out, row, moment, labels[row, 0], own, score)
                finding.place = found[row, at, PLACE]
                finding.calm = finding.calm and min(max(CALM, CALM_GAPS * gap), _LONGEST_CALM)
                _in_units(finding, number, value)


@inlined
def _in_units(finding: Row, number: Row, value: float) -> None:
    plain = finding.kind == findings.VALUE
    finding.value = value / number.unit if plain else _plain(finding.value, number)
    finding.expected = _plain(finding.expected, number)
    finding.lower, finding.upper = _plain(finding.lower, number), _plain(finding.upper, number)
    finding.nearest[0] = np.nan


@inlined
def _plain(level: float, number: Row) -> float:
    return float((exp(level) - exp(-level)) / 2 * number.grain / number.unit)
