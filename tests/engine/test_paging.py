"""One series over days and weeks: what stays quiet, what pages, and when it is over."""

from datetime import UTC, datetime

import numpy as np
import pytest

from support.engine import START
from support.events import judged, openings, timeline

MINUTE, HOUR, DAY = 60, 3600, 86_400


def clock(days, step=MINUTE):
    return np.arange(0, days * DAY, step, dtype=float)


def daily(t):
    return 0.5 - 0.5 * np.cos(2 * np.pi * t / DAY)


def during(t, start, length):
    return (t >= start) & (t < start + length)


def run(t, values, start=START, **settings):
    return judged(clock=start + t, x=np.asarray(values, float), settings=settings), t


HEALTHY = {
    "a day at 5 seconds": (
        clock(4, 5),
        lambda t, rng: (100 + 900 * daily(t)) * rng.normal(1, 0.04, len(t)),
    ),
    "jitter around 10 seconds": (clock(4, 10), lambda t, rng: rng.normal(50 + 40 * daily(t), 2)),
    "counts": (clock(21), lambda t, rng: rng.poisson(2 + 30 * daily(t))),
    "rare counts": (clock(21), lambda t, rng: rng.poisson(0.02, len(t))),
    "a trend": (clock(21), lambda t, rng: rng.normal(40 + t / DAY / 3, 0.3)),
    "a random walk": (clock(21), lambda t, rng: 1000 + rng.normal(size=len(t)).cumsum()),
    "a sawtooth": (clock(21), lambda t, rng: 300 + rng.gamma(4, 5, len(t)).cumsum() % 700),
    "an hourly job": (clock(21), lambda t, rng: rng.normal(10 + 70 * (t % HOUR == 0), 1)),
    "two cache misses in a row": (
        clock(2, 2),
        lambda t, rng: rng.lognormal(1.4 + 3.4 * (t % 1400 < 4), 0.25),
    ),
    "cache misses": (
        clock(2, 2),
        lambda t, rng: rng.lognormal(1.4 + 3.4 * (rng.random(len(t)) < 0.005), 0.25),
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_series_is_quiet_after_its_first_day(name, rng):
    t, make = HEALTHY[name]
    t = t + rng.uniform(-0.2, 0.2, len(t)) * ("jitter" in name)
    assert sum(when > DAY for when, _ in openings(*run(t, make(t, rng)))) <= 1


@pytest.mark.parametrize(("sunday", "hours"), [((2026, 3, 8), 1), ((2026, 10, 25), -1)])
def test_a_cycle_may_move_with_summer_time(sunday, hours, rng):
    t, start = clock(34, 5 * MINUTE), datetime(*sunday, tzinfo=UTC).timestamp() - 20 * DAY
    hour = (t + hours * HOUR * (t > 20 * DAY)) % DAY / HOUR
    load = 100 + 900 / (1 + np.exp(3 * (8 - hour))) / (1 + np.exp(3 * (hour - 18)))
    found = openings(*run(t, load * rng.normal(1, 0.04, len(t)), start))
    assert not [when for when, _ in found if when > 14 * DAY]


def slow_tail(t, rng):
    took = rng.lognormal(3.7, 0.5, len(t))
    return took * np.where((t >= HOUR) & (took > np.quantile(took, 0.95)), 2, 1)


def nightly_job(t, rng):
    return rng.normal(10 + 70 * (during(t % DAY, 2 * HOUR, 30 * MINUTE) & (t < 9 * DAY)), 1)


# The times, the start of the fault, how soon it must page, and the values.
FAULTS = {
    "a count falls to zero": (
        clock(0.4, 5),
        8 * HOUR,
        2 * MINUTE,
        lambda t, rng: rng.poisson(20 * (t < 8 * HOUR)),
    ),
    "a leak": (
        clock(1.3, 5),
        DAY,
        6 * HOUR,
        lambda t, rng: rng.normal(500 + np.maximum(t - DAY, 0) / 115, 10),
    ),
    "three deviations": (
        clock(4),
        3.8 * DAY,
        30 * MINUTE,
        lambda t, rng: rng.normal(100 + 15 * (t >= 3.8 * DAY), 5),
    ),
    "stuck": (
        clock(0.1, 1),
        2 * HOUR,
        20 * MINUTE,
        lambda t, rng: np.where(t < 2 * HOUR, rng.normal(100, 5, len(t)), 101),
    ),
    "twice as slow": (
        clock(0.05, 0.1),
        HOUR,
        2 * MINUTE,
        lambda t, rng: rng.lognormal(3.7 + 0.7 * (t >= HOUR), 0.5),
    ),
    "a slow tail": (clock(0.055, 0.1), HOUR, 10 * MINUTE, slow_tail),
    "a job stays away": (clock(9.5), 9 * DAY + 2 * HOUR, 30 * MINUTE, nightly_job),
    "a crash loop": (
        clock(2.1),
        2 * DAY,
        15 * MINUTE,
        lambda t, rng: np.where(t < 2 * DAY, t, t % 180),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_pages_once_and_in_time(name, rng):
    t, start, within, make = FAULTS[name]
    late = [when - start for when, _ in openings(*run(t, make(t, rng))) if when >= start]
    assert len(late) == 1 and late[0] <= within


def test_the_twelfth_fault_pages_like_the_first(rng):
    t, starts = (
        clock(28, 5 * MINUTE),
        4 * DAY + 2 * DAY * np.arange(12) + 300 * rng.integers(200, size=12),
    )
    surging = sum(during(t, start, 30 * MINUTE) for start in starts)
    opened = {when for when, _ in openings(*run(t, rng.poisson(20 + 1800 * surging)))}
    # A healthy series may page once a month.
    assert opened >= {*starts} and len(opened) <= len(starts) + 1


def test_a_severe_shift_stays_open_for_hours_and_is_not_called_recovered(rng):
    t = clock(3, 10)
    values = rng.normal(50, 3, len(t)) * np.where(t >= DAY, 20, 1)
    values[-100] *= 3
    (began, _), (ended, closing), (again, _), _ = timeline(*run(t, values))
    assert began == DAY and 6 * HOUR < ended - began < 12 * HOUR and again == t[-100]
    assert closing.outcome == "persisting" and "has not recovered" in closing.summary


def test_an_alert_states_a_band_that_its_value_is_outside_of(rng):
    t = clock(3)
    values = rng.normal(100 + 50 * daily(t), 3) + 60 * during(t, 2.5 * DAY, 5 * MINUTE)
    ((_, one),) = openings(*run(t, values))
    why = one.reasons[0]
    assert why.lower < why.expected < why.upper < why.value
    assert why.expected == pytest.approx(150, abs=8) and f"to {why.upper:.4g})" in one.summary


def test_each_step_of_sensitivity_pages_no_less(rng):
    t = clock(14)
    values = rng.lognormal(3, 0.5, len(t))
    pages = [len(openings(*run(t, values, sensitivity=step))) for step in (1, 3, 5, 7, 9)]
    assert pages == sorted(pages) and pages[2] <= 1 < pages[4]


def test_most_faults_page_and_most_pages_are_faults(rng):
    """Event F1, as in the README, on cycles with heavy-tailed noise and faults of three kinds."""
    t, found, pages, faults = clock(21), 0, 0, 0
    for _ in range(6):
        level = 100 + rng.uniform(0, 400) * daily(t)
        values = level * (1 + 0.03 * rng.standard_t(5, len(t)))
        starts = (3 + 2 * np.arange(9) + rng.random(9)) * DAY
        for start, (factor, minutes) in zip(
            starts, [(3, 2), (0.1, 10), (1.25, 60)] * 3, strict=True
        ):
            values[during(t, start, minutes * MINUTE)] *= factor
        opened = np.array([when for when, _ in openings(*run(t, values))])
        found += sum(during(opened, start, HOUR).any() for start in starts)
        pages, faults = pages + len(opened), faults + len(starts)
    assert 2 * found / (faults + pages) >= 0.85


def test_a_nightly_job_pages_twice_and_then_never_again(rng):
    t = clock(28)
    running = (t - 2 * HOUR) % DAY < 30 * MINUTE
    values = rng.normal(10, 1, len(t)) + running * rng.normal(70, 5, len(t))
    assert [when // DAY for when, _ in openings(*run(t, values))] == [0, 1]


def test_one_record_pages_where_several_fields_have_been_calm(rng):
    t = clock(0.25, 10)
    cpu, queue = rng.normal([[30], [200]], [[2], [10]], (2, len(t)))
    cpu[1800] = 99
    assert [when for when, _ in openings(judged(clock=START + t, cpu=cpu, queue=queue), t)] == [
        t[1800]
    ]
