"""SIGTERM and Ctrl-C: the first asks a run to stop, the second insists."""

import os
import select
import signal
import threading
import time
from collections.abc import Callable

from streamod.cli import messages
from streamod.cli.messages import log

# Longer than the daemon waits for its sinks, and shorter than Kubernetes waits for a pod.
GRACE_SECONDS = 27
# `timeout` and `uv run` pass on a signal that the whole process group also gets.
ECHO_SECONDS = 0.2


class Signals:
    """A thread does the watching, as Python's handlers wait for a running kernel to return."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._stop: Callable[[], None] | None = None
        self._pipe, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._watch, name="signals", daemon=True).start()

    def on_first(self, stop: Callable[[], None]) -> None:
        """Until this is called there is nothing to lose, and a signal ends the process at once."""
        self._stop = stop

    def _watch(self) -> None:
        self.received = signal.Signals(os.read(self._pipe, 1)[0])
        if self._stop is None:
            log.info("stopped by %s", self.received.name)
            _exit(0)
            return
        self._stop()
        time.sleep(ECHO_SECONDS)
        if self._signalled(0):
            os.read(self._pipe, 4096)
        if not self._signalled(2):
            log.info("finishing; a second signal stops at once")
            if not self._signalled(GRACE_SECONDS - 2):
                log.error("could not finish within %d s of %s", GRACE_SECONDS, self.received.name)
                _exit(1)
        log.error("stopped at once by a second signal; some output may be undelivered")
        _exit(1)

    def _signalled(self, timeout: float) -> bool:
        return bool(select.select([self._pipe], [], [], timeout)[0])


def _exit(code: int) -> None:
    messages.finish(0.5)
    os._exit(code)
