import fcntl
import os
import signal
import struct
import termios
import time
from pathlib import Path

import pytest

from support.command import (
    PATIENCE,
    SPIKE,
    as_lines,
    healthy,
    json_lines,
    read_until,
    started,
    streamod,
)

FAULTY = as_lines([*healthy(1500), SPIKE])
BROKEN = b'{"kb": 40, "ms": \xff\x00\n'


@pytest.mark.parametrize(
    ("emit", "fields"),
    [
        ("incidents", "status id key seq score count record reasons summary"),
        ("outliers", "seq key score record reasons"),
        ("scores", "seq score outlier"),
        ("windows", "seq key top"),
    ],
)
def test_each_form_is_strict_json_lines(emit, fields):
    lines = json_lines(streamod("run", "--emit", emit, input=FAULTY).stdout)
    assert lines
    assert all(set(fields.split()) <= set(line) for line in lines)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_alert_comes_while_the_pipe_is_open_and_a_signal_ends_with_a_summary(number):
    with started("run") as process:
        process.stdin.write(FAULTY)
        read_until(process.stdout, b"7777")
        process.send_signal(number)
        assert process.wait(PATIENCE) == 0
        last = process.stderr.read().decode().splitlines()[-1]
    assert last.startswith(f"streamod: stopped by {number.name}: 1,501 records, ")


def test_ctrl_c_is_clean_when_it_ends_the_reader_too(tmp_path):
    with started("run", "--state", tmp_path) as process:
        process.stdin.write(FAULTY)
        read_until(process.stdout, b"7777")
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
    after = streamod("run", "--state", tmp_path, "--emit", "scores", input=as_lines(healthy(1)))
    assert json_lines(after.stdout)[0]["seq"] == 1502


def test_a_long_warm_up_is_told():
    with started("run") as process:
        process.stdin.write(as_lines(healthy(20)))
        read_until(process.stderr, b"warming up")
        process.stdin.write(as_lines(healthy(1000)))
        read_until(process.stderr, b"warmed up")


def test_rejections_are_named_up_to_a_limit_and_all_counted(tmp_path):
    path = tmp_path / "in.jsonl"
    path.write_bytes(as_lines(healthy(300)) + (BROKEN + as_lines(healthy(3))) * 200)
    *entries, summary = json_lines(streamod("run", path, "--log-format", "json").stderr)
    named = [entry for entry in entries if "cause" in entry]
    assert (named[0]["file"], named[0]["line"]) == (str(path), 301)
    assert f"{path} line 301" in named[0]["message"]
    assert len(named) < 20
    assert (summary["records"], sum(summary["rejected"].values())) == (900, 200)


def test_empty_input_is_fine_and_unreadable_input_is_not():
    assert not streamod("run").stdout
    done = streamod("run", "--format", "json", input=BROKEN * 3, code=1)
    assert "nothing could be read: 3 rejected" in done.stderr


def test_dropped_keys_are_told():
    rows = [{"host": f"h{index % 2000}", **row} for index, row in enumerate(healthy(66_000))]
    done = streamod("run", "--key", "host", "--memory", "1", input=as_lines(rows))
    assert "to stay within --memory" in done.stderr


def test_a_closed_output_ends_the_run_and_the_next_one_has_its_alerts(tmp_path):
    (tmp_path / "in").write_bytes(FAULTY)
    arguments = ("run", tmp_path / "in", "--state", tmp_path / "state")
    with started(*arguments) as process:
        process.stdout.close()
        assert process.wait(PATIENCE) == 1
        told = process.stderr.read()
    assert b"the output was closed" in told
    assert b"Traceback" not in told
    assert b"7777" in streamod(*arguments).stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_failure():
    with Path("/dev/full").open("wb") as full, started("run", stdout=full) as process:
        _, told = process.communicate(FAULTY, PATIENCE)
    assert process.returncode == 1
    assert b"cannot write the output: No space left" in told


def wait_until_written(pipe):
    deadline = time.monotonic() + PATIENCE
    while struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0] < 30_000:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("signals", [1, 2])
def test_an_output_that_nobody_reads_does_not_outlast_a_signal(tmp_path, signals):
    (tmp_path / "in").write_bytes(as_lines(healthy(10_000)))
    with started("run", tmp_path / "in", "--emit", "scores") as process:
        wait_until_written(process.stdout)
        process.terminate()
        read_until(process.stderr, b"a second signal stops at once")
        if signals == 2:
            process.terminate()
        assert process.wait(PATIENCE) == 1
        told = process.stderr.read()
    assert (b"by a second signal" if signals == 2 else b"before all results were") in told


def test_a_slow_reader_of_a_non_blocking_pipe_misses_nothing(tmp_path):
    (tmp_path / "in").write_bytes(as_lines(healthy(10_000)))
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with started("run", tmp_path / "in", "--emit", "scores", stdout=writing) as process:
        os.close(writing)
        wait_until_written(reading)
        with os.fdopen(reading, "rb") as pipe:
            assert [line["seq"] for line in json_lines(pipe.read())] == list(range(1, 10_001))
        assert process.wait(PATIENCE) == 0


def test_compiling_is_announced_only_while_the_cache_is_empty(tmp_path):
    with started("run", env={"NUMBA_CACHE_DIR": str(tmp_path)}) as process:
        process.stdin.write(FAULTY)
        read_until(process.stderr, b"compiling")
    streamod("run", input=FAULTY)
    assert "compiling" not in streamod("run", input=FAULTY).stderr
