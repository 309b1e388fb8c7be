import json
import random

import pytest

from streamod.parsing.assembly import PERIOD
from streamod.parsing.limits import (
    MAX_BATCH_RECORDS,
    MAX_FIELDS,
    MAX_ITEMS,
    MAX_KEY,
    MAX_LINE,
    MAX_NAME,
)
from streamod.parsing.reader import Reader
from streamod.settings import Settings
from support.reading import Read, read, utc


def random_object(rng, depth=0):
    def value():
        kind = rng.randrange(7 if depth < 3 else 5)
        if kind == 5:
            return random_object(rng, depth + 1)
        if kind == 6:
            return [rng.choice([1, "w", {"k": 2}, []]) for _ in range(rng.randrange(4))]
        text = "w" + "".join(rng.choices('ab"\\\n/é😀{}[,:', k=rng.randrange(6))) + "w"
        return [rng.gauss(0, 99), rng.randrange(-9, 99), text, None, rng.random() < 0.5][kind]

    return {
        rng.choice(["a", "b", "é", 'q"', "long name"]): value() for _ in range(rng.randrange(5))
    }


def flatten(value, name=None):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = [flatten(v, k if name is None else f"{name}.{k}") for k, v in items]
        return {key: item for part in parts for key, item in part.items()}
    return {} if value is None else {name: json.dumps(value) if type(value) is bool else value}


def test_values_are_those_of_the_standard_parser():
    rng = random.Random(0)
    objects = [random_object(rng) for _ in range(1500)]
    styles = [{}, {"ensure_ascii": False, "separators": (",", ":")}, {"separators": (" , ", " : ")}]
    got = read("".join(json.dumps(item, **rng.choice(styles)) + "\n" for item in objects))
    assert got.rows == [flatten(item) for item in objects]


def test_damaged_lines_are_rejected_when_the_standard_parser_rejects_them():
    rng, lines, broken = random.Random(1), [], []
    for number in range(1, 3000):
        line = json.dumps({"a": [1.5, {"b": True}, []], "c": "x", "d": -2e30, "e": {}})
        at = rng.randrange(2, len(line) - 1)
        lines.append(line[:at] + rng.choice(["", *'{}[]",:1.e- x']) + line[at + rng.randrange(2) :])
        try:
            json.loads(lines[-1])
        except ValueError:
            broken.append((number, "malformed"))
    assert len(broken) > 1000
    assert read("\n".join(lines)).rejected == broken


def test_missing_values_leave_the_record_accepted():
    got = read('{"a": NaN, "b": -Infinity, "c": null, "d": 1e200}\n{}\n')
    assert (got.rows, got.rejected) == ([{"b": "-Infinity", "d": 1e200}, {}], [])


