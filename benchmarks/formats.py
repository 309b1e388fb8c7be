"""Times each input format beside plain JSON, in values a second of CPU time.

    python benchmarks/formats.py [--reading] [NAME...]

A value is a record's time, its key or one of its fields. Each format is set beside JSON lines of
ten numbers, and beside its own records written as flat JSON. `--reading` leaves out the whole
command, and a NAME picks the formats that have it in theirs. All of it takes about three minutes.

Kafka messages go through the decoder and the pipeline as a Kafka source's do, with no broker.
"""

import gc
import json
import os
import struct
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

import inputs
from streamod import cli
from streamod.daemon.ports import Messages
from streamod.parsing.reader import Reader
from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from streamod_adapters.binary.decoder import Decoder
from streamod_adapters.files.input import CHUNK_BYTES

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.registry import StandIn, avro, avro_schema, framed

ROWS, POLL_MESSAGES, BATCH_RECORDS = 60_000, 4096, 200
HOSTS, NAMES = 20, inputs.names(10)
AVRO_NUMBERS = avro_schema(**dict.fromkeys(NAMES, "double"))
AVRO_REQUESTS = avro_schema(
    time={"type": "long", "logicalType": "timestamp-millis"},
    **dict.fromkeys(["client", "method", "path"], "string"),
    status="int",
    bytes=["null", "long"],
    ms="double",
)
PROTO_NUMBERS = " ".join(f"double {name} = {at};" for at, name in enumerate(NAMES, 1))
PROTO_REQUESTS = """
    google.protobuf.Timestamp time = 1; string client = 2; string method = 3; string path = 4;
    int32 status = 5; int64 bytes = 6; double ms = 7;
"""
PROTO = 'syntax = "proto3"; import "google/protobuf/timestamp.proto"; message M { %s }'
SCHEMAS = {
    1: (AVRO_NUMBERS, "AVRO"),
    2: (AVRO_REQUESTS, "AVRO"),
    3: (PROTO % PROTO_NUMBERS, "PROTOBUF"),
    4: (PROTO % PROTO_REQUESTS, "PROTOBUF"),
    5: ({"type": "object"}, "JSON"),
}


@cache
def requests():
    rng = np.random.default_rng(5)
    parts = rng.integers([0, 0, 0, 2000], [256, 256, 500, 9000], (ROWS, 4)).tolist()
    took = rng.lognormal(3.4, 0.3, ROWS).round(1).tolist()
    return [
        {
            "time": datetime.fromtimestamp(inputs.START + row / 100, UTC),
            "client": f"10.0.{a}.{b}",
            "method": "GET" if a % 4 else "POST",
            "path": f"/item/{item}",
            "status": 200 if b % 50 else 404,
            "bytes": size,
            "ms": ms,
        }
        for row, ((a, b, item, size), ms) in enumerate(zip(parts, took, strict=True))
    ]


