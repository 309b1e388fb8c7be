"""Reading from a real Prometheus whose history promtool has written."""

import json
import logging
import math
import random
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from streamod.daemon.loop import Daemon
from streamod.daemon.ports import HistoryEnded, Quiet, Sampled
from streamod.errors import StreamodError, UsageError
from streamod.parsing.records import SERIES
from streamod.settings import make_settings
from streamod.state import snapshot
from streamod.state.folder import read_segments
from streamod_adapters.posting import retries
from streamod_adapters.promql import reader
from streamod_adapters.promql.source import PrometheusSource
from support import monitoring
from support.broker import eventually, free_ports, make_certificate
from support.command import PATIENCE, streamod
from support.delivery import Collector, running

pytestmark = pytest.mark.monitoring

NOW = int(time.time()) // 60 * 60
# The bcrypt hash of s3cret.
HASH = "$2b$04$cnMKxjG0mTH36Vz6cZLK.ezZwHvcnxCleDneXg3cHMBEQU0z3fBT2"


def minutes(first, last, changed=None):
    """Steady samples from so many minutes ago to so many, but for the minutes in `changed`."""
    noise, changed = random.Random(first), changed or {}
    own = ((ago, changed.get(ago, 100)) for ago in range(first, last - 1, -1))
    return [(NOW - 60 * ago, value + noise.gauss(0, 2)) for ago, value in own if value is not None]


def during(first, last, value):
    return dict.fromkeys(range(last, first + 1), value)


