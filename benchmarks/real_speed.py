"""The command's speed on long inputs made from public data, beside its peers in the same run.

    python benchmarks/real_speed.py DATA

DATA holds tables/cover.csv.gz from ADBench and bgl/BGL.log.gz from Loghub, without its labels.
"""

import gzip
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

import peers
from speed import compare, header, rate


def jittered(table, rows=1_000_000):
    """Rows drawn from the table, each moved by a fiftieth of its field's deviation."""
    rng = np.random.default_rng(0)
    drawn = table.iloc[rng.integers(len(table), size=rows)]
    return (drawn + rng.normal(0, 0.02, drawn.shape) * table.std().to_numpy()).round(3)


def repeated(log, times=25):
    """Each copy goes on in time where the one before ended."""
    lines = [line.split(" ", 4) for line in log.splitlines()]
    span, out = int(lines[-1][0]) - int(lines[0][0]) + 1, []
    for copy in range(times):
        for seconds, _, node, stamp, rest in lines:
            now = datetime.fromtimestamp(later := int(seconds) + copy * span, UTC)
            out.append(
                f"{later} {now:%Y.%m.%d} {node} {now:%Y-%m-%d-%H.%M.%S}{stamp[-7:]} {rest}\n"
            )
    return "".join(out).encode()


def main(data):
    header("Work, whole process", "Records/s", "Against", "Its records/s", "Ratio")
    table = jittered(pd.read_csv(Path(data, "tables", "cover.csv.gz")))
    ours = rate(table.to_json(orient="records", lines=True).encode())
    river = peers.half_space_trees(table[:40_000].to_dict("records"))
    compare("1M JSON lines of the table cover", ours, "River HalfSpaceTrees", river)
    log = repeated(gzip.decompress(Path(data, "bgl", "BGL.log.gz").read_bytes()).decode())
    drain = peers.drain3(b"".join(log.splitlines(keepends=True)[:100_000]))
    compare("500,000 lines of BGL's log", rate(log), "Drain3 mining", drain)


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__)