def test_long_arrays_are_left_out():
    (row,) = read(json.dumps({"short": [1] * MAX_ITEMS, "long": [1] * (MAX_ITEMS + 1)})).rows
    assert list(row) == [f"short.{n}" for n in range(MAX_ITEMS)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": 1', "malformed"),
        (b'{"a": 1} x', "malformed"),
        (b'{"a": \xff\xfe\x00', "encoding"),
        (bytes(range(128, 256)), "encoding"),
        (b'{"a":' + b"[" * 100_000, "too_deep"),
        (json.dumps(dict.fromkeys(range(20_000), 1)).encode(), "too_wide"),
        (" ".join(f"k{n}=1" for n in range(20_000)).encode(), "too_wide"),
        (b"x" * (MAX_LINE + 1), "too_long"),
        (b"[" + b"{}," * MAX_BATCH_RECORDS + b"{}]", "too_long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_costs_only_itself(line, cause):
    got = read(b'{"a": 1}\n\n' + line + b'\n{"a": 2}')
    assert (got.rows, got.positions) == ([{"a": 1}, {"a": 2}], [1, 4])
    assert got.rejected == [(3, cause)]


def test_an_endless_line_is_rejected_once_and_not_kept():
    reader, settings, got = Reader(), Settings(), Read()
    for _ in range(8):
        got.add(reader.feed(b"x" * 600_000, settings))
        assert len(reader.cutter.rest) <= MAX_LINE + 1
    got.add(reader.feed(b'x\n{"a": 1}\n', settings))
    assert (got.rejected, got.rows, got.positions) == ([(1, "too_long")], [{"a": 1}], [2])


def test_text_among_json_is_a_record_unless_the_format_is_forced():
    data = 'Starting up\n{"a": 1}\npanic: oh no\n{"a": 2}\n'
    panic = {"message": "panic: oh no", "level": "fatal"}
    assert read(data).rows == [{"message": "Starting up"}, {"a": 1}, panic, {"a": 2}]
    assert read(data, format="json").rejected == [(1, "malformed"), (3, "malformed")]


def test_arrays_and_indented_objects():
    rows = [{"a": 1, "b": {"c": "}"}}, {"a": 2, "b": {"c": "x"}}]
    for text in (
        json.dumps(rows),
        json.dumps(rows, indent=2),
        "\n".join(json.dumps(row, indent=4) for row in rows),
        "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]",
    ):
        got = read(text)
        assert (got.rows, got.rejected) == (list(map(flatten, rows)), [])


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_or_an_indented_batch_may_be_longer_than_a_line(indent):
    rows = [{"n": n, "say": "x" * 1000} for n in range(2 * MAX_LINE // 1000)]
    text = json.dumps({"records": rows} if indent else rows, indent=indent)
    got = read(text, cuts=[MAX_LINE + 5000])
    assert (got.rows, got.rejected) == (rows, [])


@pytest.mark.parametrize("form", ['{{"{a}": 1, "{b}": 2}}', "{a}=1 {b}=2", "{a},{b}\n1,2\n1,2"])
def test_long_names_stay_apart_and_keep_their_ends(form):
    a, b = (f"{'x' * 300}{middle}{'y' * 300}.password" for middle in "ab")
    row = read(form.format(a=a, b=b)).rows[0]
    assert list(row.values()) == [1, 2]
    assert all(len(name) <= MAX_NAME and name.endswith(".password") for name in row)


def test_long_kafka_keys_stay_apart():
    keys = [b"k" * MAX_KEY + end + b"k" * MAX_KEY for end in (b"a", b"b")]
    parsed = Reader().feed_messages([b"a=1"] * 2, keys, [0, 1], Settings(key="@key"))
    assert [len(key) for key in {row["@key"] for row in Read().add(parsed).rows}] == [MAX_KEY] * 2


def test_a_name_is_not_taken_for_the_one_that_usually_comes_next():
    rows = [{"a": 1, "bc": 2}, {"a": 1, "b": 2}, {"a": 1, "bd": 2}, {"a": {"bc": 2}}, {"bc": 2}]
    assert read("\n".join(map(json.dumps, rows))).rows == list(map(flatten, rows))


def test_columns_keep_the_order_of_first_appearance():
    assert read('{"b": 1}\n{"a": 1, "b": 2}\n', cuts=[9]).order == [["b"], ["b", "a"]]


def test_names_past_the_limit_wait_for_others_to_fall_out_of_use():
    reader, settings = Reader(), Settings()
    crowd = read("".join(f'{{"k{n}": 1}}\n' for n in range(MAX_FIELDS + 1)), reader=reader)
    assert crowd.rows[-2:] == [{f"k{MAX_FIELDS - 1}": 1}, {}]
    assert "more than 1,024 field names" in crowd.notes[0]
    later = next(reader.feed(b'{"new": 1}\n' * 2 * PERIOD, settings).batches).columns["new"].numbers
    assert (later == 1).sum() == MAX_FIELDS + 1


def test_journal_entries_lose_their_bookkeeping():
    entry = {
        "__CURSOR": "s=1", "_PID": "7", "PRIORITY": "3", "MESSAGE": list(b"\x1b[31mdisk\x1b[0m"),
        "__REALTIME_TIMESTAMP": "1772409600500000", "_HOSTNAME": "web", "_COMM": "cron",
        "_SYSTEMD_UNIT": "cron.service",
    }  # fmt: skip
    got = read(json.dumps(entry), key="_SYSTEMD_UNIT")
    row = {"message": "disk", "level": "error", "host": "web", "program": "cron"}
    assert got.rows == [row | {"_SYSTEMD_UNIT": "cron.service"}]
    assert got.times == [utc("2026-03-02T00:00:00.5")]


def test_values_that_are_read_and_left_out_are_both_counted():
    line = json.dumps({"a": 1, "b": "x", "spans": [{"ms": 1, "kb": 2}] * 50})
    parsed = Reader().feed(f"{line}\n".encode(), Settings())
    assert (parsed.values, parsed.folded) == (2, {"array items": 100})
