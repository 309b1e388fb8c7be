"""On a server with dozens of spiky metrics, one of them is out for a moment on most days."""

import math

from msgspec import Struct

from streamod.detection.calibration import DAY
from streamod.detection.window import SLOW_GAP

# A key is spiky once it has been out this often, in this many fields, within this time.
_TIMES, _FIELDS, _MEMORY = 5, 3, 14 * DAY
# An outlier within this many usual gaps of the last one carries it on.
_RUNNING = 2.5
# An outlier is still news at this many times the second worst. The worst may have been a fault.
_WORSE = 2.0
_MAX_REMEMBERED = 64


class Blips(Struct):
    """A spiky key must be out twice running, which delays a lasting fault by one record."""

    # [time, score, field] of the outliers that began a run, oldest first.
    onsets: list[tuple[float, float, str]] = []
    last: float = -math.inf

    def covers(self, field: str, score: float, now: float, gap: float, learn: bool) -> bool:
        # On a fast stream a record is an event, not a sample, and one alone may matter.
        if gap < SLOW_GAP:
            return False
        begins = now - self.last > _RUNNING * gap
        recent = [onset for onset in self.onsets if now - onset[0] < _MEMORY]
        if learn:
            self.last = now
            if begins:
                self.onsets = [*recent, (now, score, field)][-_MAX_REMEMBERED:]
        if not begins or len(recent) < _TIMES or len({onset[2] for onset in recent}) < _FIELDS:
            return False
        return score <= _WORSE * sorted(onset[1] for onset in recent)[-2]

    def size(self) -> int:
        return 120 * len(self.onsets)
