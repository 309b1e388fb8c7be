"""A sink that posts from threads of its own, and tries again until it is done."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from streamod.errors import StreamodError
from streamod.outcome import Incident, Outcome
from streamod_adapters.posting.endpoint import Endpoint, Fault, RequestFailed
from streamod_adapters.posting.text import one_line

log = logging.getLogger("streamod")

# With this many incidents undelivered, the daemon stops reading.
QUEUE_LIMIT = 1000
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 15.0
LONGEST_RETRY_AFTER = 3600.0
# A 401 or a 404 may be a deployment under way. After this many seconds it is taken as final.
PATIENCE = 300.0
# How often a lasting failure is logged again.
REMINDER = 300.0
TICK = 0.5


class PostingSink(ABC):
    """One thread serves each endpoint, which is known by its place in the list: its lane.

    Subclasses keep the queue. Their `_enqueue`, `_due` and `_give_up` run under `self._changed`.
    """

    def __init__(self, name: str, endpoints: Sequence[Endpoint]) -> None:
        self.name = name
        self.delivered = 0
        self.dropped = 0
        # Requests that failed, by lane.
        self.failures = [0] * len(endpoints)
        self._endpoints = endpoints
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._crash: Exception | None = None
        for lane in range(len(endpoints)):
            threading.Thread(target=self._run, args=(lane,), name=name, daemon=True).start()

    @property
    @abstractmethod
    def queued(self) -> int:
        """Openings and closings that were taken and are not yet delivered."""

    @abstractmethod
    def _enqueue(self, incident: Incident) -> None: ...

    @abstractmethod
    def _due(self, lane: int) -> list[Incident]:
        """What the next request should carry. It stays queued."""

    @abstractmethod
    def _deliver(self, lane: int, incidents: list[Incident]) -> None:
        """Post these and note that they arrived, or raise RequestFailed."""

    @abstractmethod
    def _give_up(self, lane: int, incident: Incident) -> bool:
        """Stop offering an incident to a lane. True if it will now never be delivered."""

    def send(self, outcome: Outcome) -> None:
        if outcome.incidents:
            with self._changed:
                for incident in outcome.incidents:
                    self._enqueue(incident)
                self._changed.notify_all()

    def full(self) -> bool:
        self._raise_crash()
        return self.queued >= QUEUE_LIMIT

    def confirm(self, timeout: float) -> bool:
        self._raise_crash()
        with self._changed:
            return self._changed.wait_for(lambda: not self.queued, timeout)

    def close(self) -> None:
        self._closed.set()

    def raise_if_dropped(self) -> None:
        """For the end of a run, whose exit status must not hide an incident that nobody got."""
        if self.dropped:
            raise StreamodError(f"{self.name} refused {self.dropped:,} of the messages sent to it")

    def _raise_crash(self) -> None:
        if self._crash:
            raise self._crash

    def _run(self, lane: int) -> None:
        try:
            self._serve(lane)
        except Exception as error:  # a dead thread would leave the daemon waiting for ever
            self._crash = error

    def _serve(self, lane: int) -> None:
        many = len(self._endpoints) > 1
        trouble = _Trouble(f"{self.name} {lane + 1}" if many else self.name)
        singly = 0
        while not self._closed.is_set():
            with self._changed:
                if not (batch := self._due(lane)[: 1 if singly else None]):
                    self._changed.wait(TICK)
                    continue
            pause = 0.0
            try:
                self._deliver(lane, batch)
            except RequestFailed as failure:
                if self._closed.is_set():
                    return
                self.failures[lane] += 1
                if failure.fault is Fault.MESSAGE and len(batch) > 1:
                    singly = len(batch) + 1  # one bad incident must not take the others with it
                elif trouble.is_final(failure):
                    self._drop(lane, batch, failure)
                else:
                    pause = trouble.pause_after(failure)
            else:
                trouble.end()
            singly = max(singly - 1, 0)
            with self._changed:
                self._changed.notify_all()
            self._closed.wait(pause)

    def _drop(self, lane: int, batch: list[Incident], failure: RequestFailed) -> None:
        with self._changed:
            for incident in batch:
                if self._give_up(lane, incident):
                    self.dropped += 1
                    log.error(
                        "%s will not get incident %s (%s), as %s. The incident: %s",
                        *(self.name, incident.id, incident.status, failure),
                        one_line(incident.summary, 500),
                    )


class _Trouble:
    """One endpoint's run of failures: how long to wait, when to give up, what to log."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pause = 0.0
        self._refused_since: float | None = None
        self._logged: dict[str, float] = {}

    def is_final(self, failure: RequestFailed) -> bool:
        if failure.fault is not Fault.SETTINGS:
            self._refused_since = None
            return failure.fault is Fault.MESSAGE
        if self._refused_since is None:
            self._refused_since = time.monotonic()
        return time.monotonic() - self._refused_since >= PATIENCE

    def pause_after(self, failure: RequestFailed) -> float:
        now, cause = time.monotonic(), str(failure)
        if cause not in self._logged or now - self._logged[cause] >= REMINDER:
            self._logged[cause] = now
            limit = f" for {PATIENCE / 60:g} minutes" if failure.fault is Fault.SETTINGS else ""
            log.warning("cannot deliver to %s: %s. Trying again%s", self._name, cause, limit)
        self._pause = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
        return max(self._pause, min(failure.retry_after, LONGEST_RETRY_AFTER))

    def end(self) -> None:
        if self._logged:
            log.info("delivering to %s again", self._name)
        self._pause, self._refused_since, self._logged = 0.0, None, {}
