"""Fields that appear, and usual fields that vanish."""

import math

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Flags, Floats, only_columns
from streamod.compiled import kernel
from streamod.judges.judgement import Finding
from streamod.judges.novelty import Novelty
from streamod.judges.parts import Hit, Notes, lengthened
from streamod.outcome import Reason

_PRESENT, _RECORDS, _RUN, _LONGEST = range(4)
# A field is usual once this many records, and most since its first, have had it.
_USUAL = 200
# It has vanished after this many records without it, plus this many times its longest absence,
# plus this many times the share of records that lack it, since those tend to come together.
_SHORTEST_RUN, _RUNS, _OPTIONAL = 5, 4, 2000
# A new field is an outlier where one record in this many brings one.
_RARITY = math.log(500)
_LISTED = 8


class Presence(Struct):
    """Follows columns that keep their places. Later batches may add some."""

    figures: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    novelty: Novelty = field(default_factory=Novelty)

    def keep(self, columns: list[int]) -> None:
        self.figures = np.ascontiguousarray(only_columns(self.figures.T, columns).T)

    def update(self, absent: Flags, names: list[str], notes: Notes) -> None:
        """`absent` has a row for each record and a column for each name."""
        seen, caution, learn, found, _ = notes
        figures = lengthened(self.figures, len(names))
        if learn:
            self.figures = figures
        else:
            figures = figures.copy()
        changes = np.zeros(absent.shape, np.int8)
        if not _update(figures, absent, caution, changes):
            return
        for row in np.flatnonzero(changes.any(axis=1)).tolist():
            new, gone = (
                sorted(names[column] for column in np.flatnonzero(changes[row] == change))
                for change in (1, -1)
            )
            if new:
                score = self.novelty.surprise(seen + row, learn) / (_RARITY * caution)
                reasons = [Reason(name, None, None, "new") for name in new[:_LISTED]]
                found.append(Hit(row, score, Finding(reasons, subject="fields")))
            if gone:
                reasons = [Reason(name, None, None, "missing") for name in gone[:_LISTED]]
                found.append(Hit(row, 1.5, Finding(reasons, subject="fields")))


@kernel
def _update(figures: Floats, absent: Flags, caution: float, changes: np.ndarray) -> bool:
    """Mark a field's first record with 1, and the one that shows it to be gone with -1."""
    changed = False
    for row in range(absent.shape[0]):
        for column in range(absent.shape[1]):
            present, run = figures[column, _PRESENT], figures[column, _RUN]
            if not absent[row, column]:
                if not present:
                    changes[row, column], changed = 1, True
                if run:
                    figures[column, _LONGEST] = max(figures[column, _LONGEST], run)
                    figures[column, _RUN] = 0
                figures[column, _PRESENT] += 1
                figures[column, _RECORDS] += run + 1
            elif present:
                figures[column, _RUN] = run + 1
                lacking = 1 - present / figures[column, _RECORDS]
                limit = _SHORTEST_RUN + _RUNS * figures[column, _LONGEST] + _OPTIONAL * lacking
                if present >= _USUAL and lacking < 0.5 and run < limit * caution <= run + 1:
                    changes[row, column], changed = -1, True
    return changed
