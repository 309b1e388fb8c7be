"""One record at a time, without a batch's overhead for each.

While records are all numbers and all alike, those to be learnt are queued until the next
rescoring, and scoring one is a single kernel call. Anything else goes the long way.
"""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from streamod.api import Detector
from streamod.arrays import Floats
from streamod.detection.detector import Follower
from streamod.outcome import Reason

_PLAIN = {float, int, np.float64, np.int64}
_LARGEST = 1e300


class _Lane:
    """Holds for as long as the snapshot and the fields stay as they are."""

    def __init__(self, names: list[str], width: int, follower: Follower, room: int) -> None:
        """The first `width` names are the numbers that are judged."""
        self.names, self.follower, self.room = names, follower, room
        self.rows: list[Any] = []
        self.row: Floats = np.empty((1, len(names)))
        self.judged = self.row[:, :width]
        self._get: Callable[[Any], Any] = (
            itemgetter(*names) if len(names) > 1 else lambda record: (record[names[0]],)
        )

    def values(self, record: Mapping[Any, Any]) -> Any:
        """The record's numbers in order, or None if it does not belong in the lane."""
        if type(record) is not dict or len(record) != len(self.names):
            return None
        try:
            values = self._get(record)
            plain = _PLAIN.issuperset(map(type, values)) and abs(sum(values, 0.0)) < _LARGEST
        except (KeyError, OverflowError):
            return None
        return values if plain else None


class Stepper:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._lane: _Lane | None = None

    @property
    def detector(self) -> Detector:
        """With everything learnt so far."""
        lane, self._lane = self._lane, None
        if lane and lane.rows:
            columns = np.array(lane.rows, np.float64).T
            self._detector.update(dict(zip(lane.names, columns, strict=True)))
        return self._detector

    def score(self, record: Mapping[Any, Any]) -> float:
        lane = self._lane
        if lane and (values := lane.values(record)):
            lane.row[0] = values
            return lane.follower.score(lane.judged)
        return self.explain(record)[0]

    def explain(self, record: Mapping[Any, Any]) -> tuple[float, list[Reason]]:
        return self.detector.peek(record)

    def learn(self, record: Mapping[Any, Any]) -> None:
        lane = self._lane
        if lane and (values := lane.values(record)):
            lane.rows.append(values)
            if len(lane.rows) >= lane.room:
                self._open_lane(record)
            elif lane.follower.remembers:
                lane.row[0] = values
                lane.follower.follow(lane.judged)
            return
        self.detector.update([record])
        self._open_lane(record)

    def __getstate__(self) -> Detector:
        return self.detector

    def __setstate__(self, detector: Detector) -> None:
        self._detector, self._lane = detector, None

    def _open_lane(self, like: Mapping[Any, Any]) -> None:
        engine = self.detector._pipeline.engine
        schema, settings = engine.state.schema, engine.settings
        series = engine.state.series.get(None)
        others = [
            name for name, kind in schema.kinds.items() if kind in ("id", "secret", "ignored")
        ]
        numbers = series.names if series else []
        names = numbers + others
        if (
            not (series and series.judges and numbers)
            or len(names) < len(schema.kinds)
            or like.keys() != set(names)
            or settings.directions
            or settings.min_changes
            or not np.isnan(series.judges.clock.now)
        ):
            return
        detector = series.judges.numbers.detector
        if detector.window.settled:
            follower, room = detector.follower(settings, numbers)
            self._lane = _Lane(names, len(numbers), follower, room)
