"""Times each interface as users call it, beside its peer, and prints Markdown tables.

    python benchmarks/speed.py [pipe] [logs] [river] [process] [growth] [rescoring] [kafka]

With no name it runs them all, in about ten minutes. Linux only.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import inputs
import peers
from process import first_run_seconds, help_seconds, latencies, piped

MILLION = 1_000_000


def header(*cells):
    print("\n| " + " | ".join(cells) + " |\n" + "|---" * len(cells) + "|")


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def rate(data, *options):
    """The better of two runs, after one that fills the compile cache."""
    piped(data[: data.index(b"\n", min(len(data) // 2, 2 * MILLION)) + 1], *options)
    return data.count(b"\n") / min(piped(data, *options).seconds for _ in range(2))


def compare(work, ours, peer, theirs):
    row(work, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}")


def parsing_alone(data):
    from streamod.parsing.reader import Reader
    from streamod.settings import Settings

    reader, settings, size = Reader(), Settings(), 2**20
    list(reader.feed(data[:size], settings).batches)
    start = time.perf_counter()
    for at in range(size, len(data), size):
        list(reader.feed(data[at : at + size], settings).batches)
    return data.count(b"\n", size) / (time.perf_counter() - start)


def pipe():
    header("Work, whole process", "Records/s", "Against", "Its records/s", "Ratio")
    data = inputs.json_lines(MILLION)
    river = peers.half_space_trees(list(map(json.loads, data.splitlines()[:40_000])))
    plain = rate(data)
    compare("1M JSON lines of 10 numbers", plain, "River HalfSpaceTrees", river)
    compare("100,000 such lines", rate(inputs.json_lines(100_000)), "the same", river)
    compare("Parsing alone, in process", parsing_alone(data), "the same", river)
    script = peers.lof_script(inputs.json_lines(30_000))
    for method in ("fnod", "inflof"):
        ours = rate(inputs.json_lines(300_000), "--method", method)
        compare(f"300,000 lines, `--method {method}`", ours, "scikit-learn LOF script", script)
    for work, other, options in (
        ("`--emit scores`", lambda _: data, ("--emit", "scores")),
        ("A third of it an outage", inputs.outage, ()),
        ("CSV", inputs.csv, ()),
        ("logfmt", inputs.logfmt, ()),
        ("Nested JSON, categories, timestamp", inputs.nested, ()),
        ("A time series of 10 numbers", inputs.series, ()),
        (
            "1,000 interleaved keys",
            lambda rows: inputs.json_lines(rows, keys=1000),
            ("--key", "host"),
        ),
    ):
        compare(work, rate(other(MILLION), *options), "plain JSON", plain)


def logs():
    header("Work, whole process", "Records/s", "Against", "Its records/s", "Ratio")
    drain = peers.drain3(inputs.text_log(100_000))
    compare("500,000 lines of text log", rate(inputs.text_log(500_000)), "Drain3 mining", drain)
    compare("The same in Docker's wrapper", rate(inputs.docker_log(500_000)), "the same", drain)
    compare("500,000 lines of access log", rate(inputs.access_log(500_000)), "the same", drain)


def river():
    from river import anomaly, datasets, preprocessing
    from sklearn.metrics import roc_auc_score

    from streamod_adapters.river import FNOD, INFLOF, NeighborDetector

    header("On Shuttle", "Records", "ROC AUC", "Records/s")
    records, labels = zip(*datasets.Shuttle(), strict=True)
    for name, make, count in (
        ("NeighborDetector", NeighborDetector, None),
        ("FNOD", FNOD, None),
        ("INFLOF", INFLOF, None),
        (
            "HalfSpaceTrees",
            lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0),
            None,
        ),
        ("LODA", lambda: anomaly.LODA(seed=0), None),
        ("LocalOutlierFactor", anomaly.LocalOutlierFactor, 1500),
    ):
        peers.score_and_learn(make(), records[: 50 if count else 700])
        speed, scores = peers.score_and_learn(make(), records[:count])
        auc = roc_auc_score(labels[:count], scores)
        row(name, f"{len(scores):,}", f"{auc:.3f}", f"{speed:,.0f}")
    for name, field in (
        ("a boolean", lambda at: {"cached": at % 5 == 0}),
        ("a text", lambda at: {"verb": ("GET", "PUT", "POST")[at * at % 7 % 3]}),
        ("a time", lambda at: {"ts": inputs.START + at}),
    ):
        longer = [record | field(at) for at, record in enumerate(records)]
        peers.score_and_learn(NeighborDetector(), longer[:700])
        speed, scores = peers.score_and_learn(NeighborDetector(), longer)
        auc = roc_auc_score(labels, scores)
        row(f"NeighborDetector, with {name}", f"{len(scores):,}", f"{auc:.3f}", f"{speed:,.0f}")


def process():
    header("Figure", "Measured")
    short, data = inputs.json_lines(200), inputs.json_lines(MILLION)
    row("First run ever, JSON numbers", f"{first_run_seconds(short):.1f} s")
    row("First run ever, text log", f"{first_run_seconds(inputs.text_log(5000)):.1f} s")
    row("Start to exit on 200 records", f"{min(piped(short).seconds for _ in range(4)):.2f} s")
    row("`--help`", f"{min(help_seconds() for _ in range(4)):.2f} s")
    median, p99 = np.percentile(latencies(), [50, 99])
    row("Line in to score out at 10,000 records/s, median / p99", f"{median:.0f} / {p99:.0f} ms")
    one, ten = (piped(data, times=times).megabytes for times in (1, 10))
    row("Peak memory, one key, 1M / 10M records", f"{one:.0f} / {ten:.0f} MB")
    keyed = piped(inputs.json_lines(MILLION, keys=10_000), "--key", "host", times=3)
    row("Peak memory, 10,000 keys, 3M records", f"{keyed.megabytes:.0f} MB")


def growth():
    header("300,000 records", "Seconds", "MB", "With ten times as many", "Seconds", "MB")
    rows = 300_000
    for what, size, run in (
        ("window of {:,}", 4096, lambda n: piped(inputs.json_lines(rows), "--window", str(n))),
        ("{:,} fields", 10, lambda n: piped(inputs.json_lines(rows, n))),
        ("{:,} keys", 100, lambda n: piped(inputs.json_lines(rows, keys=n), "--key", "host")),
        ("{:,} templates", 300, lambda n: piped(inputs.text_log(rows, n))),
    ):
        cells = []
        for count in (size, 10 * size):
            seconds, megabytes = run(count)
            cells += [what.format(count), f"{seconds:.1f}", f"{megabytes:.0f}"]
        row(*cells)


def _script(name):
    print()
    subprocess.run([sys.executable, Path(__file__).with_name(name)], check=True)


def rescoring():
    _script("rescoring.py")


def kafka():
    _script("kafka_rate.py")


PARTS = {part.__name__: part for part in (pipe, logs, river, process, growth, rescoring, kafka)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"no part is named {unknown.pop()}; there are: {', '.join(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
