"""Incidents, each followed from its first outlier to its end, and ranked."""

import math
from dataclasses import dataclass, field
from typing import Literal

from streamod.outcome import Incident, Outlier
from streamod.report.labels import UNKNOWN
from streamod.report.times import Moment

_MOST_KEYS = 10_000


@dataclass(eq=False)
class Case:
    """One incident, with what the report has seen of it so far."""

    id: str
    opening: Outlier
    worst: Outlier
    # The worst outlier's key as the input has it. The outlier's own may have a secret hidden.
    key: str | None
    first: Moment
    peak: Moment
    last: Moment
    count: int = 0
    # The latest time among its outliers, which need not be the last one's.
    until: float = -math.inf
    muted: bool = False
    critical: bool = False
    # None while it is open.
    outcome: Literal["recovered", "persisting"] | None = None
    # Each key as it is shown, in the order in which they joined, and as the input has it.
    keys: dict[str | None, str | None] = field(default_factory=dict)
    key_count: int = 0
    # The highest label among its outliers.
    label: int = UNKNOWN

    @property
    def is_absence(self) -> bool:
        """It is about a key that has gone, so no outlier shows how long it lasts."""
        return not self.count and not self.opening.record

    @property
    def seconds(self) -> float:
        """How long its fault lasted. A silence began before it was noticed."""
        lead = self.opening.reasons[0]
        silent = lead.kind in ("silence", "overdue") and isinstance(lead.value, float)
        before = float(lead.value or 0) if silent else 0.0
        return before + (self.until - self.first.clock if self.until > self.first.clock else 0.0)

    @property
    def rank(self) -> tuple[bool, float, float, int]:
        """The lowest is the worst. The score's part is capped, so a long fault beats a blip."""
        size = (1 + min(math.log10(max(self.worst.score, 1)), 2)) * (1.5 if self.critical else 1)
        length = 1 + math.log2(max(self.count, 1)) / 2 + math.log2(1 + self.seconds / 300)
        return self.muted, -size * length, -self.worst.score, self.first.seq

    def add(self, outlier: Outlier, key: str | None, now: Moment) -> None:
        self.count += 1
        self.reach(now)
        self._join(outlier.key, key)
        if outlier.score > self.worst.score:
            self.worst, self.key, self.peak = outlier, key, now

    def reach(self, now: Moment) -> None:
        self.last, self.until = now, max(self.until, now.clock)

    def hear(self, event: Incident, muted: bool) -> None:
        self.muted, self.outcome = muted, event.outcome
        self.critical = event.severity == "critical"
        self.key_count = max(self.key_count, event.key_count)
        keys: list[str | None] = [*event.keys] or [event.key]
        for key in keys:
            self._join(key, self.keys.get(key, key))

    def _join(self, shown: str | None, key: str | None) -> None:
        if len(self.keys) < _MOST_KEYS:
            self.keys[shown] = key
            self.key_count = max(self.key_count, len(self.keys) - (None in self.keys))
