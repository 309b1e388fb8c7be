"""Real outages: nginx, a web app, PostgreSQL and Redis under load, each broken twice.

    apt-get install nginx-light postgresql redis-server
    make .venv/with-bench
    .venv/bin/python benchmarks/outages.py record FOLDER    # takes 29 minutes
    .venv/bin/python benchmarks/outages.py score FOLDER

Each kind of fault has a stack of its own, on loopback ports, and a subfolder for its logs.
Scoring merges these into merged.txt, and into keyed.txt with the headers that tail would write.
"""

import argparse
import contextlib
import http.client
import http.server
import json
import logging
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

SECONDS = 1740
# When each fault starts and ends. A dropped index is never put back.
FAULTS = {
    "postgres": [(600, 1080), (1440, 1560)],
    "redis": [(630, 750), (1260, 1440)],
    "app": [(660, 750), (1320, 1500)],
    "index": [(690, SECONDS), (1230, SECONDS)],
}
TABLES = ["orders", "reviews"]
# So many rows make a scan take about three times as long as a query by the index.
ROWS = 24_000
HARMLESS = [
    (logging.INFO, "Feature flags reloaded from disk"),
    (logging.INFO, "Sitemap regenerated"),
    (logging.WARNING, "Client sent the deprecated header X-Api-Version"),
    (logging.INFO, "Exchange rates refreshed for EUR, GBP and JPY"),
    (logging.INFO, "Newsletter batch handed to the mail queue"),
    (logging.WARNING, "Unknown locale pt-AO, falling back to pt"),
    (logging.INFO, "Thumbnail folder swept, nothing to remove"),
    (logging.INFO, "Administrator opened the audit page"),
]
STAMPS = {
    "access": (r".*?\[(\S+) ", "%d/%b/%Y:%H:%M:%S"),
    "app": (r"(\d{4}-\S+ \S+)", "%Y-%m-%d %H:%M:%S,%f"),
    "nginx": (r"(\d{4}/\S+ \S+)", "%Y/%m/%d %H:%M:%S"),
    "postgres": (r"(\d{4}-\S+ \S+)", "%Y-%m-%d %H:%M:%S.%f"),
    "redis": (r"\d+:\w (\d\d \w+ \d+ \S+)", "%d %b %Y %H:%M:%S.%f"),
}
NGINX = """daemon off; master_process off; pid nginx.pid; events {}
http {
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    access_log "%s";
    server { listen 127.0.0.1:%d; location / { proxy_pass http://127.0.0.1:%d; } }
}"""


def connect(port):
    import psycopg

    return psycopg.connect(host="127.0.0.1", port=port, user="postgres", autocommit=True)


