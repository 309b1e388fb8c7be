"""Each series' gauges on /metrics, and the links that lead to them."""

import json
import random
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from streamod.bands import STRANGEST, bands
from streamod.daemon.errands import Errands
from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from streamod_adapters.posting.text import label_value
from streamod_adapters.prometheus import series
from streamod_adapters.webhook import SlackSink, WebhookSink
from support.command import SPIKE, as_lines, healthy
from support.receiver import Receiver, incident, news

START = 1_800_000_000


def fed(data, **values):
    pipeline = Pipeline(make_settings(metrics=0, **values))
    pipeline.feed(data)
    pipeline.idle(1)
    return pipeline


def exposed(names, steps, value=lambda name, step: 100):
    """Prometheus' text format. A value of None leaves a sample out."""
    noise = random.Random(0)
    return "".join(
        f"{name} {value(name, step) + noise.gauss(0, 2)} {1000 * (START + 60 * step)}\n"
        for step in range(steps)
        for name in names
        if value(name, step) is not None
    ).encode()


def published(*pipelines):
    """Each gauge's samples, as a scraper reads them."""
    streams = {one.engine.partition: bands(one, one.settings.metrics_series) for one in pipelines}
    registry = SimpleNamespace(collect=lambda: series.of_series(streams))
    families = text_string_to_metric_families(generate_latest(registry).decode())
    return {one.name.removeprefix("streamod_series_"): one.samples for one in families}


def test_gauges_agree_with_what_is_known_of_a_key():
    pipeline = fed(as_lines([*healthy(400), SPIKE]))
    gauges, known = published(pipeline), pipeline.about(None).series
    for figure in ("value", "expected", "lower", "upper", "score"):
        found = {sample.labels["field"]: sample.value for sample in gauges[figure]}
        assert found == {facts.field: getattr(facts, figure) for facts in known}
    (ms,) = (facts for facts in known if facts.field == "ms")
    assert ms.lower < ms.expected < ms.upper < ms.value == 7777


def test_a_series_that_is_warming_up_has_only_a_value():
    gauges = published(fed(exposed([f'load{{host="{n}"}}' for n in range(30)], 3)))
    assert (len(gauges["value"]), gauges["upper"], gauges["score"]) == (30, [], [])


def test_original_labels_are_kept():
    names = ['free_bytes{mount="/a/b",instance="web",key="k"}', 'free_bytes{disk="sda"}']
    influx = b"".join(b"cpu,host.name=db idle=%d\n" % (50 + n % 7) for n in range(100))
    assert [one.labels for one in published(fed(exposed(names, 50)))["value"]] == [
        {"key": "web/k//a/b", "field": "free_bytes"}
        | {"instance": "web", "mount": "/a/b", "exported_key": "k"},
        {"key": "sda", "field": "free_bytes", "disk": "sda"},
    ]
    assert published(fed(influx))["value"][0].labels["host_name"] == "db"


def test_past_the_cap_incidents_come_first_and_most_places_keep_their_series():
    names = [f'load{{host="{n}"}}' for n in range(200)]

    def value(name, step):
        return 7777 if (name, step) == (names[-1], 297) else 100

    pipeline = fed(exposed(names, 300, value), metrics_series=50)
    gauges = published(pipeline)
    keys = [sample.labels["key"] for sample in gauges["value"]]
    assert (keys[0], len(keys), gauges["unpublished"][0].value) == ("199", 50, 150)
    assert {str(n) for n in range(50 - STRANGEST - 1)} <= set(keys)
    scores = {str(n): pipeline.about(str(n)).series[0].score for n in range(200)}
    assert max(scores, key=scores.get) in keys


def test_partitions_share_the_cap_and_are_told_apart():
    settings = make_settings(metrics=0, metrics_series=3)
    pipelines = [Pipeline(settings, partition=("in", number)) for number in range(2)]
    for pipeline in pipelines:
        pipeline.feed(as_lines(healthy(100)))
    found = [one.labels for one in published(*pipelines)["value"]]
    assert [one["field"] + one["partition"] for one in found] == ["kb0", "kb1", "ms0"]


def test_a_key_that_has_stopped_is_left_out():
    names = ['load{host="a"}', 'load{host="b"}']
    data = exposed(names, 100, lambda name, step: None if "b" in name and step > 90 else 100)
    assert [one.labels["key"] for one in published(fed(data))["value"]] == ["a"]


@pytest.mark.parametrize("gap", [None, 1, 60])
def test_a_field_that_has_stopped_is_left_out_until_it_returns(gap):
    rows = [row | ({"ts": START + gap * n} if gap else {}) for n, row in enumerate(healthy(1401))]
    for row in rows[::250]:
        row["seldom"] = row["kb"]
    for row in rows[1000:1400]:
        del row["kb"]
    pipeline, served = fed(b""), []
    for part in (rows[:1003], rows[1003:1400], rows[1400:]):
        pipeline.feed(as_lines(part))
        served.append({one.labels["field"] for one in published(pipeline)["value"]})
    assert served == [{"kb", "ms", "seldom"}, {"ms", "seldom"}, {"kb", "ms", "seldom"}]


def test_secrets_are_hidden_unless_they_are_to_be_shown():
    data = exposed([f'load{{url="/in?password=hunter{n}"}}' for n in (22, 33)], 50)
    hidden = published(fed(data))
    assert ("hunter" in repr(hidden), len(hidden["value"])) == (False, 2)
    assert "hunter22" in repr(published(fed(data, secrets="show")))


def test_long_keys_stay_distinct():
    assert len({label_value(f"{'a' * 200}{n}{'a' * 200}") for n in range(3)}) == 3


def test_a_busy_daemon_is_asked_once_and_its_last_answer_is_served(monkeypatch):
    monkeypatch.setattr(series, "BUSY_SECONDS", 0)
    answers = iter([{None: 1}, {None: 2}])
    daemon = SimpleNamespace(errands=Errands(), bands=lambda: next(answers))
    latest = series.LatestBands(daemon)
    assert latest.get() == latest.get() == {}
    daemon.errands.run_waiting()
    assert latest.get() == latest.get() == {None: 1}


def test_the_webhook_and_slack_get_a_link_in_which_a_key_stays_text():
    settings = make_settings(grafana="http://localhost:3000/grafana")
    event = incident(key="a&b=c|d> #e", time="2027-01-04T12:00:00Z")
    with Receiver() as receiver:
        for kind in (WebhookSink, SlackSink):
            sink = kind(receiver.url, settings)
            sink.send(news(event))
            assert sink.confirm(60)
            sink.close()
    hook, chat = receiver.accepted
    link = urlsplit(hook["dashboard"])
    chosen = parse_qs(link.query)
    assert (link.path, link.fragment) == ("/grafana/d/streamod/streamod", "")
    assert (chosen["var-key"], chosen["var-field"]) == ([event.key], ["ms"])
    assert int(chosen["to"][0]) - int(chosen["from"][0]) == 2 * 3600 * 1000
    assert f"<{hook['dashboard'].replace('&', '&amp;')}|Dashboard>" in json.dumps(chat)
