"""Results as text for a person at a terminal."""

import math
from collections.abc import Sequence
from itertools import chain

from streamod.alerting.wording import describe, distinct
from streamod.arrays import Floats
from streamod.outcome import Incident, Outlier, Rescoring
from streamod.words import counted
from streamod_adapters.stdio.escape import printable
from streamod_adapters.stdio.painter import Painter, Piece

RECORD_LINES = 4
LINE_CHARACTERS = 400


def score_text(score: float, decimals: int = 2) -> str:
    """A rounded score that is above 1 only if the score is.

    >>> score_text(1.001), score_text(0.999), score_text(float("nan"))
    ('1.01', '1.00', '-')
    """
    if math.isnan(score):
        return "-"
    if score > 1:
        score = min(max(score, 1 + 10**-decimals), 1e308)
    return f"{score:.{decimals}f}" if score < 1e6 else f"{score:.3g}"


class Readable:
    def __init__(self, descriptor: int) -> None:
        self._paint = Painter(descriptor).paint_pieces

    def incidents(self, incidents: Sequence[Incident]) -> bytes:
        return self._paint(chain.from_iterable(map(_incident, incidents)))

    def outliers(self, outliers: Sequence[Outlier]) -> bytes:
        return self._paint(chain.from_iterable(map(_outlier, outliers)))

    def windows(self, rescorings: Sequence[Rescoring]) -> bytes:
        return self._paint(chain.from_iterable(map(_window, rescorings)))

    def scores(self, seqs: Sequence[int], scores: Floats, factors: Floats | None = None) -> bytes:
        shown = [None] * len(seqs) if factors is None else factors.tolist()
        return "".join(map(_score_line, seqs, scores.tolist(), shown)).encode()


def _score_line(seq: int, score: float, factor: float | None) -> str:
    line = f"  record {seq:<10} score {score_text(score, 4):<10}"
    if factor is not None:
        line += f" factor {factor:<12.6g}" if math.isfinite(factor) else " " * 20
    return f"{line} outlier\n" if score > 1 else f"{line.rstrip()}\n"


def _incident(incident: Incident) -> list[Piece]:
    summary = f"  {printable(incident.summary, 1000)}\n"
    name = f"incident {printable(incident.id, 80)}"
    if incident.status == "firing":
        head = _head("FIRING", "bold red", incident, incident.severity, name)
        keys = f"  keys: {printable(', '.join(incident.keys), 300)}\n" * (incident.key_count > 1)
        return [*head, (summary, "bold"), (keys, "cyan"), _record(incident.record)]
    # The time and score of a resolved incident are those of its worst outlier, not of its end.
    count = counted(incident.count, "outlier")
    details = f"  {name}, {count}, worst score {score_text(incident.score)}\n"
    label = ("PERSISTING", "yellow") if incident.outcome == "persisting" else ("RESOLVED", "green")
    return [label, _key(incident.key), (details + summary, "dim")]


def _outlier(outlier: Outlier) -> list[Piece]:
    reasons = "".join(f"  {printable(describe(reason))}\n" for reason in distinct(outlier.reasons))
    return [*_head("OUTLIER", "bold yellow", outlier), (reasons, ""), _record(outlier.record)]


def _window(rescoring: Rescoring) -> list[Piece]:
    head = [("WINDOW", "bold"), (f" up to record {rescoring.seq}", ""), _key(rescoring.key)]
    rows = (_score_line(ranked.seq, ranked.score, ranked.factor) for ranked in rescoring.top)
    return [*head, ("\n" + "".join(rows), "")]


def _head(label: str, style: str, outlier: Outlier, *more: str) -> list[Piece]:
    time = f"  {printable(outlier.time, 40)}" if outlier.time else ""
    place = f"record {outlier.seq}"
    if outlier.file is not None:
        place += f" at {printable(outlier.file, 200)}:{outlier.line}"
    if outlier.topic is not None:
        place = f"{printable(outlier.topic)}[{outlier.partition}]@{outlier.offset}"
    details = ", ".join([f"score {score_text(outlier.score)}", place, *more])
    return [(label, style), (time, ""), _key(outlier.key), (f"  {details}\n", "dim")]


def _key(key: str | None) -> Piece:
    return "" if key is None else f"  {printable(key, 80)}", "cyan"


def _record(record: str) -> Piece:
    lines = record.rstrip("\r\n").split("\n") if record else []
    if len(lines) > RECORD_LINES + 1:
        # A traceback's last line says most.
        lines[RECORD_LINES - 1 : -1] = [f"... and {len(lines) - RECORD_LINES:,} more"]
    shown = [printable(line.rstrip().expandtabs(4), LINE_CHARACTERS) for line in lines]
    return "".join(f"  | {line}\n" for line in shown), "dim"
