"""A batch's sorted findings in groups. A group is those of one record on one key."""

from collections.abc import Iterator

import numpy as np

from streamod.arrays import Floats
from streamod.detectors.findings import ELSEWHERE, MEASURED, ONGOING
from streamod.storage.tables import Structs

# Repeats are looked over so many at a time, so that a rising fault takes no quadratic time.
_MOST_REPEATS = 512


class Groups:
    def __init__(self, found: Structs, ticks: Floats) -> None:
        """`ticks` has each record's time."""
        starts = np.flatnonzero(np.r_[True, _differs(found["row"], found["slot"], found["seq"])])
        stops, self._starts, self._tops = np.r_[starts[1:], len(found)], starts, found[starts]
        tops, self._times = self._tops, ticks[self._tops["row"]]
        columns = starts, stops, tops["row"], tops["slot"], self._times
        # For each: its first and its stop among the findings, its row, its slot and its time.
        self.places: list[tuple[int, int, int, int, float]] = list(
            zip(*(column.tolist() for column in columns), strict=True)
        )
        # Whether each is the first that makes its record an outlier.
        out = np.flatnonzero((tops["score"] > 1) & (tops["flags"] & ELSEWHERE == 0))
        self.outliers = np.zeros(len(starts), bool)
        self.outliers[out[np.diff(tops["row"][out], prepend=-1) > 0]] = True
        # How many of the next groups have the same findings of a fault that goes on.
        self.repeats: list[int] = _repeats(found, starts, self.outliers).tolist()

    def blamed(self) -> Iterator[tuple[int, int]]:
        """For each subject that leads outliers: the place of its first finding, and their count."""
        tops = self._tops[self.outliers]
        _, firsts, counts = np.unique(topics_of(tops), return_index=True, return_counts=True)
        return zip(self._starts[self.outliers][firsts].tolist(), counts.tolist(), strict=True)

    def repeats_within(self, at: int, score: float, time: float, row: float) -> int:
        """How many of a group's repeats score no more, and come before that time and row."""
        own = slice(at + 1, at + 1 + min(self.repeats[at], _MOST_REPEATS))
        tops, time = self._tops[own], min(time, self._times[at] + self._tops["calm"][at])
        within = (tops["score"] <= score) & (self._times[own] < time) & (tops["row"] < row)
        return int(np.r_[within, False].argmin())


def topics_of(found: Structs) -> Structs:
    """A number for what each finding is about."""
    topics: Structs = found["label"].astype(np.int64) << 16 | found["place"]
    return topics


def _differs(*columns: Structs) -> Structs:
    """For each row but the first: does it differ from the one before in some column?"""
    return np.asarray(np.any([column[1:] != column[:-1] for column in columns], axis=0))


def _repeats(found: Structs, starts: Structs, outliers: Structs) -> Structs:
    mixed = (topics_of(found).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    subjects = np.add.reduceat(mixed ^ mixed >> np.uint64(29), starts)
    plain = (found["flags"] == MEASURED | ONGOING) & (found["calm"] > 0)
    calms = [ends.reduceat(found["calm"], starts) for ends in (np.minimum, np.maximum)]
    plain = np.logical_and.reduceat(plain, starts) & (calms[0] == calms[1])
    changes = _differs(subjects, found["slot"][starts], outliers, calms[0], plain) | ~plain[1:]
    lasts, each = np.flatnonzero(np.r_[changes, True]), np.arange(len(starts))
    repeats: Structs = lasts[lasts.searchsorted(each)] - each
    return repeats
