"""A record that stands out only once its window is known."""

import numpy as np
import pytest

from streamod.alerting.explanation import spelt_time
from support.engine import START, encoded, explaining, merged, records, restarted, run


def firings(outcome):
    """Key `a` falls silent once `b` has joined, which is beside the point."""
    return [one for one in outcome.incidents if one.status == "firing" and one.key != "a"]


def newcomer(rng, **columns):
    """Key `b` has these columns, and joins a stream in which `a` is known."""
    count = len(next(iter(columns.values())))
    known = {name: rng.permutation(np.resize(one[-50:], 100)) for name, one in columns.items()}
    joined = {name: np.r_[known[name], one].round(2) for name, one in columns.items()}
    return records(1, host=["a"] * 100 + ["b"] * count, **joined)


def spike(rng):
    ms = rng.normal(100, 5, 1000)
    ms[6] = 900
    return newcomer(rng, ms=ms), 106


def odd_pair(rng):
    rps = rng.uniform(100, 900, 1000)
    cpu = rps / 10 + rng.normal(0, 0.5, 1000)
    rps[30], cpu[30] = 150, 85
    return newcomer(rng, rps=rps, cpu=cpu), 130


CASES = [(spike, "auto"), (odd_pair, "auto"), (spike, "fnod"), (spike, "inflof"), (odd_pair, "lof")]


@pytest.mark.parametrize(("case", "method"), CASES)
def test_it_is_raised_once_with_its_own_time_and_text(rng, case, method):
    rows, at = case(rng)
    outcome = run(rows, key="host", method=method)
    assert outcome.scores[at] <= 1
    (late,) = [one for one in firings(outcome) if one.record == encoded([rows[at]]).decode()[:-1]]
    assert (late.key, late.time) == ("b", spelt_time(START + at))
    assert late.seq > at + 1
    assert f"This was record {at + 1}," in late.summary
    assert late.reasons[0].value == pytest.approx(rows[at][late.reasons[0].field], rel=1e-3)
    assert [one.status for one in outcome.incidents if one.id == late.id] == ["firing", "resolved"]
    assert len(firings(outcome)) <= 2


@pytest.mark.parametrize(("case", "method"), CASES)
def test_cuts_and_restarts_give_the_same(rng, case, method):
    rows, _ = case(rng)
    pipeline, outcomes = explaining(key="host", method=method), []
    for start in range(0, len(rows), 37):
        outcomes.append(pipeline.feed(encoded(rows[start : start + 37])))
        pipeline = restarted(pipeline)
    cut = merged([*outcomes, pipeline.end_input(), pipeline.finish()])
    assert cut.incidents == run(rows, key="host", method=method).incidents


@pytest.mark.parametrize("method", ["auto", "inflof"])
def test_what_was_told_on_arrival_is_not_told_again(rng, method):
    ms, kb = rng.normal(100, 5, (2, 1500))
    ms[140] = 5000
    assert [one.seq for one in firings(run(records(1, ms=ms, kb=kb), method=method))] == [141]


def test_a_start_up_burst_is_let_off(rng):
    ms = rng.normal(100, 5, 1000)
    ms[:4] = 3000, 1500, 700, 200
    assert not firings(run(newcomer(rng, ms=ms), key="host"))


def test_healthy_young_keys_are_quiet(rng):
    hosts = np.resize(np.arange(300), 300 * 520).astype(str)
    columns = dict(zip("ab", rng.normal(100, 5, (2, len(hosts))), strict=True))
    assert len(firings(run(records(0.01, host=hosts, **columns), key="host"))) == 0


def test_a_secret_stays_hidden(rng):
    rows, _ = spike(rng)
    (late,) = firings(run([row | {"password": "hunter2-hunter2"} for row in rows], key="host"))
    assert "900" in late.record
    assert "hunter2" not in late.record
