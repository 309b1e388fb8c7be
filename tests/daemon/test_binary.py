"""Binary messages, through the decoder and then the reader."""

import gzip
import sys
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from streamod.daemon.ports import Messages
from streamod.errors import StreamodError, UsageError
from streamod.parsing.reader import Reader
from streamod.settings import Settings, make_settings
from streamod_adapters.binary import protobuf, schemas
from streamod_adapters.binary.decoder import Decoder
from streamod_adapters.binary.registry import Schema
from support import otlp
from support.reading import Read
from support.registry import StandIn, avro, avro_schema, framed

SECOND = 1_772_445_600
SIMPLE = avro_schema(ms="int")
ONE = framed(1, avro(SIMPLE, {"ms": 5}))


@pytest.fixture
def registry():
    with StandIn() as running:
        running.add(1, SIMPLE)
        yield running


def decoder(url=None, **more):
    return closing(Decoder(make_settings(kafka="k:1", topic="t", schema_registry=url, **more)))


def batch(values):
    return Messages(("t", 0), values, [None] * len(values), range(len(values)))


def decoded(values, url=None, **more):
    """What is read, and why each of the other messages is not."""
    with decoder(url, **more) as one:
        text, waiting = one.decode(batch(values))
    assert waiting is None
    reader, settings = Reader(), make_settings()
    parsed = reader.feed_messages(text.values, text.keys, text.offsets, settings)
    rejections = [*text.rejections, *parsed.rejections]
    assert all(bad.raw == values[bad.position] for bad in rejections)
    got = Read().add(parsed).add(reader.flush(settings))
    return got, {bad.position: bad.detail for bad in rejections}


def test_avro_is_read_by_each_messages_own_schema_which_is_asked_for_once(registry):
    place = avro_schema("Place", zone="string")
    types = {
        "time": {"type": "long", "logicalType": "timestamp-millis"},
        "cost": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        "ms": ["null", "double"],
    }
    registry.add(2, avro_schema(**types, at="Place"), references={"Place": place})
    value = {"time": datetime.fromtimestamp(SECOND, UTC), "cost": Decimal("1.25"), "ms": 0.5}
    later = framed(2, avro(avro_schema(**types, at=place), value | {"at": {"zone": "eu"}}))
    got, rejected = decoded([ONE, later, b"ms=7", ONE, later], registry.url)
    row = {"cost": 1.25, "ms": 0.5, "at.zone": "eu"}
    assert (got.rows, rejected) == ([{"ms": 5}, row, {"ms": 7}, {"ms": 5}, row], {})
    assert (got.times[1], len(registry.asked)) == (SECOND, 3)


def test_protobuf_is_found_by_its_indexes_and_keeps_its_zeros(registry):
    text = """
        syntax = "proto3"; package shop;
        import "a/place.proto"; import "google/protobuf/timestamp.proto";
        import "google/type/money.proto"; import "confluent/meta.proto";
        message First { int32 n = 1 [(confluent.field_meta) = {doc: "A count"}]; }
        message Outer { message Inner {
            int64 took_ms = 1; int32 errors = 2; Place at = 3; google.protobuf.Timestamp time = 4;
        } }
    """
    place = 'syntax = "proto3"; message Place { string zone = 1; }'
    registry.add(2, text, "PROTOBUF", {"a/place.proto": place})
    inner = b"\x08\x07\x1a\x04\x0a\x02eu\x22\x06\x08\xa0\xbf\x95\xcd\x06"
    values = [b"\0\x08\x05", b"\x04\x02\x00" + inner, b"\x02\x08\x08\x05", b"\0\x08"]
    got, rejected = decoded([framed(2, value) for value in values], registry.url)
    assert got.rows == [{"n": 5}, {"took_ms": 7, "errors": 0, "at.zone": "eu"}]
    assert got.times[1] == SECOND
    assert list(rejected) == [2, 3] and "not Protobuf of that schema" in rejected[3]


EVERY_KIND = """
    syntax = "proto3";
    import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    enum State { NEW = 0; PAID = 1; }
    message Order {
        float share = 1; double class = 2; sint64 count = 3; bool ok = 4; bytes id = 5;
        State state = 6; optional int32 tries = 7; repeated double loads = 8;
        oneof by { string card = 9; int32 voucher = 10; }
        map<string, Order> parts = 11; repeated Order others = 12; map<bool, State> flags = 13;
        google.protobuf.Timestamp due = 14; google.protobuf.Duration took = 15;
        google.protobuf.DoubleValue cost = 16; google.protobuf.Struct more = 17;
    }
"""
ORDERS = [
    {},
    {"share": 0.1, "class": "-Infinity", "count": -(2**40), "ok": True, "id": "AP8=", "state": 7},
    {"state": "PAID", "tries": 0, "loads": [1, "NaN", 3], "voucher": 0, "cost": 0},
    {
        "parts": {"b": {"card": "x"}, "a": {"loads": [2]}},
        "others": [{}, {"others": [{"ok": True}]}],
    },
    {"flags": {"true": "PAID"}, "due": "0001-01-01T00:00:00Z", "took": "1.5s", "more": {"a": [1]}},
]


