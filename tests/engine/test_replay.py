"""Output is a function of the records and the settings, however they are cut or restarted."""

from itertools import pairwise

import msgspec
import numpy as np
import pytest

from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from support.engine import START, encoded, merged, records, restarted, run

ODD = [None, "n/a", "oops", 1e200, -1e308, 5e-324, 0, True, [], {"deep": 1}]


def unruly(rng, count=2500):
    rows, now, total = [], START, 0
    gap, outage = float(rng.choice([0.01, 1, 300])), int(rng.integers(count))
    for step in range(count):
        now, total = now + rng.exponential(gap), total + int(rng.poisson(5))
        row = {"ts": now, "host": f"h{rng.geometric(0.5)}", "sent": total}
        row["ms"] = rng.normal(100, 5) + 400 * (outage < step < outage + 300)
        row["cpu"] = row["ms"] / 2 + rng.normal(0, 0.2)
        if step > count // 2 and step % 3:
            row["late"] = rng.lognormal()
        if step == 150 and gap == 1:
            row |= {f"once{number}": number for number in range(70)}
        if rng.random() < 0.01:
            row[str(rng.choice(["ms", "sent", "ts"]))] = ODD[rng.integers(len(ODD))]
        rows.append({"msg": "no numbers here"} | {"host": "h1"} if step % 50 == 49 else row)
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_cuts_and_restarts_change_nothing(seed, monkeypatch):
    monkeypatch.setattr("streamod.series.schema.EPOCH", 700)
    rng = np.random.default_rng(seed)
    rows = unruly(rng)
    values = {
        "method": ["auto", "auto", "inflof", "auto", "fnod"][seed % 5],
        "key": "host" if seed % 2 else None,
        "window": [None, 300, "1h"][seed % 3],
        "emit": "windows" if seed % 4 == 3 else "scores",
        "memory": 1,
    }
    monkeypatch.setattr("streamod.series.memory.KEYS_SHARE", [0.1, 0.2, 0.5, 9][seed // 3])
    whole, settings = run(rows, **values), make_settings(**values)
    data, pipeline, outcomes = encoded(rows), Pipeline(settings, explains=True), []
    cuts = [0, *np.sort(rng.integers(len(data), size=30)).tolist(), len(data)]
    for start, stop in pairwise(cuts):
        outcomes.append(pipeline.feed(data[start:stop]))
        if rng.random() < 0.3:
            pipeline = restarted(pipeline)
    cut = merged([*outcomes, pipeline.end_input(), pipeline.finish()])
    assert whole.outliers and not np.isinf(whole.scores).any()
    for name in ("outliers", "incidents", "rescorings"):
        assert msgspec.json.encode(getattr(cut, name)) == msgspec.json.encode(getattr(whole, name))
    if settings.emit == "scores":
        np.testing.assert_array_equal(cut.scores, whole.scores)
        assert set(np.flatnonzero(whole.scores > 1) + 1) == {one.seq for one in whole.outliers}


@pytest.mark.parametrize("seed", range(4))
def test_units_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(100, 5, 1500), rng.lognormal(size=1500)
    a[1200] = 400
    plain, scaled = (
        run([{"a": x * unit, "b": y / unit} for x, y in zip(a.tolist(), b.tolist(), strict=True)])
        for unit in (1, 2.0**40)
    )
    np.testing.assert_allclose(scaled.scores, plain.scores, rtol=1e-4)


def test_reading_ahead_changes_nothing(rng, monkeypatch):
    monkeypatch.setattr("streamod.pipeline._PIECE", 9973)
    rows = unruly(rng)
    pipeline = Pipeline(make_settings(key="host"), explains=True)
    pieces = list(pipeline.feed_much(encoded(rows)))
    ahead, whole = merged([*pieces, pipeline.end_input(), pipeline.finish()]), run(rows, key="host")
    assert len(pieces) > 20
    assert (ahead.incidents, ahead.outliers) == (whole.incidents, whole.outliers)
    np.testing.assert_array_equal(ahead.scores, whole.scores)


@pytest.mark.parametrize("seed", range(6))
def test_explaining_every_outlier_changes_no_incident(seed):
    """Without that, an outage's repeated findings are counted in bulk."""
    rng = np.random.default_rng(seed)
    values, step = rng.normal(100, 5, (3, 12_000)), np.arange(12_000)
    for field, start in enumerate(rng.integers(3000, 5000, 3)):
        size = rng.choice([45, 400]) * (1 + (seed % 2) * (step - start) / 2000)
        values[field] += size * ((step > start) & (step < start + rng.integers(500, 5000)))
    rows = records(rng.choice([0.05, 2]), **dict(zip("abc", values, strict=True)))
    quick = Pipeline(make_settings()).feed(encoded(rows))
    slow = Pipeline(make_settings(), explains=True).feed(encoded(rows))
    assert len(slow.outliers) > 400
    assert (quick.incidents, quick.blamed) == (slow.incidents, slow.blamed)
