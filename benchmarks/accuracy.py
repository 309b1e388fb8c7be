"""Detection on labelled public data: each method, and the default without each of its parts.

    python benchmarks/accuracy.py DATA [methods] [parts]

DATA holds tables/, servers/ and nab/, with NAME.csv.gz and NAME.labels.gz for each stream. A label
is 0 for normal, - for not judged, and anything else for an anomaly.
"""

import gzip
import math
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from streamod.detection import auto, calibration, lens, links, masking, scales, signals, window
from streamod.incidents import flapping
from streamod.judges.routine import Routine
from streamod.pipeline import Pipeline
from streamod.settings import make_settings

_fit_lens = auto.fit_lens


def _lens_with(**changes):
    return patch.object(auto, "fit_lens", lambda *args: _fit_lens(*args)._replace(**changes))


def _set(module, **values):
    return [patch.object(module, name, value) for name, value in values.items()]


WITHOUT = {
    "cleaning the reference": _set(scales, _CLEANED=1e-9),
    "reweighting fields": _set(scales, _RESCALING=0),
    "bending heavy tails": _set(lens, _TAMED=1e99),
    "the power 3/4": [_lens_with(softened=False)],
    "the local factor": _set(scales, _PRUNED=0.9999),
    "links": _set(links, _MAX_FIELDS=0),
    "a series' shape": _set(lens, SLOW_GAP=math.inf, _MEMORY=2),
    "the day and the week": [_lens_with(calendar=np.empty((168, 0)))],
    "three weeks for a slow metric": _set(window, SLOW_GAP=math.inf),
    "following drift": _set(signals, _DRIFTING=9, _DRIFTING_SLOWLY=9),
    "a budget in event time": [patch.object(calibration, "depth_for", lambda gap: 13.8)],
    "holding outliers out": _set(masking, _HOLD=0, DETACHED=math.inf),
    "routines": [patch.object(Routine, "covers", lambda *args, **_: False)],
    "damping flaps": _set(flapping, _MAX_FLAPS=0),
}


def replay(folder, settings):
    """Each stream's labels, scores, and the rows at which incidents opened."""
    for path in sorted(folder.glob("*.csv.gz")):
        labels = gzip.decompress(Path(str(path).replace(".csv.", ".labels.")).read_bytes())
        pipeline = Pipeline(make_settings(emit="scores", **settings))
        outcomes = [pipeline.feed(gzip.decompress(path.read_bytes())), pipeline.end_input()]
        events = [event for outcome in outcomes for event in outcome.incidents]
        yield (
            np.array(labels.decode().split()),
            np.concatenate([outcome.scores for outcome in outcomes]),
            [event.seq - 1 for event in events if event.status == "firing"],
        )


def ranking(streams):
    figures = [
        [
            measure(labels[labels != "-"] != "0", scores[labels != "-"])
            for labels, scores, _ in streams
        ]
        for measure in (roc_auc_score, average_precision_score)
    ]
    return " / ".join(f"{np.mean(figure):.3f}" for figure in figures)


def nab(streams):
    """The standard profile of the Numenta Anomaly Benchmark, and the false incidents."""

    def worth(position):
        return math.tanh(-2.5 * position) if position <= 3 else -1.0

    points = windows = false = 0
    for labels, _, alerts in streams:
        steps = np.flatnonzero(np.diff(labels == "1", prepend=False, append=False)).tolist()
        spans = list(zip(steps[::2], steps[1::2], strict=True))
        probation = min(int(0.15 * len(labels)), 750)
        alerts = sorted({alert for alert in alerts if alert >= probation})
        for start, end in (span for span in spans if span[1] > probation):
            first = next((alert for alert in alerts if start <= alert < end), None)
            points += -1 if first is None else worth((first - end) / (end - start)) / worth(-1)
            windows += 1
        for alert in (alert for alert in alerts if labels[alert] != "1"):
            before = [(alert - end + 1) / (end - start - 1) for start, end in spans if end <= alert]
            points += 0.11 * worth(before[-1] if before else math.inf)
            false += 1
    return f"{50 * (points / windows + 1):.1f}", str(false)


def report(name, data, **settings):
    tables, servers, series = (
        list(replay(data / suite, settings)) for suite in ("tables", "servers", "nab")
    )
    incidents = sum(len(alerts) for _, _, alerts in servers)
    cells = name, ranking(tables), ranking(servers), str(incidents), *nab(series)
    print("| " + " | ".join(cells) + " |", flush=True)


def main(data, *parts):
    data, parts = Path(data), parts or ("methods", "parts")
    print("| | Tables | Servers | Incidents on servers | NAB | False on NAB |\n" + "|---" * 6 + "|")
    report("`auto`", data)
    for method in ("fnod", "inflof", "lof") if "methods" in parts else ():
        report(f"`{method}`", data, method=method)
    for name, patches in WITHOUT.items() if "parts" in parts else ():
        with ExitStack() as stack:
            for one in patches:
                stack.enter_context(one)
            report(f"Without {name}", data)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