def test_protobuf_is_read_as_its_own_json_is(registry):
    registry.add(2, EVERY_KIND, "PROTOBUF")
    pool = descriptor_pool.DescriptorPool()
    for file in protobuf._compile(Schema("PROTOBUF", EVERY_KIND, {})).file:
        pool.Add(file)
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    messages = [json_format.ParseDict(fields, order()) for fields in ORDERS]
    options = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
    expected, _ = decoded([json_format.MessageToJson(one, **options).encode() for one in messages])
    values = [framed(2, b"\0" + one.SerializeToString()) for one in messages]
    got, rejected = decoded(values, registry.url)
    assert (got.rows, got.times, rejected) == (expected.rows, expected.times, {})
    assert got.raw == [decoded([value], registry.url)[0].raw[0] for value in values]


def test_keys_are_decoded_and_joined_as_a_key_of_several_fields_is(registry):
    pair = avro_schema(shop="string", till="int")
    registry.add(2, pair)
    registry.add(3, '"string"')
    number = (2**24).to_bytes(8)
    keys = [
        framed(2, avro(pair, {"shop": "eu", "till": 4})),
        framed(3, b"\x02a"),
        b"b",
        None,
        number,
    ]
    with decoder(registry.url, key="@key") as one:
        text, _ = one.decode(Messages(("t", 0), [ONE] * 5, keys, range(5)))
    assert text.keys == [b"eu/4", b"a", b"b", None, number]


def test_a_key_waits_for_its_schema_too(registry):
    registry.status = 500
    with decoder(registry.url, key="@key") as one:
        text, waiting = one.decode(Messages(("t", 0), [b"{}"] * 2, [b"a", ONE], range(2)))
    assert (text.values, text.keys, waiting) == ([b"{}"], [b"a"], 1)


def test_a_framed_key_without_a_registry_is_told_of():
    parsed = Reader().feed_messages([b"a=1"], [ONE], [0], Settings(key="@key"))
    assert "--schema-registry" in parsed.notes[0]


def test_messages_without_a_schemas_id_are_told_of_once(registry, caplog):
    bare = avro(avro_schema(host="string"), {"host": "web-1.example.org"})
    decoded([b"{}", ONE], registry.url)
    assert "headers" not in caplog.text
    decoded([bare, b"a" + bare], registry.url)
    assert caplog.text.count("headers") == 1


def test_json_schema_loses_its_framing(registry):
    registry.add(2, {"type": "object"}, "JSON")
    assert decoded([framed(2, b'{"ms": 6}')], registry.url)[0].rows == [{"ms": 6}]


def test_a_message_that_cannot_be_decoded_costs_only_itself(registry):
    registry.add(2, {"type": "nonsense"})
    registry.add(3, "", "PROTOBUF", {"../outside.proto": ""})
    values = [
        ONE[:5],
        ONE + b"\0",
        framed(9, b""),
        framed(9, b""),
        framed(2, b""),
        framed(3, b"\0"),
    ]
    got, rejected = decoded([*values, ONE], registry.url)
    causes = ["not Avro", "longer", "not have it", "not have it", "not valid Avro", "relative path"]
    assert all(cause in rejected[offset] for offset, cause in enumerate(causes))
    assert (got.positions, registry.asked.count("/schemas/ids/9")) == ([6], 1)


@pytest.mark.parametrize("status", [401, 404, 500])
def test_a_failing_registry_makes_input_wait_and_rejects_nothing(
    registry, status, monkeypatch, caplog
):
    monkeypatch.setattr(schemas, "_FIRST_PAUSE", 1e-9)
    registry.status = status
    with decoder(registry.url) as one:
        text, waiting = one.decode(batch([b"ms=1", ONE, b"ms=2"]))
        assert (text.values, text.rejections, waiting, one.failing) == ([b"ms=1"], [], 1, True)
        assert f"answered {status}" in caplog.text
        registry.status = 200
        text, waiting = one.decode(batch([ONE]))
        assert (text.values, waiting, one.failing) == ([b'{"ms":5}'], None, False)


def test_a_login_is_sent(registry):
    registry.login = "Basic YW5uOnMvYw=="
    assert decoded([ONE], registry.url.replace("//", "//ann:s%2Fc@"))[0].rows == [{"ms": 5}]
    registry.login = "Bearer abc"
    assert decoded([ONE], registry.url, schema_registry_token="abc")[0].rows == [{"ms": 5}]


@pytest.mark.parametrize(
    "settings",
    [
        {"schema_registry": "http://a"},
        {"kafka": "k:1", "topic": "t", "schema_registry": "a:8081"},
        {"kafka": "k:1", "topic": "t", "schema_registry_token": "a"},
    ],
)
def test_settings_that_would_do_nothing_are_refused(settings):
    with pytest.raises(UsageError, match="--schema-registry"):
        make_settings(**settings)


