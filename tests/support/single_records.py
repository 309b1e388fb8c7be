"""Seeded streams for the River wrappers, whose shortcuts must give what a Detector gives."""

import math
import pickle
import random
from datetime import UTC, datetime

import numpy as np

from streamod import Detector
from streamod_adapters.river import NeighborDetector
from support.engine import START

FIELDS = {
    "ms": lambda rng, step: rng.gauss(100, 5),
    "kb": lambda rng, step: np.float64(rng.lognormvariate(3, 1)),
    "queue": lambda rng, step: rng.randrange(4),
    "flat": lambda rng, step: 7.0,
    "sent_total": lambda rng, step: step % 400 * 50 + rng.randrange(40),
    "failed": lambda rng, step: rng.random() < 0.1,
    "status": lambda rng, step: rng.choice([200] * 9 + [404, 500]),
    "zone": lambda rng, step: rng.choice(["north", "south", "east"]),
    "level": lambda rng, step: rng.choice(["info"] * 9 + ["error"]),
    "took": lambda rng, step: f"{rng.randrange(3)}ms",
    "request_id": lambda rng, step: f"{rng.getrandbits(64):x}",
    "message": lambda rng, step: rng.choice(
        ["the request was served in time", f"job {step % 3} took {rng.randrange(2)} ms to run"]
    ),
    "latency": lambda rng, step: "pending" if rng.random() > step / 500 else 5,
    "cpu": lambda rng, step: {"user": rng.random()},
}
CLOCKS = [
    lambda seconds: seconds,
    lambda seconds: int(seconds * 1000),
    lambda seconds: datetime.fromtimestamp(seconds, UTC),
    lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(),
    lambda seconds: datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None),
    lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}",
]
ODD = [None, math.nan, math.inf, 1e305, -1e200, 10**400, 2**60 + 1, 1e4, 1, 0, 1.0, True, False]
ODD += ["", "oops", "12", "connection refused by peer", [1, 2], np.float32(2.5), np.arange(2)]
OPTIONS = {
    "method": ["fnod", "inflof", "lof"],
    "key": ["host"],
    "window": [64, 300, "90s"],
    "neighbors": [3, 20],
    "sensitivity": [1, 9],
    "prune": ["none"],
    "scale": ["none"],
}


def stream(rng, count):
    """Calm stretches, in which the shortcuts are taken, with changes between them."""
    names = {"ms", *rng.sample(sorted(FIELDS), rng.randrange(5))}
    clock, gap = rng.choice([None, None, *CLOCKS]), rng.choice([0, 0.25, 1, 60, 3600])
    hosts, unrest, seconds = rng.choice([1, 1, 2, 5]), rng.choice([0.002, 0.01, 0.04]), START
    for step in range(count):
        seconds += gap if rng.random() > unrest else rng.choice([-4000, 900, 1e6])
        record = {name: FIELDS[name](rng, step) for name in sorted(names)}
        record["host"] = f"h{rng.randrange(hosts)}"
        record |= {"time": clock(seconds)} if clock else {}
        if step > 64 and rng.random() < unrest:
            record[rng.choice(list(record))] = rng.choice(ODD)
        if step > 64 and rng.random() < unrest / 2:
            names ^= {rng.choice(sorted(FIELDS))}
            hosts = max(hosts + rng.choice([-1, 0, 1]), 1)
        yield record


def compare(seed, count):
    """Drive a wrapper and a Detector alike, and assert that every score is the same."""
    rng = random.Random(seed)
    settings = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.25}
    model, detector = NeighborDetector(settings=settings), Detector(**settings)
    unlearnt, unscored = rng.choice([0, 0.01, 0.4]), rng.choice([0, 0, 0.5])
    for step, record in enumerate(stream(rng, count)):
        if rng.random() >= unscored:
            score, expected = model.score_one(record), detector.peek(record)[0]
            assert score == expected, (step, score, expected, settings, record)
        if rng.random() >= unlearnt:
            model.learn_one(record)
            detector.update([record])
        if rng.random() < 0.001:
            model = pickle.loads(pickle.dumps(model))
