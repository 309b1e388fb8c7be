"""What pages in a log, and for how long."""

from itertools import product

import numpy as np
import pytest

from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from support.engine import START, flagged
from support.events import chatter, judged, openings, timeline, word

MINUTE, HOUR, DAY = 60, 3600, 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def log(rng, seconds, step, *faults, **settings):
    """Each fault is a function of the times that says where it is, a level and a message."""
    t = np.arange(0, seconds, step, dtype=float)
    messages, levels = np.array(chatter(len(t), rng), object), np.full(len(t), "info", object)
    for where, level, message in faults:
        rows = where(t)
        messages[rows], levels[rows] = message, level
    return judged(messages, START + t, level=levels, settings=settings), t


def at(*times):
    return lambda t: np.isin(t, times)


def share(rng, part, start=0, stop=np.inf):
    return lambda t: (rng.random(len(t)) < part) & (t >= start) & (t < stop)


def test_a_rare_error_pages_each_time_that_it_returns(rng):
    times = [3 * HOUR, 4 * HOUR, 9 * HOUR, 30 * HOUR]
    found = openings(*log(rng, 31 * HOUR, 5, (at(*times), "error", "worker 7 was killed")))
    assert [when for when, _ in found] == times
    assert all("worker 7 was killed" in one.record for _, one in found)


def test_an_error_of_every_hour_is_quiet_until_its_rate_changes(rng):
    usual, burst = share(rng, 0.01), share(rng, 0.5, 5 * HOUR, 5 * HOUR + 600)
    faults = [(where, "error", "client 7 went away") for where in (usual, burst)]
    ((when, one),) = openings(*log(rng, 6 * HOUR, 1, *faults))
    assert 5 * HOUR < when < 5 * HOUR + 120
    assert one.reasons[0].kind == "share" and "went away" in one.record


def test_a_rare_error_among_routine_ones_still_pages(rng):
    rare = at(2 * HOUR, 7 * HOUR), "error", "ledger 3 is out of balance"
    found = openings(*log(rng, 8 * HOUR, 2, (share(rng, 0.02), "error", "client 7 left"), rare))
    assert [when for when, _ in found] == [2 * HOUR, 7 * HOUR]


def test_a_rare_error_returns_among_many_that_come_and_go(rng):
    usual = [(share(rng, 0.001), "error", f"{word(rng)} {word(rng)} gave up") for _ in range(20)]
    rare = at(3 * HOUR, 5 * HOUR), "error", "ledger 3 is out of balance"
    found = openings(*log(rng, 6 * HOUR, 0.25, *usual, rare))
    assert [when for when, one in found if "ledger" in one.record] == [3 * HOUR, 5 * HOUR]


def test_a_harmless_new_message_is_an_outlier_and_pages_only_on_request(rng):
    news = at(3000), "info", "replica promoted to primary by the operator"
    outcome, _ = log(rng, 4000, 1, news)
    assert list(flagged(outcome)) == [3000] and not outcome.incidents
    for rule in ("message=promoted", "field=message"):
        assert [when for when, _ in openings(*log(rng, 4000, 1, news, always=[rule]))] == [3000]


def test_an_outage_stays_open_while_its_errors_go_on(rng):
    down = share(rng, 0.99, HOUR, 4 * HOUR), "error", "database refused the connection"
    (began, _), (ended, last) = timeline(*log(rng, 5 * HOUR, 1, down))
    assert began < HOUR + 5 and 4 * HOUR < ended < 4.4 * HOUR and last.outcome == "recovered"


def test_another_fault_opens_its_own_incident(rng):
    cache = share(rng, 0.3, HOUR, HOUR + 900), "error", "cache is not reachable"
    database = share(rng, 0.3, HOUR + 300, HOUR + 900), "error", "database refused the connection"
    found = openings(*log(rng, 2 * HOUR, 1, cache, database))
    assert [one.record.split()[0] for _, one in found] == ["cache", "database"]


def test_a_line_on_a_schedule_is_missed_until_it_returns(rng):
    nights = [day * DAY + 2 * HOUR for day in (0, 1, 2, 3, 4, 5, 6, 8)]
    (began, first), (ended, last) = timeline(
        *log(rng, 9 * DAY, 120, (at(*nights), "info", "backup done"))
    )
    assert 7 * DAY + 2 * HOUR < began < 7 * DAY + 4 * HOUR and first.reasons[0].kind == "overdue"
    assert ended - nights[-1] <= 120 and last.outcome == "recovered"


def test_a_number_in_a_message_that_shifts_for_good(rng):
    took = rng.lognormal(np.log(19), 0.2, 6000) * np.where(np.arange(6000) < 4000, 1, 53 / 19)
    t = np.arange(6000) / 5
    outcome = judged([f"query on orders took {ms:.0f} ms" for ms in took], START + t)
    ((when, one),) = openings(outcome, t)
    assert 800 < when < 920 and one.reasons[0].field == 'N in "query on orders took <N> ms"'


