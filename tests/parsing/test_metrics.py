import json
import random

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.openmetrics import exposition

from streamod.parsing.reader import Reader
from streamod.pipeline import Pipeline
from streamod.settings import Settings, make_settings
from support.engine import merged
from support.reading import Read, read, utc

AT = "2026-03-02T10:00:00Z"
EPOCH = int(utc(AT))


@pytest.mark.parametrize("write", [generate_latest, exposition.generate_latest])
def test_what_prometheus_own_client_writes_is_read_back(write):
    rng, registry = random.Random(0), CollectorRegistry()
    values = {"".join(rng.choices('ab\\"\n,= {}#é', k=6)): rng.gauss(0, 1e9) for _ in range(200)}
    gauge = Gauge("heat_total", "A help\ntext", ["zone", "instance"], registry=registry)
    for zone, value in values.items():
        gauge.labels(zone, "web").set(value)
    Counter("sent", "Help", registry=registry).inc(3, exemplar={"trace_id": "a"})
    Histogram("took", "Help", buckets=[1], registry=registry).observe(0.5)
    got = read(write(registry))
    assert got.rows[:200] == [{"heat_total": v, "@series": f"web/{z}"} for z, v in values.items()]
    assert {"sent_total": 3} in got.rows and {"took_bucket": 1, "@series": "+Inf"} in got.rows
    assert got.counters == {"sent_total", "took_bucket", "took_count", "took_sum"}
    assert (set(got.times), got.rejected) == ({None}, [])
    assert not any("message" in row for row in got.rows)


@pytest.mark.parametrize(
    ("line", "row"),
    [
        (f'up{{b="2",a="1",}} 1 {EPOCH}000', {"up": 1, "@series": "1/2"}),
        (
            f'up {{ a = "1" , b="" }}\t-1.5e3 {EPOCH}.0 # {{id="a"}} 1',
            {"up": -1500, "@series": "1"},
        ),
        (f'{{"my.up", "the zone"="é"}} 1 {EPOCH}000', {"my.up": 1, "@series": "é"}),
        (f"job:up_ratio{{}} +Inf {EPOCH}000", {"job:up_ratio": "+Inf"}),
        (f"node_load1 NaN {EPOCH}000", {}),
        (
            f"cpu,zone=a,host=b x=1.5,n=-2i,u=3u {EPOCH}000000000",
            {"cpu.x": 1.5, "cpu.n": -2, "cpu.u": 3, "@series": "b/a"},
        ),
        (
            f'a\\ b\\,c,t\\=1=x\\ y\\,z f\\ 1="say \\"a, b=c\\"" {EPOCH}',
            {"a b,c.f 1": 'say "a, b=c"', "@series": "x y,z"},
        ),
        (f"door open=T,shut=False {EPOCH}000", {"door.open": "true", "door.shut": "false"}),
    ],
)
def test_a_line_by_its_specification(line, row):
    got = read(line)
    assert (got.rows, got.times) == ([row], [EPOCH])


@pytest.mark.parametrize("line", ["retry 3", "queue_depth: 5", "login count=3", "# a b", "f{x} 1"])
def test_text_that_resembles_a_sample_stays_text(line):
    assert read(f"{AT} up\n{line}\n").rows[1] == {"message": line}


@pytest.mark.parametrize("broken", ['up{a="b} 1', 'up{a="b"} one', "cpu,a=b x=1,y", "cpu,a=b x=1z"])
def test_a_broken_sample_is_rejected_alone(broken):
    got = read(f'up{{a="b"}} 1\n{broken}\n# comment\nup 2\n')
    assert (got.rows, got.rejected) == ([{"up": 1, "@series": "b"}, {"up": 2}], [(2, "malformed")])


def test_a_forced_format_takes_lines_that_do_not_show_what_they_are():
    assert read("# note\ncpu x=1\n", format="influx").rows == [{"cpu.x": 1}]
    got = read("up 1\nhello there\n", format="prometheus")
    assert (got.rows, got.rejected) == ([{"up": 1}], [(2, "malformed")])


