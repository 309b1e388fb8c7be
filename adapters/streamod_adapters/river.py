"""streamod's detector as River anomaly detectors."""

from collections.abc import Hashable
from typing import Any, ClassVar

from river.base import AnomalyDetector

from streamod.api import Detector
from streamod.outcome import Reason
from streamod.settings.detection import DEFAULT_NEIGHBORS
from streamod.stepper import Stepper

__all__ = ["FNOD", "INFLOF", "NeighborDetector"]


class NeighborDetector(AnomalyDetector):
    """Scores a record by its nearest normal neighbours in a sliding window.

    A score above 1 is an outlier. Until 64 records have been learnt, every score is 0. Fields
    need no scaling, and may be missing, nested, or text.

    Parameters
    ----------
    window
        The records, or the duration such as "12h", that count as normal.
    slide
        How often the window is rescored.
    neighbors
        The neighbours that a record is compared with, or "auto". If unset, FNOD and INFLOF take
        20, which is several times as fast as letting them choose.
    sensitivity
        From 1, only the extreme, to 9, anything odd.
    settings
        Any other settings of `streamod.Detector`, such as `{"key": "host"}`.

    Examples
    --------
    >>> model = NeighborDetector()
    >>> for step in range(500):
    ...     model.learn_one({"ms": 100 + step * 7 % 10, "kb": 40 + step % 3})
    >>> model.score_one({"ms": 104, "kb": 41}) < 1 < model.score_one({"ms": 900, "kb": 41})
    True
    >>> model.explain_one({"ms": 900, "kb": 41})[0].field
    'ms'
    """

    _method: ClassVar[str] = "auto"
    _neighbors: ClassVar[int | str] = "auto"

    def __init__(
        self,
        window: int | str | None = None,
        slide: int | str | None = None,
        neighbors: int | str | None = None,
        sensitivity: float = 5.0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.window = window
        self.slide = slide
        self.neighbors = neighbors
        self.sensitivity = sensitivity
        self.settings = settings
        k = self._neighbors if neighbors is None else neighbors
        own = {"window": window, "slide": slide, "neighbors": k, "sensitivity": sensitivity}
        self._stepper = Stepper(Detector(**{"method": self._method, **own, **(settings or {})}))

    def learn_one(self, x: dict[Hashable, Any]) -> None:
        self._stepper.learn(x)

    def score_one(self, x: dict[Hashable, Any]) -> float:
        return self._stepper.score(x)

    def learn_many(self, X: Any) -> None:
        """Learn a pandas or Polars frame, or a list of dicts, as `learn_one` would row by row."""
        self._stepper.detector.learn(X)

    def explain_one(self, x: dict[Hashable, Any]) -> list[Reason]:
        """The fields that make a record an outlier, strongest first. Empty if it is none."""
        return self._stepper.explain(x)[1]


class FNOD(NeighborDetector):
    """FNOD: a record is strange when few of its neighbours count it among theirs.

    It has the parameters of `NeighborDetector`, and uses numeric fields only.

    Examples
    --------
    >>> model = FNOD(neighbors=10)
    >>> for step in range(500):
    ...     model.learn_one({"ms": 100 + step * 37 % 101 / 10})
    >>> model.score_one({"ms": 104}) < 1 < model.score_one({"ms": 900})
    True
    """

    _method, _neighbors = "fnod", DEFAULT_NEIGHBORS


class INFLOF(NeighborDetector):
    """INFLOF: a record's density against that of its neighbours and reverse neighbours.

    It has the parameters of `NeighborDetector`, and uses numeric fields only.

    Examples
    --------
    >>> model = INFLOF(neighbors=10)
    >>> for step in range(500):
    ...     model.learn_one({"ms": 100 + step * 37 % 101 / 10})
    >>> model.score_one({"ms": 104}) < 1 < model.score_one({"ms": 900})
    True
    """

    _method, _neighbors = "inflof", DEFAULT_NEIGHBORS
