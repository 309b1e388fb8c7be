import numpy as np
import pytest

from streamod import facts
from streamod.detectors.presence import Presence
from streamod.engine import THINNING
from streamod.messages.templates import MAX_TEMPLATES, RESERVED
from streamod.outcome import Reason
from streamod.parsing.reader import Reader
from streamod.pipeline import PipelineState
from streamod.series.labels import MAX_VALUES
from streamod.state.snapshot import dump, load
from support.engine import fired, flagged, merged
from support.events import arrivals, chatter, engine, judged, reasons, stream, word

DAY = 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def named(numbers):
    return {f"n{at}": column.copy() for at, column in enumerate(numbers.T)}


def silence_limit(clock):
    own = engine()
    outcome = own.judge([stream(clock=clock)])
    return outcome, own.model.detector(Presence).silence_limit()


def test_healthy_log_is_quiet(rng):
    count = 60_000
    status = rng.choice(["200", "304", "404", "500"], count, p=[0.9, 0.07, 0.02, 0.01]).tolist()
    paths = [f"/item/{item}" for item in rng.zipf(1.3, count)]
    assert not reasons(chatter(count, rng), arrivals(count, rng), status=status, path=paths)


def test_new_message_is_reported_once_and_a_severe_one_ranks_higher(rng):
    scores = []
    for level, message in [
        ("INFO", "replica 3 promoted to primary"),
        ("INFO", "replica 3 unreachable from primary"),
        ("FATAL", "replica 3 unreachable from primary"),
    ]:
        levels = ["FATAL", *["INFO"] * 1999, level, level]
        outcome = judged([*chatter(2000, rng), message, message], level=levels)
        assert list(flagged(outcome))[-1] == 2000
        expected = Reason("message", message.replace("3", "<*>"), None, "new")
        assert outcome.outliers[-1].reasons[0] == expected
        scores.append(outcome.scores[2000])
    assert scores[0] < scores[1] < scores[2]


def test_start_and_restart_do_not_flood(rng):
    start, restart = ([" ".join(word(rng) for _ in range(4)) for _ in range(80)] for _ in "ab")
    rows = list(reasons(start + chatter(3000, rng) + restart))
    assert rows[0] == 3080
    assert len(rows) < 10


def test_a_name_is_not_new_and_a_status_is():
    usual = ["user alice got status 200"] * 3000
    assert list(reasons([*usual, "user bob got status 200", "user bob got status 500"])) == [3001]


def test_unusual_number_in_another_unit(rng):
    found = reasons([*chatter(3000, rng), "request 5 served in 93 s"])
    assert list(found) == [3000]
    assert (found[3000].value, found[3000].expected) == (93_000, pytest.approx(30, abs=10))
    assert found[3000].field == 'N in "request <*> served in <N> ms"'


def test_slow_requests_do_not_hide_each_other(rng):
    slow = ["request 500000 served in 93000 ms"] * 20
    outcome = judged([*chatter(9000, rng), *slow, *chatter(3000, rng), *slow])
    assert list(flagged(outcome)) == [9000, 9001, 9002, 12_020, 12_021, 12_022]
    assert fired(outcome) == [9000, 12_020]


def test_ids_counters_and_long_tails_in_messages_are_quiet(rng):
    waits, ids = rng.lognormal(3, 1, 20_000), rng.integers(10**9, size=20_000)
    messages = [
        f"pid {8 if at < 9000 else 31000} wrote {ids[at]}"
        f" as entry {10**6 * (at < 5000) + at % 5000} after {waits[at]:.1f} ms"
        for at in range(20_000)
    ]
    assert not reasons(messages)


def test_unseen_category_unless_the_field_often_shows_one(rng):
    methods = [*rng.choice(["GET", "POST"], 3000).tolist(), "TRACE"]
    agents = [*(f"agent {n}" for n in rng.zipf(2, 3000)), "curl"]
    found = flagged(judged(method=methods, agent=agents))
    assert {row: one.reasons for row, one in found.items()} == {
        3000: [Reason("method", "TRACE", None, "new")]
    }


def test_fields_that_come_and_go_are_one_finding_each_time(rng):
    numbers = rng.normal(size=(4000, 4))
    numbers[:2000, 2] = numbers[3000:, :2] = numbers[rng.random(4000) < 0.3, 3] = np.nan
    numbers[1000, :2] = np.nan
    found = flagged(judged(**named(numbers), zone=["a"] * 2500 + [None] * 1500))
    assert [[(why.field, why.kind) for why in found[row].reasons] for row in sorted(found)] == [
        [("n2", "new")],
        [("zone", "missing")],
        [("n0", "missing"), ("n1", "missing")],
    ]


