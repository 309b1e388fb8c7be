"""What a detector says about a batch of rows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from streamod.arrays import Floats
from streamod.outcome import Aspect

# An explanation names up to this many fields, each at least this share as far out as the first,
# and quotes this many normal rows.
MAX_BLAMES, SHARE_BLAMED, NEAREST = 8, 0.6, 3


class Blame(Struct):
    column: int
    value: float
    expected: float
    aspect: Aspect = "value"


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
    rankings: list[Ranking] = []


class Effort(Struct):
    """What rescorings have cost in this process. No score depends on it."""

    rebuilds: int = 0
    rebuild_seconds: float = 0.0
    rescore_seconds: float = 0.0
    pruned_share: float = 0.0

    @contextmanager
    def rebuilding(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.rebuilds += 1
        self.rebuild_seconds += time.perf_counter() - start

    @contextmanager
    def rescoring(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.rescore_seconds += time.perf_counter() - start


EFFORT = Effort()
