"""Outliers that belong together open one incident, which resolves when they stop."""

import hashlib
import math
from typing import Literal, NamedTuple

from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.incidents.flapping import Flapping
from streamod.incidents.muting import is_due_to
from streamod.incidents.wording import summarize
from streamod.outcome import Incident, Outcome, Outlier

# An incident resolves after this long without an outlier: some of its key's usual gaps, but long
# enough that a fast stream does not flap. Without a clock, it is counted in the key's records.
CALM_GAPS, CALM_SECONDS, CALM_RECORDS = 24, 300.0, 100
# The calm also ends after this many of the key's records, in case the clock has stopped.
_STOPPED_CLOCK = 1_000_000
# Outliers on other subjects this soon after an opening are taken for the same fault.
_MOMENT_SECONDS, _MOMENT_GAPS = 30.0, 12
# An outlier that scores this many times an incident's worst is news in its own right: on one
# of its subjects, and on another.
_ESCALATION, _RIVAL = 4.0, 2.0
_MAX_OPEN_PER_KEY = 8
_MAX_SUBJECTS = 64


class Sighting(NamedTuple):
    """An outlier with what grouping needs to know about it."""

    # The record at which it was judged: its own, or the one that ended the warm-up.
    raised_at: int
    outlier: Outlier
    muted: bool
    # The first is what it is mainly about.
    subjects: list[str]
    # The event seconds and the records of all keys that go by between two of its key's records.
    gap: float
    stride: float
    period: float


class Open(Struct):
    opening: Incident
    worst: Outlier
    muted: bool
    subjects: list[str]
    # Where the stream was at its opening; later outliers on other subjects are measured from it.
    opened_at: float
    # How many incidents on its subject came just before it.
    flaps: int = 0
    count: int = 0
    end_seq: int = 0
    end_time: float = math.inf


class Incidents(Struct):
    """The open incidents of all keys."""

    open: list[Open] = []
    flapping: Flapping = field(default_factory=Flapping)

    def advance(
        self,
        sightings: list[Sighting],
        first_seq: int,
        clock: Floats,
        outcome: Outcome,
    ) -> None:
        """Follow the records from `first_seq` on. `clock` is the whole stream's, for each."""
        if not sightings and not self.open:
            return
        by_key: dict[str | None, list[Open]] = {}
        for incident in self.open:
            by_key.setdefault(incident.opening.key, []).append(incident)
        changes: list[tuple[Incident, bool]] = []
        timed = not math.isnan(clock[-1])
        ticks = clock.copy()
        ticks[ticks != ticks] = -math.inf

        def still_open(incidents: list[Open], seq: int) -> list[Open]:
            kept = []
            for incident in incidents:
                end = incident.end_seq
                if timed:
                    end = min(end, first_seq + int(ticks.searchsorted(incident.end_time)))
                if end <= seq:
                    changes.append((_event(incident, "resolved", end), incident.muted))
                else:
                    kept.append(incident)
            return kept

        for sighting in sightings:
            key, now = sighting.outlier.key, float(clock[sighting.raised_at - first_seq])
            by_key[key] = incidents = still_open(by_key.get(key, []), sighting.raised_at)
            home = _place(sighting, now, incidents, self.flapping)
            outcome.homes.append(home.opening.id)
            if home.count == 1:
                changes.append((home.opening, home.muted))
        last = first_seq + len(clock) - 1
        self.open = [kept for incidents in by_key.values() for kept in still_open(incidents, last)]
        self.open.sort(key=lambda incident: incident.opening.seq)
        changes.sort(key=lambda change: _order(change[0]))
        for event, muted in changes:
            (outcome.muted if muted else outcome.incidents).append(event)


def _order(event: Incident) -> tuple[int, bool, str]:
    return event.seq, event.status == "firing", event.id if event.status == "resolved" else ""


def _place(sighting: Sighting, now: float, incidents: list[Open], flapping: Flapping) -> Open:
    """Add the outlier to one of its key's incidents, or to a new one, and return that."""
    outlier, subject, timed = sighting.outlier, sighting.subjects[0], not math.isnan(now)
    if timed:
        calm = max(CALM_SECONDS, CALM_GAPS * sighting.gap, 2.5 * sighting.period)
        moment = max(_MOMENT_SECONDS, _MOMENT_GAPS * sighting.gap, 1.5 * sighting.period)
    else:
        now, calm = sighting.raised_at, max(CALM_RECORDS * sighting.stride, 2.5 * sighting.period)
        moment = calm / 2
    # A muted incident must not swallow an outlier that is not muted.
    muted = sighting.muted or is_due_to(outlier, [one.worst for one in incidents if one.muted])
    home = _home(sighting, [one for one in incidents if one.muted == muted], now - moment)
    if not home:
        flaps = flapping.count(outlier, subject, now)
        home = Open(opening(outlier, sighting.raised_at), outlier, muted, [], now, flaps)
        incidents.append(home)
    home.count += 1
    if outlier.score > home.worst.score:
        home.worst = outlier
    home.subjects = list(dict.fromkeys(home.subjects + sighting.subjects))[-_MAX_SUBJECTS:]
    calm = flapping.stretch(outlier, subject, home.flaps, now, calm, timed)
    home.end_seq = sighting.raised_at + math.ceil(
        _STOPPED_CLOCK * sighting.stride if timed else calm
    )
    if timed:
        home.end_time = now + calm if home.end_time == math.inf else max(home.end_time, now + calm)
    return home


def _home(sighting: Sighting, incidents: list[Open], just_before: float) -> Open | None:
    """The incident that an outlier belongs to, or None if it is news."""
    score, subject = sighting.outlier.score, sighting.subjects[0]
    homes = [
        incident
        for incident in incidents
        if (subject in incident.subjects and score <= _ESCALATION * incident.worst.score)
        or (incident.opened_at >= just_before and score <= _RIVAL * incident.worst.score)
    ]
    if not homes and len(incidents) >= _MAX_OPEN_PER_KEY:
        homes = [incident for incident in incidents if score <= _ESCALATION * incident.worst.score]
    return max(homes, key=lambda incident: incident.worst.score, default=None)


def opening(outlier: Outlier, seq: int) -> Incident:
    """The firing event of an incident that this outlier opens. A replay gives the same id."""
    reason = outlier.reasons[0]
    place = outlier.topic, outlier.partition, outlier.key, outlier.seq
    identity = ascii((*place, outlier.record, reason.kind, reason.field))
    incident_id = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return as_incident(outlier, "firing", incident_id, seq, 1)


def as_incident(
    outlier: Outlier, status: Literal["firing", "resolved"], id: str, seq: int, count: int
) -> Incident:
    fields = {name: getattr(outlier, name) for name in Outlier.__struct_fields__}
    fields["seq"] = seq
    return Incident(**fields, status=status, id=id, count=count, summary=summarize(outlier))


def _event(incident: Open, status: Literal["firing", "resolved"], seq: int) -> Incident:
    return as_incident(incident.worst, status, incident.opening.id, seq, incident.count)
