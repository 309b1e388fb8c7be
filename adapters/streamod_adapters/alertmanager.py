"""Incidents to Alertmanager's v2 API.

Alertmanager keeps a state, not a list of events. It forgets an alert at its `endsAt`, and tells
nobody of one that ended before its group was next due. So an open incident is sent again and
again, and a closed one is held firing until each route has had its turn.
"""

import json
import math
import re
import time
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple, Self

import msgspec

from streamod.alerting.wording import describe, distinct
from streamod.outcome import Incident
from streamod.settings.service import Service
from streamod.state.position import Partition
from streamod.words import shortened
from streamod_adapters.http.client import Client, RequestFailed
from streamod_adapters.posting.links import dashboard_link
from streamod_adapters.posting.retries import Fault, fault_of
from streamod_adapters.posting.sink import PostingSink
from streamod_adapters.posting.text import inert, one_line

RESEND = 60.0
# An open incident outlives its last sending by this much: the time that a restart may take.
LEASE = 900.0
# One very slow route should not keep every other route's alerts firing all day.
LONGEST_HOLD = 3600.0
BATCH = 200
# With this many closed incidents held, the daemon stops reading.
HELD_LIMIT = 20_000

_ROUTE_DEFAULTS = {"group_wait": "30s", "group_interval": "5m"}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


class _Config(msgspec.Struct):
    original: str


class _Status(msgspec.Struct):
    config: _Config


class _Survey(NamedTuple):
    """What a member last told of itself. Times in this module are time.monotonic()'s."""

    taken: float
    hold: float
    # Added to our time, this gives its clock, by which it judges `endsAt`.
    offset: float


@dataclass
class _Copy:
    """What one member has of an alert."""

    # The start of its unbroken run of acceptances. One that failed may have restarted, empty.
    since: float = math.inf
    due: float = -math.inf
    refused: bool = False


@dataclass
class _Alert:
    incident: Incident
    # Fixed at the opening: other labels would be another alert.
    labels: dict[str, str]
    copies: list[_Copy]
    opened: float = field(default_factory=time.monotonic)
    closed: float | None = None
    # When the first member took the resolution, or the last refused it.
    ended: float | None = None


