"""--prune and --neighbors under the default method."""

import numpy as np
import pytest

from support.engine import encoded, explaining, fired, flagged, records, run


def mixed(rng):
    x, y = rng.lognormal(3, 0.4, (2, 20_000))
    x[15_000], y[18_000:18_400] = 400, 3 * y[18_000:18_400]
    return records(x=x, y=y)


@pytest.mark.parametrize("prune", ["auto", "none", "npf", "kmeans"])
def test_each_pruning_finds_the_same_faults(rng, prune):
    spike, shift = fired(run(mixed(rng), prune=prune))
    assert spike == 15_000
    assert 18_000 <= shift < 18_050


def test_each_pruning_has_its_own_effect(rng):
    rows, shares, scores = encoded(mixed(rng)), {}, set()
    for prune in ("auto", "none", "npf", "kmeans"):
        pipeline = explaining(prune=prune)
        scores.add(pipeline.feed(rows).scores.tobytes())
        shares[prune] = pipeline.engine.effort.pruned_share
    assert len(scores) == 4
    assert shares["none"] == 0
    assert min(shares["auto"], shares["npf"]) > 0.4


@pytest.mark.parametrize("gap", [None, 1, 5])
def test_a_pruned_series_keeps_its_band(rng, gap):
    rows = encoded(records(gap, ms=rng.gamma(20, 5, 60_000) + np.arange(60_000) / 2000))
    bands = []
    for prune in ("auto", "none"):
        pipeline = explaining(prune=prune)
        pipeline.feed(rows)
        (series,) = pipeline.about(None).series
        bands.append((series.lower, series.expected, series.upper))
    assert bands[0] == pytest.approx(bands[1], abs=0.1 * (bands[1][2] - bands[1][0]))
    assert bands[0] != bands[1]


def test_more_neighbours_take_more_repeats_to_make_a_blip_routine(rng):
    ms = rng.normal(100, 5, 14 * 1440)
    blips = np.sort(rng.choice(np.arange(1440, len(ms), 30), 30, replace=False))
    ms[blips] = 180
    few, many = (len(fired(run(records(60, ms=ms), neighbors=k))) for k in (2, 500))
    assert few <= 8 < 25 <= many


def test_a_recurring_spike_among_several_fields_stays_an_outlier(rng):
    ms, kb = rng.normal(100, 5, (2, 12_000))
    ms[3000::300] += 400
    outcome = run(records(ms=ms, kb=kb))
    assert list(flagged(outcome)) == list(range(3000, 12_000, 300))
    assert len(fired(outcome)) <= 10
