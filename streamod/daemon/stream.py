"""One pipeline as the daemon runs it."""

import time
from collections.abc import Iterator

from streamod.alerting.silence import is_past_gap
from streamod.daemon.files import CurrentFile
from streamod.daemon.history import History, needs_history
from streamod.daemon.outbox import Outbox
from streamod.daemon.ports import (
    Assigned,
    Chunk,
    FileBegan,
    FileEnded,
    HistoryEnded,
    Input,
    Messages,
    Quiet,
    Sampled,
)
from streamod.outcome import Health, Incident, Outcome
from streamod.pipeline import Pipeline
from streamod.settings import Settings
from streamod.state import snapshot
from streamod.state.chain import Chain
from streamod.state.changes import adapt
from streamod.state.position import Position
from streamod.state.segment import Segment
from streamod.state.withheld import Withheld

# How often a quiet pipeline is told of the time.
_IDLE_STEP = 0.05
# A longer gap between two signs of quiet was not watched: the process or the broker was away.
_LONGEST_WATCHED_GAP = 2.0


class Stream:
    """Turns a source's events into calls on a pipeline."""

    def __init__(
        self, settings: Settings, assigned: Assigned, saved: snapshot.Snapshot | None, saves: bool
    ) -> None:
        """It goes on from `saved`, and `saves` says whether it will have checkpoints."""
        self.partition, state = assigned.partition, saved.state if saved else None
        self.pipeline = Pipeline(settings, state, assigned.partition, assigned.streams)
        self.file = CurrentFile(self.pipeline)
        # The state differs from the last snapshot.
        self.changed = False
        self.chain = saved.chain if saved else Chain()
        # An incident has opened since the last snapshot, on input that cannot be read again.
        self.opened_in_pipe = False
        self.outbox = Outbox()
        # Set while Prometheus' history is read.
        self.history = self._history(saved) if settings.prometheus else None
        self._saves = saves
        self._quiet_seconds = 0.0
        self._watched_until = time.monotonic()

    def take(self, event: Input) -> Iterator[Outcome]:
        if isinstance(event, Quiet):
            yield from self._wait()
            return
        self.changed = True
        match event:
            case Messages():
                outcome = self.pipeline.feed_messages(event.values, event.keys, event.offsets)
                outcome.rejections += event.rejections
                yield outcome
            case Chunk():
                yield from self.pipeline.feed_much(event.data)
            case Sampled():
                yield (outcome := self.pipeline.feed_parsed(event.parsed))
                if not outcome.records:
                    return
            case HistoryEnded():
                history, self.history = self.history, None
                if history:
                    # A run that began later would read other history, and find other ids.
                    yield self._save_first(history.end(event.time))
            case FileBegan():
                self.file.begin(event)
            case FileEnded():
                yield from self.file.end(event.whole)
        self._quiet_seconds, self._watched_until = 0.0, time.monotonic()

    def for_sinks(self, outcome: Outcome) -> Outcome:
        """What the sinks get of an outcome."""
        if self.history:
            return self.history.withhold(outcome)
        outcome.incidents = self._without_gaps(outcome.incidents)
        if self.file.is_pipe and any(one.status == "firing" for one in outcome.incidents):
            self.opened_in_pipe = True
        # No incident may overtake one that waits.
        return self._save_first(outcome) if self.outbox.incidents else outcome

    def empty_outbox(self) -> Outcome:
        incidents = self.outbox.take()
        self.changed |= bool(incidents)
        return Outcome(incidents=incidents)

    def firing(self) -> list[Incident]:
        if self.history:
            return self.history.state.firing_before
        return self._without_gaps(self.pipeline.firing())

    def health(self) -> Health:
        health = self.pipeline.health()
        health.incidents_firing = len(self.firing())
        return health

    def break_off(self) -> Outcome:
        self.changed = True
        return self.file.break_off()

    def adapt(self, learnt_under: Settings) -> Outcome:
        """Fit the saved state to this run's settings."""
        outcome = adapt(self.pipeline, learnt_under)
        if outcome.notes:
            self.changed = True
            if not self.pipeline.state.engine.begun:
                self.chain.cut_off()
        return outcome

    def draft(self, position: Position) -> Segment:
        self.file.update_mark()
        self.changed = self.opened_in_pipe = False
        self.outbox.checkpoint_began()
        withheld = Withheld(self.outbox.incidents, self.history.state if self.history else None)
        return self.chain.draft(self.pipeline.state, self.pipeline.settings, position, withheld)

    def _history(self, saved: snapshot.Snapshot | None) -> History | None:
        if not saved:
            return History(self.pipeline)
        unfinished = saved.withheld.history
        if not needs_history(saved.position, self.pipeline.settings):
            return History(self.pipeline, unfinished) if unfinished else None
        history = History(self.pipeline, unfinished)
        history.restart()
        self.chain.cut_off()
        return history

    def _save_first(self, outcome: Outcome) -> Outcome:
        if self._saves:
            self.outbox.add(self._without_gaps(outcome.incidents))
            outcome.incidents = []
        return outcome

    def _without_gaps(self, incidents: list[Incident]) -> list[Incident]:
        if not self.pipeline.settings.prometheus:
            return incidents
        return [one for one in incidents if not is_past_gap(one)]

    def _wait(self) -> Iterator[Outcome]:
        now = time.monotonic()
        gap = now - self._watched_until
        if gap < _IDLE_STEP:
            return
        self._watched_until = now
        if gap < _LONGEST_WATCHED_GAP:
            self._quiet_seconds += gap
            silence = self.pipeline.state.engine.silence
            outcome = self.pipeline.idle(self._quiet_seconds)
            self.changed |= bool(outcome.records or outcome.incidents or outcome.muted)
            # A silence follows the wall clock, so no replay would raise it again.
            fell_silent = self.pipeline.state.engine.silence not in (None, silence)
            yield self._save_first(outcome) if fell_silent else outcome
