"""Messages, values and fields that the stream has not shown before."""

import numpy as np

from streamod.arrays import Floats
from streamod.compiled import borrowing
from streamod.detectors.findings import CONTEXT, NEW, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.messages.severity import BENIGN, ERROR
from streamod.portable import exp, log
from streamod.series.labels import First
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, row_type

# New things are counted over these many records: a burst, a phase, a window and the long run.
_MEMORIES = np.array([16.0, 256.0, 4096.0, 65_536.0])
# Until this many records, a stream is still showing what it has.
_YOUTH = 500
# What the rarity of severe news counts for, beside that of all news.
_AMONG_SEVERE = 0.6
# As logarithms: a wholly new, harmless message is an outlier where one in 30 is new. So is a field
# whose chance is one in 200, and a value whose chance, times the values known, is that.
_MESSAGE_RARITY, _VALUE_RARITY = 3.4, 5.3
# A message with this many new words is wholly new. More count only up to a point.
_WHOLLY_NEW, _MOST_NEW = 5.0, 1.5
_LISTED = 8

# For all of a field's news and for its severe news: the counts, and when they last changed.
_NEWS = row_type(every=("f8", (len(_MEMORIES) + 1,)), severe=("f8", (len(_MEMORIES) + 1,)), met="?")


class Novelty:
    def __init__(self, scope: Scope) -> None:
        self._labels, self._news = scope.labels, scope.labels.table("news", _NEWS)
        self._of_fields = scope.pools.table("news.fields", _NEWS, 1)

    def judge(self, batch: Batch, out: Findings) -> None:
        for first in batch.marks.firsts:
            self._judge_first(first, batch, out)
        met, fields = self._news.rows["met"], [*batch.numbers.labels.tolist(), *batch.marks.fields]
        if not met[fields].all():
            present = np.hstack([batch.numbers.pairs, batch.marks.labels[:, 1:]]) != NONE
            firsts: dict[int, list[int]] = {}
            for column, label in enumerate(fields):
                if not met[label] and present[:, column].any():
                    firsts.setdefault(int(present[:, column].argmax()), []).append(label)
            for row, labels in sorted(firsts.items()):
                self._judge_fields(row, labels, batch, out)

    def _judge_first(self, first: First, batch: Batch, out: Findings) -> None:
        row, label, field, seen, distinct, new_words = first
        news, weight = self._news.rows[field], self._labels.figures.rows["weight"][label]
        severity = batch.marks.severity[row]
        if label % 2:
            weight = weight * severity
        surprise, news["changed"] = _surprise(news["every"], float(seen)), WHOLE
        if weight > BENIGN:
            severe = _surprise(news["severe"], float(batch.age + row))
            surprise = max(surprise, _AMONG_SEVERE * severe)
        if label % 2:
            score = min(new_words / _WHOLLY_NEW, _MOST_NEW) * surprise / _MESSAGE_RARITY
        else:
            score = (surprise - _log(distinct or 1)) / _VALUE_RARITY
        # A log always has something new to say. Other streams do not.
        harmless = batch.marks.labels[row, 0] != NONE and max(weight, severity) < ERROR
        self._add(row, label, score * weight, harmless, batch, out)

    def _judge_fields(self, row: int, labels: list[int], batch: Batch, out: Findings) -> None:
        news = self._of_fields.rows[0]
        self._news.rows["met"][labels], self._news.rows["changed"][labels] = True, WHOLE
        score = _surprise(news["every"], float(batch.age + row)) / _VALUE_RARITY
        news["changed"] = WHOLE
        for label in sorted(labels, key=lambda one: self._labels.parts(one, 0)[0])[:_LISTED]:
            self._add(row, label, score, batch.marks.labels[row, 0] != NONE, batch, out)

    def _add(
        self, row: int, label: int, score: float, harmless: bool, batch: Batch, out: Findings
    ) -> None:
        score /= out.caution
        out.ranks[row] = max(out.ranks[row], min(score, 1))
        if score > 1:
            out.add(row, batch.moments[row], label, NEW, score, flags=CONTEXT * harmless)


@borrowing
def _surprise(news: Floats, seen: float) -> float:
    """Count a new thing after `seen` others, and return minus the logarithm of its chance."""
    chance = 0.0
    for at in range(len(_MEMORIES)):
        count = news[at] * exp((news[-1] - seen) / _MEMORIES[at])
        chance += count / (_MEMORIES[at] * (1 - exp(-(seen + 1) / _MEMORIES[at]))) / len(_MEMORIES)
        news[at] = count + 1
    news[-1] = seen
    return max(-log(max(chance, 1 / (seen + 1))), 0.0) * min(seen / _YOUTH, 1.0)


@borrowing
def _log(count: int) -> float:
    return log(float(count))
