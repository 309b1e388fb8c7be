"""Faults are seen, and the reasons say what is wrong."""

import numpy as np
import pytest

from streamod.errors import UsageError
from support.engine import DAY, START, fired, flagged, records, run


def test_a_heavy_tailed_field_does_not_blind_its_neighbour(rng):
    ms = rng.normal(100, 5, 5000)
    ms[4500] = 200
    outlier = flagged(run(records(ms=ms, size=rng.lognormal(8, 2, 5000))))[4500]
    (reason,) = outlier.reasons
    assert (reason.field, reason.value, reason.expected) == ("ms", 200, pytest.approx(100, abs=5))
    assert all(80 < normal["ms"] < 120 for normal in outlier.nearest)


def test_a_broken_link_among_noisy_fields(rng):
    rps = rng.uniform(100, 900, 3000)
    cpu, noise = rps / 10 + rng.normal(0, 1, 3000), rng.normal(size=(6, 3000))
    rps[2500], cpu[2500] = 250, 75
    outlier = flagged(run(records(rps=rps, cpu=cpu, **dict(zip("abcdef", noise, strict=True)))))[
        2500
    ]
    expected = {reason.field: reason.expected for reason in outlier.reasons}
    assert expected == {"cpu": pytest.approx(25, abs=3), "rps": pytest.approx(750, abs=30)}


def test_a_point_just_off_a_dense_cluster(rng):
    x, y = rng.permutation(
        np.vstack([rng.normal(0, 10, (2000, 2)), rng.normal(100, 0.1, (2000, 2))])
    ).T
    x[3500] = y[3500] = 104
    assert 3500 in flagged(run(records(x=x, y=y)))


def test_a_counter_is_judged_by_its_increase(rng):
    rises = rng.poisson(50, 3000)
    rises[2500] = 900
    ((row, outlier),) = flagged(run(records(sent=rises.cumsum()))).items()
    assert (row, outlier.reasons[0].kind, outlier.reasons[0].value) == (2500, "increase", 900)


def test_a_step_on_top_of_growth(rng):
    used = 1000 + np.arange(9000) / 10 + rng.normal(0, 3, 9000)
    used[8000:] += 250
    assert fired(run(records(1, used=used))) == [8000]


def test_reasons_keep_the_users_units(rng):
    rows = [{"http": {"took": f"{ms:.0f}ms"}} for ms in rng.normal(100, 5, 500)]
    outcome = run([*rows, {"http": {"took": "7s"}}])
    assert outcome.incidents[0].summary.startswith("http.took is 7000ms, where about ")


def test_a_smallest_change_is_in_its_own_unit_or_the_fields(rng):
    rows = [{"took": f"{ms:.0f}ms"} for ms in [*rng.normal(100, 2, 2000), 200, 900]]
    for size in ("500", "500ms", "0.5 s", "200%"):
        assert list(flagged(run(rows, min_change=[f"took={size}"]))) == [2001]
    with pytest.raises(UsageError, match="cannot be in GB"):
        run(rows, min_change=["took=1GB"])
    with pytest.raises(UsageError, match="ms has no unit"):
        run(records(ms=rng.normal(100, 2, 100)), min_change=["ms=2s"])


@pytest.mark.parametrize("method", ["auto", "fnod", "inflof", "lof"])
def test_a_burst_of_wild_values_does_not_blind_another_field(rng, method):
    a, b = rng.normal(100, 5, (2, 7200))
    a[5000:5400:2], b[7000] = rng.uniform(0, 1e6, 200), 550
    assert 7000 in flagged(run(records(a=a, b=b), method=method))


def test_a_daytime_load_at_night(rng):
    load = 500 - 400 * np.cos(2 * np.pi * np.arange(9 * DAY) / DAY) + rng.normal(0, 10, 9 * DAY)
    load[8 * DAY : 8 * DAY + 6] = 850
    assert [row for row in fired(run(records(300, load=load))) if row > 3 * DAY] == [8 * DAY]


