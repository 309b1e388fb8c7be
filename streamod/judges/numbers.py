"""Are a record's numbers like its neighbours'?"""

import math

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, Ints
from streamod.detection.detector import WindowDetector
from streamod.detection.verdicts import Blame, Explanation, Ranking
from streamod.features.batch import Features
from streamod.judges.judgement import Finding, Judgement
from streamod.outcome import Reason
from streamod.settings import Settings
from streamod.units import unit_of


class NumberJudge(Struct):
    detector: WindowDetector = field(default_factory=WindowDetector)
    started: bool = False

    def judge(
        self,
        batch: Features,
        seqs: Ints,
        spellings: dict[str, str],
        settings: Settings,
        learn: bool = True,
    ) -> tuple[Judgement, list[Ranking]]:
        judgement, hurried = Judgement(np.zeros(len(batch))), not self.started
        self.started |= learn
        values, clock, names = batch.numbers, batch.clock, batch.number_names
        rows = np.arange(len(batch))
        if not names or np.count_nonzero(np.isnan(values[:, 0])):
            # A record without numbers, such as a plain log line, takes no place in the window.
            rows = np.flatnonzero(~np.isnan(values).all(axis=1))
            values, clock, seqs = values[rows], clock[rows], seqs[rows]
        ranked = settings.emit == "windows"
        verdicts = self.detector.update(
            values, clock, settings, learn, names=names, labels=seqs, ranked=ranked, hurried=hurried
        )
        judgement.scores[rows] = verdicts.scores
        for at, explanation in verdicts.explanations.items():
            row = int(rows[at])
            if finding := _finding(explanation, values[at], names, spellings, settings):
                judgement.findings[row] = finding
            else:
                judgement.excuse(row)
        for ranking in verdicts.rankings:
            ranking.row = int(rows[ranking.row])
        return judgement, verdicts.rankings

    def fill(self) -> float:
        window = self.detector.window
        return min(window.length / window.within_limit(window.capacity), 1.0)


def _finding(
    explanation: Explanation,
    values: Floats,
    names: list[str],
    spellings: dict[str, str],
    settings: Settings,
) -> Finding | None:
    """None if the user has said that none of the changes matters."""
    reasons, nearest = [], {}
    for blame, usual in zip(explanation.blames, explanation.nearest.T.tolist(), strict=True):
        name = names[blame.column]
        if _matters(name, blame, spellings.get(name, ""), settings):
            change = blame.value - blame.expected
            value = values[blame.column] if blame.aspect == "value" else _tidy(blame.value, change)
            shown = None if math.isnan(value) else float(value)
            reasons.append(Reason(name, shown, _tidy(blame.expected, change), blame.aspect))
            nearest[name] = [_tidy(one, change) for one in usual]
    if not reasons:
        return None
    rows = [dict(zip(nearest, row, strict=True)) for row in zip(*nearest.values(), strict=True)]
    return Finding(reasons, rows, reasons[0].field)


def _matters(name: str, blame: Blame, spelling: str, settings: Settings) -> bool:
    change = blame.value - blame.expected
    direction, (least, unit) = (
        settings.directions.get(name),
        settings.min_changes.get(name, (0, "")),
    )
    if direction and (blame.aspect == "jitter" or (direction == "up") != (change > 0)):
        return False
    one = abs(blame.expected) / 100 if unit == "%" else unit_of(f"1{unit}" if unit else spelling)[1]
    return not abs(change) < least * one


def _tidy(number: float, change: float) -> float:
    """Four digits, or as many more as it takes to show a change of this size."""
    if not 0 < abs(change) < abs(number) < math.inf:
        return float(f"{number:.4g}")
    digits = 4 + int(math.log10(abs(number)) - math.log10(abs(change)))
    return float(f"{number:.{min(digits, 17)}g}")
