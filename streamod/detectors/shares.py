"""How fast a key's records come, and how much of them each template and value makes up.

Records are counted in buckets. Each bucket adds one value to each of these series.
"""

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.detectors import calibration, faults, findings, series
from streamod.detectors.calibration import SCORE_UNITS
from streamod.detectors.findings import CALM, HOLD, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.messages.severity import BENIGN
from streamod.portable import exp, log
from streamod.series.clock import SAMPLED
from streamod.series.labels import FOLLOWED
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, Row, Structs, row_type

# A bucket has at least this many records and lasts this long, unless the clock has stopped.
_BUCKET, _SECONDS, _LARGEST = 64, 1.0, 16_384
# No scale is below the counting noise, or below this much of a share or a rate itself.
_FLOOR = 0.25
# Until such a series has had a value, its threshold is so many of those scales.
_FIRST_LIMIT = 12.0
# For the key's own threshold: its margin, and the seconds that a bucket counts as.
_MARGIN, _PACE = 1.0, 600.0
# A gap this many times the usual is a silence, and no rate.
_SILENCE = 16.0

_BUCKETS = row_type(
    records="i8",
    opened="f8",
    last_time="f8",
    # The size of the last bucket, the usual seconds of one, and all of them.
    last_size="i8",
    period="f8",
    closed="i8",
    # It closes at this many records, or 0 until the key has had a label or a rate.
    size="i8",
    uneven="?",
    # Of each bucket's highest score. A log that comes in bursts is held to its own standard.
    **calibration.SINGLE,
)
_TALLY = row_type(count="i8", met="?", followed="?", told="?", waiting="?")


class Shares:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._tallies = scope.events.table("tallies", _TALLY)
        # Each owner has at most one of these pairs, so a key that needs none pays nothing.
        self._counted = scope.keys.pairs("counted", labelled=False)
        self._rated = scope.keys.pairs("rates", labelled=False)
        self._shared = scope.events.pairs("shares", labelled=False)
        self._buckets = self._counted.table("buckets", _BUCKETS)
        self._shares = self._shared.table("shares.series", series.SERIES)
        self._rates = self._rated.table("rates.series", series.SERIES)

    def judge(self, batch: Batch, out: Findings) -> None:
        scope, moments, counts = self._scope, batch.moments, batch.event_counts
        # A sampled metric comes at the rate of its sampler. A log does not, however slow.
        eventful = (moments["gap"] < SAMPLED) | (batch.marks.labels[:, 0] != NONE)
        rated = eventful & (moments["count"] >= _BUCKET) & ~np.isnan(moments["stamp"])
        if not (len(batch.marks.severity) or rated.any() or self._counted):
            return
        slots, counted = moments["slot"].copy(), rated | counts.any(axis=1)
        self._counted.find(slots, _chosen(counted[:, None]))
        rates = self._rated.find(slots, _chosen(rated[:, None]))[0]
        # What is in every record has no share to speak of.
        followed = (counts >= FOLLOWED) & (counts < moments["count"][:, None])
        shares = self._shared.find(batch.events, _chosen(followed))[0]
        batch.call(
            _judge,
            self._counted.heads.rows,
            self._buckets.rows,
            scope.events.heads.rows,
            scope.events.index.rows,
            self._tallies.rows,
            self._shared.heads.rows,
            self._shares.rows,
            self._rates.rows,
            scope.labels.figures.rows["weight"].copy(),
            scope.labels.field("records"),
            *scope.horizon,
            moments,
            counted,
            batch.events,
            counts,
            shares,
            rates[:, 0].copy(),
            out,
        )


def _chosen(flags: np.ndarray) -> Indices:
    return flags.astype(np.int32) - 1


@borrowing
def _judge(
    of_keys: Structs,
    buckets: Structs,
    heads: Structs,
    index: Structs,
    tallies: Structs,
    of_events: Structs,
    shares: Structs,
    rates: Structs,
    weights: Floats,
    rate_label: int,
    seconds: float,
    records: float,
    moments: Structs,
    counted: Flags,
    events: Indices,
    counts: Ints,
    share_ids: Indices,
    rate_ids: Indices,
    out: Findings,
) -> None:
    for row in range(len(moments)):
        moment = moments[row]
        own = of_keys[moment.slot].first
        if not own:
            continue
        bucket, horizon = buckets[own - 1], seconds or records * moment.gap
        if not bucket.size:
            if not counted[row]:
                continue
            bucket.size, bucket.opened, bucket.last_time = _BUCKET, moment.now, moment.now
        bucket.records, bucket.changed = bucket.records + 1, WHOLE
        bucket.uneven |= moment.now - bucket.last_time > _SILENCE * max(moment.gap, _SECONDS)
        bucket.last_time = moment.now
        for column in range(events.shape[1]):
            if events[row, column] != NONE:
                tally, label = tallies[events[row, column]], index[events[row, column]].label
                tally.count, tally.met, tally.changed = tally.count + 1, True, WHOLE
                if share_ids[row, column] == NONE:
                    continue
                share = shares[share_ids[row, column]]
                if not tally.followed:
                    tally.followed, share.steady, share.changed = True, True, WHOLE
                    usual = (counts[row, column] - tally.count) / (moment.count - bucket.records)
                    known = weights[label] > BENIGN or counts[row, column] > FOLLOWED
                    if known and bucket.closed >= faults.WARM_UP:
                        _assume(share, usual, bucket, moment)
                if not tally.told:
                    _look_early(tally, share, bucket, row, moment, label, out)
        lasted = moment.now - bucket.opened
        full = bucket.records >= bucket.size and lasted >= _SECONDS
        if full or bucket.records >= max(_LARGEST, 2 * bucket.last_size):
            bucket.closed += 1
            bucket.period += (lasted - bucket.period) / min(bucket.closed, 16)
            first, tables = heads[moment.slot].first, (index, tallies, of_events, shares)
            _close(bucket, first, *tables, weights, horizon, row, moment, out)
            if rate_ids[row] != NONE and lasted >= _SECONDS and not bucket.uneven:
                _rate(rates[rate_ids[row]], bucket, horizon, row, moment, rate_label, out)
            bucket.last_size, bucket.records = bucket.records, 0
            bucket.opened, bucket.uneven = moment.now, False


