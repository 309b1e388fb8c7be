"""All of one key's judges, as one."""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.detection.detector import WindowDetector
from streamod.detection.verdicts import Ranking
from streamod.features.batch import Features
from streamod.features.clock import Clock
from streamod.features.rows import Rows
from streamod.judges.blips import Blips
from streamod.judges.events import EventJudge
from streamod.judges.judgement import Judgement
from streamod.judges.numbers import NumberJudge
from streamod.judges.routine import Routine
from streamod.settings import Settings


class Judges(Struct):
    clock: Clock = field(default_factory=Clock)
    numbers: NumberJudge = field(default_factory=NumberJudge)
    events: EventJudge = field(default_factory=EventJudge)
    blips: Blips = field(default_factory=Blips)
    routine: Routine = field(default_factory=Routine)

    def judge(
        self,
        rows: Rows,
        names: list[str],
        spellings: dict[str, str],
        settings: Settings,
        learn: bool = True,
    ) -> tuple[Judgement, list[Ranking], Floats]:
        """The verdicts as one, the rescorings, and the usual gap at each record.

        `names` are those of the rows' number columns.
        """
        clock, gaps = self.clock.advance(rows.times, learn)
        batch = Features(clock, rows.numbers, names, rows.categories, rows.messages)
        judgement, rankings = self.numbers.judge(batch, rows.seqs, spellings, settings, learn)
        if settings.method == "auto":
            for row, finding in sorted(judgement.findings.items()):
                moment, score = (float(clock[row]), float(gaps[row])), float(judgement.scores[row])
                fields = [r.field for r in finding.reasons if not settings.mutes("field", r.field)]
                if self.blips.covers(fields, score, *moment, learn):
                    judgement.excuse(row)
            judgement = _highest(judgement, self.events.judge(batch, settings, learn))
            for row, finding in sorted(judgement.findings.items()):
                if self.routine.covers(finding, float(clock[row]), float(gaps[row]), learn):
                    judgement.excuse(row)
        return judgement, rankings, gaps

    def detectors(self) -> tuple[WindowDetector, ...]:
        return self.numbers.detector, self.events.pace.detector

    def window_bytes(self, width: int) -> int:
        return self.numbers.detector.size(width) + self.events.pace.detector.size(1)

    def size(self, width: int) -> int:
        excuses = self.blips.size() + self.routine.size()
        return self.window_bytes(width) + self.events.size(width) + excuses


def _highest(one: Judgement, other: Judgement) -> Judgement:
    findings = one.findings | other.findings
    for row in one.findings.keys() & other.findings.keys():
        first, second = (one, other) if one.scores[row] >= other.scores[row] else (other, one)
        findings[row] = first.findings[row]
        findings[row].reasons += second.findings[row].reasons
    return Judgement(np.maximum(one.scores, other.scores), findings, other.folded)
