"""Keeps what the keys hold within a budget.

Sizes are estimated from the records alone, and checks fall on records that those estimates
choose. So a replay cuts the same windows and drops the same keys.
"""

import numpy as np
from msgspec import Struct

from streamod.arrays import Ints, Texts, present
from streamod.detection.detector import WindowDetector
from streamod.detection.window import FEWEST_KEPT, MAX_SLOW_WINDOW, WARM_UP
from streamod.features.rows import Rows
from streamod.keys.series import Series
from streamod.keys.split import split_by_key

# The rest of `--memory` is for the program, the batch in hand and the gaps in the heap.
KEYS_SHARE = 0.36
# What a record may add to what is held: a fixed part, and so much for each of its bytes. A place
# in a window takes two floats, since a window has room for its next slide.
_RECORD_BYTES, _BYTES_A_BYTE, _PLACE_BYTES = 256, 3, 16
# A message may be a new template. It counts for less and less while the keys grow slowly.
_MESSAGE_BYTES, _KNOWN_MESSAGE_BYTES = 4096, 128
# What a new key takes, in its batch and afterwards, and what its judges take at first.
_NEW_KEY_BYTES, _WAKING_BYTES = 2560, 16_384
# A key has left if it has been silent for this many records, and for this many of its usual gaps.
_SILENCE, _GAPS = 65_536, 100
# When memory is short, keys in their warm-up get this part of it.
_WARMING_SHARE = 1 / 3
# Windows are doubled if they would then fill no more than this part.
_ROOM_TO_GROW = 0.8
_UNSEEN = Series(0)


class Memory(Struct):
    # What records may have added since the last check, and what was held after it.
    spent: int = 0
    held: int = 0
    # What that check went by. A run with another begins with a check.
    budget: int = 0
    message_bytes: int = _MESSAGE_BYTES
    # The most number fields that a key had then.
    widest: int = 0
    # The records that every window is cut to, or 0 while there is no need.
    window_limit: int = 0

    def admit(
        self,
        rows: Rows,
        keys: Texts | None,
        sizes: Ints,
        series: dict[str | None, Series],
        names: list[str],
        budget: int,
    ) -> tuple[int, dict[str | None, Rows]]:
        """How many of the rows come before the next check, and those rows by key."""
        credit = self._credit(budget)
        costs = self._costs(rows, sizes, credit // _RECORD_BYTES + 1)

        def affordable() -> int:
            return min(int(np.cumsum(costs).searchsorted(credit)) + 1, len(costs))

        def split(count: int) -> dict[str | None, Rows]:
            some = rows if count == len(rows) else rows[:count]
            return split_by_key(some, None if keys is None else keys[:count])

        # New keys are counted before the split, which is dear for each of them.
        listed = [None] if keys is None else keys[: affordable()].tolist()
        firsts = dict(zip(reversed(listed), reversed(range(len(listed))), strict=True))
        costs[[row for key, row in firsts.items() if key not in series]] += _NEW_KEY_BYTES
        by_key = split(most := affordable())
        for key, own in by_key.items():
            for seq, cost in self._leaps(series.get(key) or _UNSEEN, own, names):
                costs[seq - rows.seqs[0]] += cost
        count = affordable()
        self.spent += int(costs[:count].sum())
        return count, by_key if count == most else split(count)

    def due(self, budget: int) -> bool:
        return self._credit(budget) == 0

    def check(self, series: dict[str | None, Series], seq: int, budget: int, cut: bool) -> int:
        """Make the keys fit, by what does least harm first. Returns how many were dropped.

        Without `cut`, windows keep their length.
        """
        sizes, before = {key: one.size() for key, one in series.items()}, len(series)

        slow = sum(sizes.values()) - self.held < self.spent / 2
        halved = max(self.message_bytes // 2, _KNOWN_MESSAGE_BYTES)
        self.message_bytes = halved if slow else _MESSAGE_BYTES

        def drop(keys: list[str | None], excess: float) -> None:
            """Those go first that have been silent longest for how much they have sent.

            So a flood of one-off keys cannot push out a busy one, and one that was busy still ages.
            """
            keys.sort(
                key=lambda key: (series[key].last_seq - seq - _SILENCE) / series[key].count ** 0.5
            )
            for key in keys:
                if excess <= 0 or len(series) == 1:
                    return
                excess -= sizes.pop(key)
                del series[key]

        def excess() -> int:
            return sum(sizes.values()) - budget

        if excess() > 0:
            drop([key for key, one in series.items() if _has_left(one, seq)], excess())
            warming = [key for key, one in series.items() if not one.judges]
            surplus = sum(sizes[key] for key in warming) - _WARMING_SHARE * budget
            drop(warming, surplus * (excess() > 0))
            while cut and excess() > 0 and self._halve_windows(series, budget):
                sizes = {key: one.size() for key, one in series.items()}
            drop(list(series), excess())
        self.spent, self.held, self.budget = 0, sum(sizes.values()), budget
        needed = 2 * self.held
        while self.window_limit and needed < _ROOM_TO_GROW * budget:
            self._double_windows(series)
            needed *= 2
        self.widest = max((len(one.names) for one in series.values()), default=0)
        return before - len(series)

    def _costs(self, rows: Rows, sizes: Ints, count: int) -> Ints:
        """What each of the first rows may add to what is held."""
        costs = _RECORD_BYTES + _PLACE_BYTES * self.widest + _BYTES_A_BYTE * sizes[:count]
        if rows.messages is not None:
            costs += self.message_bytes * present(rows.messages[:count])
        return costs

    def _leaps(self, series: Series, own: Rows, names: list[str]) -> list[tuple[int, int]]:
        """The records that bring a key its judges or a column, each with what that takes."""
        waiting, longest = WARM_UP - series.count, self.window_limit or MAX_SLOW_WINDOW
        if waiting > len(own):
            return []
        leaps = [(waiting - 1, _WAKING_BYTES)] * (waiting > 0) + [
            (row, _PLACE_BYTES * min(series.count + row, longest))
            for row, _ in series.new_fields(own, names)
            if row >= waiting
        ]
        return [(int(own.seqs[row]), cost) for row, cost in leaps]

    def _credit(self, budget: int) -> int:
        if budget != self.budget:
            return 0
        return max(max((budget - self.held) // 2, budget // 8) - self.spent, 0)

    def _halve_windows(self, series: dict[str | None, Series], budget: int) -> bool:
        """False if that would gain little."""
        detectors = _detectors(series)
        longest = max((detector.window.length for detector in detectors), default=0)
        # The power of two below.
        limit = 2 ** ((min(longest, self.window_limit or longest) - 1).bit_length() - 1)
        in_windows = sum(
            one.judges.window_bytes(len(one.names)) for one in series.values() if one.judges
        )
        if limit < FEWEST_KEPT or in_windows < budget / 4:
            return False
        self.window_limit = limit
        for detector in detectors:
            detector.cut_to(limit)
        return True

    def _double_windows(self, series: dict[str | None, Series]) -> None:
        """The limit is lifted once no window wants more."""
        windows, doubled = [one.window for one in _detectors(series)], 2 * self.window_limit
        self.window_limit = doubled if any(one.capacity > doubled for one in windows) else 0
        for window in windows:
            window.limit = self.window_limit


def _detectors(series: dict[str | None, Series]) -> list[WindowDetector]:
    return [
        detector for one in series.values() if one.judges for detector in one.judges.detectors()
    ]


def _has_left(series: Series, seq: int) -> bool:
    usual_gap = (series.last_seq - series.first_seq + 1) / series.count
    return seq - series.last_seq > max(_SILENCE, _GAPS * usual_gap)
