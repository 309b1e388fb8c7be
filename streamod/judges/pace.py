"""How fast records come: gaps in a steady stream, and the rate of the whole."""

import math
from functools import cache

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.compiled import inlined, kernel
from streamod.detection.detector import WindowDetector
from streamod.judges.judgement import WARM_UP, Finding
from streamod.judges.parts import Hit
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

GAP = "gap"
_LAST, _SPAN, _SQUARES, _OPENED, _RECORDS = range(5)


class Pace(Struct):
    memory: Floats = field(default_factory=lambda: np.array([np.nan, 0, 0, np.nan, 0]))
    # Its records are the buckets, and their one field is the logarithm of their rate.
    detector: WindowDetector = field(default_factory=WindowDetector)
    # The last bucket's score, negative if it was too slow.
    previous: float = 0.0
    buckets: int = 0

    def update(self, clock: Floats, settings: Detection, learn: bool) -> list[Hit]:
        gaps, buckets = np.empty((len(clock), 4)), np.empty((len(clock) // _BUCKET + 1, 4))
        memory = self.memory if learn else self.memory.copy()
        gap_count, bucket_count = _update(memory, clock, settings.caution, gaps, buckets)
        found = [
            Hit(int(row), score, Finding([Reason("input", gap, usual, "silence")], [], GAP), True)
            for row, score, gap, usual in gaps[:gap_count].tolist()
        ]
        return found + self._rates(buckets[:bucket_count], clock, settings, learn)

    @property
    def now(self) -> float:
        return float(self.memory[_LAST])

    def silence_limit(self, settings: Detection) -> tuple[float, float] | None:
        limit = _limit(self.memory, settings.caution)
        if limit == math.inf:
            return None
        return limit, float(self.memory[_SQUARES] / self.memory[_SPAN])

    def _rates(self, buckets: Floats, clock: Floats, settings: Detection, learn: bool) -> list[Hit]:
        if not len(buckets):
            return []
        rows, levels = buckets[:, 0].astype(np.int64), buckets[:, 1:2].copy()
        verdicts = self.detector.update(
            levels, clock[rows], _for_rates(settings.sensitivity), learn
        )
        found, scores = [], {-1: self.previous}
        for index, explanation in sorted(verdicts.explanations.items()):
            # The detector judges its warm-up in hindsight, and only if it came in one batch.
            if self.buckets + index < WARM_UP:
                continue
            row, level, seconds, steady = buckets[index].tolist()
            usual = explanation.blames[0].expected
            size = abs(level - usual) / (_FACTOR * settings.caution)
            score = min(float(verdicts.scores[index]), size) * steady
            scores[index] = math.copysign(score, level - usual)
            # One bucket is a blip, or holds a gap that has been reported.
            before = scores.get(index - 1, 0.0)
            if min(abs(before), score) > 1 and before * scores[index] > 0:
                reason = Reason("records", math.exp(level), math.exp(usual), "rate")
                subject = "surge" if level > usual else "lull"
                found.append(Hit(int(row), score, Finding([reason], [], subject, seconds), True))
        if learn:
            self.buckets += len(buckets)
            self.previous = scores.get(len(buckets) - 1, 0.0)
        return found


@cache
def _for_rates(sensitivity: float) -> Detection:
    """The user's window and slide count records, not buckets."""
    return Detection(sensitivity=sensitivity)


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


@inlined
def _limit(memory: Floats, caution: float) -> float:
    if memory[_SPAN] ** 2 <= _STEADY * memory[_SQUARES]:
        return math.inf
    return caution * max(_SHORTEST_SILENCE, _GAPS * float(memory[_SQUARES] / memory[_SPAN]))
