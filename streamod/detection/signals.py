"""Each field as a deviation from its level: counters become increases and drift is taken out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints
from streamod.compiled import kernel
from streamod.detection.limits import ABOVE, BELOW, CENTRE, FIGURES, fit_limits
from streamod.detection.scaling import spread_out
from streamod.detection.window import SLOW_GAP

# Rows of a table of fields, after those of their limits. NEEDED marks a field that nearly every
# row has, and GAP is the usual seconds between rows.
COUNTER, DRIFT_RATE, NEEDED, GAP = range(FIGURES, FIGURES + 4)
# Rows of the memory that runs on from record to record.
_LAST_VALUE, _LAST_TIME, _BASELINE = range(3)

# Larger values are read as this, so that their squares stay finite.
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
        rows = follow(signals, new_memory(signals), values, clock, normal)[0]
        return np.ascontiguousarray(rows.compress(normal, axis=0).T)

    series = settled()
    if counters is not None and (drifting := _drifting(series, gap)).any():
        table[DRIFT_RATE] = min(1 / (_BASELINE_SPAN * count), 0.25) * drifting
        series = settled()
    table[:FIGURES] = fit_limits(series, depth)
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


def _drifting(series: Floats, gap: float) -> Flags:
    """Fields whose level differs between the quarters of the window, as noise and cycles do not."""
    size = min(series.shape[1], _SAMPLE) // 4
    quarters = series[:, spread_out(series.shape[1], 4 * size)].reshape(len(series), 4, size)
    known = ~np.isnan(quarters)
    counts = known.sum(axis=2)
    with np.errstate(all="ignore"):
        means = quarters.sum(axis=2, where=known) / counts
        squares = np.square(quarters - means.mean(axis=1)[:, None, None])
        whole = squares.sum(axis=(1, 2), where=known) / counts.sum(axis=1)
        # The means of few values differ by chance.
        least = (_DRIFTING if gap < SLOW_GAP else _DRIFTING_SLOWLY) ** 2 + 3 / counts.min(axis=1)
        return np.asarray(means.var(axis=1) > least * whole)