class AlertmanagerSink(PostingSink):
    """Every member of a cluster gets every alert, and one acceptance is a delivery."""

    def __init__(self, settings: Service) -> None:
        self._alerts: dict[str, _Alert] = {}
        # The stream of each alert whose latest news no member has taken yet.
        self._unconfirmed: dict[str, Partition] = {}
        self._held: set[str] = set()
        urls = [
            re.sub(r"/api/v2(/alerts)?/?(?=\?|$)", "", url.strip()) for url in settings.alertmanager
        ]
        self._surveys = [_Survey(-math.inf, hold_for(""), 0.0)] * len(urls)
        headers, timeout = settings.alertmanager_headers, settings.sink_timeout
        members = [Client(url, headers=headers, timeout=timeout) for url in urls]
        super().__init__("alertmanager", members, settings)

    @property
    def queued(self) -> int:
        return len(self._unconfirmed)

    def full(self) -> bool:
        return super().full() or len(self._held) >= HELD_LIMIT

    def follow(self, other: Self) -> None:
        with self._changed:
            pairs = zip(self._settings.alertmanager, other._settings.alertmanager, strict=True)
            moved = [endpoint for endpoint, (before, now) in enumerate(pairs) if before != now]
            super().follow(other)
            self._surveys = [survey._replace(taken=-math.inf) for survey in self._surveys]
            # A member at a new address has heard of nothing.
            for alert in self._alerts.values():
                for endpoint in moved:
                    alert.copies[endpoint] = _Copy()

    def adopt(self, incidents: list[Incident]) -> None:
        with self._changed:
            for incident in incidents:
                self._open(incident)
            self._changed.notify_all()

    def release(self, incidents: list[Incident]) -> None:
        with self._changed:
            for incident in incidents:
                self._forget(incident.id)

    def _enqueue(self, incident: Incident, partition: Partition) -> None:
        if incident.status == "firing":
            self._open(incident)
            self._unconfirmed[incident.id] = partition
            return
        alert, now = self._alerts.get(incident.id) or self._open(incident), time.monotonic()
        alert.incident, alert.closed = incident, now
        self._held.add(incident.id)
        releases = [self._release_time(alert, endpoint) for endpoint in range(len(alert.copies))]
        for copy, release in zip(alert.copies, releases, strict=True):
            copy.due = min(copy.due, release) if release < math.inf else now
        # A held resolution need not be waited for: should we stop first, the lease runs out.
        if not now < min(releases) < math.inf:
            self._unconfirmed[incident.id] = partition

    def _discard(self, partitions: Collection[Partition]) -> None:
        """An alert that is merely held stays: it is over, and its next owner may not know of it."""
        for name, partition in list(self._unconfirmed.items()):
            if partition in partitions:
                self._forget(name)

    def _open(self, incident: Incident) -> _Alert:
        self._held.discard(incident.id)
        labels = _labels(incident, self._settings.labels)
        alert = _Alert(incident, labels, [_Copy() for _ in self._clients])
        self._alerts[incident.id] = alert
        return alert

    def _forget(self, name: str) -> None:
        self._alerts.pop(name, None)
        self._unconfirmed.pop(name, None)
        self._held.discard(name)

    def _release_time(self, alert: _Alert, endpoint: int) -> float:
        """From when a member may be told that the incident is over."""
        if alert.closed is None:
            return math.inf
        return alert.ended or alert.copies[endpoint].since + self._surveys[endpoint].hold

    def _due(self, endpoint: int, but: Container[str]) -> list[Incident]:
        now = time.monotonic()
        # What a member that is down never heard the end of has run out there by now.
        for name, alert in list(self._alerts.items()):
            if alert.ended and now - alert.ended > LEASE:
                self._forget(name)
        due = (alert for alert in self._alerts.values() if alert.copies[endpoint].due <= now)
        return list(
            islice((alert.incident for alert in due if alert.incident.id not in but), BATCH)
        )

    def _deliver(self, endpoint: int, incidents: list[Incident]) -> None:
        try:
            self._survey(endpoint)
            with self._changed:
                now = time.monotonic()
                alerts = [self._alerts[item.id] for item in incidents if item.id in self._alerts]
                endings = [now >= self._release_time(alert, endpoint) for alert in alerts]
                body = [self._body(alert, endpoint, now) for alert in alerts]
            self._post(endpoint, "/api/v2/alerts", json.dumps(body).encode())
        except RequestFailed as failure:
            if fault_of(failure) is not Fault.MESSAGE:
                self._restart_holds(endpoint)
            raise
        with self._changed:
            for alert, ending in zip(alerts, endings, strict=True):
                if self._alerts.get(alert.incident.id) is alert:
                    self._accept(alert, endpoint, ending)

    def _restart_holds(self, endpoint: int) -> None:
        with self._changed:
            now = time.monotonic()
            for alert in self._alerts.values():
                if alert.copies[endpoint].due <= now:
                    alert.copies[endpoint].since = math.inf

    def _accept(self, alert: _Alert, endpoint: int, ending: bool) -> None:
        now, name, copy = time.monotonic(), alert.incident.id, alert.copies[endpoint]
        copy.since, copy.refused = min(copy.since, now), False
        copy.due = math.inf if ending else min(now + RESEND, self._release_time(alert, endpoint))
        if name in self._unconfirmed and copy.due > now:
            del self._unconfirmed[name]
            self.delivered += 1
        if ending:
            self._end(alert)

    def _give_up(self, endpoint: int, incident: Incident) -> bool:
        if not (alert := self._alerts.get(incident.id)):
            return False
        copy = alert.copies[endpoint]
        copy.refused, copy.due = True, time.monotonic() + RESEND
        if not all(copy.refused for copy in alert.copies):
            return False
        lost = incident.id in self._unconfirmed
        self._unconfirmed.pop(incident.id, None)
        if alert.closed is not None:
            self._forget(incident.id)
        return lost

    def _end(self, alert: _Alert) -> None:
        alert.ended = alert.ended or time.monotonic()
        self._held.discard(alert.incident.id)
        if all(copy.due == math.inf for copy in alert.copies):
            self._forget(alert.incident.id)

    def _survey(self, endpoint: int) -> None:
        if time.monotonic() - self._surveys[endpoint].taken < RESEND:
            return
        try:
            response = self._clients[endpoint].get("/api/v2/status")
        except RequestFailed as failure:
            if failure.response is None:
                raise
            response = failure.response
        clock, now = response.date() or time.time(), time.monotonic()
        try:
            config = msgspec.json.decode(response.body, type=_Status).config.original
        except (msgspec.DecodeError, UnicodeError):
            config = ""  # some compatible servers and proxies offer no status
        hold = self._settings.alertmanager_hold
        self._surveys[endpoint] = _Survey(
            now, hold_for(config) if hold is None else hold, clock - now
        )

    def _body(self, alert: _Alert, endpoint: int, now: float) -> dict[str, object]:
        survey, release = self._surveys[endpoint], self._release_time(alert, endpoint)
        if alert.closed is None:
            ends = now + max(LEASE, survey.hold)
        elif now >= release:
            ends = alert.closed
        else:
            # The clock was read in whole seconds, so it may be up to one behind.
            ends = min(release, now + survey.hold) + 1
        link = dashboard_link(self._settings.grafana, alert.incident)
        return {
            "labels": alert.labels,
            "annotations": _annotations(alert.incident, link),
            **({"generatorURL": link} if link else {}),
            "startsAt": datetime.fromtimestamp(alert.opened + survey.offset, UTC).isoformat(),
            "endsAt": datetime.fromtimestamp(ends + survey.offset, UTC).isoformat(),
        }


