"""Work that one thread leaves for another."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


class Errands:
    """Any thread may submit a job. One thread runs them, in order."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._waiting.put((job, future))
        return future

    def run_waiting(self) -> None:
        """Those that arrive meanwhile wait for the next call, so that they cannot hold up input."""
        for _ in range(self._waiting.qsize()):
            self._run_next()

    def run_until_closed(self) -> None:
        while self._run_next():
            pass

    def close(self) -> None:
        self._waiting.put(None)

    def _run_next(self) -> bool:
        if not (errand := self._waiting.get()):
            return False
        job, future = errand
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
        return True