def serve(port, postgres_port, redis_port):
    """The web app. It fails without its database, and carries on without Redis."""
    import redis

    logging.basicConfig(level="INFO", format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log = logging.getLogger("shop")
    views = redis.Redis("127.0.0.1", redis_port, retry=None)
    database = None

    def query(table, customer):
        nonlocal database
        if database is None or database.closed:
            database = connect(postgres_port)
        start = time.perf_counter()
        sql = f"SELECT id, amount FROM {table} WHERE customer = %s"
        rows = database.execute(sql, [customer]).fetchall()
        return rows, 1000 * (time.perf_counter() - start)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            _, table, customer = self.path.split("/")
            try:
                views.incr(table)
            except redis.RedisError:
                log.exception("Could not count a view of %s", table)
            try:
                rows, ms = query(table, int(customer))
                log.info(
                    "GET %s 200 listed %d %s, query took %.2f ms", self.path, len(rows), table, ms
                )
                status, body = 200, json.dumps(rows).encode()
            except Exception:
                log.exception("GET %s 500 unhandled exception", self.path)
                status, body = 500, b"Internal Server Error"
            if random.random() < 1 / 2000:
                log.log(*random.choice(HARMLESS))
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    log.info("Listening on port %d", port)
    http.server.HTTPServer(("127.0.0.1", port), Handler).serve_forever()


class Stack:
    """Four servers that keep their data in `home` and write their logs to `logs`."""

    def __init__(self, home, logs, ports):
        self.home, self.logs, self.running = home, logs, {}
        self.ports = dict(zip(["postgres", "redis", "app", "nginx"], ports, strict=True))
        postgres, redis, app, nginx = ports
        self.binaries = max(Path("/usr/lib/postgresql").glob("*/bin"))
        (home / "nginx.conf").write_text(NGINX % (logs / "access.log", nginx, app))
        self.commands = {
            "postgres": [
                self.binaries / "postgres",
                "-Ddata",
                "-h127.0.0.1",
                "-k.",
                "-p",
                postgres,
            ],
            "redis": ["redis-server", "--bind", "127.0.0.1", "--port", redis],
            "app": [sys.executable, Path(__file__).resolve(), "serve", app, postgres, redis],
            "nginx": ["/usr/sbin/nginx", "-p", home, "-c", "nginx.conf", "-e", "stderr"],
        }

    def set_up(self):
        if user := self._user("postgres"):
            shutil.chown(self.home, user)
        initdb = [self.binaries / "initdb", "-Ddata", "-Upostgres", "-Atrust", "--no-sync"]
        subprocess.run(
            initdb,
            cwd=self.home,
            user=user,
            env={"TZ": "UTC"},
            check=True,
            stdout=subprocess.DEVNULL,
        )
        for name in self.commands:
            self.start(name)
        for table in TABLES:
            self.sql(
                f"CREATE TABLE {table} AS SELECT id, (random() * 2000)::int AS customer,"
                f" random() AS amount FROM generate_series(1, {ROWS}) id;"
                f"CREATE INDEX {table}_customer ON {table} (customer); ANALYZE {table}"
            )

    def sql(self, text):
        with connect(self.ports["postgres"]) as database:
            database.execute(text)

    def _user(self, name):
        """PostgreSQL refuses to run as root."""
        return "postgres" if name == "postgres" and os.geteuid() == 0 else None

    def start(self, name):
        with (self.logs / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                [str(word) for word in self.commands[name]],
                cwd=self.home,
                user=self._user(name),
                env=os.environ | {"TZ": "UTC"},
                stdout=log,
                stderr=log,
            )
        while True:
            time.sleep(0.5)
            if self.running[name].poll() is not None:
                raise RuntimeError(f"{name} did not start: see {log.name}")
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self.ports[name])),
            ):
                return

    def stop(self, name):
        server = self.running.pop(name)
        # On SIGTERM PostgreSQL would wait for the app to disconnect.
        server.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
        server.wait()

    def tear_down(self):
        for name in reversed(list(self.running)):
            self.stop(name)


def load(port, done):
    while not done.wait(random.uniform(0.05, 0.14)):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
            client.request("GET", f"/{random.choice(TABLES)}/{random.randrange(2000)}")
            client.getresponse().read()


def break_twice(kind, stack, zero, speed, done):
    faults = []
    for table, (start, end) in zip(TABLES, FAULTS[kind], strict=True):
        if done.wait(zero + start / speed - time.time()):
            break
        fault = {"kind": kind, "start": time.time(), "end": zero + end / speed}
        if kind == "index":
            stack.sql(f"DROP INDEX {table}_customer")
        else:
            stack.stop(kind)
            done.wait(fault["end"] - time.time())
            stack.start(kind)
            fault["end"] = time.time()
        faults.append(fault)
    return faults


def free_ports(count):
    with contextlib.ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def record(folder, speed):
    done, stacks, ports = threading.Event(), {}, free_ports(4 * len(FAULTS))
    with contextlib.ExitStack() as cleanup:
        for kind in FAULTS:
            (folder / kind).mkdir(parents=True)
            home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            stacks[kind] = Stack(home, folder.resolve() / kind, [ports.pop() for _ in range(4)])
            cleanup.callback(stacks[kind].tear_down)
        pool = cleanup.enter_context(ThreadPoolExecutor(2 * len(stacks)))
        cleanup.callback(done.set)
        list(pool.map(Stack.set_up, stacks.values()))
        zero = time.time()
        loads = [pool.submit(load, stack.ports["nginx"], done) for stack in stacks.values()]
        breaks = [pool.submit(break_twice, *item, zero, speed, done) for item in stacks.items()]
        faults = [fault for job in breaks for fault in job.result()]
        (folder / "faults.json").write_text(json.dumps(faults, indent=1))
        time.sleep(max(zero + SECONDS / speed - time.time(), 0))
        done.set()
        for job in loads:
            job.result()


