"""An incident that keeps coming back becomes one long incident."""

from typing import NamedTuple

from msgspec import Struct

from streamod.detection.calibration import DAY
from streamod.outcome import Outlier

# It has come back if it does so within this many calms, or within a day.
_CALMS = 24
# From its third coming on, its calm is multiplied each time, up to six hours.
_FACTOR, _MAX_FLAPS, _LONGEST = 8, 4, DAY / 4
# Only strong outliers begin to flap, since mild ones that recur raise the threshold instead. One
# that is this much worse than the last is news.
_STRONG, _WORSE = 8.0, 4.0
_MAX_REMEMBERED = 1024


class _Last(NamedTuple):
    flaps: int
    worst_score: float
    forgotten_at: float


class Flapping(Struct):
    """Times are event seconds or, where there is no clock, records."""

    # By key and subject.
    last: dict[tuple[str | None, str], _Last] = {}

    def count(self, outlier: Outlier, subject: str, now: float) -> int:
        """How many incidents like the one that this outlier opens came just before it."""
        last = self.last.get((outlier.key, subject))
        if not last or now >= last.forgotten_at:
            return 0
        strong = outlier.score > _STRONG or last.flaps > 1
        no_worse = outlier.score < _WORSE * last.worst_score
        return min(last.flaps + 1, _MAX_FLAPS) if strong and no_worse else 0

    def stretch(
        self, outlier: Outlier, subject: str, flaps: int, now: float, calm: float, timed: bool
    ) -> float:
        """Note an outlier, and return the calm that its incident now needs to resolve."""
        longest = max(calm, _LONGEST) if timed else _CALMS * calm
        stretched = min(calm * float(_FACTOR ** max(flaps - 1, 0)), longest)
        if outlier.score <= _STRONG and not flaps:
            return calm
        last, worst = self.last.pop((outlier.key, subject), None), outlier.score
        if last and now < last.forgotten_at:
            worst = max(worst, last.worst_score)
        forgotten_at = now + stretched + max(_CALMS * calm, DAY * timed)
        self.last[outlier.key, subject] = _Last(flaps, worst, forgotten_at)
        if len(self.last) > _MAX_REMEMBERED:
            del self.last[next(iter(self.last))]
        return stretched
