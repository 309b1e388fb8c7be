"""One choice of settings, run over the records, and what came of it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamod.alerting.silence import is_past_gap
from streamod.arrays import Floats, Texts
from streamod.engine import Engine, EngineState
from streamod.outcome import Outcome, Outlier
from streamod.parsing.records import Records
from streamod.report.cases import Case
from streamod.report.labels import ANOMALY, NORMAL, UNKNOWN, Episodes, Labels, Ranks, median
from streamod.report.times import Moment
from streamod.report.trace import Trace
from streamod.settings import Settings

MAX_LISTED = 200
BINS = 1200


class Context(NamedTuple):
    """What is known of consecutive records beside their scores."""

    # Each record's own time or NaN, and the same with the gaps filled.
    times: Floats
    clock: Floats
    labels: Labels
    keys: Texts


class Accuracy(NamedTuple):
    roc_auc: float | None
    average_precision: float | None
    episodes: int
    found: int
    false_incidents: int
    median_delay_records: float | None
    median_delay_seconds: float | None


class Result(NamedTuple):
    sensitivity: float
    incidents: int
    outliers: int
    accuracy: Accuracy


class Run:
    def __init__(
        self, settings: Settings, labelled: bool, *, scored: bool = False, drawn: bool = False
    ) -> None:
        """If it is `scored` it keeps its scores. If `drawn`, its outcomes also hold the records."""
        self.settings = replace(settings, emit="scores")
        self._labelled, self._scored, self._follows = labelled, scored, labelled or drawn
        self.engine = Engine(self.settings, EngineState(), explains=self._follows, keeps_rows=drawn)
        self.scores = Trace(BINS)
        self.incidents = self.muted = self.outliers = 0
        # The worst incidents, worst first, and those that are open.
        self.cases: list[Case] = []
        self.open: dict[str, Case] = {}
        # The incidents that the last outcome told of.
        self.changed: dict[str, Case] = {}
        # Why it could not be run, for one that is only there for comparison.
        self.failure: str | None = None
        # Of the records whose scores are still to come.
        self._waiting = Context(np.empty(0), np.empty(0), np.empty(0, np.int8), np.empty(0, object))
        self._alerts: dict[int, Case] = {}
        self._ranks, self._episodes = Ranks(), Episodes()
        self._cases_by_label: Counter[int] = Counter()

    def feed(self, records: Records, context: Context) -> Outcome:
        pairs: Iterable[Any] = zip(self._waiting, context, strict=True)
        self._waiting = Context._make(map(np.concatenate, pairs))
        return self._take(self.engine.judge([records]))

    def finish(self) -> Outcome:
        return self._take(self.engine.finish())

    def result(self) -> Result:
        return Result(self.settings.sensitivity, self.incidents, self.outliers, self.accuracy())

    def accuracy(self) -> Accuracy:
        episodes = self._episodes
        area, precision = self._ranks.figures() or (None, None)
        delays = median(episodes.delay_records), median(episodes.delay_seconds)
        false = self._cases_by_label[NORMAL]
        return Accuracy(area, precision, episodes.count, episodes.found, false, *delays)

    def _take(self, outcome: Outcome) -> Outcome:
        if self.settings.prometheus:
            _drop_gaps(outcome)
        self.outliers += outcome.blamed.total()
        self.incidents += sum(event.status == "firing" for event in outcome.incidents)
        self.muted += sum(event.status == "firing" for event in outcome.muted)
        if self._follows:
            self._follow_incidents(outcome)
        count = len(outcome.scores)
        context = Context._make(column[:count] for column in self._waiting)
        self._waiting = Context._make(column[count:] for column in self._waiting)
        if self._scored:
            self.scores.add(np.arange(count) + outcome.first_seq, context.clock, outcome.scores)
        if self._labelled and count:
            self._grade(outcome, context)
        return outcome

    def _follow_incidents(self, outcome: Outcome) -> None:
        self.changed = {}
        for outlier, home in zip(outcome.outliers, outcome.homes, strict=True):
            if home:
                row = outlier.seq - outcome.first_seq
                key = None if outlier.key is None else self._waiting.keys[row]
                case = self._case(home, outlier, key, outcome)
                case.add(outlier, key, self._moment(outlier.seq, outcome))
                if self._labelled:
                    self._alerts[outlier.seq] = case
        for events, muted in ((outcome.incidents, False), (outcome.muted, True)):
            for event in events:
                case = self._case(event.id, event, event.key, outcome)
                case.hear(event, muted)
                if case.is_absence:
                    case.reach(self._moment(event.seq, outcome))
                if event.status == "resolved":
                    del self.open[event.id]
        for case in self.open.values() if len(outcome.scores) else ():
            if case.is_absence:
                case.reach(self._moment(outcome.first_seq + len(outcome.scores) - 1, outcome))
                self.changed[case.id] = case
        if self.changed:
            cases = {*self.cases, *self.changed.values()}
            self.cases = sorted(cases, key=lambda case: (case.rank, case.id))[:MAX_LISTED]

    def _case(self, id: str, first: Outlier, key: str | None, outcome: Outcome) -> Case:
        if id not in self.open:
            now = self._moment(first.seq, outcome)
            self.open[id] = Case(id, first, first, key, now, now, now)
        self.changed[id] = self.open[id]
        return self.open[id]

    def _moment(self, seq: int, outcome: Outcome) -> Moment:
        times, clock, row = self._waiting.times, self._waiting.clock, seq - outcome.first_seq
        if not 0 <= row < len(clock):
            return Moment(seq, np.nan, False)
        return Moment(seq, float(clock[row]), not np.isnan(times[row]))

    def _grade(self, outcome: Outcome, context: Context) -> None:
        scores, labels = outcome.scores, context.labels
        judged = ~np.isnan(scores) & (labels != UNKNOWN)
        self._ranks.add(scores[judged], labels[judged] == ANOMALY)
        alerted = np.zeros(len(scores), bool)
        for row in np.flatnonzero(scores > 1).tolist():
            if (case := self._alerts.pop(outcome.first_seq + row, None)) and not case.muted:
                alerted[row] = True
                self._cases_by_label[case.label] -= 1
                case.label = max(case.label, int(labels[row]))
                self._cases_by_label[case.label] += 1
        keys = context.keys if self.settings.key else None
        self._episodes.add(labels, keys, context.clock, alerted)


def _drop_gaps(outcome: Outcome) -> None:
    """The daemon does not page for the hole that the server's own outage has left."""
    outcome.incidents = [one for one in outcome.incidents if not is_past_gap(one)]
    outcome.muted = [one for one in outcome.muted if not is_past_gap(one)]
    for at, outlier in enumerate(outcome.outliers):
        if is_past_gap(outlier):
            outcome.homes[at] = None
