"""Each field by itself: counters become increases, drift is taken out, and limits are set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints
from streamod.compiled import kernel
from streamod.detection.calibration import block_size, peak_rank, threshold
from streamod.detection.scaling import WOBBLE, spread_out

# Rows of the table of settled figures. A deviation is a value less its baseline and centre.
COUNTER, DRIFT_RATE, CENTRE, BELOW, ABOVE, UNIT, FARTHEST, NEEDED, GAP = range(9)
# Rows of the memory that runs on from record to record.
_LAST_VALUE, _LAST_TIME, _BASELINE = range(3)

# Larger values are read as this, so that their squares stay finite.
_HUGE = 1e150
# The strength of any other value in a field that has only ever been zero, and so has no unit.
_FROM_ZERO = 4.0
# A limit lies at least this many units out: with the least unit, a change of 2%.
_LEAST_LIMIT = 4.0
# A baseline follows this part of the window, and is used if it leaves this little of the spread.
_BASELINE_SPAN, _DRIFTING = 1 / 16, 0.6
_FEWEST_VALUES = 32
_SAMPLE = 1024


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
    count = int(normal.sum())
    present = (np.isfinite(values) & normal[:, None]).sum(axis=0)
    columns = np.flatnonzero(present >= max(min(_FEWEST_VALUES, count // 2), 4))
    table = np.zeros((GAP + 1, len(columns)))
    table[BELOW] = table[ABOVE] = np.inf
    table[GAP] = gap
    signals = Signals(columns, table)
    if not len(columns):
        return signals
    if counters is not None:
        found = _counting(values, columns)
        told = [counters[column] if column < len(counters) else None for column in columns]
        table[COUNTER] = [
            one if said is None else said for one, said in zip(found, told, strict=True)
        ]

    def settled() -> Floats:
        rows = follow(signals, new_memory(signals), values, clock, normal)[0]
        return np.ascontiguousarray(rows[normal].T)

    series = settled()
    if counters is not None:
        table[DRIFT_RATE] = min(1 / (_BASELINE_SPAN * count), 0.25)
        steadied = settled()
        drifting = _spread(steadied) < _DRIFTING * _spread(series)
        table[DRIFT_RATE] *= drifting
        series[drifting] = steadied[drifting]
    _set_limits(table, series, depth + np.log(len(columns)))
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
    levels = np.empty_like(deviations)
    for row in range(len(values)):
        for field in range(len(columns)):
            value = values[row, columns[field]]
            value = max(-_HUGE, min(value, _HUGE)) if value == value else np.nan
            if table[COUNTER, field] and value == value:
                increase = value - memory[_LAST_VALUE, field]
                steps = (clock[row] - memory[_LAST_TIME, field]) / table[GAP, field]
                memory[_LAST_VALUE, field], memory[_LAST_TIME, field] = value, clock[row]
                # A counter that falls was reset. One that missed samples rose for longer.
                value = (
                    increase / (steps if 1.5 < steps < np.inf else 1) if increase >= 0 else np.nan
                )
            level = table[CENTRE, field]
            if table[DRIFT_RATE, field] and value == value:
                if np.isnan(memory[_BASELINE, field]):
                    memory[_BASELINE, field] = value
                level += memory[_BASELINE, field]
                if row >= len(normal) or normal[row]:
                    pull = max(-table[BELOW, field], min(value - level, table[ABOVE, field]))
                    memory[_BASELINE, field] += table[DRIFT_RATE, field] * (
                        pull + table[CENTRE, field]
                    )
            deviations[row, field], levels[row, field] = value - level, level
    return deviations, levels


@kernel
def strength(table: Floats, field: int, deviation: float) -> float:
    """How far a field is out by itself: 1 at its limit."""
    if not abs(deviation) > 0:
        return 0.0
    limit = table[ABOVE if deviation > 0 else BELOW, field]
    return float(min(abs(deviation) / limit, _HUGE)) if limit else _FROM_ZERO


@kernel
def _counting(values: Floats, columns: Ints) -> Flags:
    """Columns that rise again and again, and fall only when they start over."""
    counting = np.empty(len(columns), np.bool_)
    for field in range(len(columns)):
        last, rises, resets = np.nan, 0, 0
        for row in range(len(values)):
            value = values[row, columns[field]]
            rises += value > last
            resets += value < last
            if value < 0 or last / 2 < value < last or resets > len(values) // 256 + 1:
                rises = 0
                break
            last = value if value == value else last
        counting[field] = rises >= 8 * (resets + 1)
    return counting


def _spread(series: Floats) -> Floats:
    sample = series[:, spread_out(series.shape[1], _SAMPLE // 4)]
    known = ~np.isnan(sample)
    counts = np.maximum(known.sum(axis=1), 1)
    means = sample.sum(axis=1, where=known) / counts
    return np.asarray(np.abs(sample - means[:, None]).sum(axis=1, where=known) / counts)


def _set_limits(table: Floats, series: Floats, depth: float) -> None:
    """`series` is [field, row], of the normal rows."""
    fields, rows = np.arange(len(series)), series.shape[1]
    known = ~np.isnan(series)
    counts = known.sum(axis=1)
    ordered = np.sort(series if 2 * counts.min() < rows else series[:, spread_out(rows, _SAMPLE)])
    shares = np.array([[0.1], [0.5], [0.9]])
    places = (shares * (~np.isnan(ordered)).sum(axis=1)).astype(int)
    low, centre, high = np.nan_to_num(ordered[fields, places])

    series = series - centre[:, None]
    starts = np.arange(0, rows, block_size(rows))
    # [below or above, field, block], farthest first.
    peaks = np.fmax([-np.fmin.reduceat(series, starts, 1), np.fmax.reduceat(series, starts, 1)], 0)
    peaks = np.sort(peaks)[:, :, ::-1]
    rank = peak_rank(np.minimum(len(starts), counts))
    bulk = np.array([centre - low, high - centre])
    limits = threshold(bulk, peaks[:, fields, rank - 1], counts, rank, depth)

    # The single farthest peak may be a fault that nothing has judged yet.
    below, above = peaks[:, :, 1]
    spread = np.abs(series.clip(-below[:, None], above[:, None])).sum(axis=1, where=known)
    unit = np.maximum(spread / np.maximum(counts, 1), WOBBLE * np.abs(centre))
    table[CENTRE], table[UNIT], table[FARTHEST] = centre, unit, np.maximum(below, above)
    table[BELOW], table[ABOVE] = np.maximum(limits, _LEAST_LIMIT * unit)
    table[NEEDED] = counts >= 0.99 * rows
