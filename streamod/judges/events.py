"""Judges what is counted and read rather than measured: messages, categories and rates."""

import numpy as np
from msgspec import Struct

from streamod.features.batch import Features
from streamod.judges.judgement import Judgement
from streamod.settings.detection import Detection


class EventJudge(Struct):
    """Not yet judging: every record scores 0."""

    def judge(self, batch: Features, settings: Detection, learn: bool = True) -> Judgement:
        return Judgement(np.zeros(len(batch)))

    def silence_limit(self, settings: Detection) -> tuple[float, float] | None:
        return None

    def templates(self) -> list[tuple[str, int]]:
        return []

    def size(self) -> int:
        return 0
