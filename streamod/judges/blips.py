"""On a server with dozens of spiky metrics, one of them is out for a moment on most days."""

import math

from msgspec import Struct

from streamod.detection.calibration import DAY
from streamod.detection.window import SLOW_GAP

# A key is spiky once it has been out this often, in this many fields, within this time.
_TIMES, _FIELDS, _MEMORY = 5, 3, 14 * DAY
# An outlier carries on the last one within this many usual gaps, or its own field's within these.
_RUNNING, _RUNNING_IN_FIELD = 2.5, 24
# An outlier is still news at this many times the second worst. The worst may have been a fault.
_WORSE = 2.0
_MAX_REMEMBERED = 64


class Blips(Struct):
    """A spiky key must be out twice running, which delays a lasting fault by one record."""

    # [time, score, field] of the outliers that began a run, oldest first.
    onsets: list[tuple[float, float, str]] = []
    last: float = -math.inf

    def covers(self, fields: list[str], score: float, now: float, gap: float, learn: bool) -> bool:
        """`fields` are those that are out, strongest first."""
        # On a fast stream a record is an event, not a sample, and one alone may matter.
        if gap < SLOW_GAP or not fields:
            return False
        recent = [onset for onset in self.onsets if now - onset[0] < _MEMORY]
        latest = {field: time for time, _, field in recent}
        own = now - latest.get(fields[0], -math.inf)
        begins = now - self.last > _RUNNING * gap and own > _RUNNING_IN_FIELD * gap
        if learn:
            self.last = now
            if begins:
                self.onsets = [*recent, (now, score, fields[0])][-_MAX_REMEMBERED:]
        spiky = len(recent) >= _TIMES and len(latest) >= _FIELDS
        # A field that has been calm so far is news.
        familiar = latest.keys() >= set(fields)
        return (
            begins and spiky and familiar and score <= _WORSE * sorted(s for _, s, _ in recent)[-2]
        )

    def size(self) -> int:
        return 120 * len(self.onsets)
