"""What detectors say about a batch. Only the findings that are sent are ever put into words."""

import math
from typing import Any, NamedTuple, get_args

import numpy as np

from streamod.arrays import Bytes, Floats, Ints
from streamod.compiled import inlined
from streamod.outcome import Kind
from streamod.storage.tables import Row, Structs

KINDS: tuple[Kind, ...] = get_args(Kind)
(VALUE, AVERAGE, JITTER, INCREASE, PEERS, RESTARTS) = range(6)
(NEW, MISSING, RATE, SHARE, SILENCE, ERROR, OVERDUE, MATCH) = range(6, 14)

# A finding's flags. CONTEXT joins an incident but opens none. With PERSISTING, the fault will not
# have ended when its calm does. CRITICAL is for a fatal level. MEASURED is for a score that comes
# from a calibrated threshold, and ONGOING for one from a fault that has already begun.
# ELSEWHERE is about another key or an earlier record, so it does not make this one an outlier.
CONTEXT, PERSISTING, CRITICAL, MEASURED, ONGOING, ELSEWHERE = 1, 2, 4, 8, 16, 32
LATE = ELSEWHERE | MEASURED | ONGOING
# A record's marks. It may yet get a late finding, so its text is kept. It has a finding above 1.
SUSPECT, FOUND = 1, 2
# A score above this keeps a fault's incident open, though it would not have opened one.
HOLD = 0.61
# A fault has ended after so long without a sign of it: seconds, and usual gaps between records.
CALM, CALM_GAPS = 300.0, 24.0
# A severe fault that has lasted this long is the new normal.
PATIENCE = 8 * 3600.0

# A field is named if it is this share as far out as the worst.
SHARE_NAMED = 0.6

# In place of a slot, for a finding about all keys.
STREAM = -1
NEAREST = 3
FINDING = np.dtype(
    [
        ("row", "i4"),
        # The key that it is about. That is the record's own, except for a key that has gone.
        ("slot", "i4"),
        # What it is about, as `series.labels` numbers it, and a number's place in a message.
        ("label", "i4"),
        ("place", "i2"),
        ("kind", "u1"),
        ("flags", "u1"),
        # Above 1 is an outlier.
        ("score", "f8"),
        # How long its incident stays open if nothing more is found. With 0, its fault is over.
        ("calm", "f8"),
        ("value", "f8"),
        ("expected", "f8"),
        ("lower", "f8"),
        ("upper", "f8"),
        # Normal values to quote beside it.
        ("nearest", "f8", (NEAREST,)),
        # For a late finding, the number and the time of the earlier record. Otherwise 0.
        ("seq", "i8"),
        ("stamp", "f8"),
    ]
)


class Findings(NamedTuple):
    # For each record, from 0 to 1: how strange it is, short of being an outlier.
    ranks: Floats
    # For each record, SUSPECT and FOUND.
    marks: Bytes
    found: Structs
    # The number of findings so far.
    filled: Ints
    # What thresholds are multiplied by. It changes what is reported, never what is learnt.
    caution: float

    @classmethod
    def blank(cls, records: int, room: int, caution: float) -> "Findings":
        ranks, marks = np.zeros(records), np.zeros(records, np.uint8)
        return cls(ranks, marks, np.empty(room, FINDING), np.zeros(1, np.int64), caution)

    def sort(self) -> None:
        """By record. Those of one record keep their order."""
        if self.filled[0] > 1:
            found = self.found[: self.filled[0]]
            found[:] = found[np.argsort(found["row"], kind="stable")]

    def scores(self) -> Floats:
        """Each record's score: its highest finding if it is an outlier, or else its rank."""
        scores, found = self.ranks.copy(), self.found[: self.filled[0]]
        if len(found):
            found = found[(found["score"] > 1) & (found["flags"] & ELSEWHERE == 0)]
            np.maximum.at(scores, found["row"], found["score"])
        return scores

    def add(self, row: int, moment: Any, label: int, kind: int, score: float, **more: Any) -> None:
        """From Python. `score` already allows for the caution."""
        calm = max(CALM, CALM_GAPS * moment["stride"])
        at = self.filled[0]
        self.found[at] = row, moment["slot"], label, 0, kind, 0, score, calm, *[math.nan] * 5, 0, 0
        for name, value in more.items():
            self.found[name][at] = value
        self.filled[0] += 1


@inlined
def rank(out: Findings, row: int, score: float) -> None:
    """Note a score that is 1 at its threshold. Far below that, it should hardly count."""
    square = min(1.5 * score / out.caution, 100.0) ** 2
    out.ranks[row] = max(out.ranks[row], square * square / (1 + square * square))


@inlined
def report(out: Findings, row: int, moment: Row, label: int, kind: int, score: float) -> Row:
    """Add a finding, and return it for its details. `score` is 1 at the default threshold."""
    finding = out.found[out.filled[0]]
    out.filled[0] += 1
    finding.row, finding.slot, finding.label, finding.place = row, moment.slot, label, 0
    finding.kind, finding.flags, finding.score = kind, 0, min(score / out.caution, 1e100)
    finding.calm = max(CALM, CALM_GAPS * moment.stride)
    finding.seq = 0
    out.marks[row] |= FOUND * (finding.score > 1)
    finding.value = finding.expected = finding.lower = finding.upper = np.nan
    for at in range(NEAREST):
        finding.nearest[at] = np.nan
    return finding


@inlined
def backdate(finding: Row, seq: int, stamp: float) -> None:
    """Make it a late finding, about an earlier record."""
    finding.flags, finding.seq, finding.stamp = LATE, seq, stamp
