"""Lines as each program's manual shows them."""

import pytest

from support.reading import read, utc

AT = "2026-03-02T10:00:00"
CLF, GET = "02/Mar/2026:10:00:00", '"GET /a HTTP/1.1"'
HAPROXY = f"10.0.0.1:40112 [{CLF}.000] web~ shop/a 0/0/1/249/250 503 940 - - sH-- 1/1/1/1/0 0/0"
BALANCED = f'10.0.0.1:2817 10.0.0.2:80 0.000 0.250 0.000 503 503 34 366 {GET} "curl/7.46.0" - -'
TIMED = {
    "haproxy": f"{HAPROXY} {GET}",
    "haproxy in syslog": f"<134>Mar  2 10:00:00 lb haproxy[8]: {HAPROXY} {{a.com|curl 8}} {GET}",
    "alb": f'https {AT}.000000Z app/shop/50dc6c {BALANCED} arn:aws:x "Root=1-5" "-" 0 {AT}Z',
    "alb over http/2": f"h2 {AT}.000000Z app/shop/50dc6c {BALANCED}",
    "elb": f"{AT}.000000Z shop {BALANCED}",
    "s3": f"79a5 files [{CLF} +0000] 10.0.0.1 79a5 3E57 REST.GET.OBJECT a {GET} 503 - 113 - 250 -",
    "envoy": f'[{AT}.000Z] {GET} 503 UF 154 0 250 100 "10.0.35.28" "nsq2http" "cc21" "a" "b:80"',
    "istio": f'[{AT}.000Z] {GET} 503 - via_upstream - "-" 0 135 250 4 "-" "curl/7" "84" "a" "b"',
    "iis": "2026-03-02 10:00:00 10.0.0.9 GET /a - 443 - 10.0.0.1 Mozilla/5.0+(X11) - 503 0 0 250",
    "nginx in syslog": f"Mar  2 10:00:00 web nginx: 10.0.0.1 - - [{CLF} +0000] {GET} 503 9 0.25",
    "gin": '[GIN] 2026/03/02 - 10:00:00 | 503 |     250.0ms |       127.0.0.1 | GET      "/a"',
    "chi": f"2026/03/02 10:00:00 [web/x-01] {GET} from 127.0.0.1:5 - 503 7B in 250000µs",
    "tornado": "[E 260302 10:00:00 web:2271] 503 GET /a (::1) 250.00ms",
    "uwsgi": "[pid: 7|app: 0|req: 1/1] 10.0.0.1 () {34 vars in 6 bytes} [Mon Mar  2 10:00:00 2026] "
    "GET /a => generated 9 bytes in 250 msecs (HTTP/1.1 503) 2 headers in 79 bytes",
    "morgan dev": f"{AT}Z GET /a 503 250.000 ms - 12",
    "morgan tiny": f"{AT}Z GET /a 503 12 - 250.000 ms",
    "morgan short": f"{AT}Z ::1 - GET /a HTTP/1.1 503 12 - 250.000 ms",
    "next": f"{AT}Z  GET /a 503 in 250ms",
    "fiber": f"{AT}Z | 503 |   250ms | 127.0.0.1 | GET | /a | -",
    "serilog": f"[{AT}Z ERR] HTTP GET /a responded 503 in 250.0000 ms",
    "asp.net": f"{AT}Z info: Microsoft.AspNetCore.Hosting.Diagnostics[2]\n"
    "      Request finished HTTP/1.1 GET /a - 503 - text/plain;+charset=utf-8 250.0000ms",
}


def seconds(row):
    took = row["request_time"]
    return took[0] if isinstance(took, tuple) else took


@pytest.mark.parametrize("name", TIMED)
def test_a_request_gives_its_status_time_and_duration(name):
    got = read(TIMED[name] + "\n")
    (row,) = got.rows
    assert (row["method"], row["path"], row["status"]) == ("GET", "/a", "503")
    assert (seconds(row), got.times, "message" in row) == (pytest.approx(0.25), [utc(AT)], False)


@pytest.mark.parametrize(
    ("line", "row"),
    [
        (f"[02/Mar/2026 10:00:00] {GET} 404 179", {"bytes": 179}),
        (f"127.0.0.1 - - [02/Mar/2026 10:00:00] {GET} 404 -", {"client": "127.0.0.1"}),
        (
            f"INFO:     127.0.0.1:5 - {GET} 404 Not Found",
            {"client": "127.0.0.1:5", "level": "info"},
        ),
    ],
)
def test_frameworks_that_log_no_duration(line, row):
    assert read(line).rows == [row | {"method": "GET", "path": "/a", "status": "404"}]


@pytest.mark.parametrize(
    "line",
    [
        f"I, [{AT}.000000 #1]  INFO -- : [3f] Completed 500 Internal Server Error in 12ms (1ms)",
        "10:00:00.000 request_id=F3a [info] Sent 500 in 12ms",
    ],
)
def test_frameworks_that_log_the_answer_on_a_line_of_its_own(line):
    assert read(line).rows == [{"status": "500", "request_time": (0.012, "12ms"), "level": "info"}]


def test_no_break_spaces_count_as_spaces_in_a_line_that_has_no_others():
    line = TIMED["haproxy in syslog"]
    assert read(line.replace(" ", "\u00a0")) == read(line)
    assert read("it took 1\u00a0234\u00a0ms").rows == [{"message": "it took 1\u00a0234\u00a0ms"}]


def test_logfmt_that_quotes_an_access_logs_time_stays_logfmt():
    got = read(f'n=1 msg="x [{CLF} +0000] y"')
    assert (got.rows, got.times) == ([{"n": 1, "msg": f"x [{CLF} +0000] y"}], [None])


def test_a_request_that_was_given_up_has_no_duration():
    (row,) = read(f"{AT}Z shop {BALANCED.replace('0.250', '-1')}").rows
    assert row["status"] == "503" and "request_time" not in row
    (row,) = read(f'{HAPROXY.replace(" 503 ", " -1 ")} "<BADREQ>"').rows
    assert (row["status"], row["flags"], row["backend"]) == ("-1", "sH--", "shop/a")


@pytest.mark.parametrize(
    "message",
    [
        "the cart service refused GET /a 503 twice",
        "GET /a 503 upstream closed the connection",
        "Completed 200 tasks in 5s",
        "Completed 200 Jobs",
        "GET /a failed",
    ],
)
def test_a_sentence_about_a_request_stays_a_message(message):
    assert read(f"{AT}Z {message}").rows == [{"message": message}]
