"""What a judge answers.

A judge's fields are its whole state, and its answers never depend on where batches are cut. Its
first batch is a key's warm-up, and only those records may be judged by ones that follow them.
"""

from collections import Counter

from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.outcome import Reason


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

    def excuse(self, row: int) -> None:
        """Let an outlier off. Its score keeps its order, below 1."""
        self.findings.pop(row, None)
        self.scores[row] /= 1 + self.scores[row]
