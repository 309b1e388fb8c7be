"""The one way that thresholds are set: from the peaks of a quantity's recent blocks of time.

Each block keeps only its farthest value, so a long episode counts about once. A value beyond the
peaks has the k highest as its neighbours. It is an outlier if it lies a margin beyond the k-th, or
further where the peaks are sparse, as on a heavy tail.
"""

from typing import Any

import numpy as np

from streamod.arrays import Bytes, Floats
from streamod.compiled import borrowing, inlined, stack_bytes
from streamod.portable import exp, log
from streamod.series.clock import DAY
from streamod.storage.tables import WHOLE, Row, row_type

BLOCKS = 128
# How much of the past counts as normal, unless --window says otherwise.
HORIZON = 7 * DAY
# That of the quantities that stand for many series, whose blips add up.
_SINGLE_HORIZON = 21 * DAY
# A block has at least so many values. While young, the past is cut into so many blocks.
_BLOCK_VALUES = 5.9
_YOUNG_BLOCKS = 18.0
# k for a full set of blocks, unless --neighbors says otherwise, and its least for fewer blocks.
_NEIGHBORS, _FEWEST_NEIGHBORS = 14, 3
# The spread of the peaks is carried out to one value in so many days, and to this power.
_RARITY_DAYS = 3.4
_SPREAD_POWER = 0.34
# A median peak below this share of the least threshold is only noise.
_NOISE_SHARE = 0.33
# A peak counts for at most this many thresholds, so a few faults cannot hide the next. The first
# blocks may count for more, since they show what the series is like.
_CAP, _YOUNG_CAP = 2.4, 13.0
# Few blocks show a tail badly.
_FEW_BLOCKS = 0.26
# Calibration sees only values above 1, so a score is multiplied by this first.
SCORE_UNITS = 8.0
# Peaks are kept as one byte each, in steps of this part of a factor of e.
_STEPS = 16


def calibration_fields(count: int) -> dict[str, Any]:
    """The fields of a row that calibrates so many quantities. It also needs `peak_fields`."""
    return {
        "block_began": "f8",
        "block_values": "i4",
        "blocks": "i4",
        # The farthest value in this block, and the threshold, which is 0 before the first block.
        "peak": ("f4", (count,)),
        "limit": ("f4", (count,)),
    }


def peak_fields(count: int) -> dict[str, Any]:
    # A block's peaks lie together, so that a checkpoint has little to write.
    return {"peaks": ("u1", (BLOCKS, count))}


# A row that has one quantity, for `calibrated`. It is known well enough after so many blocks.
SINGLE = calibration_fields(1) | peak_fields(1)
THRESHOLD, RIPE = row_type(**SINGLE), 3


@inlined
def block_is_full(row: Row, now: float, age: float, horizon: float) -> bool:
    """Count a value. `age` is the time since the row's first."""
    row.block_values += 1
    length = min(horizon / BLOCKS, age / _YOUNG_BLOCKS)
    return bool(row.block_values >= _BLOCK_VALUES and now - row.block_began >= length)


@inlined
def end_block(row: Row, now: float) -> None:
    """Call `recalibrate` for each quantity first."""
    row.blocks, row.block_values, row.block_began = row.blocks + 1, 0, now


@inlined
def recalibrate(
    row: Row,
    at: int,
    now: float,
    age: float,
    horizon: float,
    least: float,
    margin: float,
    young: float,
    neighbors: int | np.int16,
) -> None:
    """Keep one quantity's peak, and set its threshold. Values below 1 must be of no interest."""
    peak = min(
        row.peak[at], max(row.limit[at], least) * young * (_CAP + _YOUNG_CAP / (row.blocks + 1))
    )
    row.peaks[row.blocks % BLOCKS, at], blocks = _as_byte(peak), min(row.blocks + 1, BLOCKS)
    peaks = stack_bytes(BLOCKS)
    for block in range(BLOCKS):
        peaks[block] = 0
    for block in range(blocks):
        peaks[block] = row.peaks[block, at]
    # The first blocks were short, and many of them count as one.
    blocks = (
        min(blocks, int(age / max(now - row.block_began, 1e-9)) + 1) if age < horizon else blocks
    )
    length = max(now - row.block_began, horizon / BLOCKS)
    row.peak[at], row.limit[at] = 0, _threshold(peaks, blocks, length, least, margin, neighbors)


@inlined
def calibrated(
    row: Row, value: float, now: float, least: float, margin: float, learn: bool
) -> float:
    """A row's only quantity over its threshold. `now` counts from the quantity's first value."""
    row.changed = WHOLE
    ratio = value / max(row.limit[0], least)
    if learn:
        row.peak[0] = max(row.peak[0], min(value, 1e30))
    if block_is_full(row, now, now, _SINGLE_HORIZON):
        recalibrate(row, 0, now, now, _SINGLE_HORIZON, least, margin, 1.0, np.int16(0))
        end_block(row, now)
    return float(ratio)


@borrowing
def threshold_of(values: Floats, least: float, margin: float) -> float:
    """The threshold for values that are all known at once."""
    peaks, blocks = stack_bytes(BLOCKS), max(min(int(len(values) / _BLOCK_VALUES), BLOCKS), 1)
    for block in range(BLOCKS):
        peaks[block] = 0
    for at in range(len(values)):
        block = at * blocks // len(values)
        peaks[block] = max(peaks[block], _as_byte(values[at]))
    return _threshold(peaks, blocks, HORIZON / BLOCKS, least, margin, np.int16(0))


@inlined
def _as_byte(peak: float) -> int:
    return min(255, int(0.5 + _STEPS * log(max(min(peak, 1e30), 1.0))))


@borrowing
def _threshold(
    peaks: Bytes, blocks: int, length: float, least: float, margin: float, neighbors: int | np.int16
) -> float:
    """With `neighbors` at 0, it is the default."""
    k = min(int(neighbors) or _NEIGHBORS, BLOCKS // 2)
    high = _highest(peaks, max(min(k, _FEWEST_NEIGHBORS), int(k * blocks / BLOCKS + 0.5)))
    usual = max(_highest(peaks, blocks // 2 + 1), log(_NOISE_SHARE * least))
    reach = _SPREAD_POWER * max(log(_RARITY_DAYS * DAY / length * k / BLOCKS), 0.0)
    spread = min(max(high - usual, 0.0), 2.0)
    return max(least, margin * exp(high + reach * spread) * (1 + _FEW_BLOCKS / blocks))


@inlined
def _highest(peaks: Bytes, rank: int) -> float:
    """The logarithm of the peak of that rank. It is found bit by bit, by counts that vectorise."""
    found = 0
    for shift in range(7, -1, -1):
        count, tried = np.uint8(0), np.uint8(found | 1 << shift)
        for block in range(BLOCKS):
            count = np.uint8(count + np.uint8(peaks[block] >= tried))
        found = int(tried) if count >= rank else found
    return found / _STEPS