TELEGRAF = {
    "fields": {"sent": 5},
    "name": "net",
    "tags": {"nic": "e", "host": "a"},
    "timestamp": EPOCH,
}
VECTOR = {"name": "sent", "namespace": "net", "tags": {"nic": "e", "host": "a"}, "timestamp": AT}
COUNTING = {"kind": "absolute", "counter": {"value": 5}}
LABELS = {"__name__": "sent_total", "nic": "e", "instance": "a"}


@pytest.mark.parametrize(
    ("sample", "name", "counter"),
    [
        (TELEGRAF, "net.sent", False),
        ({"metrics": [TELEGRAF]}, "net.sent", False),
        (VECTOR | COUNTING, "net_sent", True),
        ({"metric": VECTOR | COUNTING}, "net_sent", True),
        (VECTOR | COUNTING | {"kind": "incremental"}, "net_sent", False),
        (VECTOR | {"kind": "absolute", "gauge": {"value": 5}}, "net_sent", False),
        (
            {"labels": LABELS, "name": "sent_total", "timestamp": AT, "value": "5"},
            "sent_total",
            True,
        ),
    ],
)
def test_samples_in_json(sample, name, counter):
    got = read(json.dumps(sample))
    assert (got.rows, got.times) == ([{name: 5, "@series": "a/e"}], [EPOCH])
    assert got.counters == ({name} if counter else set())


def test_other_json_with_such_names_is_left_alone():
    rows = [TELEGRAF | {"level": "info"}, {"metrics": [{"name": "a", "value": 1}]}]
    first, second = read("\n".join(map(json.dumps, rows))).rows
    assert (first["fields.sent"], second["metrics.0.value"]) == (5, 1)


def test_an_option_with_the_jsons_own_name_gets_the_json_as_it_stands():
    (row,) = read(json.dumps(TELEGRAF), key="tags.host").rows
    assert row == {"fields.sent": 5, "name": "net", "tags.nic": "e", "tags.host": "a"}


def test_labels_that_the_key_leaves_out_keep_their_series_apart():
    data = (
        'cpu{host="a",mode="idle",core="0"} 1\ncpu{host="a",mode="user",core="0"} 2\nup{host="b"} 3'
    )
    assert read(data, key="host").rows == [
        {"host": "a", "cpu{core=0,mode=idle}": 1},
        {"host": "a", "cpu{core=0,mode=user}": 2},
        {"host": "b", "up": 3},
    ]
    assert read(data, ignore=("core",)).rows[0]["@series"] == "a/idle"


def pairs(**values):
    return [{"key": key.replace("_", "."), "value": value} for key, value in values.items()]


RESOURCE = {"attributes": pairs(host_name={"stringValue": "a"}, os_type={"stringValue": "linux"})}


def test_otlp_metrics_of_one_series_and_time_are_one_record():
    def data(**point):
        points = [{"timeUnixNano": f"{EPOCH}000000000"} | point]
        return {"dataPoints": points, "aggregationTemporality": 2}

    metrics = [
        {"name": "heat", "gauge": data(asDouble=0)},
        {"name": "sent", "sum": data(asInt="5") | {"isMonotonic": True}},
        {"name": "queue", "sum": data(asInt="6")},
        {
            "name": "new",
            "sum": data(asInt="7") | {"isMonotonic": True, "aggregationTemporality": 1},
        },
        {"name": "took", "histogram": data(count="2", sum=0.5, bucketCounts=["1"] * 40)},
        {"name": "gone", "gauge": data(asDouble=0, flags=1)},
        {"name": "free", "gauge": data(asInt="8", attributes=pairs(disk={"intValue": "1"}))},
        {"name": "heat", "gauge": data(asDouble=1)},
    ]
    batch = {"resourceMetrics": [{"resource": RESOURCE, "scopeMetrics": [{"metrics": metrics}]}]}
    got = read(json.dumps(batch))
    together = {"heat": 0, "sent": 5, "queue": 6, "new": 7, "took.count": 2, "took.sum": 0.5}
    apart = [{"free": 8, "@series": "a/1"}, {"heat": 1, "@series": "a"}]
    assert (got.rows, got.times) == ([together | {"@series": "a"}, *apart], [EPOCH] * 3)
    assert got.counters == {"sent", "took.count", "took.sum"}


