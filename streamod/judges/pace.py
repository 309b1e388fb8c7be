"""How fast records come: gaps in a steady stream, and the rate of the whole."""

import math
from functools import cache

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.compiled import borrowing, kernel
from streamod.detection.detector import WindowDetector
from streamod.judges.judgement import Finding
from streamod.judges.parts import Hit, Notes
from streamod.judges.routine import Routine
from streamod.judges.shares import BUCKET_SECONDS
from streamod.outcome import Reason
from streamod.settings.detection import Detection

# The usual gap is the one that a moment picked at random falls in, so a stream that comes in
# bursts has the gap between its bursts. It is steady once it has lasted many such gaps.
_STEADY, _MEMORY = 50, 500
# A silence is this many usual gaps, and this many seconds.
_GAPS, _SHORTEST_SILENCE = 16.0, 20.0
# A rate is taken over this many records or more. It must be off by this factor, which is five
# standard deviations of their counting noise.
_BUCKET, _FACTOR = 32, math.log(2.5)

# It must also be as far from the mean of this many buckets before it, so that dusk is no lull.
_RECENT = 8

_LAST, _SPAN, _SQUARES, _OPENED, _RECORDS = range(5)


class Pace(Struct):
    memory: Floats = field(default_factory=lambda: np.array([np.nan, 0, 0, np.nan, 0]))
    # Its records are the buckets, and their one field is the logarithm of their rate.
    detector: WindowDetector = field(default_factory=WindowDetector)
    recent: float | None = None
    # How far the last bucket was from `recent`, if it was an outlier.
    previous: float = 0.0
    # Gaps by when they began, which is all that is known of a silence while it lasts.
    pauses: Routine = field(default_factory=Routine)

    def update(self, clock: Floats, settings: Detection, notes: Notes) -> None:
        gaps, buckets = np.empty((len(clock), 4)), np.empty((len(clock) // _BUCKET + 1, 4))
        memory = self.memory if notes.learn else self.memory.copy()
        gap_count, bucket_count = _update(memory, clock, notes.caution, gaps, buckets)
        for row, score, gap, usual in gaps[:gap_count].tolist():
            finding = _silence(gap, usual)
            self.pauses.covers(finding, float(clock[int(row)]) - gap, usual, notes.learn)
            notes.hits.append(Hit(int(row), score, finding))
        if bucket_count:
            self._judge_rates(buckets[:bucket_count], clock, settings, notes)

    def silence_limit(self, settings: Detection) -> tuple[float, float] | None:
        limit = _limit(self.memory, settings.caution)
        if limit == math.inf:
            return None
        now, usual = float(self.memory[_LAST]), float(self.memory[_SQUARES] / self.memory[_SPAN])
        while self.pauses.covers(_silence(limit, usual), now, usual, learn=False):
            limit *= 1.25
        return limit, usual

    def _judge_rates(
        self, buckets: Floats, clock: Floats, settings: Detection, notes: Notes
    ) -> None:
        levels, times = buckets[:, 1:2].copy(), clock[buckets[:, 0].astype(np.int64)]
        verdicts = self.detector.update(
            levels, times, _for_rates(settings.sensitivity), notes.learn
        )
        recent, previous = self.recent, self.previous
        for index, (row, level, seconds, steady) in enumerate(buckets.tolist()):
            recent, score = level if recent is None else recent, 0.0
            if steady and index in verdicts.explanations:
                blame = verdicts.explanations[index].blames[0]
                usual = blame.expected if blame.aspect == "value" else recent
                change = min(abs(level - usual), abs(level - recent)) / (_FACTOR * notes.caution)
                score = min(float(verdicts.scores[index]), change)
            if score <= 1:
                recent, previous = recent + (level - recent) / _RECENT, 0.0
                continue
            # One bucket is a blip, or holds a gap that has been reported.
            if previous * (level - recent) > 0:
                reason = Reason("records", math.exp(level), math.exp(usual), "rate")
                notes.hits.append(Hit(int(row), score, Finding([reason], [], "rate", seconds)))
            previous = level - recent
        if notes.learn:
            self.recent, self.previous = recent, previous


def _silence(seconds: float, usual: float) -> Finding:
    return Finding([Reason("input", seconds, usual, "silence")], subject="gap")


@cache
def _for_rates(sensitivity: float) -> Detection:
    """The user's window and slide count records, not buckets.

    A rate must also be far off twice running, so the detector's own bar can be lower.
    """
    return Detection(sensitivity=sensitivity + 4)


@kernel
def _update(
    memory: Floats, clock: Floats, caution: float, gaps: Floats, buckets: Floats
) -> tuple[int, int]:
    gap_count = bucket_count = 0
    for row in range(len(clock)):
        now = clock[row]
        gap, memory[_LAST] = now - memory[_LAST], now
        if math.isnan(gap):
            memory[_OPENED] = now
            continue
        memory[_RECORDS] += 1
        if gap <= 0:
            continue
        limit = _limit(memory, caution)
        usual = memory[_SQUARES] / memory[_SPAN] if memory[_SPAN] else gap
        if gap > limit:
            gaps[gap_count, 0], gaps[gap_count, 1] = row, 1 + math.log(gap / limit)
            gaps[gap_count, 2], gaps[gap_count, 3] = gap, usual
            gap_count += 1
            # One outage must not make the next look normal.
            gap = _GAPS * usual
        kept = max(1 - gap / (_MEMORY * usual), 0.5)
        memory[_SPAN] = memory[_SPAN] * kept + gap
        memory[_SQUARES] = memory[_SQUARES] * kept + gap * gap
        seconds = now - memory[_OPENED]
        if memory[_RECORDS] >= _BUCKET and seconds >= BUCKET_SECONDS:
            bucket = buckets[bucket_count]
            bucket[0], bucket[1] = row, math.log(memory[_RECORDS] / seconds)
            bucket[2], bucket[3] = seconds, limit < math.inf
            bucket_count += 1
            memory[_OPENED], memory[_RECORDS] = now, 0
    return gap_count, bucket_count


@borrowing
def _limit(memory: Floats, caution: float) -> float:
    if memory[_SPAN] ** 2 <= _STEADY * memory[_SQUARES]:
        return math.inf
    return caution * max(_SHORTEST_SILENCE, _GAPS * float(memory[_SQUARES] / memory[_SPAN]))