@pytest.mark.parametrize(("share", "within"), [(0.4, 130), (0.08, 2100)])
def test_rare_status_becomes_common_without_a_clock(rng, share, within):
    chances = np.r_[np.full(10_000, 0.005), np.full(2100, share), np.full(5000, 0.005)]
    found = reasons(status=np.where(rng.random(len(chances)) < chances, "500", "200").tolist())
    assert 10_000 < min(found) < 10_000 + within
    assert max(found) < 13_400
    assert {(why.field, why.kind) for why in found.values()} == {("status=500", "share")}


def test_usual_message_stops(rng):
    after = [message for message in chatter(1500, rng) if "query" not in message]
    why, *_ = reasons(chatter(6000, rng) + after).values()
    assert why.field == 'message "query returned <*> rows"'
    assert why.value < why.lower < why.expected


def test_lasting_change_of_share_becomes_normal_and_may_end(rng):
    chances = np.r_[np.full(8000, 0.02), np.full(30_000, 0.6), np.full(8000, 0.02)]
    found = reasons(zone=np.where(rng.random(len(chances)) < chances, "b", "a").tolist())
    assert 8000 < min(found) < 8100 and not any(20_000 < row < 38_000 for row in found)


@pytest.mark.parametrize("factor", [10, 0.2])
def test_whole_stream_changes_pace(rng, factor):
    before = arrivals(12_000, rng)
    found = reasons(clock=np.r_[before, arrivals(1000, rng, 10 * factor, before[-1])])
    why = found[min(found)]
    assert 12_000 < min(found) < 12_400
    assert why.kind == "rate"
    assert (why.value, why.expected) == pytest.approx((10 * factor, 10), rel=0.5)


def test_each_gap_in_a_steady_stream(rng):
    clock = arrivals(6000, rng)
    clock[3000:] += 900
    clock[4000:] += 900
    found = reasons(clock=clock)
    assert {row: why.kind for row, why in found.items()} == {3001: "silence", 4001: "silence"}


def test_regular_metric_may_miss_samples(rng):
    clock = 300.0 * np.flatnonzero(rng.random(20_000) > 0.05)
    outcome, limit = silence_limit(clock)
    assert not outcome.scores.any()
    assert limit == pytest.approx((4800, 300), rel=0.2)


def test_stream_of_bursts_has_no_silence_limit(rng):
    assert silence_limit(np.cumsum(rng.pareto(0.6, 5000)))[1] is None


@pytest.mark.parametrize(("until", "routine"), [(4 * DAY + 45_000, True), (4 * DAY, False)])
def test_nightly_pause_stretches_the_silence_limit_at_its_hour(until, routine):
    clock = np.arange(0, until, 60.0)
    _, (limit, _) = silence_limit(clock[abs(clock % DAY - 45_000) > 5000])
    assert (10_000 < limit < 30_000) == routine


def test_daily_rise_and_fall_is_quiet(rng):
    minutes = np.arange(0, 3 * DAY, 60.0)
    counts = rng.poisson(18 * (1.15 - np.cos(2 * np.pi * minutes / DAY)))
    assert not reasons(clock=np.sort(minutes.repeat(counts) + 60 * rng.random(counts.sum())))


def test_sensitivity_moves_the_threshold(rng):
    messages = [*chatter(3000, rng), "request 5 served in 200 ms"]
    assert not reasons(messages)
    assert 3000 in reasons(messages, settings={"sensitivity": 9})


def test_limits_fold_and_do_not_blind(rng):
    noise = [" ".join(word(rng) for _ in range(3)) for _ in range(THINNING)]
    calm, own = chatter(2 * THINNING, rng), engine()
    batch = stream([*noise, *calm, "disk is corrupt"], tag=[*noise, *["a"] * len(calm), "a"])
    outcome, folded = own.judge([batch]), facts.health(own).folded
    assert folded["templates"] == pytest.approx(THINNING - MAX_TEMPLATES + RESERVED, abs=5)
    assert folded["categories"] == THINNING - MAX_VALUES
    assert len(facts.template_counts(own)) < MAX_TEMPLATES * 3 // 4
    assert flagged(outcome)[len(batch) - 1].reasons[0].value == "disk is corrupt"


