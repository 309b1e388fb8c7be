"""Scores put back in input order, although a key's first ones wait for its warm-up."""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, Ints

# A record of a rare key holds up this many later ones. Then it goes out without a score.
PATIENCE = 100_000


class ScoreQueue(Struct):
    first_seq: int = 1
    # NaN while a record waits.
    scores: Floats = field(default_factory=lambda: np.empty(0))

    def extend(self, count: int) -> None:
        self.scores = np.concatenate([self.scores, np.full(count, np.nan)])

    def settle(self, seqs: Ints, scores: Floats, judged_at: int) -> None:
        """Record scores. Those of records before `judged_at` had to wait until that one came."""
        oldest = max(self.first_seq, judged_at - PATIENCE)
        if seqs[0] < oldest:
            seqs, scores = seqs[seqs >= oldest], scores[seqs >= oldest]
        self.scores[seqs - self.first_seq] = scores

    def release(self, everything: bool) -> tuple[int, Floats]:
        """The first record's number, and the scores that nothing holds up any more."""
        count = len(self.scores)
        if not everything:
            expired = max(count - PATIENCE, 0)
            waiting = np.isnan(self.scores[expired:])
            if waiting.any():
                count = expired + int(waiting.argmax())
        first_seq, released, self.scores = self.first_seq, self.scores[:count], self.scores[count:]
        self.first_seq += count
        return first_seq, released
