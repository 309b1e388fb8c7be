import math
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from river import anomaly, checks, compose, datasets, metrics, preprocessing

from streamod import Detector
from streamod_adapters.river import FNOD, INFLOF, NeighborDetector
from support.command import as_lines, json_lines, streamod
from support.single_records import compare

MODELS = [NeighborDetector, FNOD, INFLOF]
each_model = pytest.mark.parametrize("kind", MODELS)


def taught(kind, records):
    model = kind()
    for record in records:
        model.learn_one(record)
    return model


def latencies(count, seed=0):
    return [{"ms": ms} for ms in np.random.default_rng(seed).normal(100, 5, count).tolist()]


@each_model
def test_passes_all_of_rivers_checks(kind, monkeypatch):
    # The checks would download CreditCard. Shuttle comes with River.
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


def plain(step, rng):
    return {"a": rng.normal(), "b": rng.lognormal()}


def with_memory(step, rng):
    return {"level": 100 + step / 9 + rng.normal(), "sent": step * 50 + int(rng.integers(40))}


def untidy(step, rng):
    record = plain(step, rng) | {"verb": str(rng.choice(["GET", "PUT"])), "ts": 1.8e9 + step}
    return record | ({"late": rng.normal()} if step > 300 and step % 3 else {})


def labelled(step, rng):
    """From record 400 on, most requests fail."""
    failed = bool(rng.random() < (0.8 if step > 400 else 0.1))
    return plain(step, rng) | {"failed": failed, "level": "info", "zone": f"z{step % 3}"}


def with_a_pause(step, rng):
    moment = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(seconds=step + 900 * (step > 500))
    return plain(step, rng) | {"time": moment.isoformat()}


def logged(step, rng):
    message = "connection refused by peer" if step % 200 == 199 else "request was served in time"
    return plain(step, rng) | {"message": message, "ts": 1_800_000_000_000 + 250 * step}


def sometimes_odd(step, rng):
    return plain(step, rng) | ({"a": None} if step % 150 == 149 else {})


@pytest.mark.parametrize(
    ("kind", "make"),
    [(NeighborDetector, make) for make in (plain, with_memory, untidy, sometimes_odd)]
    + [(NeighborDetector, make) for make in (labelled, with_a_pause, logged)]
    + [(FNOD, plain), (FNOD, labelled), (INFLOF, sometimes_odd)],
)
def test_gives_the_commands_scores_after_the_warm_up(kind, make):
    rng = np.random.default_rng(1)
    records = [make(step, rng) for step in range(700)]
    records[600] = {name: 1e4 if name in ("a", "level") else v for name, v in records[600].items()}
    model, scores = kind(), []
    for record in records:
        scores.append(model.score_one(record))
        model.learn_one(record)
    flags = "--method", kind._method, "--neighbors", kind._neighbors, "--emit", "scores"
    done = streamod("run", *flags, input=as_lines(records))
    assert scores[64:] == [row["score"] for row in json_lines(done.stdout)][64:]
    assert scores[600] > 1


@pytest.mark.parametrize("make", [plain, labelled, with_a_pause])
@pytest.mark.parametrize("share", [0.002, 0.5])
def test_scoring_without_learning_leaves_no_trace(make, share):
    rng = np.random.default_rng(2)
    model, probed = NeighborDetector(), NeighborDetector()
    for step in range(1500):
        record = make(step, rng)
        if rng.random() < share:
            assert probed.score_one(make(step, rng) | {"a": 1e4}) > 1 or step < 100
        assert probed.score_one(record) == model.score_one(record)
        model.learn_one(record)
        probed.learn_one(record)


def local_time(step):
    """Clocks go forward at record 500."""
    return datetime(2026, 3, 29, 2) + timedelta(seconds=step - 500 + 3600 * (step >= 500))


