"""A sink that posts from threads of its own, and tries again until it is done."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Sequence
from itertools import takewhile
from typing import Self

from streamod.errors import StreamodError
from streamod.outcome import Incident, Outcome
from streamod.settings.service import Service
from streamod.state.position import Partition
from streamod_adapters.http.client import Client, RequestFailed
from streamod_adapters.posting.retries import Fault, Retries, explain, fault_of
from streamod_adapters.posting.text import one_line

log = logging.getLogger("streamod")

# With this many incidents undelivered, the daemon stops reading.
QUEUE_LIMIT = 1000
TICK = 0.5


class _Withdrawn(Exception):
    """What was about to be posted may no longer be ours to say."""


class PostingSink(ABC):
    """One thread serves each endpoint. An `endpoint` is a place in the list of clients.

    Subclasses keep the queue. Their `_enqueue`, `_due`, `_give_up` and `_discard` run under
    `self._changed`.
    """

    def __init__(self, name: str, clients: Sequence[Client], settings: Service) -> None:
        self.name = name
        self._settings = settings
        self.delivered = 0
        self.dropped = 0
        # Requests that failed, by endpoint.
        self.failures = [0] * len(clients)
        self._clients = clients
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._allowed: Callable[[], bool] = lambda: True
        # Endpoints that took their batch before the last discard.
        self._stale: set[int] = set()
        self._crash: Exception | None = None
        for endpoint in range(len(clients)):
            threading.Thread(target=self._run, args=(endpoint,), name=name, daemon=True).start()

    @property
    @abstractmethod
    def queued(self) -> int:
        """Openings and closings that were taken and are not yet delivered."""

    @abstractmethod
    def _enqueue(self, incident: Incident, partition: Partition) -> None: ...

    @abstractmethod
    def _discard(self, partitions: Collection[Partition]) -> None: ...

    @abstractmethod
    def _due(self, endpoint: int, but: Container[str]) -> list[Incident]:
        """What the next request should carry, `but` no incident with these ids. It stays queued."""

    @abstractmethod
    def _deliver(self, endpoint: int, incidents: list[Incident]) -> None:
        """`_post` these and note that they arrived, or raise RequestFailed."""

    @abstractmethod
    def _give_up(self, endpoint: int, incident: Incident) -> bool:
        """Stop offering an incident to an endpoint. True if it will now never be delivered."""

    def _take_as_repeat(self, incidents: list[Incident]) -> bool:
        """Note these as delivered, if a lasting 409 means that to this kind of server."""
        return False

    def send(self, outcome: Outcome) -> None:
        if outcome.incidents:
            with self._changed:
                for incident in outcome.incidents:
                    self._enqueue(incident, outcome.partition)
                self._changed.notify_all()

    def follow(self, other: Self) -> None:
        """Take the addresses and settings of a sink with as many endpoints. The queue stays."""
        with self._changed:
            self._clients, self._settings = other._clients, other._settings
            self._changed.notify_all()

    def send_only_while(self, allowed: Callable[[], bool]) -> None:
        self._allowed = allowed

    def discard(self, partitions: Collection[Partition]) -> None:
        with self._changed:
            self._discard(partitions)
            self._stale = set(range(len(self._clients)))

    def full(self) -> bool:
        self._raise_crash()
        return self.queued >= QUEUE_LIMIT

    def confirm(self, timeout: float) -> bool:
        self._raise_crash()
        with self._changed:
            return self._changed.wait_for(lambda: not self.queued or self._closed.is_set(), timeout)

    def close(self) -> None:
        self._closed.set()

    def raise_if_dropped(self) -> None:
        if self.dropped:
            raise StreamodError(f"{self.name} refused {self.dropped:,} of the messages sent to it")

    def _post(self, endpoint: int, path: str, body: bytes) -> None:
        if not self._allowed() or endpoint in self._stale:
            raise _Withdrawn
        self._clients[endpoint].post(path, body, read=False)

    def _raise_crash(self) -> None:
        if self._crash:
            raise self._crash

    def _run(self, endpoint: int) -> None:
        try:
            self._serve(endpoint)
        except Exception as error:  # a dead thread would leave the daemon waiting for ever
            self._crash = error

    def _serve(self, endpoint: int) -> None:
        many = len(self._clients) > 1
        retries = Retries(f"{self.name} {endpoint + 1}" if many else self.name)
        singly = 0
        while not self._closed.is_set():
            if not (batch := self._next_batch(endpoint, retries)[: 1 if singly else None]):
                continue
            pause: float | None = 0.0
            try:
                self._deliver(endpoint, batch)
            except _Withdrawn:
                continue
            except RequestFailed as failure:
                if self._closed.is_set():
                    return
                self.failures[endpoint] += 1
                if fault_of(failure) is Fault.MESSAGE and len(batch) > 1:
                    singly = len(batch) + 1  # one bad incident must not take the others with it
                elif not (retries.is_repeat(failure) and self._take_as_repeat(batch)):
                    pause = retries.pause_after(failure, batch[0].id)
                    if pause is None:
                        self._drop(endpoint, batch, failure)
            else:
                retries.succeeded(batch[0].id)
            singly = max(singly - 1, 0)
            with self._changed:
                self._changed.notify_all()
            self._closed.wait(pause or 0)

    def _next_batch(self, endpoint: int, retries: Retries) -> list[Incident]:
        """If there is none, this waits a little."""
        with self._changed:
            self._stale.discard(endpoint)
            if not self._allowed():
                self._changed.wait(TICK / 10)
                return []
            waiting = retries.waiting()
            batch = self._due(endpoint, waiting)
            if not batch and not retries.start_over(waiting):
                self._changed.wait(TICK)
        return list(takewhile(lambda one: not retries.goes_alone(one.id), batch)) or batch[:1]

    def _drop(self, endpoint: int, batch: list[Incident], failure: RequestFailed) -> None:
        with self._changed:
            for incident in batch:
                if self._give_up(endpoint, incident):
                    self.dropped += 1
                    log.error(
                        "%s will not get incident %s (%s), as %s. The incident: %s",
                        *(self.name, incident.id, incident.status, explain(failure)),
                        one_line(incident.summary, 500),
                    )
