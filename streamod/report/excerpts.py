"""The series that an incident is about, from before it began until after it ended."""

import math

import numpy as np

from streamod.alerting.wording import distinct
from streamod.arrays import Floats
from streamod.outcome import FieldFacts, Reason
from streamod.report.cases import Case
from streamod.report.recent import Block, RecentRecords
from streamod.report.scenes import Scene
from streamod.report.subjects import SCORE, Subject, number, subject_of
from streamod.report.trace import CLOCK, SEQ, Column, Trace

_BINS = 240
_BLAMED, _OTHER_FIELDS, _PEERS = 2, 3, 5
# An excerpt begins this many of its key's records early. Counting takes more records.
_LEAD, _COUNTED_LEAD, _SHORTEST_TAIL = 200, 2000, 60
# Each subject's columns in the trace. The first subject's values on the peers come after all.
VALUE, LOWER, UPPER, OUTLYING = range(4)
_COLUMNS = 4


class Excerpt:
    def __init__(
        self, case: Case, scene: Scene | None, fields: dict[str, FieldFacts], recent: RecentRecords
    ) -> None:
        self._case, self._key, self._blamed = case, case.key, _blamed(case, fields)
        # What was blamed, and then the key's other fields.
        self.subjects = list(self._blamed.values()) or [SCORE]
        self.blamed_count = len(self.subjects)
        if scene and case.key is not None:
            drawn = {subject.field for subject in self.subjects}
            others = [one for one in scene.readings if one.name not in drawn][:_OTHER_FIELDS]
            self.subjects += [number(one.name, one.counting) for one in others]
        # A finding about the whole stream has no key, though the records may.
        self._whole = case.key is None and self.subjects[0].form == "rate"
        self._trace = Trace(_BINS)
        self._seq = self._start = self._beginning(recent)
        self.peers = self._choose_peers(recent)
        # The latest time so far, and the longest step back from it.
        self._latest, self._setback = -math.inf, 0.0

    def suits(self, fields: dict[str, FieldFacts]) -> bool:
        """Does it still show the incident's worst outlier?"""
        lead = list(_blamed(self._case, fields))[:1]
        return self._key == self._case.key and all(title in self._blamed for title in lead)

    def reason_for(self, subject: Subject, fields: dict[str, FieldFacts]) -> Reason | None:
        for reason in self._case.worst.reasons:
            if (found := subject_of(reason, fields)) and found.title == subject.title:
                return reason
        return None

    def extend(self, recent: RecentRecords) -> None:
        case = self._case
        tail = max((case.last.seq - self._start) // 3, _SHORTEST_TAIL)
        until = case.last.seq + tail if case.outcome else math.inf
        if tables := [self._table(block) for block in recent.between(self._seq, until)]:
            table = np.concatenate(tables)
            self._seq, times = int(table[-1, 0]), table[:, 1]
            self._trace.add(table[:, 0].astype(int), times, table[:, 2:])
            latest = np.fmax(np.fmax.accumulate(times), self._latest)
            self._setback = np.fmax.reduce(latest - times, initial=self._setback)
            self._latest = latest[-1]

    @property
    def axis(self) -> int:
        """Time, unless it hardly moves or it jumps back, as between files out of order."""
        start, end = self._trace.extent(CLOCK)
        if self.subjects[0].form != "rate" and len(self.column(CLOCK, 0).starts) < 8:
            return SEQ
        return CLOCK if self._setback < (end - start) / 4 else SEQ

    def extent(self, axis: int) -> tuple[float, float]:
        return self._trace.extent(axis)

    def column(self, axis: int, subject: int, part: int = VALUE) -> Column:
        return self._trace.column(axis, _COLUMNS * subject + part)

    def of_peers(self, axis: int) -> list[Column]:
        return [self.column(axis, len(self.subjects), peer) for peer in range(len(self.peers))]

    def _own(self, block: Block) -> np.ndarray:
        return np.ones(len(block), bool) if self._whole else block.owners == hash(self._key)

    def _beginning(self, recent: RecentRecords) -> int:
        """The seq after which it begins."""
        first = self._case.first.seq
        wanted = _LEAD if self.subjects[0].field or self._case.is_absence else _COUNTED_LEAD
        start = first
        for block in recent.backwards(first - 1):
            if len(seqs := block.rows.seqs[self._own(block)][-wanted:]):
                start, wanted = int(seqs[0]), wanted - len(seqs)
            if not wanted:
                break
        return max(min(start, first - (self._case.last.seq - first) // 2) - 1, 0)

    def _choose_peers(self, recent: RecentRecords) -> list[int]:
        """The first other keys that have the subject. Those outside the incident come first."""
        if self._key is None or not self.subjects[0].field:
            return []
        found: dict[int, None] = {}
        for block in recent.between(self._start, self._case.peak.seq):
            having = ~np.isnan(self.subjects[0].read(block))
            found |= dict.fromkeys(block.owners[having].tolist())
            if len(found) > 100:
                break
        found.pop(hash(self._key), None)
        involved = set(map(hash, self._case.keys.values()))
        return sorted(found, key=involved.__contains__)[:_PEERS]

    def _table(self, block: Block) -> Floats:
        """Seqs, times and the trace's columns."""
        wanted = self._own(block) | np.isin(block.owners, self.peers)
        # The block's ends show how far the stream went while the key had no records.
        wanted[[0, -1]] = True
        block = block[np.flatnonzero(wanted)]
        own, columns = self._own(block), [block.rows.seqs, block.rows.times]
        readings = [subject.read(block) for subject in self.subjects]
        for at, (subject, read) in enumerate(zip(self.subjects, readings, strict=True)):
            values = np.where(own, read, np.nan)
            lower, upper = np.where(np.isnan(values), np.nan, subject.bands(block).T)
            outlying = (block.scores > 1) & (at < self.blamed_count)
            columns += [values, lower, upper, np.where(outlying, values, np.nan)]
        columns += [np.where(block.owners == peer, readings[0], np.nan) for peer in self.peers]
        return np.column_stack(columns)


def _blamed(case: Case, fields: dict[str, FieldFacts]) -> dict[str, Subject]:
    subjects = filter(None, (subject_of(one, fields) for one in distinct(case.worst.reasons)))
    return dict(list({subject.title: subject for subject in subjects}.items())[:_BLAMED])
