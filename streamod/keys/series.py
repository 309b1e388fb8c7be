"""One key's records: its clock, its warm-up and its judges."""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import only_columns
from streamod.detection.verdicts import Ranking
from streamod.features.batch import Features
from streamod.features.clock import Clock
from streamod.features.rows import Rows
from streamod.features.schema import Schema
from streamod.judges.events import EventJudge
from streamod.judges.judgement import Judgement, excused
from streamod.judges.numbers import NumberJudge
from streamod.judges.routine import Routine
from streamod.settings import Settings

# What a key costs before it holds anything, and what a waiting record costs beside its text.
_KEY_BYTES, _WAITING_BYTES = 2048, 1024


class Judges(Struct):
    clock: Clock = field(default_factory=Clock)
    numbers: NumberJudge = field(default_factory=NumberJudge)
    events: EventJudge = field(default_factory=EventJudge)
    routine: Routine = field(default_factory=Routine)

    def judge(
        self, rows: Rows, schema: Schema, settings: Settings, learn: bool = True
    ) -> tuple[Judgement, list[Ranking], np.ndarray]:
        """All judges' verdicts as one, the rescorings, and the usual gap at each record."""
        clock, gaps = self.clock.advance(rows.times, learn)
        batch = Features(clock, rows.numbers, schema.number_names, rows.categories, rows.messages)
        judgement, rankings = self.numbers.judge(
            batch, rows.seqs, schema.spellings, settings, learn
        )
        if settings.method == "auto":
            judgement = _highest(judgement, self.events.judge(batch, settings, learn))
            for row, finding in sorted(judgement.findings.items()):
                if self.routine.covers(finding, float(clock[row]), float(gaps[row]), learn):
                    del judgement.findings[row]
                    judgement.scores[row] = excused(judgement.scores[row])
        return judgement, rankings, gaps

    def size(self, width: int) -> int:
        return self.numbers.size(width) + self.events.size() + self.routine.size()


class Series(Struct):
    first_seq: int
    last_seq: int = 0
    count: int = 0
    # The records held until there are enough to judge. Then there are judges.
    waiting: list[Rows] = []
    waiting_bytes: int = 0
    judges: Judges | None = None

    def hold(self, rows: Rows) -> None:
        held = rows.detached()
        self.waiting.append(held)
        self.waiting_bytes += sum(2 * len(text) + _WAITING_BYTES for text in held.raw)

    def forget(self, kept: list[int], gone: set[str]) -> None:
        """Keep only these number columns, and drop the categories of these names."""
        for rows in self.waiting:
            rows.numbers = only_columns(rows.numbers, kept)
            rows.categories = {n: texts for n, texts in rows.categories.items() if n not in gone}
        if self.judges:
            self.judges.numbers.detector.keep_columns(kept)
            self.judges.events.forget(kept, gone)

    def size(self, width: int) -> int:
        """Roughly the bytes held. It follows from the records alone, and so do evictions."""
        if self.judges is None:
            return _KEY_BYTES + self.waiting_bytes + 8 * width * self.count
        return _KEY_BYTES + self.judges.size(width)


def _highest(one: Judgement, other: Judgement) -> Judgement:
    findings = one.findings | other.findings
    for row in one.findings.keys() & other.findings.keys():
        first, second = (one, other) if one.scores[row] >= other.scores[row] else (other, one)
        findings[row] = first.findings[row]
        findings[row].reasons += second.findings[row].reasons
    return Judgement(np.maximum(one.scores, other.scores), findings, other.folded)
