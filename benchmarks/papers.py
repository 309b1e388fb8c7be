"""Redoes the experiments of the FNOD and K-INFLOF papers, and measures what pruning costs.

    python benchmarks/papers.py DATA

DATA holds paper/ and tables/, each with NAME.csv.gz and NAME.labels.gz.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from rescoring import best_time
from streamod.detection.named.rescoring import Rescored
from streamod.score import score_window
from streamod.settings import make_settings

METHODS = ["fnod", "inflof", "lof"]
VARIANTS = [(method, prune) for method in METHODS[:2] for prune in ("none", "npf", "kmeans")]
KS = [5, 10, 20, 50, 75, 100, 200]
PLANTED = [(-6, 6), (7, -5), (6, 6), (10, 13.5), (14, 8)]


def labelled(folder, rows):
    """Each table's name and values, which rows have a label, and which of those are anomalies."""
    for path in sorted(folder.glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        values = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=rows)
        labels = np.loadtxt(folder / f"{name}.labels.gz", dtype=str)[:rows]
        judged = labels != "-"
        yield name, values, judged, labels[judged] != "0"


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")


def auc_against_k(folder):
    def auc(values, judged, labels, method, k):
        if k >= len(values):
            return ""
        result = score_window(values, method=method, neighbors=k, prune="none", scale="none")
        return f"{roc_auc_score(labels, result.scores[judged]):.2f}"

    rows = [
        [name, method.upper(), *(auc(values, judged, labels, method, k) for k in KS)]
        for name, values, judged, labels in labelled(folder, None)
        for method in METHODS
    ]
    print_table("ROC AUC against k", ["Table", "Method", *(f"k = {k}" for k in KS)], rows)


def two_clusters(seed):
    rng = np.random.default_rng(seed)
    return np.vstack([rng.normal(0, 1, (1500, 2)), rng.normal(10, 0.5, (500, 2)), PLANTED])


def timed(values, **settings):
    return best_time(partial(score_window, values, **settings))


def planted_outliers(with_times, draws=20):
    rows = []
    for method, prune in [*VARIANTS, ("lof", "none")]:
        settings = {"method": method, "prune": prune, "neighbors": 8, "scale": "none"}
        results = [score_window(two_clusters(seed), **settings) for seed in range(draws)]
        top = sum(np.argsort(result.scores)[-5:].min() >= 2000 for result in results)
        outliers = np.array([result.outliers for result in results])
        rows.append(
            [method.upper(), prune, top, outliers[:, 2000:].sum(), outliers[:, :2000].sum()]
        )
        if with_times:
            rows[-1].append(f"{timed(two_clusters(0), **settings) * 1e3:.2f}")
    header = ["Method", "Pruning", "Draws with all 5 on top", "Planted above 1", "Others above 1"]
    print_table(f"Two clusters, {draws} draws, k = 8", header + ["ms"] * with_times, rows)


def pruning_costs(folder, most, with_times):
    tables = [table for table in labelled(folder, most) if table[3].any()]
    if not tables:
        raise SystemExit(f"no table has a labelled anomaly in its first {most:,} rows")
    rows, times = [], {}
    for method, prune in VARIANTS:
        settings = {"method": method, "prune": prune, "scale": "none"}
        figures = []
        for _, values, judged, labels in tables:
            rescored = Rescored.fit(values, make_settings(**settings))
            pruned, searched = np.isnan(rescored.factors), rescored.graph.searched
            auc = roc_auc_score(labels, rescored.scores[judged])
            figures.append([pruned.mean(), 1 - searched.mean(), pruned[judged][labels].mean(), auc])
        *shares, auc = np.mean(figures, axis=0)
        rows.append([method.upper(), prune, *(f"{share:.0%}" for share in shares), f"{auc:.3f}"])
        if with_times:
            times[prune] = statistics.geometric_mean(timed(t[1], **settings) for t in tables)
            rows[-1].append(f"{1 - times[prune] / times['none']:.0%}")
    header = ["Method", "Pruning", "Rows pruned", "Searches spared", "Anomalies pruned", "ROC AUC"]
    title = f"Pruning, mean of {len(tables)} tables, k = 20"
    print_table(title, header + ["Time saved"] * with_times, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=10_000, help="cut tables/ to this")
    parser.add_argument("--untimed", action="store_true", help="leave out the timings")
    arguments = parser.parse_args()
    for name in ("paper", "tables"):
        if not any(arguments.data.glob(f"{name}/*.csv.gz")):
            parser.error(f"{arguments.data} holds no {name}/*.csv.gz")
    auc_against_k(arguments.data / "paper")
    planted_outliers(not arguments.untimed)
    pruning_costs(arguments.data / "tables", arguments.rows, not arguments.untimed)


if __name__ == "__main__":
    main()