@cache
def scrapes():
    """A time, a host and its ten metrics."""
    return [
        (
            inputs.START + 15 * (row // HOSTS),
            f"web-{row % HOSTS}",
            dict(zip(NAMES, values, strict=True)),
        )
        for row, values in enumerate(inputs.table(ROWS // 3).tolist())
    ]


def samples():
    return [(t, host, *pair) for t, host, values in scrapes() for pair in values.items()]


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def compact(value):
    return json.dumps(value, separators=(",", ":"), default=datetime.isoformat)


def batched(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


def request_log(form, *header):
    return lines([*header, *(form.format(**request) for request in requests())])


def prometheus():
    form = 'node_{2}{{instance="{1}",job="node"}} {3} {0}000'
    return lines(form.format(*sample) for sample in samples())


def influx():
    return lines(
        f"node,host={host},zone=eu {','.join(f'{n}={v}' for n, v in values.items())} {t}000000000"
        for t, host, values in scrapes()
    )


def telegraf():
    return [
        {"fields": values, "name": "node", "tags": {"host": host, "zone": "eu"}, "timestamp": t}
        for t, host, values in scrapes()
    ]


def vector():
    return lines(
        compact(
            {"name": name, "tags": {"host": host}, "timestamp": datetime.fromtimestamp(t, UTC)}
            | {"kind": "absolute", "gauge": {"value": value}}
        )
        for t, host, name, value in samples()
    )


def attributes(values):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [
        {"key": name, "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
        for name, value in values.items()
    ]


def otlp_logs():
    def record(time, **fields):
        return {
            "timeUnixNano": f"{time.timestamp() * 1e3:.0f}000000",
            "severityNumber": 9,
            "body": {"stringValue": "request served"},
            "attributes": attributes(fields),
        }

    resource = {"attributes": attributes({"service.name": "shop"})}
    return [
        {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}
        for records in batched([record(**request) for request in requests()], BATCH_RECORDS)
    ]


def otlp_metrics():
    def source(t, host, values):
        point = {"attributes": attributes({"state": "used"}), "timeUnixNano": f"{t}000000000"}
        metrics = [
            {"name": name, "gauge": {"dataPoints": [point | {"asDouble": value}]}}
            for name, value in values.items()
        ]
        resource = {"attributes": attributes({"host.name": host})}
        return {"resource": resource, "scopeMetrics": [{"metrics": metrics}]}

    ticks = groupby(scrapes(), lambda scrape: scrape[0])
    return [{"resourceMetrics": [source(*one) for one in tick]} for _, tick in ticks]


def otlp_protobuf(batches, kind):
    return [ParseDict(batch, kind()).SerializeToString() for batch in batches()]


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number > 127 else bytes([number])


def protobuf(values):
    """The values as the fields 1, 2, 3 and so on of a message."""
    parts = []
    for number, value in enumerate(values, 1):
        if isinstance(value, datetime):
            value = protobuf([int(value.timestamp()), 1000 * value.microsecond])
        if isinstance(value, float):
            parts += [varint(number << 3 | 1), struct.pack("<d", value)]
        elif isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


def numbers():
    return [dict(zip(NAMES, row, strict=True)) for row in inputs.table(ROWS).tolist()]


def in_avro(id, rows):
    return [framed(id, avro(SCHEMAS[id][0], row)) for row in rows()]


def in_protobuf(id, rows):
    return [framed(id, b"\0" + protobuf(row.values())) for row in rows()]


def prefixed(prefix):
    return lines(prefix + compact(request) for request in requests())


# Each makes the bytes of a pipe, or a list of Kafka messages.
FORMATS = {
    "CSV": partial(inputs.csv, ROWS),
    "logfmt": partial(inputs.logfmt, ROWS),
    "Nested JSON": partial(inputs.nested, ROWS),
    "Text log": partial(inputs.text_log, ROWS),
    "Docker's json-file": partial(inputs.docker_log, ROWS),
    "Access log": partial(inputs.access_log, ROWS),
    "Prometheus text": prometheus,
    "Influx": influx,
    "Telegraf's JSON": lambda: lines(map(compact, telegraf())),
    "Telegraf's batches": lambda: lines(
        compact({"metrics": batch}) for batch in batched(telegraf(), BATCH_RECORDS)
    ),
    "Vector's JSON": vector,
    "HAProxy": partial(
        request_log,
        "{time:%b %e %T} lb haproxy[812]: {client}:40112 [{time:%d/%b/%Y:%T}.250] web shop/a "
        '0/0/1/9/{ms:.0f} {status} {bytes} - - ---- 1/1/1/1/0 0/0 "{method} {path} HTTP/1.1"',
    ),
    "AWS load balancer": partial(
        request_log,
        "https {time:%FT%T.%fZ} app/shop/50dc6c495c0c9188 {client}:2817 10.0.0.1:80 0.000 "
        '0.0{ms:.0f} 0.000 {status} {status} 34 {bytes} "{method} https://shop.example:443{path} '
        'HTTP/1.1" "curl/8" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 arn:aws:elasticloadbalancing:'
        'us-east-2:123456789012:targetgroup/shop/73e2d6bc24d8a067 "Root=1-58337262-36d228ad5d9992"',
    ),
    "Envoy": partial(
        request_log,
        '[{time:%FT%T.%fZ}] "{method} {path} HTTP/1.1" {status} - 0 {bytes} {ms:.0f} 9 "{client}" '
        '"curl/8" "cc21d9b0-cf5c-432b-8c7e-98aeb7988cd2" "shop" "10.0.2.1:80"',
    ),
    "W3C": partial(
        request_log,
        "{time:%F %T} {method} {path} {client} {status} {bytes} {ms:.0f}",
        "#Fields: date time cs-method cs-uri-stem c-ip sc-status sc-bytes time-taken",
    ),
    "Compose's prefix": partial(prefixed, "web-1  | "),
    "kubectl's prefix": partial(prefixed, "[pod/shop-6d4cf56db6-9lq2x/web] "),
    "OTLP logs, JSON": lambda: lines(map(compact, otlp_logs())),
    "OTLP metrics, JSON": lambda: lines(map(compact, otlp_metrics())),
    "OTLP logs, Protobuf": partial(otlp_protobuf, otlp_logs, LogsData),
    "OTLP metrics, Protobuf": partial(otlp_protobuf, otlp_metrics, MetricsData),
    "JSON Schema": lambda: [framed(5, compact(row).encode()) for row in numbers()],
    "Avro, numbers": partial(in_avro, 1, numbers),
    "Avro, requests": partial(in_avro, 2, requests),
    "Protobuf, numbers": partial(in_protobuf, 3, numbers),
    "Protobuf, requests": partial(in_protobuf, 4, requests),
}


class Feeder:
    """Hands an input on in the pieces that its source would."""

    def __init__(self, registry):
        self.settings = make_settings(kafka="none:1", topic="t", schema_registry=registry.url)
        self.decoder = Decoder(self.settings)

    def close(self):
        self.decoder.close()

    def polls(self, messages):
        size = min(POLL_MESSAGES, CHUNK_BYTES // len(messages[0]) + 1)
        for values in batched(messages, size):
            keys, offsets = [None] * len(values), list(range(len(values)))
            batch, _ = self.decoder.decode(Messages(("t", 0), values, keys, offsets))
            yield batch.values, batch.keys, batch.offsets

    def read(self, data):
        reader = Reader()
        if isinstance(data, bytes):
            pieces = (reader.feed(chunk, self.settings) for chunk in batched(data, CHUNK_BYTES))
        else:
            pieces = (reader.feed_messages(*poll, self.settings) for poll in self.polls(data))
        for parsed in pieces:
            if parsed.rejections:
                raise SystemExit(f"the input was rejected: {parsed.rejections[0].detail}")
            yield from parsed.batches

    def reading_seconds(self, data):
        start = time.process_time()
        for _ in self.read(data):
            pass
        return time.process_time() - start

    def whole_seconds(self, data):
        if isinstance(data, bytes):
            return command_seconds(data)
        pipeline, start = Pipeline(self.settings), time.process_time()
        for poll in self.polls(data):
            pipeline.feed_messages(*poll)
        return time.process_time() - start

    def as_flat_json(self, data):
        """The records of an input as JSON, in lines or messages as it is, and their values."""
        rows = []
        for records in self.read(data):
            own = [{} if t != t else {"time": spelt(t)} for t in records.times.tolist()]
            for name, column in records.columns.items():
                texts = [None] * len(own) if column.texts is None else column.texts
                for row, number, text in zip(own, column.numbers.tolist(), texts, strict=True):
                    if text is not None or number == number:
                        row[name] = text or spelt(number)
            rows += own
        flat = lines(map(compact, rows))
        return flat if isinstance(data, bytes) else flat.splitlines(), sum(map(len, rows))


def spelt(number):
    return int(number) if number.is_integer() else number


def command_seconds(data):
    """The real command, but in this process, since a start takes longer than these inputs."""
    with TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        (path := Path(folder, "input")).write_bytes(data)
        streams = [os.dup(1), os.dup(2)]
        try:
            for descriptor in (1, 2):
                os.dup2(nowhere.fileno(), descriptor)
            start = time.process_time()
            if code := cli.main(["run", str(path)]):
                raise SystemExit(f"streamod run exited {code}")
            return time.process_time() - start
        finally:
            for descriptor, stream in enumerate(streams, 1):
                os.dup2(stream, descriptor)
                os.close(stream)


def rates(seconds, cases, repeats):
    """Each case's best rate. They take turns, so that a busy moment slows them alike."""
    times = [[seconds(data) for data, _ in cases] for _ in range(repeats)]
    return [values / best for (_, values), best in zip(cases, np.min(times, axis=0), strict=True)]


def compared(own, plain, flat):
    return [f"{own / 1e6:.2f}", f"{own / plain:.2f}", f"{own / flat:.2f}"]


def main(words):
    names = [word.lower() for word in words if word != "--reading"]
    ways = ["Reading"] if "--reading" in words else ["Reading", "Whole command"]
    heads = ["Format"]
    for way in ways:
        heads += [f"{way}, million values/s", "To ten numbers", "To the same records"]
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    # As `streamod run` has it.
    gc.set_threshold(200_000)
    ten_numbers = inputs.json_lines(ROWS)
    with StandIn() as registry, closing(Feeder(registry)) as feeder:
        for id, schema in SCHEMAS.items():
            registry.add(id, *schema)
        for name, make in ({"Plain JSON": lambda: ten_numbers} | FORMATS).items():
            if names and not any(word in name.lower() for word in names):
                continue
            flat, values = feeder.as_flat_json(data := make())
            plain = ten_numbers if isinstance(data, bytes) else ten_numbers.splitlines()
            cases = [(data, values), (plain, 10 * ROWS), (flat, values)]
            cells = compared(*rates(feeder.reading_seconds, cases, 5))
            if len(ways) > 1:
                cells += compared(*rates(feeder.whole_seconds, cases, 3))
            print("| " + " | ".join([name, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
