"""Input at and past each stated limit, under a cap on memory and time. Is a later spike found?

A case also fails if its process outgrows the default --memory.

python benchmarks/limits.py [CASE ...]
"""

import json
import os
import random
import resource
import string
import subprocess
import sys
import tempfile
from pathlib import Path

from process import COMMAND

CAP_BYTES, CAP_SECONDS = 4 * 2**30, 60
MEGABYTES = 1024
LINE = 2**20 - 200
KEYED = ["--key", "k"]
SPIKE = 99999
noise = random.Random(0)


def each(count, line):
    return "".join(f"{line(number)}\n" for number in range(count))


def wide(value, key="a"):
    return json.dumps({"k": key, "v": 50} | {f"n{number}": value for number in range(990)})


def prose(words):
    return " ".join("".join(noise.choices(string.ascii_lowercase, k=8)) for _ in range(words))


def calm(count, keys=1):
    return each(count, lambda n: json.dumps({"k": n % keys or "a", "v": noise.gauss(50, 5)}))


def calm_rows(count):
    return each(count, lambda _: f"a,{noise.gauss(50, 5):.2f},x")


# Each is the input and the flags. Those of a table go between its rows.
LOGS = {
    "a 300 MB line": (lambda: "x" * 300 * 2**20 + "\n", []),
    "16M blank lines": (lambda: "\n" * 2**24, KEYED),
    "700,000 broken lines": (lambda: '{"\n' * 700_000, KEYED),
    "deep JSON": (lambda: '{"a":' * 200_000 + "\n", []),
    "a long array": (lambda: json.dumps({"a": [1] * 300_000}) + "\n", []),
    "80,000 fields": (lambda: json.dumps(dict.fromkeys(range(80_000), 1)) + "\n", []),
    "a 1 MiB name": (lambda: json.dumps({"n" * LINE: 1}) + "\n", []),
    "a new name a line": (lambda: each(100_000, lambda n: f'{{"n{n}":1}}'), []),
    "wide, then tiny": (lambda: wide("x") + "\n" + '{"v":50}\n' * 300_000, KEYED),
    "wide, then new keys": (lambda: wide(1) + each(70_000, lambda n: f'\n{{"k":{n}}}'), KEYED),
    "all keys widen": (lambda: calm(400_000, 200) + each(400, lambda n: wide(1, n % 200)), KEYED),
    "1 MiB values": (lambda: each(100, lambda n: json.dumps({"c": f"{n}{'x' * LINE}"})), []),
    "1 MiB keys": (
        lambda: each(400, lambda n: json.dumps({"k": f"{n}{'x' * LINE}", "v": 1})),
        [*KEYED, "--memory", "100"],
    ),
    "a million keys": (lambda: each(10**6, lambda n: f'{{"k":{n},"v":1}}'), KEYED),
    "new categories": (lambda: each(2000, lambda n: wide(f"c{n}")), []),
    "many usual values": (lambda: each(3000, lambda n: wide(f"c{n % 300}")), []),
    "keys, then messages": (
        lambda: (
            each(150_000, lambda n: f'{{"k":{n},"v":1}}')
            + each(300_000, lambda n: f'{{"k":"m{n % 20_000}","msg":"read 1 of 2, 3 in 4 s"}}')
        ),
        KEYED,
    ),
    "new templates": (lambda: each(100_000, lambda _: f"ERROR {prose(12)}"), []),
    "new templates, 100 keys": (
        lambda: each(100_000, lambda n: json.dumps({"k": n % 100, "msg": prose(12)})),
        [*KEYED, "--memory", "200"],
    ),
    "1 MiB messages": (lambda: f"ERROR {prose(LINE // 9)}\n" * 100, []),
    "a long traceback": (
        lambda: "ERROR x\nTraceback (most recent call last):\n" + f"  {'y' * 2000}\n" * 10_000,
        [],
    ),
    "an endless container line": (
        lambda: (
            f"2026-03-20T12:04:05.000Z stdout P {'x' * 16_000}\n" * 10_000
            + "2026-03-20T12:04:05.000Z stdout F x\n"
        ),
        [],
    ),
}
TABLES = {
    "a row of 500,000 cells": (lambda: ("1," * 500_000 + "\n") * 50, []),
    "unclosed quotes": (lambda: 'a,50,"x\n' * 200_000, []),
    "cells of 1,000 lines": (lambda: ('a,50,"' + "x\n" * 1000 + '"\n') * 200, []),
    "1 MiB cells": (lambda: f'a,50,"{"x" * LINE}"\n' * 100, []),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))


def write(name, path):
    if name in TABLES:
        text = f"k,v,note\n{calm_rows(300)}{TABLES[name][0]()}{calm_rows(1500)}a,{SPIKE},x\n"
    else:
        text = f'{calm(300)}{LOGS[name][0]()}{calm(1500)}{{"k":"a","v":{SPIKE}}}\n'
    path.write_text(text)


def survives(name, folder):
    source, results = Path(folder, "in"), Path(folder, "out")
    # A child does the writing, since a process's peak memory counts that of its parent.
    if not os.fork():
        write(name, source)
        os._exit(0)
    os.wait()
    command = [*COMMAND, "run", "--emit", "outliers", *(LOGS | TABLES)[name][1], source]
    with results.open("wb") as output:
        child = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, preexec_fn=cap)
        _, status, usage = os.wait4(child.pid, 0)
    found = not status and f'"value":{SPIKE}'.encode() in results.read_bytes()[-3000:]
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"| {name} | {seconds:.1f} | {megabytes:.0f} | {'yes' if found else 'NO'} |", flush=True)
    return found and megabytes <= MEGABYTES


def main(*names):
    print("| Input | CPU seconds | Peak MB | Spike found |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        results = [survives(name, folder) for name in names or LOGS | TABLES]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
