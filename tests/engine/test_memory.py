"""What the keys hold stays within --memory, and detection goes on."""

import gc
import tracemalloc

import numpy as np
import pytest

from streamod.keys.memory import KEYS_SHARE, Memory
from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from support.engine import encoded, fired, flagged, records, run


def hosts(count, each, fields=3, gap=None, seed=0):
    values = np.random.default_rng(seed).normal(100, 5, (fields, count * each))
    names = np.tile([f"h{n}" for n in range(count)], each)
    return records(gap, host=names, **{f"f{n}": column for n, column in enumerate(values)})


def long_keys():
    return [{"host": f"{n}{'k' * 20_000}", "ms": n} for n in range(1000)]


def widening():
    rows = hosts(20, 1010, fields=1)
    return rows[:20_000] + [row | {f"n{n}": 1 for n in range(200)} for row in rows[20_000:]]


def chatter():
    rng, letters = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(word) for word in rng.choice(letters, (6 * 4000, 7))]
    messages = [" ".join(words[at : at + 6]) for at in range(0, len(words), 6)]
    return records(host=np.repeat(range(40), 100), msg=messages)


@pytest.mark.parametrize(
    "rows",
    [long_keys, widening, chatter, lambda: hosts(8000, 3), lambda: hosts(30, 1500, 10, gap=10)],
    ids=["long keys", "widening", "chatter", "warming", "series"],
)
def test_what_is_really_held_stays_near_the_budget(rows, monkeypatch):
    data, settings = encoded(rows()), make_settings(key="host", memory=8)
    Pipeline(settings).feed(data[: len(data) // 8])
    estimates, check = [], Memory.check

    def watched(memory, series, *arguments):
        estimates.append(sum(one.size() for one in series.values()))
        return check(memory, series, *arguments)

    monkeypatch.setattr(Memory, "check", watched)
    tracemalloc.start()
    try:
        pipeline = Pipeline(settings)
        pipeline.feed(data)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        del pipeline
        gc.collect()
        held -= tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    budget = KEYS_SHARE * 8 * 2**20
    assert budget < max(estimates) < 2 * budget
    assert budget / 4 < held < 1.25 * budget


def test_windows_shrink_before_a_live_key_is_dropped_and_grow_again():
    rows = hosts(40, 2000)
    rows[-7]["f1"] = 900
    pipeline = Pipeline(make_settings(key="host", memory=10))
    assert fired(pipeline.feed(encoded(rows))) == [len(rows) - 7]
    health = pipeline.health()
    assert (health.keys, health.evictions) == (40, 0) and 256 <= health.window_limit <= 1024
    pipeline = Pipeline(make_settings(key="host"), pipeline.state)
    assert not fired(pipeline.feed(encoded(hosts(40, 10, seed=1))))
    assert pipeline.health().window_limit == 0


def test_keys_that_have_left_go_before_any_window_shrinks():
    pipeline = Pipeline(make_settings(key="host", memory=8))
    for generation in range(5):
        rows = hosts(2, 34_000, fields=4, seed=generation)
        pipeline.feed(encoded([row | {"host": f"{row['host']}.{generation}"} for row in rows]))
    health = pipeline.health()
    assert health.evictions and not health.window_limit
    assert {"h0.4", "h1.4"} <= pipeline.state.engine.series.keys()


def test_a_flood_of_keys_is_evicted_and_the_busy_one_keeps_its_window():
    names = [f"once-{step}" if step % 10 == 5 else "busy" for step in range(50_000)]
    ms = np.random.default_rng(0).normal(100, 5, len(names))
    ms[-1] = 900
    pipeline = Pipeline(make_settings(key="host", memory=2))
    assert len(names) - 1 in flagged(pipeline.feed(encoded(records(host=names, ms=ms))))
    health = pipeline.health()
    assert health.evictions > 4000 and not health.window_limit


def test_a_named_method_keeps_the_window_that_was_asked_for():
    pipeline = Pipeline(make_settings(key="host", memory=2, method="lof", window=1000))
    pipeline.feed(encoded(hosts(8, 1500)))
    assert pipeline.health().evictions and not pipeline.health().window_limit


def test_partitions_share_the_memory():
    data, settings = encoded(hosts(4, 3000)), make_settings(key="host", memory=16)
    alone, shared = Pipeline(settings), Pipeline(settings, None, ("logs", 0), streams=16)
    alone.feed(data), shared.feed(data)
    assert not alone.health().window_limit and shared.health().window_limit


def test_a_key_holds_only_its_own_fields():
    values = np.random.default_rng(0).normal(100, 5, 30_000).tolist()
    values[-1] = 900
    rows = [{"host": f"h{n % 100}", f"f{n % 100}": value} for n, value in enumerate(values)]
    pipeline = Pipeline(make_settings(key="host", memory=16))
    (incident,) = pipeline.feed(encoded(rows)).incidents
    assert (incident.key, incident.reasons[0].field) == ("h99", "f99")
    assert not pipeline.health().evictions


def test_long_keys_that_start_alike_stay_apart():
    rows = hosts(2, 300, fields=1)
    for row in rows:
        row |= {"host": "k" * 5000 + row["host"], "f0": row["f0"] * (1 + 9 * (row["host"] == "h1"))}
    rows[-2]["f0"] = 1000
    (incident,) = run(rows, key="host").incidents
    assert (incident.seq, len(incident.key)) == (599, 1024)