def hold_for(config: str) -> float:
    """Seconds after which every route of a configuration has looked at a new alert.

    >>> hold_for("")
    332.0
    >>> hold_for("route:\\n  group_interval: 10s\\n  routes:\\n  - group_wait: 1m40s\\n")
    112.0
    """
    durations = re.findall(r"^[ -]+group_(?:wait|interval): (\w+)$", config, re.MULTILINE)
    durations += [text for name, text in _ROUTE_DEFAULTS.items() if f"\n  {name}: " not in config]
    longest = max(
        sum(float(count) * _UNITS[unit] for count, unit in re.findall(r"(\d+)(ms|[smhdwy])", text))
        for text in durations
    )
    return min(longest + longest / 10 + 2, LONGEST_HOLD)


def _labels(incident: Incident, extra: dict[str, str]) -> dict[str, str]:
    own = {
        "incident": incident.id,
        "fault": incident.fault,
        # A silence on one key must not cover the others.
        "key": None if incident.wide else incident.key,
        "field": incident.reasons[0].field,
        "topic": incident.topic,
        "partition": incident.partition,
    }
    return {"alertname": "StreamodIncident", "severity": incident.severity, **extra} | {
        name: one_line(str(value), 200) for name, value in own.items() if value not in (None, "")
    }


def _annotations(incident: Incident, link: str | None) -> dict[str, str]:
    reasons = (one_line(describe(reason), 300) for reason in distinct(incident.reasons)[:5])
    annotations = {
        "summary": one_line(incident.summary, 500),
        "description": "\n".join(reasons),
        "record": inert(shortened(incident.record, 1900), 2000),
        "score": f"{incident.score:.3g}",
        "count": incident.count,
        "seq": incident.seq,
        "time": incident.time,
        "offset": incident.offset,
        "file": incident.file and one_line(f"{incident.file}:{incident.line}", 300),
        "before": inert("\n".join(incident.before), 1000),
        "keys": one_line(", ".join(incident.keys), 1000),
        "key_count": incident.key_count or None,
        "outcome": incident.outcome,
        "dashboard": link,
    }
    return {name: str(value) for name, value in annotations.items() if value not in (None, "")}