# Some series reach into the future, so that they are there however late a test runs.
LATER = -180
HISTORY = {
    'over{host="a"}': minutes(2000, LATER, {900: 7777}),
    'open{host="a"}': minutes(2000, LATER, during(20, LATER, 7777)),
    'adopted{host="a"}': minutes(2000, LATER, during(1000, LATER, 7777)),
    'mended{host="a"}': minutes(2800, LATER, during(2300, 1500, 7777)),
    'resumed{host="a"}': minutes(1000, 30, {200: 7777, 600: 5555}),
    **{f'outage{{host="{n}"}}': minutes(1000 + n, 30, during(250, 150, None)) for n in range(3)},
    'odd{host="a",path="/x/\\"y\\""}': [
        (NOW - 60 * (100 - at), value)
        for at, value in enumerate([1, "NaN", "+Inf", "-Inf", 1e300, *[2] * 5, "NaN"])
    ],
    'odd{host="b"}': [(NOW - 60 * 96, 5), (NOW - 60 * 95, "NaN")],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    monitoring.load_history(folder, HISTORY)
    with monitoring.prometheus(folder, flags=["--query.max-samples=15000"]) as url:
        yield url


@pytest.fixture(autouse=True)
def brief_pauses(monkeypatch, caplog):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(retries, "LONGEST_PAUSE", 0.05)
    caplog.set_level(logging.INFO)


def batches(url, *queries, **values):
    settings = make_settings(prometheus=url, query=queries, **{"query_history": 2} | values)
    with closing(reader.Reader(settings)) as own:
        return [records for parsed in own.history() for records in parsed.batches if len(records)]


def samples(found, field):
    return [
        (int(at), key, value)
        for records in found
        for at, key, value in zip(
            records.times,
            records.columns[SERIES].texts,
            records.columns[field].numbers,
            strict=True,
        )
    ]


def run(url, *queries, sink=None, **values):
    """A daemon's sink, once the daemon has reached the present."""
    settings = make_settings(prometheus=url, query=queries, query_history=2, **values)
    source, sink = PrometheusSource(settings), sink or Collector()
    present = (time.time() - settings.query_delay) // 60 * 60
    with running(Daemon(settings, source, [sink])) as thread:

        def arrived():
            at = source.position(None)
            return (at.time or 0) >= present and not at.history_until

        eventually(lambda: arrived() or sink.is_full or not thread.is_alive(), "the end", PATIENCE)
    return sink


def told(sink):
    return [(one.status, one.key, one.outcome) for one in sink.all("incidents")]


def test_a_fault_that_is_over_pages_nobody(server):
    sink = run(server, "over")
    assert sink.records >= 1999
    assert told(sink) == []
    assert "which had 1 incident; 0 still going on" in " ".join(sink.all("notes"))


def test_a_fault_that_is_open_at_the_present_is_told(server):
    assert told(run(server, "open")) == [("firing", "a", None)]


def test_a_fault_that_history_took_as_normal_is_told_while_it_lasts(server):
    assert told(run(server, "adopted")) == [("firing", "a", None), ("resolved", "a", "persisting")]


def test_a_fault_that_was_taken_as_normal_and_then_ended_is_not_told(server):
    assert told(run(server, "mended")) == []


def test_resumes_with_no_gap_and_no_repeat(server, tmp_path):
    first = run(server, "resumed", state=tmp_path, query_delay=time.time() - NOW + 400 * 60)
    second, third = run(server, "resumed", state=tmp_path), run(server, "resumed", state=tmp_path)
    assert min(first.records, second.records) > 300
    whole = len(samples(batches(server, "resumed"), "resumed"))
    assert (first.records + second.records, third.records) == (whole, 0)
    assert told(first) == told(third) == []
    assert told(second) == [("firing", "a", None), ("resolved", "a", "recovered")]
    assert json.loads(second.all("incidents")[0].record)["resumed"] > 7000


def test_history_that_is_cut_short_goes_on_where_it_was(server, tmp_path, monkeypatch):
    class Filling(Collector):
        def send(self, outcome):
            super().send(outcome)
            self.is_full = self.records > 1900

    monkeypatch.setattr(reader, "MOST_SAMPLES", 20)
    before = run(server, "adopted", state=tmp_path, sink=Filling())
    after = run(server, "adopted", state=tmp_path)
    assert 50 < after.records < 200
    assert told(before) == []
    assert told(after) == [("firing", "a", None), ("resolved", "a", "persisting")]
    assert "which had 1 incident; 1 still going on" in " ".join(after.all("notes"))


def test_what_history_leaves_open_is_saved_before_it_is_sent(server, tmp_path):
    class Witness(Collector):
        def send(self, outcome):
            if outcome.incidents:
                self.saved = snapshot.load(read_segments(tmp_path / "input.snapshot"))
            super().send(outcome)

    settings, sink = make_settings(prometheus=server, query=["open"], state=tmp_path), Witness()
    with running(Daemon(settings, PrometheusSource(settings), [sink])):
        eventually(lambda: told(sink), "the incident", PATIENCE)
    assert sink.saved.withheld.outbox == sink.all("incidents")


def test_a_query_that_is_added_gets_its_history(server, tmp_path):
    run(server, "over", state=tmp_path)
    added = run(server, "over", "open", state=tmp_path)
    assert [(one.status, one.reasons[0].field) for one in added.all("incidents")] == [
        ("firing", "open")
    ]
    again = run(server, "open", "over", state=tmp_path)
    assert again.records < 5
    assert (told(again), again.adopted) == ([], added.all("incidents"))


def test_a_change_of_queries_pages_for_no_fault_twice_and_misses_none(server, tmp_path):
    def ago(minutes):
        return {"state": tmp_path, "query_delay": time.time() - NOW + minutes * 60}

    (opening,) = run(server, "resumed", **ago(599)).all("incidents")
    after = run(server, "resumed", "over", **ago(100))
    assert after.adopted == [opening]
    assert [(one.status, one.id == opening.id, one.outcome) for one in after.all("incidents")] == [
        ("resolved", True, "recovered"),
        ("firing", False, None),
        ("resolved", False, "recovered"),
    ]


def test_removing_a_query_closes_its_incident_and_opens_none(server, tmp_path):
    (opening,) = run(server, "over", "open", state=tmp_path).all("incidents")
    (closing,) = run(server, "over", state=tmp_path).all("incidents")
    assert (closing.id, closing.status) == (opening.id, "resolved")


def test_a_lasting_change_is_not_told_again_when_a_query_is_added(server, tmp_path):
    assert told(run(server, "adopted", state=tmp_path))
    assert told(run(server, "adopted", "over", state=tmp_path)) == []


def test_the_hole_that_an_outage_leaves_is_no_incident(server, tmp_path):
    run(server, "outage", state=tmp_path, query_delay=time.time() - NOW + 400 * 60)
    after = run(server, "outage", state=tmp_path)
    assert after.records > 3 * 250
    assert told(after) == []


def test_nor_is_that_hole_an_incident_in_a_report(server, tmp_path):
    flags = ("--query", "outage", "--query-history", 2, "-o", tmp_path / "page.html")
    assert ", 0 incidents" in streamod("report", "--prometheus", server, *flags).stderr


def test_values_that_are_not_finite_are_absent_and_series_come_and_go(server):
    found = batches(server, "odd")
    first, key = NOW - 6000, 'a//x/"y"'
    assert samples(found, "odd")[:4] == [
        (first, key, 1),
        (first + 240, key, 1e300),
        (first + 240, "b", 5),
        (first + 300, key, 2),
    ]
    assert len(samples(found, "odd")) == 8
    assert json.loads(found[0].raw[0])["labels"] == {"host": "a", "path": '/x/"y"'}


def test_queries_with_the_same_labels_share_a_record(server):
    (records,) = batches(server, "over", "twice = 2 * over", "sum(over) by (host)")
    assert records.columns.keys() == {SERIES, "over", "twice", "sum(over)"}
    assert (records.columns["twice"].numbers == 2 * records.columns["over"].numbers).all()


def test_a_range_beyond_the_limit_on_points_is_read_whole(server):
    found = samples(batches(server, "t=time()", query_history=21), "t")
    assert [at for at, _, _ in found] == list(range(found[0][0], found[-1][0] + 1, 60))
    assert len(found) == 21 * 1440
    assert all(at == value for at, _, value in found)
    assert found[-1][0] <= time.time() - 30


def test_a_request_with_too_many_samples_is_made_smaller(server):
    query = 'many={__name__=~"outage"}'
    found = samples(batches(server, query, query_step=5, query_history=1), "many")
    one = samples(batches(server, 'many=outage{host="1"}', query_step=5, query_history=1), "many")
    assert len(found) > 30_000
    assert [sample for sample in found if sample[1] == "1"] == one


def test_a_query_that_fails_at_some_past_steps_loses_only_those(server, caplog):
    query = 'sum=over + on () group_left label_replace(odd, "x", "y", "", "")'
    assert len(samples(batches(server, query), "sum")) == 1
    assert "a step is left out: found duplicate series" in caplog.text


def test_series_that_cannot_be_told_apart_are_said(server):
    assert "same label values" in " ".join(run(server, 'x={__name__=~"over|open"}').all("notes"))


def test_an_empty_result_is_said_once(server, caplog):
    assert run(server, "no_such_metric").records == 0
    assert caplog.text.count("the query 'no_such_metric' gives no values") == 1


def test_a_wrong_query_ends_the_run_with_the_servers_message(server):
    done = streamod("run", "--prometheus", server, "--query", "rate(over)", code=2)
    assert "expected type range vector" in done.stderr


def test_a_wrong_path_ends_the_run(server):
    with pytest.raises(StreamodError, match="404 Not Found; check its URL"):
        run(f"{server}/elsewhere", "over")


def test_report_shows_what_would_have_paged(server, tmp_path):
    page, flags = tmp_path / "page.html", ("--query", "over", "--query-history", 2)
    assert "1 incident" in streamod("report", "--prometheus", server, *flags, "-o", page).stderr
    assert "over is 7,77" in page.read_text()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"prometheus": "http://localhost"}, "needs --query"),
        ({"query": ["up"]}, "needs --prometheus"),
        ({"prometheus": "http://localhost", "query": ["up"], "key": "job"}, "leave out --key"),
        ({"grafana": "http://ann:s3cret@localhost"}, "no login"),
    ],
)
def test_settings_that_do_not_fit(values, message):
    with pytest.raises(UsageError, match=message):
        make_settings(**values)


