"""What the keys hold stays within --memory, and detection goes on."""

import gc
import tracemalloc

import numpy as np
import pytest

from streamod.pipeline import Pipeline
from streamod.series import memory
from streamod.series.memory import KEYS_SHARE
from streamod.settings import make_settings
from support.engine import encoded, explaining, flagged, records, run


def hosts(count, each, fields=3, gap=None, seed=0):
    values = np.random.default_rng(seed).normal(100, 5, (fields, count * each))
    names = np.tile([f"h{n}" for n in range(count)], each)
    return records(gap, host=names, **{f"f{n}": column for n, column in enumerate(values)})


def long_keys():
    return [{"host": f"{n}{'k' * 20_000}", "ms": n / 3} for n in range(1500)]


def widening():
    rows = hosts(20, 1010, fields=1)
    return rows[:20_000] + [row | {f"n{n}": 1 for n in range(200)} for row in rows[20_000:]]


def chatter():
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    words = [" ".join(map("".join, word)) + " in 5 ms" for word in rng.choice(letters, (40, 4, 9))]
    return records(host=np.repeat(range(40), 400), msg=np.resize(words, 16_000))


@pytest.mark.parametrize(
    "rows",
    [long_keys, widening, chatter, lambda: hosts(8000, 3), lambda: hosts(60, 1500, 10)],
    ids=["long keys", "widening", "chatter", "many keys", "neighbours"],
)
def test_what_is_really_held_stays_within_the_setting(rows):
    data, settings = encoded(rows()), make_settings(key="host", memory=8)
    Pipeline(settings).feed(data[: len(data) // 8])
    tracemalloc.start()
    try:
        pipeline = Pipeline(settings)
        pipeline.feed(data)
        gc.collect()
        held, evictions = tracemalloc.get_traced_memory()[0], pipeline.health().evictions
        del pipeline
        gc.collect()
        held -= tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    # Between two checks, a small budget can be overrun by a few megabytes.
    assert evictions and KEYS_SHARE * 4 < held / 2**20 < 20


def all_widen():
    return hosts(100, 100, fields=1) + hosts(100, 2, fields=300)


def new_values():
    return [{"host": "a"} | {f"n{n}": f"c{row}" for n in range(300)} for row in range(200)]


def usual_values():
    return [{"host": "a"} | {f"n{n}": f"c{row % 200}" for n in range(100)} for row in range(2000)]


def numbers_then_messages():
    names = np.tile([f"m{n}" for n in range(2000)], 12)
    return hosts(10_000, 1, fields=1) + records(host=names, msg=["read 1 of 2 in 3 s"] * len(names))


@pytest.mark.parametrize("rows", [all_widen, new_values, usual_values, numbers_then_messages])
def test_the_peak_stays_near_the_budget_however_the_model_grows(rows):
    data, pipeline, peak = encoded(rows()), Pipeline(make_settings(key="host", memory=100)), 0
    for start in range(0, len(data), 2**14):
        pipeline.feed(data[start : start + 2**14])
        peak = max(
            peak, sum(one.rows.nbytes for one in pipeline.state.engine.pools.tables.values())
        )
    assert 0.5 < peak / memory.budget(100, 1) < 1.25


@pytest.mark.parametrize("megabytes", [512, 1024, 8192])
def test_the_budget_leaves_room_for_the_program(megabytes):
    assert megabytes / 4 < memory.budget(megabytes, 1) / 2**20 < megabytes - 300


@pytest.mark.parametrize(("keys", "fields"), [(1000, 1), (100, 10)])
def test_a_hundredth_of_the_memory_holds_a_thousand_series(keys, fields):
    pipeline = Pipeline(make_settings(key="host", memory=10))
    pipeline.feed(encoded(hosts(keys, 80, fields, gap=60 / keys)))
    assert (pipeline.health().keys, pipeline.health().evictions) == (keys, 0)


def test_the_default_memory_holds_100_000_keys_of_one_number():
    pipeline = Pipeline(make_settings(key="host"))
    pipeline.feed(encoded(hosts(1000, 120, fields=1, gap=0.06)))
    assert 100 * pipeline.engine.model.keys.size() < memory.budget(pipeline.settings.memory, 1)


def test_a_flood_of_keys_is_evicted_and_changes_no_score_of_a_busy_one():
    names = [f"once-{step}" if step % 10 == 5 else "busy" for step in range(50_000)]
    ms = np.random.default_rng(0).normal(100, 5, len(names))
    ms[-1] = 900
    tight, roomy = explaining(key="host", memory=2), explaining(key="host")
    outcomes = [pipeline.feed(encoded(records(host=names, ms=ms))) for pipeline in (tight, roomy)]
    assert tight.health().evictions > 4000 and not roomy.health().evictions
    assert len(names) - 1 in flagged(outcomes[0])
    np.testing.assert_array_equal(outcomes[0].scores, outcomes[1].scores)


def test_partitions_share_the_memory_and_count_their_own_work():
    data, settings = encoded(hosts(40, 300)), make_settings(key="host", memory=16)
    alone, shared = Pipeline(settings), Pipeline(settings, None, ("logs", 0), streams=16)
    alone.feed(data)
    assert alone.health().rebuilds and not shared.health().rebuilds
    shared.feed(data)
    assert shared.health().evictions and not alone.health().evictions


def test_a_key_holds_only_its_own_fields():
    values = np.random.default_rng(0).normal(100, 5, 30_000).tolist()
    values[-1] = 900
    rows = [{"host": f"h{n % 100}", f"f{n % 100}": value} for n, value in enumerate(values)]
    pipeline = explaining(key="host", memory=2)
    (outlier,) = pipeline.feed(encoded(rows)).outliers
    assert (outlier.key, outlier.reasons[0].field) == ("h99", "f99")
    assert not pipeline.health().evictions


def test_long_keys_that_start_alike_stay_apart():
    rows = hosts(2, 300, fields=1)
    for row in rows:
        row |= {"host": "k" * 5000 + row["host"], "f0": row["f0"] * (1 + 9 * (row["host"] == "h1"))}
    rows[-2]["f0"] = 1000
    (incident,) = run(rows, key="host", secrets="show").incidents
    assert (incident.seq, len(incident.key)) == (599, 1024)
