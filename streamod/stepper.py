"""One record at a time, without a batch's overhead for each.

While records are alike, a follower scores them, and those to be learnt are queued. Anything else
goes the long way, through the detector.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import numpy as np

from streamod.api import Detector
from streamod.follower import Follower, Plan
from streamod.outcome import Reason

Record = Mapping[Any, Any]
_PLAIN = {float, int, np.float64, np.int64}
_LARGEST = 1e300
_MOST_PLANS = 256
# A step of so many seconds, and so many of the usual, may be summer time or a time in another unit.
_LEAP_SECONDS, _LEAP_STEPS = 2700.0, 3
# It is cheaper to save the state for each record than to start over once in so many.
_RECORDS_AN_UNDO = 256
# After a run that was too short to pay, twice as many records go the long way, up to so many.
_SHORT_RUN, _LONGEST_WAIT = 4, 256


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


# A run reads its times in the first of these ways that agrees with the detector's own reading.
_TIME_READERS: list[Callable[[Any], float]] = [
    *(lambda count, unit=unit: count / unit for unit in (1, 1e3, 1e6, 1e9)),
    _seconds,
    lambda text: _seconds(datetime.fromisoformat(text)),
]
_UNFIT = (KeyError, TypeError, ValueError, OverflowError, AttributeError)


def _getter(names: Iterable[Any]) -> Callable[[Any], tuple[Any, ...]]:
    first, *others = [*names] or [None]
    if others:
        return itemgetter(first, *others)
    return (lambda _: ()) if first is None else lambda record: (record[first],)


class _Run:
    """Records that have the same fields, and that wait to be learnt."""

    def __init__(self, detector: Detector, follower: Follower, like: Record, saves: bool) -> None:
        self._detector, self.follower, self.saves = detector, follower, saves
        self.names, self.rows, self.undone = list(like), list[tuple[Any, ...]](), 0
        self._all, self._numbers = _getter(like), _getter(follower.numbers)
        self._shape = _getter(name for name in follower.shaping if name in like)
        self._others = _getter(name for name in like if name not in follower.numbers)
        self._plans: dict[tuple[Any, ...], tuple[Plan, Callable[[Any], float] | None]] = {}
        # The record that has been scored but not learnt, and its score.
        self._tried: tuple[Any, ...] | None = None
        self._score: float | None = None
        self._time: float | None = None
        self._leap = max(_LEAP_SECONDS, _LEAP_STEPS * follower.usual_step)

    def score(self, record: Record) -> float | None:
        """None ends the run."""
        if type(record) is not dict or len(record) != len(self.names):
            return None
        try:
            if (row := self._all(record)) == self._tried:
                return self._score
            if self._tried and self.follower.learns:
                self.undone += 1
                if not self.saves:
                    return None
                self.follower.restore()
            values, shape = self._numbers(record), self._shape(record)
            if others := self._others(record):
                # True and 1 are equal, but are two values of a category. A list brings new fields.
                shape = (*shape, *map(type, others))
            if not (_PLAIN.issuperset(map(type, values)) and abs(sum(values, 0.0)) < _LARGEST):
                return None
            if not (known := self._plans.get(shape) or self._plan(record, shape)):
                return None
            plan, read_time = known
            if read_time:
                plan.times[0] = time = read_time(record)
                if not abs(time - (self._time or time)) < self._leap:
                    return None
                self._time = time
        except _UNFIT:
            return None
        if self.saves:
            self.follower.save()
        plan.values[:] = values
        self._tried, self._score = row, plan.score()
        return self._score

    def learn(self, record: Record) -> bool:
        if self.score(record) is None:
            return False
        assert self._tried
        self.rows.append(self._tried)
        self._tried = None
        return True

    def _plan(
        self, record: Record, shape: tuple[Any, ...]
    ) -> tuple[Plan, Callable[[Any], float] | None] | None:
        records, read_time = self._detector.read_one(record), None
        if len(self._plans) >= _MOST_PLANS or not (plan := self.follower.plan(records)):
            return None
        # The time is the one field that is not among the columns.
        if unread := [name for name in record if name not in records.columns]:
            read = next(
                (one for one in _TIME_READERS if _agrees(one, record[unread[0]], plan)), None
            )
            if len(unread) > 1 or not read:
                return None
            read_time = lambda record: read(record[unread[0]])  # noqa: E731
        self._plans[shape] = plan, read_time
        return plan, read_time


def _agrees(read: Callable[[Any], float], value: Any, plan: Plan) -> bool:
    try:
        return bool(abs(read(value) - plan.times[0]) < 1e-5)
    except _UNFIT:
        return False


class Stepper:
    _run: _Run | None
    # The records that are to go the long way, now and after the last run.
    _wait: int
    _pause: int

    def __init__(self, detector: Detector) -> None:
        self.__setstate__(detector)

    @property
    def detector(self) -> Detector:
        """With everything learnt so far."""
        run, self._run = self._run, None
        if run:
            self._saves = run.undone * _RECORDS_AN_UNDO > len(run.rows)
            short = len(run.rows) < _SHORT_RUN and not run.undone
            self._wait = self._pause = min(2 * self._pause + 1, _LONGEST_WAIT) * short
        if run and run.rows:
            self._detector.learn(dict(zip(run.names, zip(*run.rows, strict=True), strict=True)))
        return self._detector

    def score(self, record: Record) -> float:
        run = self._run or self._begin_run(record)
        if run and (score := run.score(record)) is not None:
            return score
        return self.explain(record)[0]

    def explain(self, record: Record) -> tuple[float, list[Reason]]:
        return self.detector.peek(record)

    def learn(self, record: Record) -> None:
        run = self._run or self._begin_run(record)
        if not (run and run.learn(record)):
            self.detector.learn([record])
        elif len(run.rows) >= run.follower.room:
            _ = self.detector

    def __getstate__(self) -> Detector:
        return self.detector

    def __setstate__(self, detector: Detector) -> None:
        self._detector, self._saves = detector, False
        self._run = None
        self._wait = self._pause = 0

    def _begin_run(self, like: Record) -> _Run | None:
        self._wait -= 1
        if (
            self._wait < 0
            and type(like) is dict
            and like
            and (follower := self._detector.follower())
        ):
            self._run = _Run(self._detector, follower, like, self._saves and follower.learns)
        return self._run
