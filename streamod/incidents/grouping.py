"""Outliers that belong together open one incident, which resolves when they stop."""

import hashlib
import math
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from msgspec import Struct

from streamod.arrays import Floats
from streamod.incidents.wording import summarize
from streamod.outcome import Incident, Outcome, Outlier
from streamod.settings.detection import Detection

# An incident resolves after this long without an outlier: some of its key's usual gaps, but long
# enough that a fast stream does not flap. Without a clock, it is counted in the key's records.
CALM_GAPS, CALM_SECONDS, CALM_RECORDS = 24, 300.0, 100
# The calm also ends after this many of the key's records, in case the clock has stopped.
_STOPPED_CLOCK = 1_000_000
# Outliers on other subjects in this first part of the calm are taken for the same fault.
_SAME_FAULT = 0.5
# An outlier that scores this many times an incident's worst is news in its own right.
_ESCALATION = 4.0
_MAX_OPEN_PER_KEY = 8
_MAX_SUBJECTS = 64
# An incident that comes back within this many calms, and no stronger, is flapping. From its third
# coming on, its calm is multiplied each time, up to a day, so that it becomes one long incident.
_FLAP_CALMS, _FLAP_FACTOR, _MAX_FLAPS, _LONGEST_CALM = 24, 4, 4, 86_400.0
_MAX_REMEMBERED = 1024


class Sighting(NamedTuple):
    """An outlier with what grouping needs to know about it."""

    # The record at which it was judged: its own, or the one that ended the warm-up.
    raised_at: int
    outlier: Outlier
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


class Recent(NamedTuple):
    """The last incident on one subject of one key."""

    flaps: int
    score: float
    forgotten_at: float


class Incidents(Struct):
    """The open incidents of all keys."""

    open: list[Open] = []
    recent: dict[tuple[str | None, str], Recent] = {}

    def advance(
        self,
        sightings: list[Sighting],
        first_seq: int,
        clock: Floats,
        settings: Detection,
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
            if opened := _place(sighting, now, incidents, self.recent, settings):
                changes.append((opened.opening, opened.muted))
        last = first_seq + len(clock) - 1
        self.open = [kept for incidents in by_key.values() for kept in still_open(incidents, last)]
        self.open.sort(key=lambda incident: incident.opening.seq)
        changes.sort(key=lambda change: _order(change[0]))
        for event, muted in changes:
            (outcome.muted if muted else outcome.incidents).append(event)


def _order(event: Incident) -> tuple[int, bool, str]:
    return event.seq, event.status == "firing", event.id if event.status == "resolved" else ""


def _place(
    sighting: Sighting,
    now: float,
    incidents: list[Open],
    recent: dict[tuple[str | None, str], Recent],
    settings: Detection,
) -> Open | None:
    """Add the outlier to one of its key's incidents. Returns that incident if it is new."""
    outlier, timed = sighting.outlier, not math.isnan(now)
    if timed:
        calm = max(CALM_SECONDS, CALM_GAPS * float(sighting.gap), 2.5 * sighting.period)
    else:
        now, calm = sighting.raised_at, max(CALM_RECORDS * sighting.stride, 2.5 * sighting.period)
    muted, subject = _is_muted(outlier, settings), (outlier.key, sighting.subjects[0])
    # A muted incident must not swallow an outlier that is not muted.
    peers = [incident for incident in incidents if incident.muted == muted]
    related = [
        incident
        for incident in peers
        if sighting.subjects[0] in incident.subjects
        or now - incident.opened_at <= _SAME_FAULT * calm
    ]
    home = max(related, key=lambda incident: incident.worst.score, default=None)
    if home and outlier.score > _ESCALATION * home.worst.score:
        home = None
    if not home and len(peers) >= _MAX_OPEN_PER_KEY:
        home = peers[-1] if outlier.score <= _ESCALATION * peers[-1].worst.score else None
    opened = None
    if not home:
        home = opened = Open(opening(outlier, sighting.raised_at), outlier, muted, [], now)
        incidents.append(home)
        last = recent.get(subject)
        if last and now < last.forgotten_at and outlier.score < 2 * last.score:
            home.flaps = min(last.flaps + 1, _MAX_FLAPS)
    home.count += 1
    if outlier.score > home.worst.score:
        home.worst = outlier
    home.subjects = list(dict.fromkeys(home.subjects + sighting.subjects))[-_MAX_SUBJECTS:]
    plain_calm, calm = calm, calm * _FLAP_FACTOR ** max(home.flaps - 1, 0)
    calm = min(calm, max(plain_calm, _LONGEST_CALM)) if timed else calm
    recent.pop(subject, None)
    recent[subject] = Recent(home.flaps, home.worst.score, now + calm + _FLAP_CALMS * plain_calm)
    if len(recent) > _MAX_REMEMBERED:
        del recent[next(iter(recent))]
    records = _STOPPED_CLOCK * sighting.stride if timed else calm
    home.end_seq = sighting.raised_at + math.ceil(records)
    if timed:
        home.end_time = now + calm if home.end_time == math.inf else max(home.end_time, now + calm)
    return opened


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
    fields = {name: getattr(outlier, name) for name in Outlier.__struct_fields__} | {"seq": seq}
    return Incident(**fields, status=status, id=id, count=count, summary=summarize(outlier))


def _event(incident: Open, status: Literal["firing", "resolved"], seq: int) -> Incident:
    return as_incident(incident.worst, status, incident.opening.id, seq, incident.count)


def _is_muted(outlier: Outlier, settings: Detection) -> bool:
    def muted(target: str, text: str | None) -> bool:
        return text is not None and any(
            fnmatchcase(text, f"*{pattern}*" if target == "message" else pattern)
            for its_target, pattern in settings.mute_rules
            if its_target == target
        )

    return bool(settings.mute) and (
        muted("key", outlier.key)
        or muted("message", outlier.record)
        # A muted field must not hide another field that is wrong in the same record.
        or all(
            muted("field", reason.field) or muted("field", reason.field.partition("=")[0])
            for reason in outlier.reasons
        )
    )
