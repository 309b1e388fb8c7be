"""What happens at the same time every day, such as a nightly job, is not news."""

import math

from msgspec import Struct

from streamod.detection.calibration import DAY
from streamod.judges.judgement import Finding

# On this many earlier days it is a habit, whatever their spacing, as with a job on workdays.
_HABIT = 4
# Long enough to have seen a weekly job twice.
_MEMORY = 15 * DAY
# How far it may be off in time, in seconds or in gaps between records, and in size.
_LEEWAY, _LEEWAY_GAPS, _SIZE = 900.0, 1.5, 2.0
_MAX_SUBJECTS, _MAX_TIMES = 64, 256


class Routine(Struct):
    # By subject: [first time, last time, greatest size] of each recent occasion.
    occasions: dict[str, list[list[float]]] = {}

    def covers(self, finding: Finding, now: float, gap: float, learn: bool) -> bool:
        """Was there an outlier like this at this time of day before?"""
        if math.isnan(now):
            return False
        reason, size = finding.reasons[0], 1.0
        subject = f"{finding.subject} {reason.field}"
        if isinstance(reason.value, float) and isinstance(reason.expected, float):
            size = abs(reason.value - reason.expected)
            subject += f" {reason.value > reason.expected}"
        leeway = max(_LEEWAY, _LEEWAY_GAPS * gap, finding.period)
        occasions = [one for one in self.occasions.get(subject, []) if now - one[1] < _MEMORY]
        days = set()
        for first, last, greatest in occasions:
            ago = round((now - (first + last) / 2) / DAY)
            if ago and first - leeway <= now - ago * DAY <= last + leeway:
                days |= {ago} if size <= _SIZE * greatest else set()
        if learn:
            self._remember(subject, occasions, now, size)
        # A fault may well come two nights running, so only the third is routine.
        steady = any({step, 2 * step} <= days for step in (1, 7))
        return leeway < DAY / 8 and (steady or len(days) >= _HABIT)

    def _remember(
        self, subject: str, occasions: list[list[float]], now: float, size: float
    ) -> None:
        if occasions and now - occasions[-1][0] < _LEEWAY:
            first, _, greatest = occasions[-1]
            occasions[-1] = [first, now, max(greatest, size)]
        else:
            occasions.append([now, now, size])
        self.occasions.pop(subject, None)
        self.occasions[subject] = occasions[-_MAX_TIMES:]
        if len(self.occasions) > _MAX_SUBJECTS:
            del self.occasions[next(iter(self.occasions))]

    def size(self) -> int:
        return 200 * sum(map(len, self.occasions.values()))
