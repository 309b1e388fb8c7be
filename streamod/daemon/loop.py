"""Poll the source, feed the pipelines, deliver what they say, checkpoint."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from streamod.bands import Bands, bands
from streamod.daemon.checkpoints import Checkpoints
from streamod.daemon.delivery import Delivery
from streamod.daemon.errands import Errands
from streamod.daemon.health import combine
from streamod.daemon.ports import (
    Assigned,
    Event,
    Exhausted,
    Messages,
    Quiet,
    Revoked,
    Sink,
    Source,
    Status,
    Store,
)
from streamod.daemon.stream import Stream
from streamod.errors import StreamodError
from streamod.outcome import Health, Incident, KeyFacts, Outcome
from streamod.settings import Settings
from streamod.state.folder import FolderStore
from streamod.state.position import Partition, name_of
from streamod.state.snapshot import Snapshot

log = logging.getLogger("streamod")

# The longest wait in a turn, and so the time that it takes to notice a stop.
_TURN_SECONDS = 0.1
_SHORT_WAIT = 0.005
_HEALTH_SECONDS = 0.25
# Within the 30 s that Kubernetes allows between SIGTERM and SIGKILL.
STOP_SECONDS = 20.0
# The rest of the group waits while a partition is handed over.
_HAND_OVER_SECONDS = 5.0


class Daemon:
    """Runs once, and closes the source, the sinks and the store when it ends.

    Without a `store`, state is kept in the folder that `settings.state` names, if any. While it
    runs, other threads use only `status`, `settings`, `stop` and `errands`.
    """

    def __init__(
        self, settings: Settings, source: Source, sinks: Sequence[Sink], store: Store | None = None
    ) -> None:
        self.status = Status()
        # Only the daemon's thread may touch a pipeline or a sink, so others leave it errands.
        self.errands = Errands()
        self.settings, self._source, self._store = settings, source, store
        self.delivery = Delivery(source, sinks)
        self._sinks = self.delivery.sinks
        self._checkpoints: Checkpoints | None = None
        self._assigned: dict[Partition, Assigned] = {}
        self._streams: dict[Partition, Stream] = {}
        self._backed_up: list[Sink] = []
        self._exhausted = False
        self._stop_by = float("inf")
        self._last_record: float | None = None
        self._departed = Health()
        self._health_due = 0.0

    def stop(self) -> None:
        """Ask `run` to deliver, save and return. Safe in a signal handler or another thread."""
        self._stop_by = min(self._stop_by, time.monotonic() + STOP_SECONDS)

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._source.close)
            stack.callback(self.delivery.close)
            folder = self.settings.state
            if store := self._store or (FolderStore(folder) if folder else None):
                stack.callback(store.close)
                self._checkpoints = Checkpoints(self.settings, self._source, self._sinks, store)
                stack.callback(self._checkpoints.close)
            try:
                while not self._exhausted and self._stop_by == float("inf"):
                    self._turn()
                self._settle()
            except StreamodError:
                # Alerts raised before the failure still go out. State is left as it was.
                self._empty_outboxes(self._streams.values())
                self.stop()
                self._await_sinks()
                raise
            self._deliver_and_save()

    def retune(self, settings: Settings) -> None:
        """Go on under settings that differ only in those that leave what was learnt valid."""
        self.settings = settings
        for stream in self._streams.values():
            stream.pipeline.retune(settings)

    def firing(self) -> list[Incident]:
        return [one for stream in self._streams.values() for one in stream.firing()]

    def about(self, key: str | None) -> dict[Partition, KeyFacts]:
        """What each stream that holds the key knows of it."""
        known = {name: stream.pipeline.about(key) for name, stream in self._streams.items()}
        return {partition: facts for partition, facts in known.items() if facts}

    def bands(self) -> dict[Partition, Bands]:
        """Not of a stream that is still in the past."""
        most, streams = self.settings.metrics_series, self._streams.items()
        return {name: bands(one.pipeline, most) for name, one in streams if not one.history}

    def _turn(self) -> None:
        self.errands.run_waiting()
        checkpoints, timeout = self._checkpoints, _TURN_SECONDS
        if checkpoints and checkpoints.loading:
            timeout = _SHORT_WAIT
            for partition, saved in checkpoints.loaded(0 if self._streams else _TURN_SECONDS):
                self._open(self._assigned[partition], saved)
        self._backed_up = list(filter(self._holds_up_input, self._sinks))
        paused = not self.delivery.flush() or bool(self._backed_up)
        events = self._source.poll(_SHORT_WAIT if paused else timeout, paused)
        if checkpoints:
            # Here the sinks have had the longest time to deliver.
            checkpoints.advance(self._streams)
            self._empty_outboxes(one for one in self._streams.values() if one.outbox.due)
        for event in events:
            self._take(event)
        if checkpoints and self.delivery.flush():
            checkpoints.begin_due(self._streams)
        self._publish_status()

    def _holds_up_input(self, sink: Sink) -> bool:
        if sink.full():
            return True
        # A sink that is slower than the input never empties, so input waits for a checkpoint.
        checkpoints = self._checkpoints
        return bool(sink in self._backed_up and checkpoints and checkpoints.waits_for(sink))

    def _take(self, event: Event) -> None:
        match event:
            case Assigned() if self._checkpoints:
                self._assigned[event.partition] = event
                self._checkpoints.load(event.partition)
            case Assigned():
                self._open(event, None)
            case Revoked():
                self._hand_over(event)
            case Exhausted():
                self._exhausted = True
            case _:
                partition = event.partition if isinstance(event, Messages | Quiet) else None
                stream = self._streams[partition]
                for outcome in stream.take(event):
                    self._send(stream, outcome)

    def _open(self, assigned: Assigned, saved: Snapshot | None) -> None:
        partition = assigned.partition
        stream = Stream(self.settings, assigned, saved, saves=bool(self._checkpoints))
        self._streams[partition] = stream
        if saved:
            self.delivery.adopt(stream.firing())
            if unsent := saved.withheld.outbox:
                stream.outbox.add(unsent)
                self._empty_outboxes([stream])
            self._send(stream, stream.adapt(saved.settings))
            if saved.position.in_pipe:
                self._send(stream, stream.break_off())
            elif partition is None:
                stream.file.set_aside()
        self._source.start(partition, saved.position if saved else None)

    def _hand_over(self, event: Revoked) -> None:
        leaving = [self._streams[key] for key in event.partitions if key in self._streams]
        self._empty_outboxes(leaving)
        if not event.lost and not self._save(leaving, time.monotonic() + _HAND_OVER_SECONDS):
            names = ", ".join(name_of(stream.partition) for stream in leaving)
            log.warning("gave up %s without a last snapshot, so some alerts may come twice", names)
        for stream in leaving:
            del self._streams[stream.partition]
            self._departed = combine([], [self._departed, stream.health()])
        firing = [incident for stream in leaving for incident in stream.firing()]
        self.delivery.give_up(event.partitions, firing)
        for partition in event.partitions:
            if self._checkpoints:
                self._checkpoints.forget(partition)

    def _send(self, stream: Stream, outcome: Outcome) -> None:
        self._deliver(stream, stream.for_sinks(outcome))

    def _empty_outboxes(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            if stream.outbox.incidents:
                self._deliver(stream, stream.empty_outbox())

    def _deliver(self, stream: Stream, outcome: Outcome) -> None:
        outcome.partition, outcome.file = stream.partition, stream.file.name
        if outcome.records:
            self._last_record = time.time()
        self.delivery.send(outcome)

    def _settle(self) -> None:
        """Judge what still waits, unless a later run will go on from here."""
        self._empty_outboxes(self._streams.values())
        if self._checkpoints and not self._exhausted:
            return
        for stream in self._streams.values():
            if not self._exhausted:
                self._send(stream, stream.break_off())
            outcome = stream.pipeline.finish(resumable=bool(self._checkpoints))
            stream.changed |= bool(len(outcome.scores) or outcome.incidents or outcome.muted)
            self._send(stream, outcome)

    def _deliver_and_save(self) -> None:
        self._publish_status(fresh=True)
        if not self._await_sinks():
            kept = "; the last snapshot is from before them" if self._checkpoints else ""
            raise StreamodError(f"stopped before all results were delivered{kept}")
        saved = self._save(list(self._streams.values()), float("inf"))
        self._publish_status(fresh=True)
        if self._checkpoints and not saved:
            cause = self._checkpoints.failure or "the store did not answer in time"
            raise StreamodError(f"the state at exit was not saved ({cause})")

    def _await_sinks(self) -> bool:
        """At the end of input this waits for as long as it takes, or for a stop."""
        while not (self.delivery.flush() and all(s.confirm(_TURN_SECONDS) for s in self._sinks)):
            self.errands.run_waiting()
            self._publish_status()
            if time.monotonic() > self._stop_by:
                return False
            time.sleep(_SHORT_WAIT)
        return True

    def _save(self, streams: list[Stream], deadline: float) -> bool:
        """Checkpoint these streams now. False if that fails or takes too long."""
        if not self.delivery.flush():
            return False
        if checkpoints := self._checkpoints:
            checkpoints.begin_all(streams)
            while checkpoints.pending(stream.partition for stream in streams):
                if time.monotonic() > min(deadline, self._stop_by):
                    return False
                time.sleep(_SHORT_WAIT)
                checkpoints.advance(self._streams)
            return not any(stream.changed for stream in streams)
        return True

    def _publish_status(self, fresh: bool = False) -> None:
        status = self._source.status()
        status.health = self.status.health
        if fresh or time.monotonic() >= self._health_due:
            running = [stream.health() for stream in self._streams.values()]
            status.health = combine(running, [self._departed])
            self._health_due = time.monotonic() + _HEALTH_SECONDS
        status.last_turn, status.last_record = time.time(), self._last_record
        status.last_checkpoint = self._checkpoints.last_saved if self._checkpoints else None
        self.status = status
