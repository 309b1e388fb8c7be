import html
import re
import shlex

import numpy as np
import pytest

from streamod.report.study import STEP
from support.engine import DAY, encoded, records
from support.report import articles, log, page_of, points, stamp, studied, text_of

HOSTS, COUNT = 6, 5 * DAY


def fleet():
    """Eight slow hours on web-1, a vast blip on web-2, and web-3 gone for five hours."""
    random = np.random.default_rng(0)
    ms, cpu = random.normal(100, 4, (COUNT, HOSTS)), random.normal(40, 2, (COUNT, HOSTS))
    ms[900:990, 1] += 300
    ms[600, 2] = 1e7
    hosts = [records(gap=300, ms=ms[:, at], cpu=cpu[:, at]) for at in range(HOSTS)]
    return encoded(
        hosts[at][step] | {"host": f"web-{at}"}
        for step in range(COUNT)
        for at in range(HOSTS)
        if not (at == 3 and 1200 <= step < 1260)
    )


@pytest.fixture(scope="module")
def page():
    return page_of(studied(fleet(), key="host"))


def about(page, words):
    (found,) = (one for one in articles(page) if words in text_of(one.split('class="body"')[0]))
    return found


def test_a_long_fault_ranks_above_a_vast_blip(page):
    order = articles(page)
    assert order.index(about(page, "web-1: ms")) < order.index(about(page, "web-2: ms"))


def test_an_incident_has_its_length_and_its_outcome(page):
    assert "Lasted 7.42 hours 90 outliers Recovered" in text_of(about(page, "web-1: ms"))


def test_a_faulty_key_leaves_its_band_while_its_peers_stay_inside(page):
    incident = about(page, "web-1: ms")
    band = [y for _, y in points(incident, "band")]
    assert all(y > max(band) for _, y in points(incident, "outlying"))
    assert all(min(band) <= y <= max(band) for _, y in points(incident, "peers"))
    assert re.search(r'class="peers" d="([^"]*)', incident)[1].count("M") == HOSTS - 1
    assert re.findall(r"<figcaption><bdi>(.*?)<", incident) == ["ms", "cpu"]


def test_a_key_that_has_gone_is_shown_without_a_record(page):
    incident = about(page, "web-3: no records")
    assert re.search(r"Lasted 5[.\d]* hours Recovered .* No record is part", text_of(incident))
    left, right = map(int, re.search(r'"shade" d="M(\d+) 0H(\d+)', incident).groups())
    during = [y for x, y in points(incident, "steps") if left + 40 < 1000 * x < right - 40]
    assert set(during) == {0}


def test_keys_have_their_totals(page):
    table = text_of(page.partition('<section id="keys">')[2].partition("</section>")[0])
    assert re.search(rf"web-1 1 90 [\d.]+ {COUNT:,} 1 ", table)
    assert f"web-3 1 0 - {COUNT - 60:,}" in table
    assert f"web-5 0 0 - {COUNT:,}" in table


def test_charts_are_the_same_when_old_records_have_been_dropped(page, monkeypatch):
    monkeypatch.setattr("streamod.report.recent.BYTES", 1_000_000)
    short = page_of(studied(fleet(), key="host"))
    for layer in ("line", "band", "outlying"):
        assert points(about(short, "web-2: ms"), layer) == points(about(page, "web-2: ms"), layer)


@pytest.mark.parametrize("line", [1000, STEP - 1, STEP + 1])
def test_a_log_line_is_shown_among_its_neighbours(line):
    odd = {line: "FATAL disk controller failed", line + 1: "INFO served page 1 password=marlin"}
    page = page_of(studied(log(3000, odd=odd)))
    shown = re.findall(r">(\d+)</span><pre[^>]*>(.{19})", about(page, "controller"))
    assert shown == [(str(at), stamp(at - 1)) for at in range(line - 3, line + 4)]
    assert "marlin" not in page


def offered(incident):
    return shlex.split(html.unescape(re.search(r'"copy mute">(.*?)</code>', incident)[1]))


ODD_LOG = log(
    6000,
    odd={
        1500: "FATAL can't  run `SELECT * FROM t` for $USER; token=swordfish",
        3000: "FATAL [db] pool is empty",
        3001: "FATAL giving up on the queue",
        4500: "FATAL disk controller failed",
    },
)


@pytest.mark.parametrize(("data", "key"), [(ODD_LOG, None), (fleet(), "host")], ids=["log", "keys"])
def test_each_offered_rule_mutes_its_incident_and_no_other(data, key):
    study = studied(data, key=key)
    ids = [case.id for case in study.main.cases]
    assert len(ids) >= 3
    for id, incident in zip(ids, articles(page_of(study)), strict=True):
        flags = offered(incident)
        assert set(flags[::2]) == {"--mute"} and "swordfish" not in incident
        again = studied(data, key=key, mute=flags[1::2])
        assert {case.id for case in again.main.cases if not case.muted} == set(ids) - {id}
        assert "matched nothing" not in page_of(again)


def test_a_rule_says_which_other_incidents_it_mutes():
    values = np.random.default_rng(0).normal(100, 5, 4000)
    values[[1500, 3000]] = 1e4, 1e6
    first, second = map(text_of, articles(page_of(studied(encoded(records(ms=values))))))
    assert "--mute field=ms That also mutes all or part of incident 2" in first
    assert "all or part of incident 1" in second


def test_a_rule_covers_an_error_on_the_record_that_ends_a_silence():
    data = log(3000) + log(10, start=9000, odd={2: "ERROR disk controller failed"})
    (incident,) = articles(page_of(studied(data)))
    again = studied(data, mute=offered(incident)[1::2])
    assert again.main.muted and not again.main.incidents
