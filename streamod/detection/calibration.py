"""Where healthy values end, judged from the tail of the window's own."""

import math

from msgspec import Struct

from streamod.arrays import Floats
from streamod.compiled import borrowing

DAY = 86_400.0
# The chance that a named method calls a healthy record an outlier.
RARITY = 1e-5
# Rarities are written as depths: one record in e**depth. This is one in a million.
STRICT_DEPTH = 13.8
# People count false alarms by the week, so where there is a clock the depth follows from it.
# The margin over the peaks thins this out to about one alarm a week on a heavy tail.
_SECONDS_AN_ALARM = 2.8 * DAY
# An outlier this many times past the threshold is a fault, not the far end of a healthy tail.
DETACHED = 4.0

# Peaks are taken from blocks of records, so that one long episode counts about once.
BLOCK = 48
# The threshold is a margin over a low-ranking peak. The higher ones may be faults.
RANK, _MARGIN = 6, 1.5
# It is also at least this many times the 90th percentile, which keeps plain noise quiet.
_OVER_BULK = 2.5
_BULK_DEPTH = math.log(10)
# A tail steeper than a bell curve's keeps steepening, as a log-normal does. Far out, where the
# threshold rests on that line, a smaller margin will do.
_LIGHT, _HEAVIER, _FAR_MARGIN = 0.8, 0.8, 1.3
# A window of this many rows has shown only some of what is normal, so its threshold is doubled.
_YOUTH = 64
# A slow metric's thresholds start this much higher again, and come down over two days.
_NEWNESS = 2.0


def fence(ordered: Floats) -> float:
    """The value that a healthy record exceeds with chance RARITY, from sorted values.

    The tail is taken to be exponential, and measured between two quantiles so that the
    outliers beyond them cannot stretch it.
    """
    low, high = (float(ordered[int(share * (len(ordered) - 1))]) for share in (0.9, 0.99))
    return high + (high - low) * math.log10(0.01 / RARITY)


def depth_for(gap: float) -> float:
    """How rare an outlier must be, in a stream with this many seconds between records."""
    return math.log(_SECONDS_AN_ALARM / gap) if gap > 0 else STRICT_DEPTH


def block_size(rows: int) -> int:
    return min(BLOCK, max(rows // 16, 1))


@borrowing
def peak_rank(blocks: int) -> int:
    """Which of the highest peaks to go by, counting from 1."""
    return min(max(blocks // 4, 2), RANK)


@borrowing
def threshold(
    bulk: float, peak: float, rows: int, rank: int, depth: float, least_slope: float
) -> float:
    """Carry the tail from its 90th percentile, through the peak of that rank, out to `depth`.

    The tail is a Weibull's, a straight line in log value against log depth, so a light tail
    gets a near threshold and a heavy one a far one.
    """
    peak_depth, slope = math.log(max(rows / rank, 2)), 1.0
    if bulk > 0:
        slope = math.log(max(peak / bulk, 1)) / math.log(max(peak_depth, 3.5) / _BULK_DEPTH)
        # Few rows show a slope badly, and its error is carried far.
        slope = _LIGHT + (min(slope, 3) - _LIGHT) * rows / (rows + 2 * _YOUTH)
        slope = max(slope, least_slope)
    slope += _HEAVIER * max(slope - _LIGHT, 0)
    reach = max(_MARGIN, _FAR_MARGIN * math.pow(max(depth / peak_depth, 1), slope))
    return max(_OVER_BULK * bulk, peak * reach) * (1 + _YOUTH / rows)


class Budget(Struct):
    """Raises the threshold of a stream that keeps passing it, over more time than a window holds.

    It remembers the highest peaks of two weeks, or of a million records without a clock.
    """

    # [when, strength against the unraised threshold], oldest first.
    peaks: list[tuple[float, float]] = []
    lift: float = 1.0
    # The part of the lift that is owed to a metric's not having shown whole days yet.
    newness: float = 1.0

    def note(self, strengths: Floats, now: float, total: int, age: float | None) -> None:
        """Take one slide's strengths, which were measured against the raised threshold.

        `age` is the seconds of a slow metric that there has been time and memory for, or None
        for any other stream.
        """
        timed = not math.isnan(now)
        now, horizon, apart = (now, 14 * DAY, 900.0) if timed else (total, 1e6, 1.0)
        peak = self.lift * float(strengths.max(initial=0, where=strengths <= DETACHED))
        peaks = [old for old in self.peaks if 0 <= now - old[0] < horizon]
        peak /= self.newness
        if peak > 1 and peaks and now - peaks[-1][0] < apart:
            peaks[-1] = peaks[-1][0], max(peaks[-1][1], peak)
        elif peak > 1:
            peaks.append((now, peak))
        heights = sorted((height for _, height in peaks), reverse=True)
        self.peaks = [old for old in peaks if old[1] >= heights[: 4 * RANK][-1]]
        self.newness = 1.0 if age is None else 1 + _NEWNESS * max(1 - age / (2 * DAY), 0)
        self.lift = self.newness * (heights[RANK - 1] if len(heights) >= RANK else 1.0)
