"""What a judge answers, and what it must offer."""

from collections import Counter
from typing import Protocol

from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.detection.window import WARM_UP
from streamod.features.batch import Features
from streamod.outcome import Reason
from streamod.settings.detection import Detection

__all__ = ["WARM_UP", "Finding", "Judge", "Judgement", "excused"]


class Finding(Struct):
    """Why one record is an outlier."""

    # Strongest first, and never empty.
    reasons: list[Reason]
    nearest: list[dict[str, float]] = []
    # Findings on one subject belong to one incident, such as all those on one template.
    subject: str = ""
    # Event seconds until the subject is next looked at, if not at every record.
    period: float = 0.0


class Judgement(Struct):
    # One for each record: finite, at least 0, and above 1 for an outlier.
    scores: Floats
    # By row of the batch, for every score above 1.
    findings: dict[int, Finding] = {}
    # Values that a limit folded away, by the limit's name.
    folded: Counter[str] = field(default_factory=Counter)


def excused(score: float) -> float:
    """The score of an outlier that is let off. It keeps its order, below 1."""
    return score / (1 + score)


class Judge(Protocol):
    """Looks at one key's records in one way. Its fields are its whole state.

    Its answers depend on the records alone, never on where batches are cut. The first batch has
    at least WARM_UP records, unless the input ended sooner, and only those may be judged by
    records that follow them.
    """

    def judge(self, batch: Features, settings: Detection, learn: bool = True) -> Judgement:
        """Score records in order, learning from each. Without `learn`, only score one."""

    def size(self) -> int:
        """Roughly the bytes held, as a function of the records seen."""
