"""The default method."""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.detection.calibration import fence
from streamod.detection.verdicts import Blame, Explanation, Verdicts
from streamod.detection.window import Window
from streamod.settings.detection import Detection


class AutoDetector(Struct):
    window: Window = field(default_factory=Window)
    reference: Floats = field(default_factory=lambda: np.empty((0, 0)))
    centre: Floats = field(default_factory=lambda: np.empty(0))
    scale: Floats = field(default_factory=lambda: np.empty(0))
    limit: float = 1.0

    def update(
        self, values: Floats, clock: Floats, settings: Detection, learn: bool = True
    ) -> Verdicts:
        verdicts = Verdicts(np.zeros(len(values)))
        start = 0
        while start < len(values):
            rows = slice(start, start + self.window.until_due(clock[start:]))
            first = not len(self.reference)
            if not first:
                self._score(values, rows, settings, verdicts)
            if learn:
                self.window.add(values[rows], clock[rows], np.empty((rows.stop - start, 0)))
                if self.window.due():
                    self._rebuild(settings)
                    if first:
                        self._score(values, rows, settings, verdicts)
            start = rows.stop
        return verdicts

    def size(self) -> int:
        return self.window.length * 8 * (self.window.values.shape[1] + 4)

    def _embed(self, values: Floats) -> Floats:
        scaled = (values[:, : len(self.centre)] - self.centre) / self.scale
        return np.nan_to_num(scaled.clip(-1e9, 1e9))

    def _distances(self, points: Floats) -> Floats:
        gaps = np.abs(points[:, None] - self.reference[None]).sum(2)
        return np.asarray(np.sort(gaps, axis=1)[:, 1:11].mean(1))

    def _rebuild(self, settings: Detection) -> None:
        self.window.slide(settings)
        values = np.nan_to_num(self.window.values[: self.window.length]).clip(-1e99, 1e99)
        low, self.centre, high = np.quantile(values, [0.02, 0.5, 0.98], axis=0)
        self.scale = np.maximum(high - low, 0.02 * np.abs(self.centre) + 1e-12)
        points = self._embed(values)
        self.reference = points[:: max(len(points) // 100, 1)]
        self.limit = max(2 * fence(self._distances(points[-512:])), 1.0)

    def _score(self, values: Floats, rows: slice, settings: Detection, out: Verdicts) -> None:
        points = self._embed(values[rows])
        out.scores[rows] = self._distances(points) / (self.limit * settings.caution)
        for row in np.flatnonzero(out.scores[rows] > 1).tolist():
            column = int(np.abs(points[row]).argmax())
            blame = Blame(column, values[rows][row, column], self.centre[column])
            out.explanations[rows.start + row] = Explanation([blame], np.empty((0, 1)))
