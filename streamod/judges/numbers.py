"""Are a record's numbers like its neighbours'?"""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Ints
from streamod.detection.auto import AutoDetector
from streamod.detection.verdicts import Explanation, Ranking
from streamod.features.batch import Features
from streamod.judges.judgement import Finding, Judgement
from streamod.outcome import Reason
from streamod.settings.detection import Detection


class NumberJudge(Struct):
    detector: AutoDetector = field(default_factory=AutoDetector)

    def judge(
        self, batch: Features, seqs: Ints, settings: Detection, learn: bool = True
    ) -> tuple[Judgement, list[Ranking]]:
        if not batch.number_names:
            return Judgement(np.zeros(len(batch))), []
        verdicts = self.detector.update(batch.numbers, batch.clock, settings, learn)
        findings = {
            row: _finding(explanation, batch.number_names)
            for row, explanation in verdicts.explanations.items()
        }
        return Judgement(verdicts.scores, findings), verdicts.rankings

    def fill(self, settings: Detection) -> float:
        return self.detector.window.fill(settings)

    def size(self) -> int:
        return self.detector.size()


def _finding(explanation: Explanation, names: list[str]) -> Finding:
    reasons = [
        Reason(names[blame.column], float(blame.value), float(blame.expected))
        for blame in explanation.blames
    ]
    fields = [reason.field for reason in reasons]
    nearest = [dict(zip(fields, row, strict=True)) for row in explanation.nearest.tolist()]
    return Finding(reasons, nearest, fields[0])
