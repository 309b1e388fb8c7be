import json
import random
import struct

import pytest

from support.reading import read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12.0), (" -1.5e3 ", -1500.0), ("+.5", 0.5), ("0", 0.0), ("0.07", 0.07),
        ("007", "007"), ("1.2.3", "1.2.3"), ("10.0.0.1", "10.0.0.1"), ("1e", "1e"),
        ("TRUE", "true"), ("False", "false"), ("naïve", "naïve"), ("1m2kb", "1m2kb"),
        ("250ms", (0.25, "250ms")), ("1h30m", (5400.0, "1h30m")), ("-2s", (-2.0, "-2s")),
        ("1.5 MiB", (1.5 * 2**20, "1.5 MiB")), ("2kB", (2000.0, "2kB")), ("5M", (5e6, "5M")),
        ("4µs", (4e-6, "4µs")), ("12%", (12.0, "12%")), ("3 apples", "3 apples"),
        *((word, None) for word in ("", " ", "-", "N/A", "null", "NaN")),
        *((word, word) for word in ("-Infinity", "1e999", "#DIV/0!")),
    ],
)  # fmt: skip
def test_a_text_is_read_by_its_look(text, value):
    assert read(json.dumps({"a": text})).rows == [{} if value is None else {"a": value}]


def test_numbers_are_exactly_those_of_float():
    rng = random.Random(0)
    doubles = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(4000)]
    doubles = [x for x in doubles if 1e-307 < abs(x) < 1e308]
    doubles += [rng.gauss(0, 10 ** rng.randrange(-5, 20)) for _ in range(4000)]
    texts = [spell % x for x in doubles for spell in ("%r", "%.18e", "%.30g", "%.4f")]
    texts += ["9007199254740993", "9007199254740995", "1.7976931348623157e308", "5e-324", "1e23"]
    got = read("".join(f'{{"x":{text}}}\n' for text in texts), time="none")
    assert [row["x"] for row in got.rows] == list(map(float, texts))


def test_the_key_and_fields_read_as_text_stay_as_written():
    line = '{"region": "NA", "code": 200, "id": 1.50, "ms": "3", "gone": null}'
    got = read(line, key="region", read=("code=category", "id=id", "gone=id", "ms=number"))
    assert got.rows == [{"region": "NA", "code": "200", "id": "1.50", "ms": 3.0}]


def test_the_last_value_of_a_repeated_field_counts():
    assert read("a=1s a=2s b=1s b=3 c=4 c=5s").rows == [{"a": (2, "2s"), "b": 3, "c": (5, "5s")}]


def test_more_distinct_texts_than_are_shared():
    texts = [f"user-{n % 6000}" for n in range(9000)]
    assert read("".join(f"u={text}\n" for text in texts)).rows == [{"u": text} for text in texts]


def test_every_format_gives_the_same_records():
    rng = random.Random(1)
    rows = [
        {"a": round(rng.gauss(40, 3), 3), "b": rng.random() / 1e4, "c": "x y"} for _ in range(99)
    ]
    table = "a,b,c\n" + "".join(f"{row['a']},{row['b']},{row['c']}\n" for row in rows)
    for text in (
        "".join(json.dumps(row) + "\n" for row in rows),
        "".join(f'a={row["a"]} b={row["b"]} c="x y"\n' for row in rows),
        table,
        table.replace(",", "\t"),
        table.replace(",", ";").replace(".", ","),
        table.replace(",", "\t").replace(".", ","),
    ):
        assert read(text).rows == rows
