"""A stream of rows: each is scored against the last snapshot, and each slide makes the next."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, only_columns
from streamod.detection import masking
from streamod.detection.auto.scales import REFERENCE
from streamod.detection.auto.snapshot import AutoSnapshot, usual_gap
from streamod.detection.calibration import Budget
from streamod.detection.verdicts import EFFORT, Explanation, Ranking, Verdicts
from streamod.detection.window import FEWEST_JUDGED, SLOW_GAP, Window
from streamod.settings.detection import Detection

# However fast the stream, an outage must last this long before it becomes normal.
_OUTAGE_SECONDS = 900.0


class Follower(Protocol):
    """Scores single rows, without a clock, ahead of a detector that will get them later."""

    @property
    def remembers(self) -> bool:
        """Does a score depend on the rows since the snapshot?"""

    def score(self, row: Floats) -> float:
        """`row` is C-contiguous, of one row."""

    def follow(self, row: Floats) -> None: ...


class Snapshot(Protocol):
    """A function of the window's settled rows. It is made again on loading, never saved."""

    @property
    def pruned_share(self) -> float: ...

    @property
    def size(self) -> int:
        """Roughly the bytes held."""

    def arrivals(
        self, values: Floats, clock: Floats, lift: float, caution: float, learn: bool
    ) -> tuple[Floats, Floats, dict[int, Explanation]]: ...

    def catch_up(self, values: Floats, clock: Floats) -> None: ...

    def follower(self, lift: float, caution: float) -> Follower: ...

    def own(
        self, values: Floats, clock: Floats, strengths: Floats, lift: float, caution: float
    ) -> tuple[Floats, Floats, Floats, dict[int, Explanation]]: ...