@pytest.mark.parametrize("count", [2000, MAX_TEMPLATES + 500])
def test_free_text_does_not_hide_a_severe_message(rng, count):
    searches = [f"search for {word(rng)} {word(rng)} {word(rng)}" for _ in range(count)]
    assert list(reasons([*searches, "journal is corrupt, giving up"])) == [count]


def test_a_fatal_message_is_seen_among_more_errors_than_there_are_templates(rng):
    noise = [f"{word(rng)} {word(rng)} failed {word(rng)}" for _ in range(THINNING - 1)]
    messages = [*noise, *noise[::2], *(text[::-1] for text in noise[:4000]), "the journal is gone"]
    outcome = judged(messages, level=["error"] * (len(messages) - 1) + ["fatal"])
    assert "the journal is gone" in [why.value for why in outcome.outliers[-1].reasons]
    # Explaining an outlier takes far longer than reading a line.
    assert len(outcome.outliers) < 20


def test_a_severe_value_is_seen_in_a_field_that_is_full(rng):
    found = reasons(status=[*(word(rng) for _ in range(2 * MAX_VALUES)), "503"])
    assert found[2 * MAX_VALUES].value == "503"


def test_a_field_of_ever_new_values_does_not_delay_the_others(rng):
    count = 30 * THINNING
    zones = np.where(rng.random(count) < np.where(np.arange(count) < count - 500, 0.5, 0), "a", "b")
    found = reasons(zone=zones.tolist(), path=[f"/{n}x" for n in range(count)])
    assert min(found) > count - 500


def test_severe_news_in_fields_that_are_seldom_there():
    messages, exceptions = [None] * 6000, [None] * 6000
    messages[3000] = "panic: runtime error: index out of range"
    exceptions[::500] = ["TimeoutError"] * 12
    exceptions[5001] = "KeyError"
    assert list(reasons(messages, exception=exceptions)) == [3000, 5001]


def eventful(rng, count=10_000):
    messages = chatter(count, rng)
    messages[6000:6400] = ["lease of alice was lost"] * 300 + ["lease of bob was lost"] * 100
    messages[5000] = "query returned 90000 rows"
    for row in rng.integers(count, size=60):
        messages[row] = rng.choice([None, f"{word(rng)} {word(rng)} {word(rng)}"])
    gaps = rng.exponential(0.1, count)
    gaps[7000:8000] /= 10
    gaps[9000] = 900
    clock = np.cumsum(gaps)
    clock[:70] = np.nan
    numbers = rng.normal(size=(count, 2))
    numbers[:3000, 0] = numbers[4000:, 1] = np.nan
    zones = [None] * 2000 + ["a"] * 2500 + ["b"] * 300 + ["a"] * (count - 4800)
    return stream(
        messages, clock, **named(numbers), zone=zones, path=map(str, rng.zipf(1.2, count))
    )


def saved(own):
    return dump(PipelineState(Reader(), own.state), own.settings)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_change_nothing(seed):
    rng = np.random.default_rng(seed)
    batch = eventful(rng)
    whole = engine().judge([batch])
    kinds = {why.kind for outlier in whole.outliers for why in outlier.reasons}
    assert kinds >= {"new", "value", "missing", "share", "rate", "silence", "error"}

    own, outcomes = engine(), []
    stops = sorted({*rng.integers(64, len(batch), 150).tolist(), len(batch)})
    for start, stop in zip([0, *stops], stops, strict=False):
        outcomes.append(own.judge([batch[start:stop]]))
        if rng.random() < 0.2:
            own = engine(load([saved(own)]).state.engine)
    cut = merged(outcomes)
    assert cut.scores.tolist() == whole.scores.tolist()
    assert (cut.outliers, cut.incidents) == (whole.outliers, whole.incidents)


def test_scoring_without_learning_is_exact_and_changes_nothing(rng):
    batch = eventful(rng)
    outliers = list(flagged(engine().judge([batch])))
    own, done = engine(), 0
    for row in sorted({*outliers[::3], *rng.integers(64, len(batch), 50).tolist()}):
        own.judge([batch[done:row]])
        record, done, before = batch[row : row + 1], row + 1, saved(own)
        peek = own.peek(record)
        assert saved(own) == before
        real = own.judge([record])
        assert peek == (real.scores[0], real.outliers[0].reasons if real.outliers else [])
