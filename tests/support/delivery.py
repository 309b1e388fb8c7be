"""Parts for running a Daemon inside a test."""

from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

from streamod.daemon.loop import Daemon
from streamod.settings import make_settings
from streamod_adapters.files import FileSource


class Collector:
    """A sink that a test can make full, or slow to confirm."""

    def __init__(self):
        self.outcomes, self.adopted, self.released = [], [], []
        self.is_full = self.closed = False
        self.delivering = Event()
        self.delivering.set()

    def send(self, outcome):
        self.outcomes.append(outcome)

    def full(self):
        return self.is_full

    def confirm(self, timeout):
        return self.delivering.wait(timeout)

    def close(self):
        self.closed = True

    def adopt(self, incidents):
        self.adopted += incidents

    def release(self, incidents):
        self.released += incidents

    def all(self, name):
        return [item for outcome in self.outcomes for item in getattr(outcome, name)]

    @property
    def records(self):
        return sum(outcome.records for outcome in self.outcomes)

    @property
    def scores(self):
        return np.nan_to_num(self.all("scores"), nan=-1).tolist()


def file_daemon(paths, sink, **values):
    settings = make_settings(**values)
    return Daemon(settings, FileSource(paths, settings), [sink])


def run_files(*paths, **values):
    sink = Collector()
    file_daemon(paths, sink, **values).run()
    return sink


@contextmanager
def running(daemon):
    """Run in a thread until the block ends, and raise here what it raised."""
    raised = []

    def run():
        try:
            daemon.run()
        except Exception as error:
            raised.append(error)

    thread = Thread(target=run, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        daemon.stop()
        thread.join(180)
        if raised:
            raise raised[0]
    assert not thread.is_alive()
