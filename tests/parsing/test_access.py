"""The scanner of access logs, against a regular expression for the same format."""

import random

import pytest

from support.reading import read

PATTERN = (
    r"^(?:(?P<host>\S+) (?=\S+ \S+ \S+ \[))?(?P<client>\S+) \S+ \S+ \[(?P<time>[^\]]+)\] "
    r'"(?:(?P<method>[A-Z]+) (?P<path>[^\s"]+))?(?:[^"\\]|\\.)*" (?P<status>\d{3}) '
    r'(?P<bytes>\d+|-)(?: "(?P<referrer>(?:[^"\\]|\\.)*)" "(?P<agent>(?:[^"\\]|\\.)*)"?)?'
)
PARTS = [
    ["", "", "shop.example:443 "],
    ["10.0.0.1 - - ", "::1 - ann ", "a - "],
    ["[20/Mar/2026:12:04:05 +0000] "],
    ['"GET /a?b=1 HTTP/1.1"', '"POST /é"', '"-"', '""', r'"\x16\x03 \"a"', '"get /a"', '"GET '],
    [" 200 12", " 503 -", " 404 0", " 20 1", " 2000 1", " 200"],
    [
        "",
        ' "-" "curl/8"',
        r' "http://a/" "b \"c\" d"',
        ' "-" "cut sh',
        ' "-" "a" "10.0.0.2"',
        ' "a"',
    ],
]


def test_it_reads_what_the_expression_reads():
    rng = random.Random(0)
    text = "".join("".join(map(rng.choice, PARTS)) + "\n" for _ in range(3000))
    got = read(text, format="access")
    expected = read(text, pattern=PATTERN, read=("status=category", "path=category"))
    assert 500 < len(got.rows) < 2000
    assert (got.positions, got.times) == (expected.positions, expected.times)
    assert got.rows == expected.rows


@pytest.mark.parametrize(
    ("tail", "took"),
    [
        ("0.25", 0.25),
        ('"10.0.0.2" rt=3 uct=1', 3),
        ("uct=0.1 request_time=0.5", 0.5),
        ("31250", 31250),
        ("512 0.031 [shop-web-80] [] 10.0.0.7:8080 12 0.030 200", 0.031),
        ('77 "shop@docker" "http://10.0.0.7:80" 8ms', (0.008, "8ms")),
        ("512 4096", None),
        ("1.2.3", None),
    ],
)
def test_the_time_taken_among_a_proxys_additions(tail, took):
    (row,) = read(f'::1 - - [20/Mar/2026:12:04:05 +0000] "GET / HTTP/2" 200 5 "-" "a" {tail}').rows
    assert row.get("request_time") == took
