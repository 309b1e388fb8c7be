"""The stream behind the stored snapshot of format 1.

`python tests/support/snapshot_fixture.py` makes that snapshot anew. Once a release has written
format 1, a change that needs this needs a new format version instead.
"""

import json
import random
from pathlib import Path

from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from streamod.state import snapshot
from streamod.state.position import Position

PATH = Path(__file__).parents[1] / "state" / "version-1.snapshot"
SETTINGS = make_settings(key="host", window=256)
RECORDS = 1401


def line(number, host, **changes):
    noise = random.Random(number)
    row = {
        "time": 1_700_000_000 + number,
        "host": host,
        "ms": round(noise.gauss(100, 5), 2),
        "method": noise.choice(["GET", "PUT"]),
        "message": f"served request {number} from the cache",
    }
    return json.dumps(row | changes).encode() + b"\n"


def make():
    """Two warm keys, of which `a` has an open incident."""
    pipeline = Pipeline(SETTINGS)
    pipeline.feed(b"".join(line(number, "ab"[number % 2]) for number in range(RECORDS - 1)))
    pipeline.feed(line(RECORDS - 1, "a", ms=7777))
    pipeline.end_input()
    return snapshot.dump(pipeline.state, SETTINGS, Position(offset=RECORDS))


if __name__ == "__main__":
    PATH.write_bytes(make())
