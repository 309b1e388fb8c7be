"""What the parts of the event judge share."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats
from streamod.judges.judgement import Finding


class Hit(NamedTuple):
    """What one part makes of one record. Only a score above 1 needs its finding."""

    row: int
    score: float
    finding: Finding


class Notes(NamedTuple):
    """How the parts are to judge a batch, and where they write about it."""

    # The key's records before it.
    seen: int
    caution: float
    learn: bool
    hits: list[Hit]
    folded: Counter[str]


def lengthened(table: Floats, length: int) -> Floats:
    """The table with rows of zeros added, if it has fewer than `length`."""
    if len(table) >= length:
        return table
    longer = np.zeros((1 << (length - 1).bit_length(), *table.shape[1:]))
    longer[: len(table)] = table
    return longer
