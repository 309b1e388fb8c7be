"""Generated inputs for the speed benchmarks. None of them was used to tune the detector."""

import json
from datetime import UTC, datetime

import numpy as np

START = 1_772_409_600
LEVELS = ["INFO"] * 8 + ["DEBUG", "WARN"]
VERBS = [
    "opened",
    "closed",
    "served",
    "cached",
    "queued",
    "flushed",
    "synced",
    "loaded",
    "parsed",
    "stored",
]
NOUNS = [
    "session",
    "order",
    "cart",
    "invoice",
    "report",
    "image",
    "ledger",
    "ticket",
    "profile",
    "shard",
]


def table(rows, fields=10, seed=0):
    """Bell curves and skewed fields in turn, with no structure for a tree to use."""
    rng = np.random.default_rng(seed)
    values = rng.normal(100, 10, (rows, fields))
    values[:, 1::2] = rng.lognormal(3, 0.5, (rows, fields // 2))
    return values.round(2)


def names(fields):
    return [f"f{number}" for number in range(fields)]


def _lines(form, rows):
    return "".join(form % tuple(row) for row in rows).encode()


def json_lines(rows, fields=10, keys=0):
    values = table(rows, fields)
    cells = [f'"{name}":%r' for name in names(fields)]
    if keys:
        values = np.column_stack([values, np.random.default_rng(1).integers(keys, size=rows)])
        cells.append('"host":"web-%d"')
    return _lines("{" + ",".join(cells) + "}\n", values.tolist())


def outage(rows):
    """A hundred records a second. In the middle third, three fields are five times as high."""
    values = table(rows)
    values[rows // 3 : 2 * rows // 3, :3] *= 5
    cells = ['"ts":%.2f', *(f'"{name}":%.2f' for name in names(10))]
    values = np.column_stack([START + np.arange(rows) / 100, values])
    return _lines("{" + ",".join(cells) + "}\n", values.tolist())


def csv(rows):
    header = ",".join(names(10)) + "\n"
    return header.encode() + _lines(",".join(["%r"] * 10) + "\n", table(rows).tolist())


def logfmt(rows):
    return _lines(" ".join(f"{name}=%r" for name in names(10)) + "\n", table(rows).tolist())


def _stamps(rows, per_second=1000):
    times = np.datetime64(START, "s") + (np.arange(rows) * 1000 // per_second).astype("m8[ms]")
    return np.datetime_as_string(times).tolist()


def nested(rows):
    """Ten fields: a timestamp, two categories, and seven numbers in nested objects."""
    rng = np.random.default_rng(2)
    methods = rng.choice(["GET", "POST", "PUT"], rows).tolist()
    zones = rng.choice(["eu-1", "eu-2", "us-1", "us-2"], rows).tolist()
    form = (
        '{"time":"%sZ","zone":"%s","http":{"method":"%s","ms":%r,"bytes":%r},'
        '"db":{"ms":%r,"rows":%r},"host":{"cpu":%r,"memory":{"used":%r,"free":%r}}}\n'
    )
    return _lines(form, zip(_stamps(rows), zones, methods, *table(rows, 7).T.tolist(), strict=True))


def series(rows):
    """Ten metrics that follow one slow wave, each second."""
    values = table(rows) + 40 * np.sin(np.arange(rows) / 50)[:, None]
    form = '{"ts":%d,' + ",".join(f'"{name}":%.2f' for name in names(10)) + "}\n"
    return _lines(form, np.column_stack([START + np.arange(rows), values]).tolist())


def text_log(rows, templates=100):
    rng = np.random.default_rng(3)
    words = np.array(list("abcdefghijklmnopqrstuvwxyz"))[rng.integers(26, size=(templates, 3, 6))]
    forms = [
        f"%sZ {LEVELS[n % 10]} [{''.join(own[0])}] {NOUNS[n // 10 % 10]} %d {VERBS[n % 10]} by "
        f"{''.join(own[1])} {''.join(own[2])} from 10.0.%d.%d in %d ms\n"
        for n, own in enumerate(words)
    ]
    shares = 1 / np.arange(1, templates + 1)
    chosen = rng.choice(templates, rows, p=shares / shares.sum()).tolist()
    numbers = rng.integers([10**5, 0, 0, 5], [10**6, 256, 256, 60], (rows, 4)).tolist()
    stamps = _stamps(rows)
    return "".join(
        forms[form] % (stamp, *row)
        for form, stamp, row in zip(chosen, stamps, numbers, strict=True)
    ).encode()


def access_log(rows):
    rng = np.random.default_rng(4)
    clock = [
        datetime.fromtimestamp(START + second, UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
        for second in range(rows // 200 + 1)
    ]
    parts = rng.integers([0, 0, 0, 2000], [256, 256, 10**5, 9000], (rows, 4)).tolist()
    return "".join(
        f'10.0.{a}.{b} - - [{clock[row // 200]}] "GET /item/{item} HTTP/1.1" 200 {size} '
        '"-" "curl/8"\n'
        for row, (a, b, item, size) in enumerate(parts)
    ).encode()


def docker_log(rows):
    lines = text_log(rows).decode().splitlines(keepends=True)
    return "".join(
        json.dumps({"log": line, "stream": "stdout", "time": line[:24]}, separators=(",", ":"))
        + "\n"
        for line in lines
    ).encode()