def test_a_missing_library_is_named_with_its_extra(registry, monkeypatch):
    message = otlp.metrics("a", SECOND, heat=1)
    for extra, library in (("avro", "fastavro"), ("otlp", "opentelemetry.proto.logs.v1.logs_pb2")):
        monkeypatch.delitem(sys.modules, f"streamod_adapters.binary.{extra}", raising=False)
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(StreamodError, match=r"needs fastavro: pip install 'streamod\[avro\]'"):
        decoded([ONE], registry.url)
    assert "streamod[otlp]" in decoded([message])[1][0]


def test_otlp_needs_no_flag():
    log = {"time_unix_nano": SECOND * 10**9, "severity_number": 17, "trace_id": b"\x01" * 16}
    log["body"] = {"string_value": "it failed"}
    span = {"name": "a", "trace_id": b"a" * 16, "span_id": b"a" * 8, "start_time_unix_nano": 5}
    traces = TracesData(resource_spans=[{"scope_spans": [{"spans": [span]}]}])
    values = [otlp.metrics("a", SECOND, heat=0, lag=float("inf")), otlp.logs("b", log, log)]
    got, rejected = decoded([*values, traces.SerializeToString(), b"\nms=1"])
    row = {"level": "error", "message": "it failed", "host.name": "b", "trace_id": "01" * 16}
    assert got.rows == [{"heat": 0, "lag": "Infinity", "@series": "a"}, row, row, {"ms": 1}]
    assert got.times[:3] == [SECOND] * 3
    assert list(rejected) == [2] and "traces are not read" in rejected[2]


VALUES = [
    {}, {"stringValue": ""}, {"intValue": "0"}, {"doubleValue": "Infinity"}, {"boolValue": False},
    {"arrayValue": {"values": [{"doubleValue": 0.0}, {"stringValue": "a"}]}},
    {"kvlistValue": {"values": [{"key": "a", "value": {"boolValue": True}}]}},
]  # fmt: skip
PAIRS = [{"key": f"k{n}", "value": value} for n, value in enumerate(VALUES)]
POINT = {"timeUnixNano": f"{SECOND}000000000", "attributes": PAIRS}
TOTAL = {"aggregationTemporality": 2}
METRICS = [
    {"name": "a", "gauge": {"dataPoints": [POINT | {"asInt": "0"}, POINT, {"asDouble": 1.5}]}},
    {"name": "b", "sum": TOTAL | {"dataPoints": [POINT | {"asInt": "5"}], "isMonotonic": True}},
    {"name": "c", "histogram": TOTAL | {"dataPoints": [POINT | {"count": "2"}]}},
    {"name": "d", "exponentialHistogram": {"dataPoints": [POINT | {"sum": 0}, {"flags": 1}]}},
    {
        "name": "e",
        "summary": {"dataPoints": [POINT | {"sum": 1, "quantileValues": [{"value": 3}]}]},
    },
    {"name": "f"},
]
LOGS = [POINT | {"body": value, "severityText": "odd", "eventName": "e"} for value in VALUES]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (MetricsData, {"resourceMetrics": [{"scopeMetrics": [{"metrics": METRICS}]}]}),
        (LogsData, {"resourceLogs": [{"scopeLogs": [{"logRecords": [*LOGS, {}]}]}]}),
    ],
)
def test_otlp_is_the_same_in_both_encodings(kind, fields):
    expected, _ = decoded([msgspec.json.encode(fields)])
    got, _ = decoded([json_format.ParseDict(fields, kind()).SerializeToString()])
    assert got.rows[-1] in ({"a": 1.5}, {})
    assert (got.rows, got.times, got.counters) == (expected.rows, expected.times, expected.counters)


WORDS = {"host": "web-1.example.org", "say": "the order was placed and paid", "n": 3}


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (ONE, "schema 1. Give --schema-registry"),
        (avro(avro_schema(n="int", host="string", say="string"), WORDS), "perhaps Avro"),
        (b"\x0a\x11web-1.example.org\x12\x1dthe order was placed and paid", "is Protobuf"),
        (msgspec.msgpack.encode(WORDS), "MessagePack"),
        (b"Obj\x01\x04\x14avro.codec\x08null\0", "Avro container"),
        (gzip.compress(b"ms=1", mtime=0), "gzip"),
        ("ms=1\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_not_decoded_is_rejected_whole_with_its_formats_name(value, named):
    got, rejected = decoded([value, b"ms=1"])
    assert got.rows == [{"ms": 1}] and named in rejected[0]


@pytest.mark.parametrize(
    "text", [b"8=FIX.4.2\x019=65\x01", b"caf\xe9 is shut", bytes(20) + b"ms=1"]
)
def test_text_with_a_few_odd_bytes_is_still_read(text):
    got, rejected = decoded([b"a=1", text])
    assert (got.positions, rejected) == ([0, 1], {})
