"""Binary messages, through the decoder and then the reader."""

import gzip
import sys
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from streamod.daemon.ports import Messages
from streamod.errors import StreamodError, UsageError
from streamod.parsing.reader import Reader
from streamod.settings import make_settings
from streamod_adapters.binary import schemas
from streamod_adapters.binary.decoder import Decoder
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
    span = {"name": "a", "trace_id": b"a" * 16, "start_time_unix_nano": 5}
    traces = TracesData(resource_spans=[{"scope_spans": [{"spans": [span]}]}])
    values = [otlp.metrics("a", SECOND, heat=0, lag=float("inf")), otlp.logs("b", log, log)]
    got, rejected = decoded([*values, traces.SerializeToString(), b"\nms=1"])
    row = {"level": "error", "message": "it failed", "host.name": "b", "trace_id": "01" * 16}
    assert got.rows == [{"heat": 0, "lag": "Infinity", "@series": "a"}, row, row, {"ms": 1}]
    assert got.times[:3] == [SECOND] * 3
    assert list(rejected) == [2] and "Protobuf" in rejected[2]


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
