"""What each pruning and each factor earns in the default method's neighbour stage.

    python benchmarks/neighbor_stage.py DATA

DATA is as for accuracy.py. Only its tables/ is read.
"""

import gzip
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from accuracy import generated, labelled, ranking, replay
from streamod.detectors import reference
from streamod.factors import factors
from streamod.pipeline import Pipeline
from streamod.settings import make_settings

_fit_pruning = reference._fit_pruning


def leaving_out(strangeness):
    """The reference leaves out the rows for which this is largest."""
    return patch.object(reference, "_strangeness", strangeness)


def radii(graph):
    return np.sqrt(graph.neighbors.squares[:, -1])


def by_fnod(graph):
    fnod = factors.fnod(graph, graph.neighbors, graph.searched)
    return 1 / (0.3 + fnod) + radii(graph) / (1 + radii(graph)) / 1000


def without_factor(graph, key, settings):
    """NPF then keeps no arrival."""
    pruning = _fit_pruning(graph, key, settings)
    key["last_count"] = -1
    return pruning


def cost(data, settings):
    """The mean share of arrivals that were pruned in each table's last slide, and the time."""
    shares, records, seconds = [], 0, 0.0
    for path, _ in labelled(data / "tables"):
        head, _, rows = gzip.decompress(path.read_bytes()).partition(b"\n")
        pipeline = Pipeline(make_settings(**settings))
        pipeline.feed(head + b"\n" + rows * (20_000 // rows.count(b"\n") + 1))
        start = time.process_time()
        records += pipeline.feed(rows * (20_000 // rows.count(b"\n") + 1)).records
        seconds += time.process_time() - start
        shares.append(pipeline.engine.effort.pruned_share)
    return f"{np.mean(shares):.0%} | {1e6 * seconds / records:.1f}"


def main(data):
    data = Path(data)
    print("| | Tables | Planted, other | Arrivals pruned | µs a record |\n" + "|---" * 5 + "|")
    for name, settings, change in (
        ("The default", {}, nullcontext()),
        *((f"`--prune {one}`", {"prune": one}, nullcontext()) for one in ("none", "npf", "kmeans")),
        ("No record left out", {}, leaving_out(lambda graph: 0 * radii(graph))),
        ("Left out by d(p) alone", {}, leaving_out(radii)),
        ("Left out by INFLOF alone", {}, leaving_out(factors.inflof)),
        ("Left out by FNOD", {}, leaving_out(by_fnod)),
        ("No INFLOF for arrivals", {}, patch.object(reference, "_fit_pruning", without_factor)),
    ):
        with change:
            tables = ranking(list(replay(data / "tables", settings)))
            costs = cost(data, settings) if isinstance(change, nullcontext) else " | "
            print(f"| {name} | {tables} | {generated(settings)} | {costs} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__)
