"""Incidents that no replay would raise again still resolve after a crash."""

import shutil
from threading import Event

import pytest

from streamod.alerting import silence
from streamod.daemon import outbox
from streamod.errors import StreamodError
from streamod.state.folder import FolderStore
from support.broker import eventually
from support.command import PATIENCE, SPIKE, as_lines, healthy
from support.delivery import Collector, file_daemon, run_files, running

# No checkpoint comes by itself.
RARELY = 3600


@pytest.fixture
def impatient(monkeypatch):
    """Half a second without input is a silence."""
    monkeypatch.setattr(silence, "SHORTEST_SILENCE", 0.0)
    monkeypatch.setattr(silence, "_STEADY_READS", 1)
    monkeypatch.setattr(silence, "_PAUSES", 0.5)


class Crash(Collector):
    """Keeps the state as a crash would leave it, just as the first incident is sent."""

    def __init__(self, state, copy):
        super().__init__()
        self.state, self.copy = state, copy

    def send(self, outcome):
        if outcome.incidents and not self.copy.exists():
            shutil.copytree(self.state, self.copy)
        super().send(outcome)


def first_incident(pipe, sink, state):
    pipe.write(as_lines(healthy(100)))
    with running(file_daemon([pipe.name], sink, state=state, checkpoint=RARELY)):
        return eventually(lambda: sink.all("incidents"), "an incident", PATIENCE)[0]


def after_restart(state):
    (state.parent / "more").write_bytes(as_lines(healthy(1000, seed=1)))
    found = run_files(state.parent / "more", state=state).all("incidents")
    return [(one.id, one.status) for one in found]


@pytest.mark.usefixtures("impatient")
def test_a_silence_that_was_sent_just_before_a_crash_resolves(pipe, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "LONGEST_WAIT", RARELY)
    state, crashed = tmp_path / "state", tmp_path / "crashed"
    sent = first_incident(pipe, Crash(state, crashed), state)
    assert sent.reasons[0].kind == "silence"
    assert after_restart(crashed) == [(sent.id, "firing"), (sent.id, "resolved")]
    assert after_restart(state) == [(sent.id, "resolved")]


@pytest.mark.usefixtures("impatient")
def test_a_store_that_hangs_keeps_no_silence_from_being_sent(pipe, tmp_path, monkeypatch):
    sent = Event()

    class Freeing(Collector):
        def send(self, outcome):
            super().send(outcome)
            if outcome.incidents:
                sent.set()

    monkeypatch.setattr(outbox, "LONGEST_WAIT", 0.2)
    monkeypatch.setattr(FolderStore, "save", lambda *_: sent.wait())
    assert first_incident(pipe, Freeing(), tmp_path).reasons[0].kind == "silence"


@pytest.mark.usefixtures("impatient")
def test_a_store_that_fails_keeps_no_silence_waiting(pipe, tmp_path, monkeypatch):
    def fail(*_):
        raise StreamodError("the disk is full")

    monkeypatch.setattr(outbox, "LONGEST_WAIT", RARELY)
    monkeypatch.setattr(FolderStore, "save", fail)
    with pytest.raises(StreamodError, match="the disk is full"):
        first_incident(pipe, sink := Collector(), tmp_path)
    assert [one.reasons[0].kind for one in sink.all("incidents")] == ["silence"]


def test_an_incident_from_a_pipe_is_saved_at_once(pipe, tmp_path):
    state, crashed, sink = tmp_path / "state", tmp_path / "crashed", Collector()
    pipe.write(as_lines([*healthy(1500), SPIKE]))
    with running(daemon := file_daemon([pipe.name], sink, state=state, checkpoint=RARELY)):
        eventually(lambda: daemon.status.last_checkpoint, "a checkpoint", PATIENCE)
        shutil.copytree(state, crashed)
    (sent,) = sink.all("incidents")
    assert after_restart(crashed) == [(sent.id, "resolved")]