def test_a_server_that_is_down_is_waited_for_and_is_not_quiet(tmp_path, caplog):
    (port,) = free_ports(1)
    values = {"query": ["t=time()"], "query_step": 1, "query_delay": 0, "query_history": 0.001}
    settings, events = make_settings(prometheus=f"http://127.0.0.1:{port}", **values), []

    def until(condition):
        def polled():
            events.extend(source.poll(0.01, paused=False))
            return condition()

        eventually(polled, "the source")

    with closing(PrometheusSource(settings)) as source:
        source.start(None, None)
        until(lambda: "Connection refused" in caplog.text)
        for _ in range(2):
            with monitoring.prometheus(tmp_path, port=port):
                until(lambda: isinstance(events[-1], Quiet) and source.status().ready)
            until(lambda: not source.status().ready)
            before = len(events)
            events.extend(event for _ in range(20) for event in source.poll(0.01, paused=False))
            assert not any(isinstance(event, Quiet) for event in events[before:])
            events.append(None)
    sampled = [event for event in events if isinstance(event, Sampled)]
    times = [at for event in sampled for records in event.parsed.batches for at in records.times]
    assert times == list(range(int(times[0]), sampled[-1].time + 1))
    assert sum(isinstance(event, HistoryEnded) for event in events) == 1