@inlined
def _floor(usual: float, records: int) -> float:
    usual = min(max(usual, 0.0), 1.0)
    noise = np.sqrt((usual + 1 / records) * (1 - usual + 1 / records) / records)
    return float(max(noise, _FLOOR * usual * (1 - usual)))


@inlined
def _assume(share: Row, usual: float, bucket: Row, moment: Row) -> None:
    """What was in every record needs no warm-up. Nor does a warning or an error that was rare."""
    series.assume(share, usual, 0.0, moment.now - bucket.closed * bucket.period)
    share.count, share.upper = bucket.closed, usual + _FIRST_LIMIT * _floor(usual, bucket.last_size)
    share.block_began = moment.now


@inlined
def _look_early(
    tally: Row, share: Row, bucket: Row, row: int, moment: Row, label: int, out: Findings
) -> None:
    """Tell of a rise on a record of its own subject, as soon as the bucket is sure to show it."""
    so_far, (lower, upper) = tally.count / max(bucket.records, bucket.last_size), series.band(share)
    if tally.waiting:
        finding = series.report(
            out, row, moment, label, share, series.for_a_log(share, share.score, 1, out.caution)
        )
    elif share.upper and so_far > upper and not (share.fault_values or share.scheduled):
        score = (so_far - share.expected) / (upper - share.expected)
        finding = findings.report(out, row, moment, label, findings.SHARE, score)
        finding.flags = findings.MEASURED
        finding.value, finding.expected = tally.count / bucket.records, share.expected
        finding.lower, finding.upper = lower, upper
    else:
        return
    _as_share(finding, bucket)
    tally.told, tally.waiting = finding.score > 1, False


@inlined
def _as_share(finding: Row, bucket: Row) -> None:
    finding.score /= max(bucket.limit[0] / SCORE_UNITS, 1.0)
    # Even a share that has become normal ends no incident at once, since its errors may go on.
    finding.kind, finding.calm = findings.SHARE, max(CALM, 4 * bucket.period)
    finding.upper = min(finding.upper, 1.0)
    finding.nearest[0] = np.nan


@borrowing
def _close(
    bucket: Row,
    next: int,
    index: Structs,
    tallies: Structs,
    of_events: Structs,
    shares: Structs,
    weights: Floats,
    horizon: float,
    row: int,
    moment: Row,
    out: Findings,
) -> None:
    fallen, fall, rising, onset, work = NONE, 0.0, False, 0.0, 0.0
    while next:
        event, next = next - 1, index[next - 1].next
        tally, label = tallies[event], index[event].label
        value = tally.count / bucket.records
        work = work + 2 * tally.followed + tally.met / 4
        if tally.followed:
            share = shares[of_events[event].first - 1]
            floor = _floor(share.expected, bucket.records)
            score = series.observe(share, value, moment, bucket.period, floor, np.nan, horizon)
            strange = score > HOLD * min(out.caution, 1.0) and series.is_level(share)
            onset = max(onset, score * (share.out_values <= 1 or not share.fault_values))
            tally.waiting = strange and share.excess > 0
            rising |= tally.waiting and share.fault_values > 0
            if share.adopted:
                _as_share(series.report(out, row, moment, label, share, 0.0), bucket)
                tally.waiting = False
            # Fewer errors than usual is no news.
            elif strange and share.excess < 0 and weights[label] <= BENIGN and score > fall:
                fallen, fall = event, score
        if tally.count or tally.followed:
            tally.count, tally.told, tally.changed = 0, False, WHOLE
    # Closing a bucket takes time for each label, so a key with many has larger ones.
    bucket.size = max(_BUCKET, int(work))
    calibration.calibrated(
        bucket, SCORE_UNITS * onset, bucket.closed * _PACE, SCORE_UNITS, _MARGIN, True
    )
    # When one share rises, the others fall. The rise is the news.
    if fallen != NONE and not rising:
        share = shares[of_events[fallen].first - 1]
        score = series.for_a_log(share, share.score, 1, out.caution)
        finding = series.report(out, row, moment, index[fallen].label, share, score)
        _as_share(finding, bucket)


@borrowing
def _rate(
    rate: Row, bucket: Row, horizon: float, row: int, moment: Row, label: int, out: Findings
) -> None:
    value, rate.negative = log(bucket.records / (moment.now - bucket.opened)), True
    score = series.observe(rate, value, moment, bucket.period, _FLOOR, np.nan, horizon)
    if rate.adopted or (score > HOLD * min(out.caution, 1.0) and series.is_level(rate)):
        finding = series.report(out, row, moment, label, rate, score)
        finding.kind, finding.calm = findings.RATE, finding.calm and max(CALM, 4 * bucket.period)
        finding.value, finding.expected = exp(finding.value), exp(finding.expected)
        finding.lower, finding.upper = exp(finding.lower), exp(finding.upper)
        finding.nearest[0] = np.nan
