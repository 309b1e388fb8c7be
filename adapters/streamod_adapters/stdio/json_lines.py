"""Results as strict JSON Lines."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamod.arrays import Floats
from streamod.outcome import Incident, Outlier, Rescoring
from streamod_adapters.stdio.escape import printable_json

# It writes NaN and infinity as null, and a float in the fewest digits that read back the same.
_encode = msgspec.json.Encoder().encode_lines


class _Score(msgspec.Struct, gc=False):
    seq: int
    score: float
    outlier: bool


class _Factor(_Score, gc=False):
    factor: float


class JsonLines:
    def incidents(self, incidents: Sequence[Incident]) -> bytes:
        return printable_json(_encode(incidents))

    def outliers(self, outliers: Sequence[Outlier]) -> bytes:
        return printable_json(_encode(outliers))

    def windows(self, rescorings: Sequence[Rescoring]) -> bytes:
        return printable_json(_encode(rescorings))

    def scores(self, seqs: Sequence[int], scores: Floats, factors: Floats | None = None) -> bytes:
        # No rounding: it could carry a score across 1. No Python code runs for each line.
        columns = [seqs, np.minimum(scores, np.finfo(float).max).tolist(), (scores > 1).tolist()]
        if factors is None:
            return _encode(map(_Score, *columns))
        return _encode(map(_Factor, *columns, factors.tolist()))
