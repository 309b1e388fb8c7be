"""One pipeline as the daemon runs it."""

import time
from collections.abc import Iterator

from streamod.daemon.ports import Chunk, FileBegan, FileEnded, Messages, Quiet
from streamod.outcome import Outcome
from streamod.parsing.reader import Reader
from streamod.pipeline import HOLD_SECONDS, Pipeline
from streamod.settings import Settings
from streamod.state import codec, snapshot
from streamod.state.position import FileMark, Partition, Position

# How often a quiet pipeline is told of the time.
_IDLE_STEP = 0.05
# A longer gap between two signs of quiet was not watched: the process or the broker was away.
_LONGEST_WATCHED_GAP = 2.0


class Stream:
    """Turns a source's events into calls on a pipeline."""

    def __init__(
        self, settings: Settings, partition: Partition, saved: snapshot.Snapshot | None
    ) -> None:
        self.partition = partition
        self.pipeline = Pipeline(settings, saved.state if saved else None, partition)
        # The name of the file being read.
        self.file: str | None = None
        # The state differs from the last snapshot.
        self.changed = False
        self._settings = settings
        self._mark: FileMark | None = None
        self._quiet_seconds = 0.0
        self._watched_until = time.monotonic()

    def take(self, event: Messages | FileBegan | Chunk | FileEnded | Quiet) -> Iterator[Outcome]:
        if isinstance(event, Quiet):
            yield from self._wait()
            return
        self.changed = True
        match event:
            case Messages():
                yield self.pipeline.feed_messages(event.values, event.keys, event.offsets)
            case Chunk():
                yield self.pipeline.feed(event.data)
            case FileBegan():
                self.file, self._mark = event.name, event.mark
                if event.mark and event.mark.reader:
                    self.pipeline.state.reader = codec.decode(event.mark.reader, Reader)
            case FileEnded():
                self._mark_the_end()
                yield self.pipeline.end_input() if event.whole else self.break_off(settle=True)
        self._quiet_seconds, self._watched_until = 0.0, time.monotonic()

    def break_off(self, settle: bool) -> Outcome:
        """Leave an input partway. Half a line is dropped, as half a number would mislead."""
        outcome = self.pipeline.idle(HOLD_SECONDS) if settle else Outcome()
        self.pipeline.state.reader.end_input(self._settings)
        return outcome

    def dump(self, position: Position) -> bytes:
        if self._mark:
            self._mark.reader = codec.encode(self.pipeline.state.reader)
        self.changed = False
        return snapshot.dump(self.pipeline.state, self._settings, position)

    def _mark_the_end(self) -> None:
        """Keep the reader as it is before the end resets it, in case the file grows."""
        if self._mark:
            reader = codec.decode(codec.encode(self.pipeline.state.reader), Reader)
            reader.flush(self._settings)
            self._mark.reader, self._mark.ended = codec.encode(reader), True
        self._mark = None

    def _wait(self) -> Iterator[Outcome]:
        now = time.monotonic()
        gap = now - self._watched_until
        if gap < _IDLE_STEP:
            return
        self._watched_until = now
        if gap < _LONGEST_WATCHED_GAP:
            self._quiet_seconds += gap
            outcome = self.pipeline.idle(self._quiet_seconds)
            self.changed |= bool(outcome.records or outcome.incidents or outcome.muted)
            yield outcome
