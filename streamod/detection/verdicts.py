"""What a detector says about a batch of rows."""

from msgspec import Struct

from streamod.arrays import Floats


class Blame(Struct):
    column: int
    # For a counter, both are increases: a second if there is a clock, otherwise a record.
    value: float
    expected: float
    counter: bool = False


class Explanation(Struct):
    # Strongest first, and never empty.
    blames: list[Blame]
    # The nearest normal rows' values, one column for each blame.
    nearest: Floats


class Ranking(Struct):
    """One rescoring of the window."""

    # The batch's row that brought it about, which is the window's newest.
    row: int
    # For each row of the window, oldest first. The factor of a pruned row is NaN.
    labels: Floats
    factors: Floats
    scores: Floats


class Verdicts(Struct):
    scores: Floats
    # By row, for every score above 1.
    explanations: dict[int, Explanation] = {}
    # Only under `--emit windows`.
    rankings: list[Ranking] = []


class Effort(Struct):
    """What rescorings have cost in this process. No score depends on it."""

    rebuilds: int = 0
    rebuild_seconds: float = 0.0
    rescore_seconds: float = 0.0
    pruned_share: float = 0.0


EFFORT = Effort()