class WindowDetector(Struct, dict=True):
    window: Window = field(default_factory=Window)
    budget: Budget = field(default_factory=Budget)
    # The time and the count of rows at which an outage began to be kept out of the window.
    outage: tuple[float, int] | None = None
    # Since the last rescoring.
    recent_outliers: int = 0
    # Of the last snapshot that a learnt row was scored against.
    snapshot_bytes: int = 0

    def update(
        self,
        values: Floats,
        clock: Floats,
        settings: Detection,
        learn: bool = True,
        *,
        names: Sequence[str] = (),
        labels: np.ndarray | None = None,
        ranked: bool = False,
        hurried: bool = False,
    ) -> Verdicts:
        """Score rows in order. NaN is an absent value, and later calls may add columns.

        Rows before the first snapshot score 0. A first call that is `hurried` takes the snapshot
        at its end at the latest, and has them judged by it. `ranked` reports each rescoring, with
        the rows' `labels`.
        """
        window, verdicts, start = self.window, Verdicts(np.zeros(len(values))), 0
        values = np.ascontiguousarray(values)
        while start < len(values):
            stop = start + window.until_due(clock[start:])
            strengths, first, flooded = np.zeros(stop - start), not window.settled, False
            if not first:
                snapshot, rows = self.snapshot(settings, names), slice(start, stop)
                scores, strengths, why = snapshot.arrivals(
                    values[rows], clock[rows], self.budget.lift, settings.caution, learn
                )
                outliers, bearable = (strengths > 1).nonzero()[0], self._bearable(settings)
                if flooded := len(outliers) >= bearable:
                    stop = start + int(outliers[bearable - 1]) + 1
                if learn:
                    self.recent_outliers += len(outliers)
                    self.snapshot_bytes = snapshot.size
                verdicts.scores[start:stop], strengths = (
                    scores[: stop - start],
                    strengths[: stop - start],
                )
                verdicts.explanations.update({start + r: why[r] for r in why if start + r < stop})
            if learn:
                own_labels = 0 if labels is None else labels[start:stop]
                window.add(values[start:stop], clock[start:stop], strengths, own_labels)
                early = first and hurried and window.length >= FEWEST_JUDGED
                if window.due() or early or flooded:
                    self._slide(settings)
                    if first:
                        rows = slice(stop * hurried)
                        self._judge_first(values[rows], clock[rows], settings, names, verdicts)
                    if ranked:
                        verdicts.rankings.append(self._ranking(stop - 1, settings, names))
            start = stop
        return verdicts

    def snapshot(self, settings: Detection, names: Sequence[str] = ()) -> Snapshot:
        """Made when first needed, so a key that has gone quiet costs no rescoring."""
        snapshot: Snapshot | None = self.__dict__.get("snapshot_made")
        if snapshot is None:
            window = self.window
            snapshot = _fitter(settings)(*window.settled_rows(), names, settings)
            since = slice(window.settled, window.length)
            snapshot.catch_up(window.values[since], window.clock[since])
            self.__dict__["snapshot_made"] = snapshot
            EFFORT.pruned_share = snapshot.pruned_share
        return snapshot

    def follower(self, settings: Detection, names: Sequence[str]) -> tuple[Follower, int]:
        """Also returns for how many rows it is good: no rescoring can come sooner."""
        rows = min(self.window.due_total - self.window.total, self._bearable(settings))
        return self.snapshot(settings, names).follower(self.budget.lift, settings.caution), rows

    def keep_columns(self, kept: list[int]) -> None:
        self.window.values = only_columns(self.window.values, kept)
        self.__dict__.pop("snapshot_made", None)

    def cut_to(self, limit: int) -> None:
        """Hold at most this many rows from now on."""
        window, sampled = self.window, min(self.window.settled, REFERENCE)
        if window.cut_to(limit):
            masking.admit_if_alone(window.strengths)
            self.__dict__.pop("snapshot_made", None)
            self.recent_outliers = 0
            self.snapshot_bytes = self.snapshot_bytes * min(limit, sampled) // sampled

    def size(self, width: int) -> int:
        """Roughly the bytes held: the window with room for a slide, and a snapshot."""
        window = self.window
        room = min(window.due_total - window.total, window.length)
        return 8 * (window.length + room) * (width + 3) + self.snapshot_bytes

    def _bearable(self, settings: Detection) -> int:
        """How many more outliers bring a rescoring forward, as they may be a lasting shift."""
        if settings.method != "auto" or settings.slide is not None:
            return sys.maxsize
        return masking.PATIENCE - self.recent_outliers

    def _slide(self, settings: Detection) -> None:
        window, self.recent_outliers = self.window, 0
        self.__dict__.pop("snapshot_made", None)
        strengths, slide = window.strengths[: window.length], window.length - window.settled
        now = float(window.clock[window.length - 1])
        gap = usual_gap(window.clock[: window.length])
        age = gap * window.within_limit(window.total) if gap >= SLOW_GAP else None
        self.budget.note(strengths[window.settled :], now, window.total, age)
        auto = settings.method == "auto"
        if outage := auto and self._in_outage(strengths[window.settled :], now):
            window.length = window.settled
        elif auto:
            masking.admit_mild(strengths, slide)
        window.slide(settings, gap, now)
        if not outage:
            masking.admit_lasting(window.strengths[: window.length], slide)
        masking.admit_if_alone(window.strengths[: window.length])

    def _in_outage(self, recent: Floats, now: float) -> bool:
        """Is a quarter of this slide or of its end outliers, while little time has passed?"""
        window, parts = self.window, (recent, recent[-masking.PATIENCE :])
        if math.isnan(now) or all(4 * np.count_nonzero(part > 1) < len(part) for part in parts):
            self.outage = None
            return False
        began = float(window.clock[window.settled + int(np.argmax(recent > 1))])
        since, total = self.outage = self.outage or (began, window.total)
        # A window that has seen less than that cannot say that this is not normal.
        age = since - window.first_time
        patience = min(_OUTAGE_SECONDS, age)
        # In case the clock has stopped, twice the records that such a time has brought will do.
        return now - since < patience and (window.total - total) * age < 2 * patience * total

    def _judge_first(
        self,
        values: Floats,
        clock: Floats,
        settings: Detection,
        names: Sequence[str],
        verdicts: Verdicts,
    ) -> None:
        """Judge the batch's rows so far by the first snapshot, which holds the last of them."""
        window, snapshot = self.window, self.snapshot(settings, names)
        scores, strengths, _, why = snapshot.own(*window.settled_rows(), 1.0, settings.caution)
        before, self.snapshot_bytes = len(values) - window.settled, snapshot.size
        verdicts.scores[max(before, 0) : len(values)] = scores[max(-before, 0) :]
        verdicts.explanations.update({r + before: one for r, one in why.items() if r + before >= 0})
        if before > 0:
            verdicts.scores[:before], _, why = snapshot.arrivals(
                values[:before], clock[:before], 1.0, settings.caution, False
            )
            verdicts.explanations.update(why)
        if settings.method == "auto" and 0 < np.count_nonzero(strengths > 1) < len(strengths) / 4:
            window.strengths[: window.settled] = strengths
            del self.__dict__["snapshot_made"]

    def _ranking(self, row: int, settings: Detection, names: Sequence[str]) -> Ranking:
        window = self.window
        scores, _, factors, _ = self.snapshot(settings, names).own(
            *window.settled_rows(), self.budget.lift, settings.caution
        )
        return Ranking(row, window.labels[: window.settled].copy(), factors, scores)


def _fitter(settings: Detection) -> Callable[..., Snapshot]:
    if settings.method == "auto":
        return AutoSnapshot.fit
    from streamod.detection.named.snapshot import NamedSnapshot

    return NamedSnapshot.fit
