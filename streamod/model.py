"""All that has been learnt of one stream, and the way of a batch through the detectors."""

from typing import TypeVar

import numpy as np

from streamod.arrays import Ints, Texts
from streamod.detectors import detectors_for
from streamod.detectors.findings import Findings
from streamod.detectors.protocol import Batch, Numbers, Scope
from streamod.detectors.quotes import Quotes
from streamod.outcome import Effort
from streamod.series.clock import Clocks
from streamod.series.labels import Labels
from streamod.series.rows import Rows
from streamod.series.schema import Schema
from streamod.series.slots import Keys
from streamod.settings import Settings
from streamod.storage.pools import Pools
from streamod.storage.slots import NONE

Wanted = TypeVar("Wanted")
# A record can have findings on each number, twice on each label, and a few more.
_FINDINGS_A_NUMBER, _FINDINGS_A_LABEL, _OTHER_FINDINGS = 5, 3, 32


class Model:
    """It is a view of the pools, so a new one on the same pools goes on where the last left off."""

    def __init__(self, settings: Settings, pools: Pools, effort: Effort | None = None) -> None:
        self.keys, self.labels = Keys(pools), Labels(pools)
        self.clocks = Clocks(pools, self.keys)
        pairs = self.keys.pairs("fields"), self.keys.pairs("events")
        self.scope = Scope(settings, pools, self.keys, self.labels, *pairs, effort or Effort())
        self.detectors = [detector(self.scope) for detector in detectors_for(settings.method)]
        self.quotes = Quotes(self.scope)

    def detector(self, kind: type[Wanted]) -> Wanted | None:
        return next((one for one in self.detectors if isinstance(one, kind)), None)

    def prepare(
        self, rows: Rows, keys: Texts | None, schema: Schema, opening: bool = False
    ) -> tuple[Batch, Findings]:
        """Give the rows' keys, fields and labels their numbers, and advance the clocks."""
        scope, slots = self.scope, self.keys.find(keys, len(rows))
        age = int(self.clocks.of_stream.rows["records"][0])
        moments = self.clocks.advance(slots, rows.times, int(rows.seqs[0]))
        names, values = schema.number_names, np.array(rows.numbers, order="C")
        labels = np.array([self.labels.field(name) for name in names], np.int32)
        columns = np.full(labels.max(initial=0) + 1, NONE, np.int32)
        columns[labels] = np.arange(len(labels))
        pairs = scope.fields.find(slots, np.where(np.isnan(values), NONE, labels))
        numbers = Numbers(values, np.zeros(values.shape, bool), *pairs, labels, columns)
        marks, counters = self.labels.read(rows), [schema.kinds[n] == "counter" for n in names]
        events = scope.events.find(slots, marks.labels)
        known = rows, names, counters, schema.spellings, moments, numbers, marks
        batch = Batch(*known, *events, age, opening, [], [])
        each = _FINDINGS_A_NUMBER * len(names) + _FINDINGS_A_LABEL * marks.labels.shape[1]
        # Any key may also be found gone, and any of its templates overdue or newly normal.
        room = len(rows) * (each + _OTHER_FINDINGS) + 2 * (len(self.keys) + len(scope.events))
        return batch, Findings.blank(len(rows), room, scope.settings.caution)

    def judge(self, batch: Batch, out: Findings) -> None:
        for detector in self.detectors:
            detector.judge(batch, out)

    def release(self, labels: Ints) -> None:
        """Forget all that keys have learnt about these labels."""
        if len(labels):
            self.keys.release_labels(labels)
