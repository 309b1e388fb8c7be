"""Gaps in a steady stream, and keys that stop while the stream goes on."""

import numpy as np

from streamod.arrays import Flags
from streamod.compiled import borrowing, inlined
from streamod.detectors import findings, routine
from streamod.detectors.findings import CALM, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.messages.severity import ERROR
from streamod.portable import exp, log
from streamod.series.clock import DAY
from streamod.storage.tables import WHOLE, Row, Structs, offset_of, row_type, touch

# The usual gap is the one that a moment picked at random falls in, so records that come in
# bursts have the gap between their bursts. They are steady once they have lasted many such gaps.
_STEADY, _MEMORY = 50, 500
# A silence is this many seconds, and this many usual gaps of the stream or of a key.
_SHORTEST, _GAPS, _KEY_GAPS = 20.0, 16.0, 10.0
# Leaving is normal where, within about two days, keys have joined or left on this many occasions,
# and these are this share of the keys. It is still news for a key many times their usual age.
_CHURN_MEMORY, _CHURN, _CHURN_SHARE, _OLDER = 2 * DAY, 2.5, 0.1, 4.0

_GAP_FIELDS = {"span": "f8", "squares": "f8", "last": "f8", "stamp": "f8"}
# `seen` is by the stream's clock, less the stream's own silences.
_KEY = row_type(**_GAP_FIELDS, seen="f8", live="?", gone="?", told="?", **routine.FIELDS)
_STREAM = row_type(
    **_GAP_FIELDS,
    **routine.FIELDS,
    paused="f8",
    # When the keys were last looked over, and the records since.
    swept="f8",
    unswept="i8",
    live="i8",
    # Occasions on which keys joined or left, when the last was, and the age of those that left.
    churn="f8",
    churned="f8",
    lifetime="f8",
)
_ROUTINE_AT = offset_of(_KEY, "occasions")


class Presence:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._keys = scope, scope.keys.table("presence", _KEY)
        self._stream = scope.pools.table("presence.stream", _STREAM, 1)

    def judge(self, batch: Batch, out: Findings) -> None:
        label = self._scope.labels.field("input")
        if np.isnan(batch.moments["stamp"]).all():
            return
        keys, severity = self._keys.rows[: self._keys.length], batch.marks.severity
        failing = severity >= ERROR if len(severity) else np.zeros(len(batch.rows), bool)
        batch.call(_judge, keys, self._stream.rows, label, batch.moments, failing, out)

    def silence_limit(self) -> tuple[float, float] | None:
        """For a steady stream: the seconds of silence that make an incident, and the usual gap."""
        limit, usual = _live_limit(self._stream.rows, self._scope.settings.caution)
        return (limit, usual) if limit < np.inf else None


@borrowing
def _live_limit(streams: Structs, caution: float) -> tuple[float, float]:
    stream = streams[0]
    return _limit(stream, _GAPS * caution), stream.squares / stream.span


@inlined
def _limit(own: Row, gaps: float) -> float:
    """How long a gap that begins with the last record may be."""
    if own.span * own.span <= _STEADY * own.squares:
        return np.inf
    usual = own.squares / own.span
    plain = max(_SHORTEST * gaps / _GAPS, gaps * usual)
    return max(plain, routine.allowance(own, own.stamp, 1.0, usual) if own.occasions else 0.0)


@inlined
def _learn(own: Row, gap: float) -> None:
    usual = own.squares / own.span if own.span else gap
    if own.span * own.span > _STEADY * own.squares and gap > max(_SHORTEST, _KEY_GAPS * usual):
        routine.remember(own, own.stamp, gap)
        own.changed = WHOLE
        # One outage must not make the next look normal.
        gap = _KEY_GAPS * usual
    kept = max(1 - gap / (_MEMORY * usual), 0.5)
    own.span, own.squares = own.span * kept + gap, own.squares * kept + gap * gap


@borrowing
def _judge(
    keys: Structs, streams: Structs, label: int, moments: Structs, failing: Flags, out: Findings
) -> None:
    stream = streams[0]
    for row in range(len(moments)):
        moment = moments[row]
        if moment.stamp != moment.stamp:
            continue
        stream.changed = WHOLE
        gap = moment.tick - stream.last
        if stream.live and gap > 0:
            limit = _limit(stream, _GAPS * out.caution)
            if gap > limit:
                score = (1 + log(gap / limit)) * out.caution
                finding = findings.report(out, row, moment, label, findings.SILENCE, score)
                finding.value, finding.expected = gap, stream.squares / stream.span
                finding.slot = findings.STREAM
            stream.paused += max(gap - 2 * stream.squares / stream.span, 0.0) if stream.span else 0
            _learn(stream, gap)
        if moment.tick > stream.last or not stream.live:
            stream.last, stream.stamp = moment.tick, moment.stamp
        _arrive(keys[moment.slot], stream, row, moment, label, failing[row], out)
        stream.unswept += 1
        if (
            moment.keys > 1
            and 4 * stream.unswept >= moment.keys
            and moment.tick >= stream.swept + 1
        ):
            stream.swept, stream.unswept = moment.tick, 0
            _sweep(keys, stream, row, moment, label, out)


@inlined
def _arrive(
    key: Row, stream: Row, row: int, moment: Row, label: int, failing: bool, out: Findings
) -> None:
    touch(key, 0, _ROUTINE_AT)
    if key.told:
        findings.report(out, row, moment, label, findings.SILENCE, 0.0).calm = 0
    if not key.live and stream.span * stream.span > _STEADY * stream.squares:
        _churn(stream, moment.tick)
    # An error log that falls silent is good news, so errors set no pace.
    if key.live and moment.now > key.last and not failing:
        _learn(key, moment.now - key.last)
    # After a pause, a key's clock waits for a second record before it moves.
    if moment.now > key.last or not key.live:
        key.last, key.stamp = moment.now, moment.stamp
    stream.live += key.gone or not key.live
    key.seen, key.live, key.gone, key.told = moment.tick - stream.paused, True, False, False


@inlined
def _churn(stream: Row, now: float) -> None:
    if not stream.churn or now - stream.churned >= CALM:
        stream.churn = stream.churn * exp((stream.churned - now) / _CHURN_MEMORY) + 1
        stream.churned = now


@borrowing
def _sweep(keys: Structs, stream: Row, row: int, moment: Row, label: int, out: Findings) -> None:
    churn = stream.churn * exp((stream.churned - moment.tick) / _CHURN_MEMORY)
    churning, left = churn >= max(_CHURN, _CHURN_SHARE * stream.live), 0
    for slot in range(len(keys)):
        key = keys[slot]
        # An input that is sorted by key goes back in time for each.
        away = min(moment.tick - stream.paused - key.seen, moment.stamp - key.stamp)
        if key.gone or not key.live or away * key.span <= _KEY_GAPS / 2 * key.squares:
            continue
        if away > _limit(key, _KEY_GAPS * out.caution):
            key.gone, key.changed, left = True, WHOLE, left + 1
            key.told = not churning or key.last > _OLDER * stream.lifetime > 0
            if churning:
                stream.lifetime += (key.last - stream.lifetime) / (8 if stream.lifetime else 1)
            if key.told:
                finding = findings.report(
                    out, row, moment, label, findings.SILENCE, 2 * out.caution
                )
                finding.slot, finding.calm = slot, DAY
                finding.flags = findings.PERSISTING | findings.ELSEWHERE
                finding.value, finding.expected = away, key.squares / key.span
    stream.live -= left
    if left:
        _churn(stream, moment.tick)