@pytest.mark.parametrize("indent", [None, 2])
def test_otlp_logs_become_their_records(indent):
    nested = {"kvlistValue": {"values": pairs(ok={"boolValue": False})}}
    logs = [
        {
            "timeUnixNano": "0",
            "observedTimeUnixNano": f"{EPOCH + n}000000000",
            "severityNumber": [17, "17", 17.0, "SEVERITY_NUMBER_ERROR2"][n % 4],
            "severityText": None,
            "body": {"stringValue": "it failed"},
            "attributes": pairs(n={"intValue": str(n)}, db=nested),
        }
        for n in range(50)
    ]
    batch = {"resourceLogs": [{"resource": RESOURCE, "scopeLogs": [{"logRecords": logs}]}]}
    message = json.dumps(batch, indent=indent).encode()
    same = {"level": "error", "message": "it failed", "host.name": "a", "db.ok": "false"}
    for got in (
        read(message),
        Read().add(Reader().feed_messages([message], [None], [1], Settings())),
    ):
        assert got.rows == [same | {"n": n} for n in range(50)]
        assert (got.times, set(got.positions)) == ([EPOCH + n for n in range(50)], {1})


def test_a_batch_that_is_not_valid_is_rejected_with_the_reason():
    (rejection,) = Reader().feed(b'{"resourceLogs": [{"scopeLogs": 5}]}\n', Settings()).rejections
    assert "OTLP" in rejection.detail and "scopeLogs" in rejection.detail


def test_otlp_traces_are_rejected_by_name():
    (rejection,) = Reader().feed(b'{"resourceSpans": [{}]}\n', Settings()).rejections
    assert "traces are not read" in rejection.detail


def test_a_small_batch_cannot_fill_memory_with_its_resource():
    resource = {"attributes": pairs(big={"stringValue": "x" * 10**6})}
    batch = {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [{}] * 10**4}]}]}
    assert read(json.dumps(batch)).rejected == [(1, "malformed")]


def test_a_counters_leap_on_one_host_is_an_incident_of_that_host():
    steps = np.random.default_rng(0).normal(1000, 30, (600, 2))
    steps[500, 1] = 9000
    lines = ["# TYPE sent counter"] + [
        f'sent{{instance="web-{host}"}} {value:.0f} {EPOCH + 15 * tick}000'
        for (tick, host), value in np.ndenumerate(steps.cumsum(axis=0))
    ]
    pipeline = Pipeline(make_settings())
    outcome = merged([pipeline.feed("\n".join(lines).encode()), pipeline.end_input()])
    assert pipeline.state.engine.schema.kinds["sent"] == "counter"
    first = outcome.incidents[0]
    assert (first.seq, first.key, first.reasons[0].field) == (1002, "web-1", "sent")


def test_a_field_that_was_added_on_the_way_stays():
    assert read(json.dumps(TELEGRAF | {"env": "prod"})).rows == [
        {"net.sent": 5, "@series": "a/e", "env": "prod"}
    ]


def test_a_bare_nan_does_not_cost_its_batch():
    odd = TELEGRAF | {"fields": {"sent": float("nan"), "lag": float("inf"), "say": "NaN or not"}}
    first, second = read(json.dumps({"metrics": [odd, TELEGRAF]})).rows
    assert first == {"net.lag": "Infinity", "net.say": "NaN or not", "@series": "a/e"}
    assert second["net.sent"] == 5


def test_a_declaration_does_not_reach_back_to_a_line_that_waits():
    data = f"{AT} up\nretry 3\n# TYPE retry gauge\nretry 4\n"
    assert read(data, range(len(data))).rows[-2:] == [{"message": "retry 3"}, {"retry": 4}]
