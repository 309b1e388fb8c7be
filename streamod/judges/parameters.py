"""The numbers inside known messages.

A stream has thousands of them, most seen rarely, so each has a few running figures and no window:
its mean and the edges of its range on a logarithmic scale, which close in slowly.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, Ints
from streamod.compiled import kernel
from streamod.judges.parts import lengthened
from streamod.messages.tokens import GRAIN, MAX_NUMBERS, PLACE, UNIT, VALUE

_PLACE, _UNIT, _GRAIN, _COUNT, _MEAN, _LOW, _HIGH, _LAST, _RISING = range(9)
_WARM_UP, _MEMORY = 30, 2000
# An outlier is at least this many times the highest value, or this small a part of the lowest.
_ABOVE, _BELOW = math.log(4), math.log(10)
# A number whose changes are this lopsided counts something, so it may leap or start again.
_COUNTER = 0.6


class Unusual(NamedTuple):
    row: int
    place: int
    score: float
    # In the unit that the template shows.
    value: float
    expected: float


class Parameters(Struct):
    # By template and number.
    figures: Floats = field(default_factory=lambda: np.zeros((0, MAX_NUMBERS, 9)))

    def update(
        self, ids: Ints, numbers: Floats, templates: int, caution: float, learn: bool
    ) -> list[Unusual]:
        figures = lengthened(self.figures, templates)
        if learn:
            self.figures = figures
        found = np.empty((len(ids), 5))
        count = _update(figures, ids, numbers, caution, learn, found)
        return [Unusual(int(row), int(at), *rest) for row, at, *rest in found[:count].tolist()]

    def keep(self, ids: Ints) -> None:
        self.figures = self.figures[ids]


@kernel
def _update(
    figures: Floats, ids: Ints, numbers: Floats, caution: float, learn: bool, found: Floats
) -> int:
    count = 0
    for row in range(len(ids)):
        worst = 1.0
        for index in range(MAX_NUMBERS):
            place = numbers[row, index, PLACE]
            if ids[row] < 0 or not place:
                break
            slot, slots = 0, figures[ids[row]]
            while slot < MAX_NUMBERS and slots[slot, _PLACE] and slots[slot, _PLACE] != place:
                slot += 1
            if slot == MAX_NUMBERS:
                continue
            own, value = slots[slot], numbers[row, index, VALUE]
            if not own[_PLACE]:
                if not learn:
                    continue
                own[_PLACE], own[_UNIT] = place, numbers[row, index, UNIT]
                # Below a few of its last digit, a number's ratios mean nothing.
                own[_GRAIN] = 4 * numbers[row, index, GRAIN]
            expected = own[_MEAN]
            score = _judge(own, math.asinh(value / own[_GRAIN]), caution, learn)
            if score > worst:
                worst = score
                found[count, 0], found[count, 1], found[count, 2] = row, place, score
                found[count, 3] = value / own[_UNIT]
                found[count, 4] = math.sinh(expected) * own[_GRAIN] / own[_UNIT]
        count += worst > 1
    return count


@kernel
def _judge(own: Floats, level: float, caution: float, learn: bool) -> float:
    seen, mean, low, high = own[_COUNT], own[_MEAN], own[_LOW], own[_HIGH]
    if not seen:
        own[_MEAN] = own[_LOW] = own[_HIGH] = own[_LAST] = level
        own[_COUNT] = 1
        return 0.0
    doubt = 0.8 + _WARM_UP / seen
    if level > high:
        margin, excess = max(_ABOVE, doubt * (high - mean)), level - high
    else:
        margin, excess = max(_BELOW, 2 * doubt * (high - low)), low - level
    judged = seen >= _WARM_UP and abs(own[_RISING]) < _COUNTER
    score = excess / (margin * caution) if judged else 0.0
    if not learn:
        return score
    if level != own[_LAST]:
        own[_RISING] += ((1.0 if level > own[_LAST] else -1.0) - own[_RISING]) / 16
    own[_LAST] = level
    if score > 1:
        # The further out a value is, the longer it takes to become normal.
        step = 0.3 * margin / score**2
        level = high + step if level > high else low - step
    own[_COUNT] = seen + 1
    own[_MEAN] = mean + (level - mean) / min(seen + 1, _MEMORY)
    own[_HIGH] = max(level, high - (high - mean) / _MEMORY)
    own[_LOW] = min(level, low - (low - mean) / _MEMORY)
    return score
