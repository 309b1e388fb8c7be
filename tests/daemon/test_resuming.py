"""`--state` with files and pipes."""

import errno
import gzip
import os
import signal
import time

import pytest

from streamod.errors import StreamodError, UsageError
from streamod.state import snapshot
from streamod.state.folder import FolderStore, read_segments
from streamod_adapters import files
from support.broker import eventually
from support.command import SPIKE, as_lines, healthy, json_lines, read_until, started, streamod
from support.delivery import Collector, file_daemon, run_files, running

ROWS = healthy(3000)
JSON = as_lines(ROWS)
CSV = b"kb,ms\n" + b"".join(b"%a,%a\n" % (row["kb"], row["ms"]) for row in ROWS)
TEXT = b"".join(b"2024-03-01 10:00:00 INFO served %d\n" % number for number in range(3000))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def write(tmp_path):
    def write(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def first(lines, data):
    return b"".join(data.splitlines(keepends=True)[:lines])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("data", [JSON, CSV, TEXT], ids=["json", "csv", "text"])
def test_grown_and_renamed_file_goes_on_where_it_was(write, state, data, pack):
    before = run_files(write("log", first(2000, data)), state=state)
    assert run_files(write("log", first(2000, data)), state=state).records == 0
    after = run_files(write("log.1", pack(data)), state=state)
    assert before.scores + after.scores == run_files(write("whole", data)).scores


def test_line_that_was_half_written_is_read_again_whole(write, state):
    before = run_files(write("log", JSON[:-9]), state=state)
    after = run_files(write("log", JSON + b'{"kb": \n'), state=state)
    assert (before.records, after.records) == (2999, 1)
    assert [bad.position for bad in after.all("rejections")] == [3001]


@pytest.mark.parametrize("data", [JSON, CSV, TEXT, b"a b, c\n" * 9], ids=len)
def test_file_that_grows_from_nothing_gives_each_record_once(write, state, data):
    runs = [run_files(write("log", first(lines, data)), state=state) for lines in range(8)]
    assert sum(run.records for run in runs) == run_files(write("log", first(7, data))).records


def test_different_file_starts_at_its_top(write, state):
    run_files(write("log", JSON), state=state)
    same_start = first(1000, JSON) + as_lines(healthy(2500, seed=1))
    assert run_files(write("log", same_start), state=state).records == 3500
    assert run_files(write("log", first(1000, JSON)), state=state).records == 1000


def test_each_of_several_files_keeps_its_place_and_its_header(write, state):
    run_files(write("a", first(1001, CSV)), write("b", first(10, JSON)), state=state)
    after = run_files(write("a", CSV), write("b", JSON), state=state)
    assert (after.records, after.all("rejections")) == (2000 + 2990, [])


@pytest.mark.parametrize("chunks", [1, 2, 9, 11])
def test_stop_partway_through_files_changes_no_score(write, state, monkeypatch, chunks):
    monkeypatch.setattr(files.source, "_MOST_READ", 4099)
    paths = write("a", CSV), write("b", gzip.compress(JSON))

    class Stopper(Collector):
        def send(self, outcome):
            super().send(outcome)
            if len(self.outcomes) == chunks:
                daemon.stop()

    before = Stopper()
    daemon = file_daemon(paths, before, state=state)
    daemon.run()
    assert before.records < 6000
    assert before.scores + run_files(*paths, state=state).scores == run_files(*paths).scores


def test_kill_partway_through_a_file_loses_and_changes_nothing(write, state):
    path = write("log", as_lines(healthy(700_000)))
    options, saved = ["run", path, "--emit", "scores"], state / "input.snapshot"
    with started(*options, "--state", state, "--checkpoint", 0.001) as process:
        # It cannot finish while its output is not read.
        seen = b""
        while not (saved.exists() and snapshot.load(read_segments(saved)).position.files):
            seen += read_until(process.stdout, b"\n")
            time.sleep(0.02)
        process.kill()
        seen += process.stdout.read()
    rest = streamod(*options, "--state", state).stdout.splitlines()
    before, whole = seen.split(b"\n")[:-1], streamod(*options).stdout.splitlines()
    assert 0 < len(rest) < len(whole) <= len(before) + len(rest)
    assert (before, rest) == (whole[: len(before)], whole[-len(rest) :])


def test_pipe_that_was_stopped_mid_line_does_not_spoil_the_next(state):
    with started("run", "--state", state) as process:
        process.stdin.write(CSV + b"40,7777\n40,1")
        read_until(process.stdout, b"7777")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    after = streamod("run", "--state", state, "--emit", "scores", input=first(3, CSV))
    scores = [(row["seq"], row["outlier"]) for row in json_lines(after.stdout)]
    assert scores == [(3002, False), (3003, False)]


def test_firing_incidents_are_adopted_and_not_sent_again(write, state):
    before = run_files(write("log", JSON + as_lines([SPIKE])), state=state)
    after = run_files(write("empty", b""), state=state)
    assert after.adopted == before.all("incidents") != []
    assert after.all("incidents") == []


def test_folder_is_locked(write, state):
    holder = FolderStore(state)
    with pytest.raises(StreamodError, match="another streamod is using it"):
        run_files(write("log", JSON), state=state)
    holder.close()
    assert run_files(write("log", JSON), state=state).records == 3000
    with pytest.raises(UsageError, match="it is a file"):
        run_files(write("log", JSON), state=write("file", b""))


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda data: data[:999], "cut short"),
        (lambda data: data[:8] + b"\3" + data[9:], "newer streamod"),
    ],
)
def test_snapshot_that_cannot_be_used_is_explained_and_left_alone(write, state, spoil, said):
    run_files(write("log", JSON), state=state)
    path = state / "input.snapshot"
    path.write_bytes(spoilt := spoil(path.read_bytes()))
    done = streamod("run", "--state", state, input=JSON, code=1)
    (message,) = done.stderr.splitlines()
    assert all(part in message for part in (str(path), said, "another --state folder"))
    assert (done.stdout, path.read_bytes()) == (b"", spoilt)


