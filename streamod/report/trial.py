"""One choice of settings, run over the records, and what came of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamod.arrays import Floats, Texts
from streamod.engine import Engine, EngineState
from streamod.outcome import Outcome, Outlier
from streamod.parsing.records import Records
from streamod.report.labels import ANOMALY, NORMAL, UNKNOWN, Episodes, Labels, Ranks, median
from streamod.report.trace import Trace
from streamod.settings import Settings

MAX_LISTED = 200
BINS = 1200


class Facts(NamedTuple):
    """What is known of consecutive records beside their scores."""

    clock: Floats
    labels: Labels
    keys: Texts


class Moment(NamedTuple):
    """Indexed by a trace's SEQ or CLOCK."""

    seq: int
    clock: float


@dataclass(eq=False)
class Case:
    """An incident, from its first outlier to its latest."""

    id: str
    muted: bool
    opening: Outlier
    worst: Outlier
    first: Moment
    peak: Moment
    last: Moment
    count: int = 0
    resolved: bool = False
    # The highest label among its outliers.
    label: int = UNKNOWN


class Accuracy(NamedTuple):
    roc_auc: float | None
    average_precision: float | None
    episodes: int
    found: int
    false_incidents: int
    median_delay_records: float | None
    median_delay_seconds: float | None


class Trial:
    def __init__(self, settings: Settings, labelled: bool) -> None:
        # Only under this does every record get its score, and in input order.
        self.settings = replace(settings, emit="scores")
        self.engine = Engine(self.settings, EngineState(), keeps_rows=True)
        self.scores = Trace(BINS)
        self.incidents = self.muted = self.outliers = 0
        # The worst incidents, worst first.
        self.cases: list[Case] = []
        # Why it could not be run, for one that is only there for comparison.
        self.failure: str | None = None
        self._labelled = labelled
        self._open: dict[str, Case] = {}
        # Of the records whose scores are still to come.
        self._waiting = Facts(np.empty(0), np.empty(0, np.int8), np.empty(0, object))
        self._alerts: dict[int, Case] = {}
        self._ranks, self._episodes = Ranks(), Episodes()
        self._cases_by_label: Counter[int] = Counter()

    def feed(self, records: Records, facts: Facts) -> Outcome:
        pairs: Iterable[Any] = zip(self._waiting, facts, strict=True)
        self._waiting = Facts._make(map(np.concatenate, pairs))
        return self._take(self.engine.judge(records))

    def finish(self) -> Outcome:
        return self._take(self.engine.finish())

    def accuracy(self) -> Accuracy:
        episodes = self._episodes
        area, precision = self._ranks.figures() or (None, None)
        delays = median(episodes.delay_records), median(episodes.delay_seconds)
        false = self._cases_by_label[NORMAL]
        return Accuracy(area, precision, episodes.count, episodes.found, false, *delays)

    def _take(self, outcome: Outcome) -> Outcome:
        if outcome.outliers or outcome.incidents or outcome.muted:
            self._follow_incidents(outcome)
        count = len(outcome.scores)
        facts = Facts._make(column[:count] for column in self._waiting)
        self._waiting = Facts._make(column[count:] for column in self._waiting)
        self.scores.add(np.arange(count) + outcome.first_seq, facts.clock, outcome.scores)
        if self._labelled and count:
            self._grade(outcome, facts)
        return outcome

    def _follow_incidents(self, outcome: Outcome) -> None:
        muted = {event.id for event in outcome.muted}
        self.outliers += len(outcome.outliers)
        changed = {}
        for outlier, home in zip(outcome.outliers, outcome.homes, strict=True):
            # A rare key's record may be judged long after its score was given up on.
            row = outlier.seq - outcome.first_seq
            now = Moment(outlier.seq, float(self._waiting.clock[max(row, 0)]))
            if home not in self._open:
                self._open[home] = Case(home, home in muted, outlier, outlier, now, now, now)
                self.muted += home in muted
                self.incidents += home not in muted
            case = changed[home] = self._open[home]
            case.count, case.last = case.count + 1, now
            if outlier.score > case.worst.score:
                case.worst, case.peak = outlier, now
            if self._labelled and not case.muted and row >= 0:
                self._alerts[outlier.seq] = case
        for event in outcome.incidents + outcome.muted:
            if event.status == "resolved":
                self._open.pop(event.id).resolved = True
        cases = sorted({*self.cases, *changed.values()}, key=_rank)
        self.cases = cases[:MAX_LISTED]

    def _grade(self, outcome: Outcome, facts: Facts) -> None:
        scores, labels = outcome.scores, facts.labels
        judged = ~np.isnan(scores) & (labels != UNKNOWN)
        self._ranks.add(scores[judged], labels[judged] == ANOMALY)
        alerted = np.zeros(len(scores), bool)
        for row in np.flatnonzero(scores > 1).tolist():
            if case := self._alerts.pop(outcome.first_seq + row, None):
                alerted[row] = True
                self._cases_by_label[case.label] -= 1
                case.label = max(case.label, int(labels[row]))
                self._cases_by_label[case.label] += 1
        keys = facts.keys if self.settings.key else None
        self._episodes.add(labels, keys, facts.clock, alerted)


def _rank(case: Case) -> tuple[bool, float, int]:
    return case.muted, -case.worst.score, case.first.seq
