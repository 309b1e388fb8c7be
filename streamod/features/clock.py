"""Event time that can be trusted, from timestamps that cannot."""

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.compiled import kernel

_NOW, _OFFSET, _GAP, _AHEAD, _BEHIND, _SEEN = range(6)
_MINUTE, _DAY = 60.0, 86_400.0
# Records in a row that must agree before the clock leaps by up to a day, by more, or back.
_TO_LEAP, _TO_LEAP_FAR, _TO_REWIND = 2, 8, 64


class Clock(Struct):
    """Never runs backwards, and moves far only once later records agree."""

    memory: Floats = field(default_factory=lambda: np.array([np.nan, 0, 0, 0, 0, 0]))

    def advance(self, times: Floats, learn: bool = True) -> tuple[Floats, Floats]:
        """For each record, the time and the usual gap between records."""
        both = np.empty((2, len(times)))
        _advance(self.memory if learn else self.memory.copy(), times, both)
        return both[0], both[1]

    @property
    def now(self) -> float:
        return float(self.memory[_NOW])


@kernel
def _advance(memory: Floats, times: Floats, out: Floats) -> None:
    for row in range(len(times)):
        if np.isnan(memory[_NOW]):
            memory[_NOW] = times[row]
        elif not np.isnan(times[row]):
            step = times[row] + memory[_OFFSET] - memory[_NOW]
            ordinary = max(_MINUTE, 10 * memory[_GAP])
            ahead = step > ordinary and (memory[_SEEN] > 0 or step > _DAY)
            memory[_AHEAD] = memory[_AHEAD] + 1 if ahead else 0
            memory[_BEHIND] = memory[_BEHIND] + 1 if step < -ordinary else 0
            if memory[_BEHIND] >= _TO_REWIND:
                # The source's clock was set back: carry on from here, so that nothing stalls.
                memory[_OFFSET] -= step
                memory[_BEHIND] = 0
            if not ahead or memory[_AHEAD] >= (_TO_LEAP if step <= _DAY else _TO_LEAP_FAR):
                step = max(step, 0.0)
                memory[_SEEN] += 1
                if ahead:
                    # A leap first undoes an earlier rewind, which restores the time of day.
                    undone = min(step, memory[_OFFSET])
                    memory[_OFFSET] -= undone
                    step -= undone
                memory[_NOW] += step
                # One long pause says little about the usual gap.
                gap = min(step / max(memory[_AHEAD], 1), max(ordinary, _DAY * (memory[_SEEN] == 1)))
                memory[_GAP] += (gap - memory[_GAP]) / min(memory[_SEEN], 64)
                memory[_AHEAD] = 0
        out[0, row] = memory[_NOW]
        out[1, row] = memory[_GAP]
