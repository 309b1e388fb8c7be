import subprocess
import sys

import pytest

from streamod.settings import declared
from support.command import json_lines, streamod


@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["run", "-h"], ["check"]])
def test_asking_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "streamod", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "numba", "rich", "kafka", "prometheus_client", "urllib3"}


def test_each_command_offers_the_settings_that_it_uses():
    run, score = (streamod(name, "--help").stdout.decode() for name in ("run", "score"))
    assert all(setting.flag in run for setting in declared().values())
    assert "--neighbors" in score
    assert "--window" not in score


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--neighbours", "5"], "--neighbors"),
        (["run", "--emit", "score"], "Did you mean scores?"),
        (["run", "--config", "absent.toml"], "cannot read absent.toml"),
        (["demo", "--follow"], "needs --print"),
        (["rnu"], "run"),
        ([], "Usage"),
    ],
)
def test_a_wrong_call_exits_2_with_advice(arguments, message):
    done = streamod(*arguments, code=2)
    assert message in done.stderr
    assert not done.stdout


def test_check_shows_values_and_their_sources_but_no_secret():
    flags = ["--kafka", "b:9092", "--topic", "a,b", "--kafka-user", "me", "--kafka-tls"]
    done = streamod("check", *flags, env={"STREAMOD_KAFKA_PASSWORD": "hunter2"})
    shown = {row["setting"]: (row["value"], row["from"]) for row in json_lines(done.stdout)}
    assert shown["topic"] == (["a", "b"], "--topic")
    assert shown["kafka-tls"] == (True, "--kafka-tls")
    assert shown["kafka-password"] == ("(hidden)", "STREAMOD_KAFKA_PASSWORD")
    assert shown["method"] == ("auto", "default")


@pytest.mark.parametrize("flag", [s.flag for s in declared().values() if s.secret])
def test_a_wrong_secret_is_not_echoed(flag):
    command = [sys.executable, "-m", "streamod", "check", flag, "hunter2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 2)
    assert "hunter2" not in done.stdout + done.stderr


def test_an_error_in_the_settings_follows_the_log_format():
    done = streamod("run", "--log-format", "json", "--top", "0", code=2)
    assert [entry["level"] for entry in json_lines(done.stderr)] == ["error"]
