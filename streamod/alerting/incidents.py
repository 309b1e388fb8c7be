"""An open incident, and the events that tell of it."""

import hashlib
import heapq
import math

from msgspec import Struct, structs

from streamod.alerting.explanation import safe_key
from streamod.alerting.wording import summarize
from streamod.outcome import Incident, Outlier
from streamod.settings.detection import Detection

_LISTED_KEYS = 100
# An incident is critical from this score on, or on so many keys.
CRITICAL_SCORE, _CRITICAL_KEYS = 4.0, 10
# Incidents on one subject share a label if they begin in one span of this length. Faults often
# begin at round times, so the spans do not.
_SPAN, _SPAN_OFFSET = 1800, 433


class Member(Struct):
    """A subject on a key. Its incidents are open until it has been calm."""

    key: str | None
    subject: str
    end: float
    # It will have ended by becoming normal, not by recovering.
    persisting: bool = False


class Open(Struct, eq=False):
    """Times are by the stream's clock."""

    id: str
    fault: str
    muted: bool
    opened_at: float
    # The record that raised it. It is sent before the record or the time that is due.
    seq: int
    due_seq: int
    due_at: float
    # None until they have been put into words. The lead is the origin's first outlier.
    lead: Outlier | None = None
    worst: Outlier | None = None
    worst_score: float = 0.0
    # As it was sent. None while it waits for other keys to join.
    opening: Incident | None = None
    # When it is next looked at, and when a key last joined it.
    end: float = math.inf
    joined_at: float = 0.0
    count: int = 0
    critical: bool = False
    wide: bool = False
    members: list[Member] = []
    # For each key, when it joined and minus its score then. The lowest is the likeliest origin.
    keys: dict[str | None, tuple[float, float]] = {}

    def firing(self, settings: Detection) -> Incident:
        assert self.lead
        self.wide |= len(self.keys) > 1
        self.critical |= len(self.keys) >= _CRITICAL_KEYS
        return self._event(self.lead, self.seq, self.count if self.wide else 1, settings, None)

    def resolved(self, seq: int, settings: Detection) -> Incident:
        assert self.worst
        # A side effect that faded while the fault went on says nothing of how that ended.
        last = max(self.members, key=lambda member: member.end)
        persisting = last.persisting or self.members[0].persisting
        return self._event(self.worst, seq, self.count, settings, persisting)

    def _event(
        self, outlier: Outlier, seq: int, count: int, settings: Detection, persisting: bool | None
    ) -> Incident:
        named = [key for key in self.keys if key is not None]
        first = heapq.nsmallest(_LISTED_KEYS, named, key=lambda key: (self.keys[key], key))
        return Incident(
            **structs.asdict(structs.replace(outlier, seq=seq)),
            status="firing" if persisting is None else "resolved",
            id=self.id,
            count=count,
            summary=summarize(outlier, len(named), bool(persisting), late=outlier.seq < self.seq),
            severity="critical" if self.critical else "warning",
            fault=self.fault,
            keys=[safe_key(key, settings) or "" for key in first],
            key_count=len(named),
            wide=self.wide,
            outcome=None if persisting is None else "persisting" if persisting else "recovered",
        )


def name_of(*facts: object) -> str:
    """A replay gives the same."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def fault_of(subject: str, stamp: float) -> str:
    return name_of(subject, (stamp + _SPAN_OFFSET) // _SPAN)[:8]
