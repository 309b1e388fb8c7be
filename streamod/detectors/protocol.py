"""What every detector is given, and what it does."""

from collections.abc import Callable
from operator import call as call_now
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Ints
from streamod.detectors.calibration import HORIZON
from streamod.detectors.findings import Findings
from streamod.outcome import Effort, Rescoring
from streamod.series.clock import UNTIMED_STEP
from streamod.series.labels import Labels, Marks
from streamod.series.rows import Rows
from streamod.series.slots import Keys
from streamod.settings import Settings
from streamod.storage.pools import Pools
from streamod.storage.slots import Pairs
from streamod.storage.tables import Structs


class Scope(NamedTuple):
    """Where detectors keep what they learn. They have no other state, so it is saved, undone and
    released for them."""

    settings: Settings
    pools: Pools
    keys: Keys
    labels: Labels
    # Each key with each of its number fields, and with each of its templates and values.
    fields: Pairs
    events: Pairs
    effort: Effort

    @property
    def horizon(self) -> tuple[float, float]:
        """--window as seconds and as records. One of them is 0."""
        span = self.settings.window_span
        return (span.seconds or 0.0, float(span.records or 0)) if span else (HORIZON, 0.0)

    def span_in_records(self, name: str, gap: float, default: int) -> int:
        """--window or --slide, for a key with this gap between its records."""
        span = getattr(self.settings, f"{name}_span")
        return int(span.records or span.seconds / (gap or UNTIMED_STEP)) if span else default


class Numbers(NamedTuple):
    """A batch's number fields. Each table is [record, column]."""

    # NaN where absent. The first detector replaces a counter's values by their increases.
    values: Floats
    counting: Flags
    # The pair of the key and the field, or NONE where absent, and its count so far.
    pairs: Indices
    counts: Ints
    # Each column's label, and each label's column or NONE.
    labels: Indices
    columns: Indices
    # [record, column, lower or upper], for the normal band of each value. No rows unless wanted.
    bands: Floats = np.empty((0, 0, 2))


class Batch(NamedTuple):
    """Consecutive records, of any keys."""

    rows: Rows
    # The number fields, and whether each is declared to be a counter.
    names: list[str]
    counters: list[bool]
    # A sample such as "12ms" for each that is written with a unit.
    spellings: dict[str, str]
    # A `series.clock.MOMENT` for each.
    moments: Structs
    numbers: Numbers
    marks: Marks
    # For each of the marks' labels: its pair with the key, and that pair's count so far.
    events: Indices
    event_counts: Ints
    # The records that have been learnt from before these. `seq` goes on when learning starts over.
    age: int
    # These are the stream's first records, so they may be judged by each other.
    opening: bool
    # Detectors may add to these.
    notes: list[str]
    rescorings: list[Rescoring]
    # A kernel that can change the score of a record with nothing new in it is called through this,
    # so that `Follower` can repeat it. One that needs Python's help returns the row it stopped at.
    call: Callable[..., Any] = call_now


class Detector(Protocol):
    def __init__(self, scope: Scope) -> None: ...

    def judge(self, batch: Batch, out: Findings) -> None:
        """Score each record, then learn from it. Where batches are cut must change nothing."""