CHANGES = {
    "a category vanishes": ({}, lambda n: {"zone": "north"} if n < 400 else {}),
    "1 is not True": ({}, lambda n: {"zone": "north" if n < 64 else 1 if n == 500 else True}),
    "words turn to numbers": ({}, lambda n: {"latency": 5 if n > 200 and n % 9 else "pending"}),
    "a time in another unit": ({}, lambda n: {"ts": (1.8e9 + n) * (1000 if n >= 500 else 1)}),
    "summer time": ({}, lambda n: {"time": local_time(n)}),
    "a window in seconds": ({"method": "lof", "window": "90s"}, lambda n: {"ts": 1.8e9 + n}),
}


def scored_in_turn(records, settings):
    model, scores = NeighborDetector(settings=settings), []
    for record in records:
        scores.append(model.score_one(record))
        model.learn_one(record)
    return scores


@pytest.mark.parametrize("change", CHANGES)
def test_changing_records_get_the_detectors_scores(change):
    rng = np.random.default_rng(3)
    settings, more = CHANGES[change]
    records = [plain(step, rng) | more(step) for step in range(800)]
    scores = scored_in_turn(records, settings)
    assert scores[64:] == Detector(**settings).update(records).scores[64:].tolist()


def test_keyed_records_get_the_detectors_scores():
    rng = np.random.default_rng(3)
    records = [plain(step, rng) | {"host": f"h{rng.integers(5)}"} for step in range(3000)]
    scores = scored_in_turn(records, {"key": "host"})
    assert scores[64:] == Detector(key="host").update(records).scores[64:].tolist()


@pytest.mark.parametrize("seed", range(8))
def test_random_streams_get_the_detectors_scores(seed):
    compare(seed, 400)


def test_an_id_that_becomes_a_list_gets_the_detectors_score():
    compare(seed=181, count=750)


@each_model
def test_a_small_step_after_a_flat_run_is_no_outlier(kind):
    assert 0 <= taught(kind, [{"x": 100}] * 200).score_one({"x": 101}) <= 1


@each_model
def test_a_constant_stream_behind_a_quantile_filter_is_not_flagged(kind):
    model, flagged = anomaly.QuantileFilter(kind(), q=0.99), 0
    for _ in range(300):
        flagged += model.classify(model.score_one({"x": 5.0}))
        model.learn_one({"x": 5.0})
    assert flagged <= 3


@each_model
@pytest.mark.parametrize(
    "odd", [math.nan, math.inf, -math.inf, 1e200, 10**400, "n/a", "oops", None]
)
def test_an_odd_value_neither_raises_nor_hides_a_later_spike(kind, odd):
    model = taught(kind, latencies(100))
    assert math.isfinite(model.score_one({"ms": odd}))
    for record in [{"ms": odd}, *latencies(300, seed=1)]:
        model.learn_one(record)
    assert model.score_one({"ms": 101}) < 1 < model.score_one({"ms": 5000})


@each_model
def test_in_a_pipeline_behind_a_threshold_with_a_metric(kind):
    model = compose.Pipeline(preprocessing.StandardScaler(), anomaly.ThresholdFilter(kind(), 1.0))
    auc, spikes, flagged = metrics.ROCAUC(), (500, 700, 900), []
    for step, record in enumerate(latencies(1000)):
        record["ms"] += 900 * (step in spikes)
        score = model.score_one(record)
        auc.update(step in spikes, score)
        flagged += [step] * model["ThresholdFilter"].classify(score)
        if step not in spikes:
            model.learn_one(record)
    assert set(spikes) <= set(flagged) and len(flagged) < 10
    assert auc.get() > 0.9


@each_model
def test_learn_many_and_pickling_change_no_score(kind):
    records, probes = latencies(700), [{"ms": 97.0}, {"ms": 300.0}]
    one_by_one, at_once = taught(kind, records), kind()
    at_once.learn_many(pd.DataFrame(records))
    expected = [one_by_one.score_one(probe) for probe in probes]
    for model in (at_once, pickle.loads(pickle.dumps(one_by_one))):
        assert [model.score_one(probe) for probe in probes] == expected
    assert at_once.explain_one(probes[0]) == []
    assert at_once.explain_one(probes[1])[0].value == 300
    assert at_once.clone().score_one(probes[1]) == 0