def test_a_weekday_as_quiet_as_a_weekend(rng):
    step = np.arange(27 * DAY)
    busy = np.where(step // DAY % 7 < 5, 400, 100)
    busy[23 * DAY : 24 * DAY] = 100
    load = 100 + busy * np.sin(np.pi * step / DAY) ** 2 + rng.normal(0, 8, len(step))
    days = {row // DAY for row in fired(run(records(300, load=load))) if row > 14 * DAY}
    assert days == {23}


def test_an_earlier_outage_does_not_hide_the_next(rng):
    ms = rng.normal(100, 5, 7000)
    ms[4000:4300] += 400
    ms[6500:6600] += 400
    assert fired(run(records(ms=ms))) == [4000, 6500]


def test_a_recurring_spike_stays_an_outlier_but_stops_paging(rng):
    ms = rng.normal(100, 5, 12_000)
    ms[3000::300] += 400
    outcome = run(records(ms=ms))
    assert list(flagged(outcome)) == list(range(3000, 12_000, 300))
    assert 1 <= len(fired(outcome)) <= 6


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        ({}, [1000, 1300, 1600]),
        ({"direction": ["ms=up"]}, [1000, 1600]),
        ({"direction": ["ms=down"]}, [1300]),
        ({"min_change": ["ms=200"]}, [1600]),
        ({"min_change": ["ms=75%"]}, [1300, 1600]),
    ],
)
def test_what_matters_can_be_set_for_a_field(rng, rule, rows):
    ms = rng.normal(100, 2, 2000)
    ms[[1000, 1300, 1600]] = 150, 10, 900
    outcome = run(records(ms=ms), **rule)
    assert list(flagged(outcome)) == np.flatnonzero(outcome.scores > 1).tolist() == rows


@pytest.mark.parametrize("window", [None, "10m"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda times: times.put(1000, 4e9),
        lambda times: times.put(range(1000, 1020), 4e9),
        lambda times: times.put(0, 4e9),
        lambda times: times[1000:].fill(times[1000]),
        lambda times: np.subtract(times[1000:], 86_400, out=times[1000:]),
    ],
)
def test_bad_timestamps_neither_stall_nor_empty_the_window(rng, spoil, window):
    times, ms = START + np.arange(9000.0), rng.normal(100, 5, 9000)
    spoil(times)
    ms[1200:1500] += 200
    ms[[1030, 8800]] += 900
    rows = flagged(run(records(ts=times, ms=ms), window=window))
    assert {1030, 1200, 8800} <= rows.keys()
    assert not any(8000 < row < 8800 for row in rows)


def test_a_window_by_duration_holds_that_long(rng):
    rows = records(2, ms=rng.normal(100, 5, 3000))
    outcome = run(rows, method="lof", window="20m", slide="5m", emit="windows", top=1000)
    late = [rescoring for rescoring in outcome.rescorings if rescoring.seq > 1000]
    assert set(np.diff([rescoring.seq for rescoring in late])) == {150}
    assert {len(rescoring.top) for rescoring in late} == {600}


@pytest.mark.parametrize("start", [41_000, 43_500, 44_350, 44_900])
def test_a_fast_streams_outage_stays_one_wherever_in_a_slide_it_begins(start, rng):
    ms = rng.normal(100, 5, start + 6000)
    ms[start:] += 900
    outcome = run(records(0.02, ms=ms))
    assert (fired(outcome), len(outcome.outliers)) == ([start], 6000)


@pytest.mark.parametrize("seed", range(3))
def test_a_mild_fault_on_a_fast_stream_stays_open_until_it_ends(seed):
    ms, t = np.random.default_rng(seed).lognormal(3.7, 0.5, 60_000), np.arange(60_000) / 10
    ms[(t >= 3600) & (t < 4800) & (ms > np.quantile(ms, 0.95))] *= 2
    opened, closed = (t[one.seq - 1] for one in run(records(0.1, ms=ms)).incidents)
    assert 3600 < opened < 3800 and 4800 < closed < 5400


def test_a_long_tail_does_not_page_while_a_fast_stream_is_young(rng):
    streams = (records(1, ms=rng.lognormal(3, 1, 2000)) for _ in range(20))
    assert sum(len(fired(run(rows))) for rows in streams) <= 2
