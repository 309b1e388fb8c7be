"""Fuzzing, which CI does not run. From the project's root, with atheris installed:

PYTHONPATH=tests python tests/fuzz/fuzz.py bytes|snapshot -max_total_time=60
PYTHONPATH=tests python tests/fuzz/fuzz.py streams|river FIRST_SEED COUNT

For `river`, set NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own, so that a stray write raises.
"""

import inspect
import struct
import sys
import tempfile
import traceback
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

from streamod.errors import StreamodError
from streamod.secrets import hide
from streamod.state import snapshot
from support.engine import encoded
from support.odd_streams import finds_a_spike, odd_stream, survive

LINES = [
    b'{"ts":1772409600.5,"k":"a","v":[1,2e3],"m":{"t":"12ms"},"msg":"a b c \\u00e9 d"}\n',
    b'time=2026-03-20T12:04:05Z k=a v=1.5MiB msg="job 7 failed"\n',
    b'k;date;v\na;20.03.2026 12:04;"1.234,5"\nb;21.03.2026 12:04;2,5\n',
    b'10.0.0.1 - - [20/Mar/2026:12:04:05 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl" 0.1\n',
    b"<34>Mar 20 12:04:05 h ssh[1]: ERROR 0x1f\nTraceback (most recent call last):\n  a\nE: b\n",
    b'{"log":"I0320 12:04:05.1 a\\n","stream":"stdout","time":"2026-03-20T12:04:05Z"}\n',
    b'2026-03-20T12:04:05Z stdout P a\n{"MESSAGE":"a","__REALTIME_TIMESTAMP":"1772409600000000"}\n',
    b'k,pwd,v\na,"b://c:d@e token=\\"f Bearer a1b2c3d4 4111111111111111",1\n',
    b'[\n  {\n    "k": 1\n  },\n  {\n    "k": 2\n  }\n]\n',
]
SETTINGS = [{}, {}, {"key": "k"}, {"window": "90s"}, {"method": "fnod"}, {"method": "lof"}]


def read_bytes(data):
    hide(data.decode(errors="replace"), [data[:4].decode(errors="replace")])
    with suppress(StreamodError):
        survive(data * (1, 9, 70)[len(data) % 3], SETTINGS[sum(data[:1]) % len(SETTINGS)])


def read_snapshot(body):
    header = struct.pack("<8sIQI", snapshot.MAGIC, snapshot.VERSION, len(body), zlib.crc32(body))
    for data in (body, header + body):
        with suppress(StreamodError):
            snapshot.load([data])


def guided(target, seeds, options):
    import atheris

    # Function by function, because Numba cannot compile a kernel that is instrumented.
    for name, module in list(sys.modules.items()):
        if name.startswith("streamod."):
            own = [one for one in vars(module).values() if getattr(one, "__module__", "") == name]
            members = [one for kind in filter(inspect.isclass, own) for one in vars(kind).values()]
            for function in filter(inspect.isfunction, own + members):
                atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], corpus, "-timeout=60", *options], target)
        atheris.Fuzz()


def streams(first, count):
    for seed in range(first, first + count):
        settings, rows, drawn = odd_stream(seed)
        print(seed, settings, drawn, end=" ", flush=True)
        try:
            pipeline, _ = survive(encoded(rows), settings)
            plain = not settings.keys() & {"slide", "scale"} and settings.get("neighbors") != 1000
            print("BLIND" if plain and not finds_a_spike(pipeline, rows[-1]) else "ok")
        except StreamodError as error:
            print("refused:", error)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"FAULT {place.filename}:{place.lineno} {error!r}")


def river(first, count):
    from support.single_records import compare

    for seed in range(first, first + count):
        try:
            compare(seed, 1000)
            print(seed, "ok", flush=True)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"{seed} FAULT {place.filename}:{place.lineno} {error!r}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    mode, *rest = sys.argv[1:]
    if mode == "streams":
        streams(*map(int, rest))
    elif mode == "river":
        river(*map(int, rest))
    elif mode == "bytes":
        guided(read_bytes, LINES, rest)
    else:
        pipelines = [survive(line * 70, {})[0] for line in LINES]
        guided(read_snapshot, [snapshot.dump(p.state, p.settings)[24:] for p in pipelines], rest)
