"""Each field as a deviation from its level: counters become increases and drift is taken out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints, only_rows
from streamod.compiled import kernel
from streamod.detection.auto.limits import ABOVE, BELOW, CENTRE, FIGURES, fit_limits
from streamod.detection.scaling import spread_out
from streamod.detection.window import SLOW_GAP

# Rows of a table of fields, after those of their limits. NEEDED marks a field that nearly every
# row has, and GAP is the usual seconds between rows.
COUNTER, DRIFT_RATE, NEEDED, GAP = range(FIGURES, FIGURES + 4)
# Rows of the memory that runs on from record to record.
_LAST_VALUE, _LAST_TIME, _BASELINE = range(3)

# Larger values are read as this, and those below its inverse as 0, so that squares stay finite.
_HUGE = 1e150
# A field drifts if its level moves by this much of its spread. Its baseline then follows this
# part of the window.
_DRIFTING, _BASELINE_SPAN = 0.4, 1 / 16
# A slow metric is rescored daily, which keeps up with all but steady growth.
_DRIFTING_SLOWLY = 0.8
_FEWEST_VALUES, _FEWEST_RISES = 32, 4
_SAMPLE = 512


class Signals(NamedTuple):
    # The columns that have enough values to be judged.
    columns: Ints
    # [figure, field]
    table: Floats


def fit_signals(
    values: Floats,
    clock: Floats,
    normal: Flags,
    gap: float,
    depth: float,
    counters: Sequence[bool | None] | None,
) -> Signals:
    """`counters` says for each column whether it is one, or None to find out.

    Without it, values are taken as they stand.
    """
    count = int(np.count_nonzero(normal))
    present, counting = _survey(values, normal)
    columns = np.flatnonzero(present >= max(min(_FEWEST_VALUES, count // 2), 4))
    table = np.zeros((GAP + 1, len(columns)))
    table[BELOW] = table[ABOVE] = np.inf
    table[NEEDED], table[GAP] = present[columns] >= 0.99 * count, gap
    signals = Signals(columns, table)
    if not len(columns):
        return signals
    if counters is not None:
        for column, told in enumerate(counters[: len(counting)]):
            counting[column] = counting[column] if told is None else told
        table[COUNTER] = counting[columns]

    def settled() -> Floats:
        return only_rows(follow(signals, new_memory(signals), values, clock, normal)[0], normal)

    rows, share = settled(), _DRIFTING if gap < SLOW_GAP else _DRIFTING_SLOWLY
    if (
        counters is not None
        and (drifting := _drifting(rows, spread_out(count, _SAMPLE), share)).any()
    ):
        table[DRIFT_RATE] = min(1 / (_BASELINE_SPAN * count), 0.25) * drifting
        rows = settled()
    table[:FIGURES] = fit_limits(rows, depth)
    return signals


def new_memory(signals: Signals) -> Floats:
    return np.full((_BASELINE + 1, len(signals.columns)), np.nan)


@kernel
def follow(
    signals: Signals, memory: Floats, values: Floats, clock: Floats, normal: Flags
) -> tuple[Floats, Floats]:
    """Each row's deviations, NaN where absent, and the levels that they are measured from.

    Rows that `normal` marks False leave the baselines alone; it may be shorter than `values`.
    """
    columns, table = signals
    deviations = np.empty((len(values), len(columns)))
    levels = np.empty((len(values), len(columns)))
    for row in range(len(values)):
        for field in range(len(columns)):
            value = values[row, columns[field]]
            value = max(-_HUGE, min(value, _HUGE)) if value == value else np.nan
            value = 0.0 if abs(value) < 1 / _HUGE else value
            if table[COUNTER, field] and value == value:
                increase = value - memory[_LAST_VALUE, field]
                steps = (clock[row] - memory[_LAST_TIME, field]) / table[GAP, field]
                memory[_LAST_VALUE, field], memory[_LAST_TIME, field] = value, clock[row]
                # A counter that missed samples rose for longer. One that falls was reset.
                value = increase / steps if 1.5 < steps < np.inf else increase
                value = value if value >= 0 else np.nan
            level = table[CENTRE, field]
            if table[DRIFT_RATE, field] and value == value:
                if np.isnan(memory[_BASELINE, field]):
                    memory[_BASELINE, field] = value
                level += memory[_BASELINE, field]
                if row >= len(normal) or normal[row]:
                    pull = max(-table[BELOW, field], min(value - level, table[ABOVE, field]))
                    pull += table[CENTRE, field]
                    memory[_BASELINE, field] += table[DRIFT_RATE, field] * pull
            deviations[row, field], levels[row, field] = value - level, level
    return deviations, levels


@kernel
def _survey(values: Floats, normal: Flags) -> tuple[Ints, Flags]:
    """For each column: its normal rows with a value, and whether it is a counter.

    A counter rises again and again, and falls only when it starts over.
    """
    present, counting = np.empty(values.shape[1], np.int64), np.empty(values.shape[1], np.bool_)
    for column in range(values.shape[1]):
        last, count, rises, resets, dips = np.nan, 0, 0, 0, 0
        for row in range(len(values)):
            value = values[row, column]
            count += normal[row] & (value == value)
            rises += value > last
            resets += value < last
            dips += (value < 0) | ((last / 2 < value) & (value < last))
            last = value if value == value else last
        present[column] = count
        few_resets = resets <= len(values) // 256 + 1 and 2 * _FEWEST_RISES * resets < rises
        counting[column] = rises >= _FEWEST_RISES and few_resets and not dips
    return present, counting


@kernel
def _drifting(rows: Floats, sample: Ints, share: float) -> Flags:
    """Fields whose level differs between the quarters of the window, as noise and cycles do not."""
    drifting, quarters = np.empty(rows.shape[1], np.bool_), np.empty((2, 4))
    for field in range(rows.shape[1]):
        origin, squares = np.nan, 0.0
        for quarter in range(4):
            count, total = 0, 0.0
            for row in sample[quarter * len(sample) // 4 : (quarter + 1) * len(sample) // 4]:
                if np.isnan(origin):
                    origin = rows[row, field]
                gap = rows[row, field] - origin
                if gap == gap:
                    count, total, squares = count + 1, total + gap, squares + gap * gap
            quarters[0, quarter], quarters[1, quarter] = count, total
        counted = mean = between = 0.0
        fewest = np.inf
        for quarter in range(4):
            counted, mean = counted + quarters[0, quarter], mean + quarters[1, quarter]
            fewest = min(fewest, quarters[0, quarter])
        mean /= counted
        for quarter in range(4):
            between += (quarters[1, quarter] / quarters[0, quarter] - mean) ** 2 / 4
        # The means of few values differ by chance.
        drifting[field] = between > (share**2 + 3 / fewest) * (squares / counted - mean**2)
    return drifting