def test_full_disk_is_said_once_and_costs_no_alert_and_no_snapshot(
    write, state, tmp_path, monkeypatch, caplog
):
    run_files(write("log", JSON), state=state)
    saved, attempts = (state / "input.snapshot").read_bytes(), []

    def fsync(descriptor):
        attempts.append(descriptor)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    os.mkfifo(tmp_path / "pipe")
    sink = Collector()
    daemon = file_daemon([tmp_path / "pipe"], sink, state=state, checkpoint=0.01)
    with (
        pytest.raises(StreamodError, match=r"not saved.*No space left"),
        running(daemon),
        (tmp_path / "pipe").open("wb", buffering=0) as pipe,
    ):
        eventually(lambda: len(attempts) >= 3, "three attempts")
        pipe.write(as_lines([SPIKE] * 3))
        eventually(lambda: sink.all("incidents"), "the alert")
    assert caplog.text.count("No space left") == 1
    assert (state / "input.snapshot").read_bytes() == saved
    assert sorted(path.name for path in state.iterdir()) == ["input.snapshot", "lock"]


def test_file_left_by_a_kill_during_a_checkpoint_is_removed(write, state):
    run_files(write("log", first(2000, JSON)), state=state)
    (state / "input.snapshot.x1.partial").write_bytes(b"stream")
    assert run_files(write("log", JSON), state=state).records == 1000
    assert not list(state.glob("*.partial"))


def test_half_a_number_is_not_judged_while_the_file_may_grow(write, state):
    before = run_files(write("log", CSV[:-3]), state=state)
    after = run_files(write("log", CSV), state=state)
    assert any("no line end" in note for note in before.all("notes"))
    assert before.scores + after.scores == run_files(write("whole", CSV)).scores


def test_whole_object_without_a_line_end_is_judged_once(write, state):
    before = run_files(write("log", JSON[:-1]), state=state)
    after = run_files(write("log", JSON + b'{"kb": \n'), state=state)
    assert (before.records, after.records) == (3000, 0)
    assert [bad.position for bad in after.all("rejections")] == [3001]
