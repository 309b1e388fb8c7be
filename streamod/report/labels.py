"""How scores and incidents compare with the user's labels, in bounded memory."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamod.arrays import Flags, Floats, Ints, Texts

Labels = NDArray[np.int8]
UNKNOWN, NORMAL, ANOMALY = -1, 0, 1
_NORMAL_WORDS = frozenset({"", "-", "0", "false", "no", "normal", "ok", "benign"})
_UNKNOWN_WORDS = frozenset({"?", "unknown"})
# Past this many distinct scores, close ones count as tied.
MAX_SCORES = 2**18
# Keys whose latest record is an anomaly.
_MAX_OPEN = 100_000


def read_label(text: str | None) -> int:
    """
    >>> [read_label(text) for text in (None, "0", "Normal.", "?", "1", "disk full")]
    [0, 0, 0, -1, 1, 1]
    """
    word = (text or "").strip().removesuffix(".").lower()
    return NORMAL if word in _NORMAL_WORDS else UNKNOWN if word in _UNKNOWN_WORDS else ANOMALY


class Ranks:
    """How many normal records and how many anomalies have had each score."""

    def __init__(self, most: int = MAX_SCORES) -> None:
        self._most = most
        # A score is never negative, so its bits sort as it does. This many low ones are dropped.
        self._dropped = 0
        self._scores: Ints = np.empty(0, np.int64)
        self._counts: Floats = np.empty((2, 0))
        self._waiting: list[tuple[Ints, Flags]] = []
        self._waiting_count = 0

    def add(self, scores: Floats, anomalous: Flags) -> None:
        self._waiting.append((np.abs(scores).view(np.int64), anomalous))
        self._waiting_count += len(scores)
        if self._waiting_count >= self._most:
            self._gather()

    def figures(self) -> tuple[float, float] | None:
        """ROC AUC and average precision, or None without records of both kinds."""
        self._gather()
        normal, anomalies = self._counts[:, ::-1]
        if not normal.any() or not anomalies.any():
            return None
        caught, false = anomalies.cumsum(), normal.cumsum()
        area = normal @ (caught - anomalies / 2) / (caught[-1] * false[-1])
        return float(area), float(anomalies @ (caught / (caught + false)) / caught[-1])

    def _gather(self) -> None:
        scores = np.concatenate([self._scores, *(s >> self._dropped for s, _ in self._waiting)])
        counts = np.hstack([self._counts, *(np.array([~a, a]) for _, a in self._waiting)])
        distinct, places = np.unique(scores, return_inverse=True)
        while np.count_nonzero(np.diff(distinct)) >= self._most:
            distinct >>= 1
            self._dropped += 1
        self._scores, merged = np.unique(distinct, return_inverse=True)
        self._counts = np.array([np.bincount(merged[places], row) for row in counts], float)
        self._waiting, self._waiting_count = [], 0


class _Start(NamedTuple):
    clock: float
    # The episode's records so far, or None once it has been found.
    records: int | None


class Episodes:
    """An episode is a run of one key's records that are labelled as anomalies."""

    def __init__(self) -> None:
        self.count = self.found = 0
        # From each found episode's start to its first alert.
        self.delay_records: Counter[float] = Counter()
        self.delay_seconds: Counter[float] = Counter()
        self._open: dict[str | None, _Start] = {}

    def add(self, labels: Labels, keys: Texts | None, clock: Floats, alerted: Flags) -> None:
        anomalous = labels == ANOMALY
        if not self._open and not anomalous.any():
            return
        rows = np.flatnonzero(labels != UNKNOWN)
        if keys is None:
            # Of normal records, only one that follows an anomaly changes anything.
            rows = rows[anomalous[rows] | np.r_[True, anomalous[rows]][:-1]]
        for row in rows.tolist():
            key = None if keys is None else keys[row]
            if anomalous[row]:
                self._extend(key, float(clock[row]), bool(alerted[row]))
            else:
                self._open.pop(key, None)

    def _extend(self, key: str | None, now: float, alerted: bool) -> None:
        if key not in self._open:
            self.count += 1
            if len(self._open) >= _MAX_OPEN:
                del self._open[next(iter(self._open))]
        began, records = self._open.get(key, _Start(now, 0))
        if records is None:
            return
        self._open[key] = _Start(began, None if alerted else records + 1)
        if alerted:
            self.found += 1
            self.delay_records[_rounded(records)] += 1
            if now >= began:
                self.delay_seconds[_rounded(now - began)] += 1


def median(counts: Counter[float]) -> float | None:
    """The lower one, of an even number.

    >>> median(Counter({0: 2, 5: 1, 60: 2})), median(Counter())
    (5, None)
    """
    values = sorted(counts)
    if not values:
        return None
    return values[int(np.cumsum([counts[v] for v in values]).searchsorted(counts.total() / 2))]


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
