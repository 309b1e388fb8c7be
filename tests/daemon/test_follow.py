"""--follow on real files, which are rotated while it runs and while it is stopped."""

import gzip
import os
import shutil
import signal
from contextlib import contextmanager

import pytest

from streamod.errors import UsageError
from streamod_adapters.files import rotation
from support.broker import eventually
from support.command import SPIKE, as_lines, healthy, json_lines, read_until, started, streamod
from support.delivery import Collector, file_daemon, run_files, running

LINES = as_lines(healthy(1000)).splitlines(keepends=True)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "app.log"


def write(path, start, stop):
    with path.open("ab") as file:
        file.writelines(LINES[start:stop])


def make_way(log):
    """Number the earlier files anew. They are aged, as a test is quicker than a file's clock."""
    for file in sorted(log.parent.glob("app.log.*"), reverse=True):
        number = file.name.split(".")[2]
        os.utime(file, (file.stat().st_mtime - 60,) * 2)
        file.rename(file.with_name(file.name.replace(number, str(int(number) + 1))))
    return log.with_name("app.log.1")


def rename(log):
    log.rename(make_way(log))
    log.touch()


def copytruncate(log):
    shutil.copy(log, make_way(log))
    os.truncate(log, 0)


def compress(log):
    make_way(log).with_suffix(".1.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


@contextmanager
def following(log, sink, **settings):
    with running(file_daemon([log], sink, follow=True, **settings)):
        yield


def reaches(sink, count):
    eventually(lambda: sink.records >= count, f"{count} records")


def assert_each_line_was_read_once(sink, log, count):
    write(whole := log.with_name("whole"), 0, count)
    assert sink.scores == run_files(whole).scores
    assert not sink.all("rejections")


@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
def test_rotations_while_it_runs_lose_no_line(log, rotate):
    sink = Collector()
    write(log, 0, 200)
    with following(log, sink):
        for start in (200, 600):
            reaches(sink, start)
            # Reading pauses, so the old file has unread lines and the new one outgrows it.
            sink.is_full = True
            write(log, start, start + 50)
            rotate(log)
            write(log, start + 50, start + 400)
            sink.is_full = False
        reaches(sink, 1000)
    assert_each_line_was_read_once(sink, log, 1000)


@pytest.mark.parametrize("rotations", [0, 1, 3])
@pytest.mark.parametrize("rotate", [rename, copytruncate, compress])
def test_rotations_while_it_is_stopped_lose_no_line(log, rotate, rotations):
    sink, state = Collector(), str(log.with_name("state"))
    write(log, 900, 1000)
    rotate(log)
    log.write_bytes(b"".join(LINES[:200]) + LINES[200][:9])
    with following(log, sink, state=state):
        reaches(sink, 200)
    with log.open("ab") as file:
        file.write(LINES[200][9:])
    for start in range(201, 201 + 100 * rotations, 100):
        write(log, start, start + 100)
        rotate(log)
    write(log, 201 + 100 * rotations, 700)
    for count in (700, 800):
        with following(log, sink, state=state):
            reaches(sink, count)
        write(log, count, count + 100)
    assert_each_line_was_read_once(sink, log, 800)


def test_a_writer_may_go_on_with_the_renamed_file(log, monkeypatch):
    monkeypatch.setattr(rotation, "_GRACE_SECONDS", 0)
    sink = Collector()
    write(log, 0, 100)
    with following(log, sink):
        reaches(sink, 100)
        rename(log)
        for start in (100, 200):
            write(log.with_name("app.log.1"), start, start + 100)
            reaches(sink, start + 100)
        write(log, 300, 400)
        reaches(sink, 400)
    assert_each_line_was_read_once(sink, log, 400)


def test_a_file_that_is_half_gzipped_is_read_once(log):
    sink, state = Collector(), str(log.with_name("state"))
    write(log, 0, 100)
    with following(log, sink, state=state):
        reaches(sink, 100)
    write(log, 100, 600)
    log.with_name("app.log.1.gz").write_bytes(gzip.compress(log.read_bytes())[:2000])
    log.rename(log.with_name("app.log.1"))
    write(log, 600, 700)
    with following(log, sink, state=state):
        reaches(sink, 700)
    assert_each_line_was_read_once(sink, log, 700)


def test_a_log_that_was_empty_at_the_stop_is_found_once_rotated(log):
    sink, state = Collector(), log.with_name("state")
    write(log, 900, 1000)
    os.utime(log, (1000, 1000))
    rename(log)
    os.utime(log, (2000, 2000))
    with following(log, sink, state=str(state), checkpoint=0.05):
        eventually((state / "input.snapshot").exists, "a checkpoint")
    write(log, 0, 100)
    rename(log)
    write(log, 100, 200)
    with following(log, sink, state=str(state)):
        reaches(sink, 200)
    assert_each_line_was_read_once(sink, log, 200)


def test_it_waits_for_a_missing_file_and_tells_of_one_that_is_gone(log, caplog):
    sink, state = Collector(), str(log.with_name("state"))
    with following(log, sink, state=state):
        eventually(lambda: "does not exist" in caplog.text, "the warning")
        write(log, 0, 100)
        reaches(sink, 100)
    assert "may be lost" not in caplog.text
    log.unlink()
    write(log, 100, 200)
    with following(log, sink, state=state):
        reaches(sink, 200)
    assert caplog.text.count("may be lost") == 1


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_fault_that_is_logged_while_the_command_is_stopped_is_reported(log, stop):
    command = "run", "--follow", log, "--state", log.with_name("state"), "--checkpoint", 0.05
    write(log, 0, 500)
    with started(*command) as process:
        eventually(log.with_name("state").joinpath("input.snapshot").exists, "a checkpoint")
        process.send_signal(stop)
        process.wait()
    with log.open("ab") as file:
        file.writelines([*LINES[500:600], as_lines([SPIKE])])
    rename(log)
    write(log, 600, 700)
    with started(*command) as process:
        incident = json_lines(read_until(process.stdout, b"\n"))[0]
    assert (incident["seq"], incident["file"], incident["line"]) == (601, str(log), 601)


def test_it_takes_one_plain_file(log):
    for files in ([], ["-"], [log, log], ["--kafka", "localhost:1", "--topic", "logs"]):
        assert "--follow needs one" in streamod("run", "--follow", *files, code=2).stderr
    log.write_bytes(gzip.compress(LINES[0]))
    with pytest.raises(UsageError, match="plain file"):
        run_files(log, follow=True)
