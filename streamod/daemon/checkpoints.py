"""Loads and saves snapshots while the daemon goes on reading.

A checkpoint has four steps, in an order that loses no alert: copy what has changed, wait until the
sinks have delivered all that came before, store the snapshot, commit the source's position.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from threading import Thread

from streamod.daemon.errands import Errands
from streamod.daemon.ports import Sink, Source, Store
from streamod.daemon.stream import Stream
from streamod.errors import StreamodError
from streamod.settings import Settings
from streamod.state import snapshot
from streamod.state.position import Partition, Position
from streamod.state.segment import Segment

log = logging.getLogger("streamod")

# Copying is the one step that holds up input. If it is not brief, it gets a share of the time.
_BRIEF_SECONDS = 0.02
_COPYING_SHARE = 0.005
# A storm of incidents brings checkpoints no closer together than this.
_SHORTEST_INTERVAL = 1.0
# A sink that is never idle gets this long to catch up, once a second.
_CATCH_UP_SECONDS = 0.05


@dataclass
class _Checkpoint:
    partition: Partition
    position: Position
    segment: Segment
    unconfirmed: Sequence[Sink]
    saving: Future[None] | None = None
    # Another is to begin as soon as it ends.
    followed: bool = False


class Checkpoints:
    def __init__(
        self, settings: Settings, source: Source, sinks: Sequence[Sink], store: Store
    ) -> None:
        self.last_saved: float | None = None
        # Why the last attempt to save failed, if it did.
        self.failure: str | None = None
        self._settings, self._source, self._sinks, self._store = settings, source, sinks, store
        self._loading: dict[Partition, Future[snapshot.Snapshot | None]] = {}
        self._pending: dict[Partition, _Checkpoint] = {}
        # For each stream: when its next checkpoint is due, and how far that may be brought forward.
        self._due: dict[Partition, float] = {}
        self._earliest: dict[Partition, float] = {}
        self._next_catch_up = self._last_cost = 0.0
        # Not an executor, which would keep the process alive while a store hangs.
        self._errands = Errands()
        Thread(target=self._errands.run_until_closed, name="streamod-state", daemon=True).start()

    @property
    def loading(self) -> bool:
        return bool(self._loading)

    def load(self, partition: Partition) -> None:
        self._loading[partition] = self._errands.submit(partial(self._read, partition))

    def loaded(self, timeout: float) -> Iterator[tuple[Partition, snapshot.Snapshot | None]]:
        """The loads that have ended."""
        wait(self._loading.values(), timeout, "FIRST_COMPLETED")
        for partition, future in list(self._loading.items()):
            if future.done():
                del self._loading[partition]
                self._due[partition] = time.monotonic() + self._settings.checkpoint
                yield partition, future.result()

    def forget(self, partition: Partition) -> None:
        if loading := self._loading.pop(partition, None):
            loading.cancel()
        if (pending := self._pending.pop(partition, None)) and pending.saving:
            pending.saving.cancel()

    def begin_due(self, streams: dict[Partition, Stream]) -> None:
        """Begin one checkpoint at the most, so that many partitions make no long pause."""
        now = time.monotonic()
        for partition, stream in streams.items():
            if stream.changed and partition not in self._pending and self._is_due(stream, now):
                before = time.thread_time()
                self._begin(stream)
                spent = time.thread_time() - before
                # One slow copy may only have been loading its kernels.
                cost, self._last_cost = min(spent, self._last_cost), spent
                rest = 0 if cost < _BRIEF_SECONDS else cost * len(streams) / _COPYING_SHARE
                self._due[partition] = now + max(self._settings.checkpoint, rest)
                self._earliest[partition] = now + max(_SHORTEST_INTERVAL, rest)
                return

    def advance(self, streams: dict[Partition, Stream]) -> None:
        """Take each pending checkpoint as far as it can go now."""
        for pending in list(self._pending.values()):
            if pending.saving is None:
                patience = self._patience(pending.partition)
                pending.unconfirmed = [s for s in pending.unconfirmed if not s.confirm(patience)]
                if not pending.unconfirmed:
                    save = partial(self._write, pending.partition, pending.segment)
                    pending.saving = self._errands.submit(save)
            elif pending.saving.done():
                self._conclude(pending, pending.saving, streams[pending.partition])
                if pending.followed:
                    self._begin(streams[pending.partition])

    def begin_all(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            pending = self._pending.get(stream.partition)
            if stream.changed and pending and pending.saving:
                # The next segment depends on whether that one is stored.
                pending.followed = True
            elif stream.changed:
                self._begin(stream)

    def pending(self, partitions: Iterable[Partition]) -> bool:
        return any(partition in self._pending for partition in partitions)

    def waits_for(self, sink: Sink) -> bool:
        return any(sink in pending.unconfirmed for pending in self._pending.values())

    def close(self) -> None:
        self._errands.close()

    def _is_due(self, stream: Stream, now: float) -> bool:
        # An incident from a pipe is sent at once, but can be resolved after a crash only if saved.
        early = stream.opened_in_pipe and now >= self._earliest.get(stream.partition, 0.0)
        return early or stream.outbox.needs_checkpoint or now >= self._due[stream.partition]

    def _begin(self, stream: Stream) -> None:
        position = self._source.position(stream.partition)
        self._pending[stream.partition] = _Checkpoint(
            stream.partition, position, stream.draft(position), self._sinks
        )

    def _patience(self, partition: Partition) -> float:
        now = time.monotonic()
        if now < max(self._due[partition], self._next_catch_up):
            return 0.0
        self._next_catch_up = now + 1.0
        return _CATCH_UP_SECONDS

    def _conclude(self, pending: _Checkpoint, saving: Future[None], stream: Stream) -> None:
        del self._pending[pending.partition]
        stream.outbox.checkpoint_ended()
        try:
            saving.result()
        except StreamodError as error:
            if self.failure is None:
                log.error("%s. The last snapshot is kept", error)
            self.failure, stream.changed = str(error), True
            return
        if self.failure is not None:
            log.info("state is being saved again")
        stream.chain.confirm()
        self.failure, self.last_saved = None, time.time()
        self._source.commit(pending.partition, pending.position)

    def _read(self, partition: Partition) -> snapshot.Snapshot | None:
        store = self._store
        try:
            return snapshot.load(store.load(partition))
        except StreamodError as error:
            raise StreamodError(
                f"{store.describe(partition)}: {error}. To learn afresh, {store.way_out()}"
            ) from None

    def _write(self, partition: Partition, segment: Segment) -> None:
        self._store.save(partition, snapshot.encode(segment), segment.number - segment.oldest + 1)
