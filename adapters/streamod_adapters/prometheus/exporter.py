"""A sink that counts what it is sent, and serves the counts with the daemon's status."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric

from streamod.daemon.loop import Daemon
from streamod.daemon.ports import Status
from streamod.outcome import Incident, Outcome
from streamod_adapters.posting.sink import PostingSink
from streamod_adapters.prometheus import families
from streamod_adapters.prometheus.questions import Questions
from streamod_adapters.prometheus.series import ByStream, LatestBands, of_series
from streamod_adapters.prometheus.server import Server
from streamod_adapters.prometheus.tally import Tally

# Longer than compiling or judging the largest batch should ever take.
STUCK_SECONDS = 600.0


class Exporter:
    """Serves from the moment that it is made. Call `watch` once there is a daemon."""

    def __init__(self, address: tuple[str, int], sinks: Sequence[PostingSink] = ()) -> None:
        self.status: Callable[[], Status] = Status
        self._bands: Callable[[], ByStream] = dict
        self._sinks = sinks
        self._tally = Tally()
        self._lock = threading.Lock()
        # The last turn that a probe saw, and when by a clock that cannot jump.
        self._turn: tuple[float | None, float] = (None, time.monotonic())
        registry = CollectorRegistry(auto_describe=True)
        registry.register(self)
        ProcessCollector(registry=registry)
        probes = {"/healthz": self._why_not_alive, "/readyz": self._why_not_ready}
        self._server = Server(*address, registry, probes)
        self.url = self._server.url
        logging.getLogger("streamod").info("serving metrics at %s/metrics", self.url)

    def watch(self, daemon: Daemon) -> None:
        self.status = lambda: daemon.status
        self._bands = LatestBands(daemon).get
        self._server.questions = Questions(daemon)

    def send(self, outcome: Outcome) -> None:
        with self._lock:
            self._tally.add(outcome, time.monotonic(), time.time())

    def adopt(self, incidents: list[Incident]) -> None:
        with self._lock:
            for incident in incidents:
                self._tally.open(incident, time.time())

    def release(self, incidents: list[Incident]) -> None:
        with self._lock:
            for incident in incidents:
                self._tally.forget(incident)

    def full(self) -> bool:
        return False

    def confirm(self, timeout: float) -> bool:
        return True

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            counted = list(families.of_outcomes(self._tally, time.monotonic()))
        yield from counted
        yield from families.of_status(self.status())
        yield from families.of_sinks(self._sinks)
        yield from of_series(self._bands())

    def _why_not_alive(self) -> str | None:
        """The loop goes on turning while it waits for a sink, so only a hang fails this."""
        turn, now = self.status().last_turn, time.monotonic()
        if turn != self._turn[0]:
            self._turn = (turn, now)
        still = now - self._turn[1]
        return f"the main loop has not turned for {still:.0f} s" if still > STUCK_SECONDS else None

    def _why_not_ready(self) -> str | None:
        return None if self.status().ready else "the source is not attached, or state is loading"
