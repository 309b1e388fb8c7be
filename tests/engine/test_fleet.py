"""Many keys in one stream: each judged by its past and by its peers, and one page for one fault."""

import numpy as np
import pytest

from support.engine import START
from support.events import judged, openings, timeline

MINUTE, HOUR, DAY = 60, 3600, 86_400


def fleet(t, present=True, **columns):
    """Columns are [time, host]."""
    shape = next(iter(columns.values())).shape
    rows, hosts = np.nonzero(np.broadcast_to(present, shape))
    flat = {name: column[rows, hosts] for name, column in columns.items()}
    names = [f"h{host}" for host in hosts]
    return judged(clock=START + t[rows], host=names, settings={"key": "host"}, **flat), t[rows]


def servers(rng, days, hosts, step=MINUTE):
    t = np.arange(0, days * DAY, step, dtype=float)
    load = 0.65 - 0.35 * np.cos(2 * np.pi * t[:, None] / DAY)
    shape = len(t), hosts
    return t, {"cpu": rng.normal(60 * load, 3, shape), "ms": rng.lognormal(3.7, 0.15, shape)}


def test_a_healthy_fleet_pages_less_than_once_a_day(rng):
    t, columns = servers(rng, 4, 300, 5 * MINUTE)
    assert len(openings(*fleet(t, **columns))) <= 2


def test_a_key_that_stops_is_told_until_it_returns(rng):
    t, columns = servers(rng, 1, 5)
    gone = ((t >= 10 * HOUR) & (t < 15 * HOUR))[:, None] & (np.arange(5) == 2)
    outcome, times = fleet(t, ~gone, **columns)
    (began, first), (ended, last) = timeline(outcome, times)
    assert 10 * HOUR < began < 10.3 * HOUR and 15 * HOUR <= ended < 15.1 * HOUR
    assert (first.keys, first.reasons[0].kind, last.outcome) == (["h2"], "silence", "recovered")
    assert not outcome.outliers


def test_many_that_leave_at_once_are_one_incident(rng):
    t, columns = servers(rng, 0.5, 40)
    ((_, one),) = openings(*fleet(t, (t < 10 * HOUR)[:, None] | (np.arange(40) >= 15), **columns))
    assert one.key_count == 15


def test_a_pause_of_the_whole_stream_is_one_incident(rng):
    t, columns = servers(rng, 0.5, 10)
    ((_, one),) = openings(*fleet(t, ((t < 6 * HOUR) | (t > 8 * HOUR))[:, None], **columns))
    assert (one.key, one.reasons[0].kind) == (None, "silence")


def test_keys_that_come_and_go_are_quiet(rng):
    t, columns = servers(rng, 3, 150)
    age = t[:, None] - rng.integers(2.8 * DAY, size=150)
    columns["cpu"] += 50 * (age < 3 * MINUTE)
    found = openings(*fleet(t, (age >= 0) & (age < rng.uniform(2, 12, 150) * HOUR), **columns))
    assert sum(when > DAY / 2 for when, _ in found) <= 1


def test_a_key_that_keeps_hours_is_told_twice(rng):
    t, columns = servers(rng, 6, 5, 5 * MINUTE)
    found = openings(*fleet(t, (t % DAY < 16 * HOUR)[:, None] | (np.arange(5) > 0), **columns))
    assert [when // DAY for when, one in found if one.reasons[0].kind == "silence"] == [0, 1]


def test_one_that_parts_from_its_peers_at_a_value_that_it_has_often_had(rng):
    t = np.arange(0, 7 * DAY, 5 * MINUTE, dtype=float)
    load = np.interp(t, np.arange(0, 7.1 * DAY, 6 * HOUR), np.r_[rng.uniform(20, 80, 24), [75] * 5])
    cpu = rng.normal(load[:, None], 2, (len(t), 20))
    cpu[:, 7] -= 50 * np.clip((t - 6.2 * DAY) / (6 * HOUR), 0, 1)
    late = [one for when, one in openings(*fleet(t, cpu=cpu)) if when > 6.2 * DAY]
    assert [(one.keys, one.reasons[0].kind) for one in late[:1]] == [(["h7"], "peers")]


def test_a_host_that_is_broken_from_its_first_record(rng):
    t, columns = servers(rng, 0.5, 12)
    new = np.arange(12) == 11
    columns["ms"] *= np.where(new & (t < 10 * HOUR)[:, None], 20, 1)
    (began, one), (ended, last) = timeline(*fleet(t, (t >= 8 * HOUR)[:, None] | ~new, **columns))
    assert began < 8.2 * HOUR and one.keys == ["h11"]
    assert 10 * HOUR < ended < 10.5 * HOUR and last.outcome == "recovered"


def test_a_fault_on_every_host_is_one_page_that_says_how_wide_it_is(rng):
    t, columns = servers(rng, 1, 150, 5 * MINUTE)
    columns["ms"][(t >= 20 * HOUR) & (t < 21 * HOUR)] *= np.where(np.arange(150) == 90, 40, 10)
    (began, one), (_, last) = timeline(*fleet(t, **columns))
    assert (began, one.key, one.keys[0], len(one.keys)) == (20 * HOUR, "h90", "h90", 100)
    assert one.key_count == last.key_count == 150 and one.wide and one.severity == "critical"
    assert one.summary.startswith("h90 and 149 other keys: ms is ")


def test_a_fault_that_spreads_is_not_hidden_behind_its_first_key(rng):
    t, columns = servers(rng, 0.5, 10)
    for host in range(6):
        columns["ms"][t >= 10 * HOUR + 120 * host, host] *= 10
    outcome, times = fleet(t[t < 11 * HOUR], **{n: c[t < 11 * HOUR] for n, c in columns.items()})
    assert [(one.key, one.wide) for _, one in openings(outcome, times)] == [
        ("h0", False),
        ("h1", True),
    ]


def test_unrelated_faults_stay_apart(rng):
    t, columns = servers(rng, 0.5, 20)
    columns["cpu"][(t >= 8 * HOUR) & (t < 9 * HOUR), 3] = 400
    columns["ms"][(t >= 8 * HOUR) & (t < 9 * HOUR), 11] *= 30
    assert sorted(one.keys for _, one in openings(*fleet(t, **columns))) == [["h11"], ["h3"]]


@pytest.mark.parametrize("hosts", [1, 5])
def test_a_key_that_returns_is_judged_by_the_time_of_its_return(hosts, rng):
    t = np.arange(0, 5 * DAY, MINUTE, dtype=float)
    cpu = rng.normal(50 - 40 * np.cos(2 * np.pi * t[:, None] / DAY), 1, (len(t), hosts))
    sent = rng.poisson(1000, cpu.shape).cumsum(axis=0).astype(float)
    gone = ((t >= 4 * DAY) & (t < 4.4 * DAY))[:, None] & (np.arange(hosts) == 0)
    late = [one for when, one in openings(*fleet(t, ~gone, cpu=cpu, sent=sent)) if when > 3 * DAY]
    assert [one.reasons[0].kind for one in late] == ["silence"]


@pytest.mark.parametrize("struck", [6, 9])
def test_when_much_of_a_fleet_jumps_only_those_keys_are_listed(rng, struck):
    t, columns = servers(rng, 3, 12)
    columns["cpu"][(t >= 2.5 * DAY) & (t < 2.5 * DAY + HOUR), :struck] += 400
    outcome, _ = fleet(t, **columns)
    listed = {key for incident in outcome.incidents for key in incident.keys}
    assert listed == {f"h{host}" for host in range(struck)}