def test_a_short_log_pages_for_a_fatal_line_and_says_what_it_let_pass(rng):
    faults = (at(5), "fatal", "disk is gone"), (at(9), "error", "bad cookie")
    outcome, t = log(rng, 20, 1, *faults)
    assert [(when, one.severity) for when, one in openings(outcome, t)] == [(5, "critical")]
    assert any("taken as routine" in note for note in outcome.notes)


def test_a_number_that_turns_into_a_word_is_news(rng):
    pipeline = Pipeline(make_settings())
    pipeline.feed(b"".join(b'{"ms": %.1f}\n' % ms for ms in rng.normal(100, 5, 1000)))
    (incident,) = pipeline.feed(b'{"ms": "timeout"}\n').incidents
    assert incident.summary == 'ms is "timeout".'


def test_an_alert_shows_the_fault(rng):
    lines = [f"2026-03-02 10:{n // 60:02}:{n % 60:02} INFO step {n} done\n" for n in range(900)]
    frames = "".join(f"\tat shop.Orders.step{n}(Orders.java:{n})\n" for n in range(900))
    failure = f"2026-03-02 10:15:00 ERROR {'in the name of order, ' * 30}\n"
    failure += (
        f"shop.PoolException: no connection\n{frames}Caused by: java.io.IOException: refused\n"
    )
    pipeline = Pipeline(make_settings())
    pipeline.engine.file = "app.log"
    pipeline.feed("".join([*lines, failure]).encode())
    (one,) = pipeline.end_input().incidents
    assert "PoolException: no connection, caused by java.io.IOException: refused" in one.summary
    assert one.record.endswith("IOException: refused") and len(one.record) <= 16_384
    assert (one.file, one.line, one.before) == ("app.log", 901, [x.strip() for x in lines[-3:]])


def test_an_outage_that_returns_in_a_young_log_pages_at_its_first_error(rng):
    faults = [(share(rng, 0.3, a, a + 120), "error", "cache 7 refused") for a in (600, 1300)]
    found = openings(*log(rng, 1500, 0.1, *faults))
    assert [int(when) // 10 for when, _ in found] == [60, 130]


def test_a_field_with_more_values_than_are_kept_has_not_gone_missing(rng):
    paths = np.array(
        [f"/{word}" for word in map("".join, product("abcdefghijkl", repeat=3))], object
    )
    t = np.arange(len(paths), dtype=float)
    assert not openings(judged(chatter(len(t), rng), START + t, path=paths), t)


def test_an_error_log_that_falls_silent_is_not_missed(rng):
    t = np.arange(0, HOUR, 0.5)
    failing = (t >= 1200) & (t < 1500) & (t % 1 == 0)
    messages = np.where(failing, "upstream 7 refused", np.array(chatter(len(t), rng), object))
    levels, files = (np.where(failing, *two).astype(object) for two in (["error", "info"], "ea"))
    found = judged(messages, START + t, level=levels, file=files, settings={"key": "file"})
    assert [(when, one.key) for when, one in openings(found, t)] == [(1200, "e")]


def test_a_trickle_of_errors_that_shows_late_does_not_hide_their_flood(rng):
    trickle, flood = lambda t: (t > 60) & (np.arange(len(t)) % 400 == 0), share(rng, 0.3, 600, 660)
    found = openings(*log(rng, 900, 0.1, *((one, "error", "got 7") for one in (trickle, flood))))
    assert [when // 60 for when, _ in found] == [1, 10]


def test_errors_that_begin_together_in_several_logs_are_one_page(rng):
    t = np.arange(0, HOUR, 0.1)
    messages, levels = np.array(chatter(len(t), rng), object), np.full(len(t), "info", object)
    files = np.resize(["db", "app", "web"], len(t))
    # The rows are those of db, app, web and then web again, much later.
    failures = {18_000: "shutting down", 18_010: "no database", 18_020: "bad gateway"}
    for row, message in (failures | {19_001: "disk is full"}).items():
        messages[row], levels[row] = message, "error"
    found = judged(messages, START + t, level=levels, file=files, settings={"key": "file"})
    assert [one.keys for _, one in openings(found, t)] == [["db", "app", "web"], ["web"]]


def test_slower_requests_during_an_outage_are_no_second_page(rng):
    t = np.arange(6000) / 5
    took = rng.lognormal(np.log(19), 0.2, 6000) * np.where(t < 800, 1, 53 / 19)
    failing = (t >= 700) & (t % 10 == 0)
    messages = np.where(failing, "cache refused", [f"query took {ms:.0f} ms" for ms in took])
    outcome = judged(messages, START + t)
    assert [when for when, _ in openings(outcome, t)] == [700]
    assert "average" in {one.reasons[0].kind for one in outcome.outliers}


def test_an_old_key_that_stops_is_told_among_keys_that_come_and_go(rng):
    t = np.arange(0, DAY, 5.0)
    pods = np.where((t % 10 == 0) & (t < 20 * HOUR), "db", [f"pod{n:.0f}" for n in t // HOUR])
    found = judged(chatter(len(t), rng), START + t, pod=pods, settings={"key": "pod"})
    assert [one.key for when, one in openings(found, t) if when > 8 * HOUR] == ["db"]
