"""The daemon's side of the reader. A thread asks, so that a slow server holds up nothing."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from queue import Empty, Full, Queue
from typing import TypeVar

from streamod.alerting.explanation import spelt_time
from streamod.daemon.history import needs_history
from streamod.daemon.ports import Assigned, Event, HistoryEnded, Quiet, Sampled, Status
from streamod.errors import StreamodError
from streamod.settings.prometheus import Prometheus
from streamod.state.position import Partition, Position, digest_of
from streamod_adapters.http.client import RequestFailed
from streamod_adapters.posting import retries
from streamod_adapters.promql.reader import Reader

log = logging.getLogger("streamod")
Result = TypeVar("Result")

# Enough batches for one round of requests, so that the next is asked while they are judged.
_QUEUED = 16
_STOP_CHECK_SECONDS = 0.1
_REFUSALS = (retries.Fault.SETTINGS, retries.Fault.MESSAGE)


class _Closed(Exception):
    pass


class PrometheusSource:
    def __init__(self, settings: Prometheus) -> None:
        self._settings, self._reader = settings, Reader(settings)
        self._queue: Queue[Sampled | HistoryEnded | Exception] = Queue(_QUEUED)
        self._closed = threading.Event()
        self._announced = False
        # The last time that the daemon has had, and the end of history until it has had that.
        self._time: int | None = None
        self._history_until: int | None = None
        # The thread writes these: the server answers, and it has nothing more for now.
        self._answering = self._up_to_date = False

    def poll(self, timeout: float, paused: bool) -> Sequence[Event]:
        if not self._announced:
            self._announced = True
            return [Assigned(None)]
        if paused:
            time.sleep(timeout)
            return []
        try:
            event = self._queue.get(timeout=timeout)
        except Empty:
            return [Quiet(None)] if self._up_to_date else []
        if isinstance(event, Exception):
            raise event
        self._time = event.time
        if isinstance(event, HistoryEnded):
            self._history_until = None
        return [event]

    def start(self, partition: Partition, position: Position | None) -> None:
        saved = position or Position()
        self._time, self._history_until = saved.time, saved.history_until
        if needs_history(saved, self._settings):
            # What came after the saved time is news, so history ends there.
            self._time, self._history_until = None, saved.history_until or saved.time
            if saved.time:
                log.info("the queries have changed, so all of them are learnt again")
        threading.Thread(target=self._work, name="streamod-prometheus", daemon=True).start()

    def position(self, partition: Partition) -> Position:
        queries = digest_of(self._settings.query)
        return Position(time=self._time, history_until=self._history_until, queries=queries)

    def commit(self, partition: Partition, position: Position) -> None:
        """The position lives in the snapshot alone."""

    def status(self) -> Status:
        return Status(ready=self._answering)

    def close(self) -> None:
        self._closed.set()

    def _work(self) -> None:
        with closing(self._reader), suppress(_Closed):
            try:
                self._read_history()
                self._follow()
            except _Closed:
                raise
            except Exception as error:
                self._put(error)

    def _read_history(self) -> None:
        reader = self._reader
        present = self._patiently(reader.begin, first=True)
        if self._time is None:
            self._history_until = self._history_until or present
            reader.seek_history(self._history_until)
        else:
            reader.seek(self._time)
        if until := self._history_until:
            log.info("learning from Prometheus' history since %s", spelt_time(reader.done))
            # The step may have changed since the end was chosen.
            self._read(until - until % self._settings.query_step)
            self._put(HistoryEnded(until))
        else:
            log.info("reading from Prometheus after %s", spelt_time(reader.done))

    def _follow(self) -> None:
        while True:
            present, wait = self._patiently(self._reader.present)
            due = time.monotonic() + wait
            self._read(present)
            self._up_to_date = True
            self._sleep(due - time.monotonic())
            self._up_to_date = False

    def _read(self, until: int) -> None:
        while self._reader.done < until:
            self._sleep(self._reader.rest())
            for last, parsed in self._patiently(partial(self._reader.read, until)):
                self._put(Sampled(parsed, last))

    def _patiently(self, ask: Callable[[], Result], first: bool = False) -> Result:
        """Ask until the server answers. Only the `first` answer can show a setting to be wrong."""
        pause, said, reminder = retries.FIRST_PAUSE, "", 0.0
        while True:
            try:
                result = ask()
            except RequestFailed as failure:
                cause, answer = retries.explain(failure), failure.response
                if first and retries.fault_of(failure) in _REFUSALS:
                    raise StreamodError(f"cannot read from Prometheus: {cause}") from None
                if cause != said or time.monotonic() >= reminder:
                    said, reminder = cause, time.monotonic() + retries.REMINDER
                    log.warning("cannot read from Prometheus: %s. Trying again", cause)
                self._answering = False
                asked = min(answer.retry_after, retries.LONGEST_RETRY_AFTER) if answer else 0
                self._sleep(max(pause, asked))
                pause = min(2 * pause, retries.LONGEST_PAUSE)
            else:
                if said:
                    log.info("Prometheus answers again")
                self._answering = True
                return result

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(max(seconds, 0)):
            raise _Closed

    def _put(self, event: Sampled | HistoryEnded | Exception) -> None:
        while not self._closed.is_set():
            with suppress(Full):
                return self._queue.put(event, timeout=_STOP_CHECK_SECONDS)
        raise _Closed