def timed_lines(path):
    """Each line with its time. A traceback's lines have that of the line above."""
    at = 0.0
    for line in path.read_text().splitlines():
        pattern, layout = STAMPS[path.stem]
        if found := re.match(pattern, line):
            at = datetime.strptime(found[1], layout).replace(tzinfo=UTC).timestamp()
        yield at, path.name, line


def merge(logs, until, headers):
    """A stack's lines with their times, in order."""
    lines = [line for path in sorted(logs.glob("*.log")) for line in timed_lines(path)]
    merged, previous = [], None
    for at, name, line in sorted(lines, key=lambda line: line[0]):
        if headers and name != previous:
            merged += [(at, ""), (at, f"==> {name} <==")]
        merged.append((at, line))
        previous = name
    return [(at, line) for at, line in merged if at < until]


def error_rule(lines):
    """An ERROR after five quiet minutes. Incidents are [opened, closed, summary]."""
    incidents = []
    for at, line in lines:
        if re.search(r" (ERROR|FATAL|PANIC)[ :]|\[(error|crit|alert|emerg)\]", line):
            if not incidents or at >= incidents[-1][1]:
                incidents.append([at, None, line])
            incidents[-1][1] = at + 300
    return incidents


def run_streamod(lines, path, key):
    from streamod.parsing.reader import Reader
    from streamod.settings import Settings

    path.write_text("".join(f"{line}\n" for _, line in lines))
    command = [sys.executable, "-m", "streamod", "run", *(["--key", key] if key else []), path]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    path.with_suffix(".jsonl").write_bytes(output)
    # An incident opens and closes at a `seq`, and only a reader knows that record's line.
    # So "Told" leaves out the few seconds for which a keyed error waits for other keys.
    reader, settings, incidents = Reader(), Settings(key=key), {}
    parts = reader.feed(path.read_bytes(), settings), reader.end_input(settings)
    times = [lines[n - 1][0] for part in parts for one in part.batches for n in one.positions]
    for event in map(json.loads, output.splitlines()):
        at = times[event["seq"] - 1]
        if event["status"] == "firing":
            incidents[event["id"]] = [at, float("inf"), event["summary"]]
        else:
            incidents[event["id"]][1] = at
    return list(incidents.values())


def report(kind, method, faults, incidents):
    """An incident belongs to the latest fault before it, up to a minute after that one's end."""
    for number, fault in reversed(list(enumerate(faults, 1))):
        # nginx writes whole seconds.
        start, end = int(fault["start"]), fault["end"]
        own = [one for one in incidents if start <= one[0] < end + 60]
        incidents = [one for one in incidents if one not in own]
        told = f"{max(own[0][0] - fault['start'], 0):.0f} s" if own else "no"
        stayed = any(opened < end - 5 <= closed for opened, closed, _ in own)
        cells = method, told, "yes" if stayed else "no", len(own), own[0][2][:90] if own else ""
        yield f"{kind} {number}", *cells
    yield f"{kind}: false", method, "", "", len(incidents), "; ".join(i[2][:60] for i in incidents)


def score(folder):
    faults, rows = json.loads((folder / "faults.json").read_text()), []
    # After that the servers log their own shutdown.
    until = max(fault["end"] for fault in faults)
    for kind in FAULTS:
        logs, own = folder / kind, [fault for fault in faults if fault["kind"] == kind]
        plain, keyed = merge(logs, until, headers=False), merge(logs, until, headers=True)
        rows += report(kind, "ERROR rule", own, error_rule(plain))
        rows += report(kind, "no key", own, run_streamod(plain, logs / "merged.txt", None))
        rows += report(kind, "--key @file", own, run_streamod(keyed, logs / "keyed.txt", "@file"))
    heading = "Fault", "Method", "Told", "Open to end", "Incidents", "First summary"
    for row in [heading, *sorted(rows, key=lambda row: row[0])]:
        print("{:16} {:12} {:>6} {:>12} {:>10}  {}".format(*row))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recorder = commands.add_parser("record")
    recorder.add_argument("folder", type=Path)
    recorder.add_argument("--speed", type=float, default=1, help="shorten the schedule, for a try")
    commands.add_parser("score").add_argument("folder", type=Path)
    commands.add_parser("serve").add_argument("ports", type=int, nargs=3)
    args = parser.parse_args()
    if args.command == "record":
        record(args.folder, args.speed)
    elif args.command == "score":
        score(args.folder)
    else:
        serve(*args.ports)