def test_basic_login_and_a_private_authority(tmp_path):
    monitoring.program("openssl")
    certificate, key, config = (tmp_path / name for name in ("ca.pem", "key.pem", "web.yml"))
    make_certificate("test", certificate, key)
    tls = {"cert_file": str(certificate), "key_file": str(key)}
    config.write_text(yaml.safe_dump({"tls_server_config": tls, "basic_auth_users": {"ann": HASH}}))
    flags = [f"--web.config.file={config}"]
    with monitoring.prometheus(tmp_path, flags=flags, ready=monitoring.listens) as url:
        url = url.replace("http://", "https://ann:s3cret@")
        assert run(url, "time()", prometheus_ca=certificate).records >= 2 * 1440
        with pytest.raises(StreamodError, match="not trusted"):
            batches(url, "up")
        flags = ("--query", "up", "--prometheus-ca", certificate, "--log-level", "debug")
        done = streamod("run", "--prometheus", url.replace("s3cret", "s3cret2"), *flags, code=1)
    assert ("401 Unauthorized" in done.stderr, "s3cret" in done.stderr) == (True, False)


@contextmanager
def gateway(server, change):
    """A proxy that wants a token. `change` may replace a range query's status and answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = monitoring.get(server + self.path)
            answer = json.loads(text)
            if self.headers["Authorization"] != "Bearer t0ken":
                status, answer = 403, {}
            elif "query_range" in self.path:
                status, answer = change(status, answer)
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_token_warnings_and_time_outs(server, caplog):
    def change(status, answer):
        if sum(len(series["values"]) for series in answer["data"]["result"]) > 400:
            return 503, {"status": "error", "errorType": "timeout", "error": "query timed out"}
        return status, answer | {"warnings": ["one store is away"]}

    with gateway(server, change) as url:
        sink = run(url, "resumed", prometheus_token="t0ken")
    assert sink.records == len(samples(batches(server, "resumed"), "resumed"))
    assert caplog.text.count("one store is away") == 1
    assert ("query timed out" in caplog.text, "t0ken" in caplog.text) == (True, False)


def test_no_answer_has_many_more_samples_than_is_aimed_at(server, monkeypatch):
    monkeypatch.setattr(reader, "MOST_SAMPLES", 600)
    sizes = []

    def change(status, answer):
        sizes.append(sum(len(series["values"]) for series in answer["data"]["result"]))
        return status, answer

    with gateway(server, change) as url:
        found = batches(url, "over", "open", prometheus_token="t0ken")
    assert max(sizes) == 300
    assert not any(math.isnan(value) for _, _, value in samples(found, "open"))
