"""The order of delivering and saving, and what the loop does while it waits."""

from threading import Event

import pytest

from streamod.daemon import loop
from streamod.daemon.health import combine
from streamod.errors import StreamodError
from streamod.outcome import Health
from streamod.pipeline import Pipeline
from streamod.state.folder import FolderStore
from support.broker import eventually
from support.command import SPIKE, as_lines, healthy
from support.delivery import Collector, file_daemon, running


def let_turns_pass(daemon, seconds=0.5):
    since = eventually(lambda: daemon.status.last_turn, "a turn")
    eventually(lambda: daemon.status.last_turn > since + seconds, "more turns")


def test_full_sink_stops_reading_and_the_wait_is_not_silence(pipe, monkeypatch):
    sink, idled, idle = Collector(), [], Pipeline.idle
    monkeypatch.setattr(Pipeline, "idle", lambda *call: idled.append(call[1]) or idle(*call))
    sink.is_full = True
    pipe.write(as_lines(healthy(50)))
    with running(daemon := file_daemon([pipe.name], sink)):
        let_turns_pass(daemon)
        assert (sink.records, idled) == (0, [])
        sink.is_full = False
        eventually(lambda: idled and idled[-1] > 0.4, "quiet to be noticed")
        assert (sink.records, idled) == (50, sorted(idled))
    assert sink.closed


def test_snapshot_waits_for_the_sinks(pipe, tmp_path):
    sink = Collector()
    sink.delivering.clear()
    pipe.write(as_lines(healthy(50)))
    with running(daemon := file_daemon([pipe.name], sink, state=tmp_path, checkpoint=0.01)):
        let_turns_pass(daemon)
        assert not list(tmp_path.glob("*.snapshot"))
        sink.delivering.set()
        eventually(lambda: daemon.status.last_checkpoint, "a checkpoint")
        assert list(tmp_path.glob("*.snapshot"))


def test_sink_that_was_full_may_drain_for_a_checkpoint(pipe, tmp_path):
    sink = Collector()
    sink.delivering.clear()
    pipe.write(as_lines(healthy(50)))
    with running(daemon := file_daemon([pipe.name], sink, state=tmp_path, checkpoint=0.01)):
        eventually(lambda: sink.records == 50, "the records")
        sink.is_full = True
        let_turns_pass(daemon)
        sink.is_full = False
        pipe.write(as_lines(healthy(50)))
        let_turns_pass(daemon)
        held_at = sink.records
        sink.delivering.set()
        eventually(lambda: sink.records == 100, "the rest")
    assert held_at == 50


def test_slow_store_holds_up_no_alert(pipe, tmp_path, monkeypatch):
    sink, saving, may_save = Collector(), Event(), Event()
    monkeypatch.setattr(FolderStore, "save", lambda *_, **__: saving.set() or may_save.wait(60))
    pipe.write(as_lines(healthy(1500)))
    with running(file_daemon([pipe.name], sink, state=tmp_path, checkpoint=0.01)):
        assert saving.wait(180)
        pipe.write(as_lines([SPIKE]))
        eventually(lambda: sink.all("incidents"), "the alert", patience=50)
        may_save.set()


def test_sink_that_never_confirms_fails_the_stop_and_nothing_is_saved(pipe, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "STOP_SECONDS", 0.2)
    sink = Collector()
    sink.delivering.clear()
    pipe.write(as_lines(healthy(50)))
    daemon = file_daemon([pipe.name], sink, state=tmp_path)
    with pytest.raises(StreamodError, match="before all results were delivered"), running(daemon):
        eventually(lambda: sink.records, "the records")
    assert not list(tmp_path.glob("*.snapshot"))


def test_end_of_input_waits_for_the_sinks(tmp_path):
    (tmp_path / "in").write_bytes(as_lines(healthy(50)))
    sink = Collector()
    sink.delivering.clear()
    with running(daemon := file_daemon([tmp_path / "in"], sink)) as thread:
        eventually(lambda: sink.scores, "the scores")
        let_turns_pass(daemon)
        assert not sink.closed
        sink.delivering.set()
        thread.join(60)
        assert sink.closed


@pytest.mark.parametrize(("saved", "judged"), [(False, 50), (True, 0)])
def test_stop_cuts_a_warm_up_short_only_if_no_run_will_go_on(pipe, tmp_path, saved, judged):
    sink = Collector()
    pipe.write(as_lines(healthy(50)) + b'{"kb": 4')
    with running(file_daemon([pipe.name], sink, state=tmp_path if saved else None)):
        eventually(lambda: sink.records == 50, "the records")
    assert (len(sink.scores), sink.all("rejections")) == (judged, [])


def test_departed_pipelines_stay_in_the_counters_and_leave_the_gauges():
    one = Health(keys=2, rebuilds=3, window_fill=0.5, folded={"fields": 1})
    total = combine([one, one], [Health(keys=9, rebuilds=1, window_fill=1, folded={"fields": 5})])
    assert total == Health(keys=4, rebuilds=7, window_fill=0.5, folded={"fields": 7})
