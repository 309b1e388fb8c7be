"""A key's latest records with their scores, to show an outlier among its neighbours."""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints
from streamod.report.recent import RecentRecords
from streamod.score import score_values
from streamod.settings.detection import DEFAULT_WINDOW, Detection

# The default method has no one step of pruning, so a low score stands for it.
ORDINARY = 0.25


class WindowView(NamedTuple):
    key: str | None
    names: list[str]
    seqs: Ints
    values: Floats
    scores: Floats
    pruned: Flags


def view_of(
    recent: RecentRecords, key: str | None, until: float, names: list[str], settings: Detection
) -> WindowView | None:
    """The window that ends at that seq. None if the key has too few records with numbers."""
    span, parts = settings.window_span, []
    left = (span and span.records) or DEFAULT_WINDOW
    for whole in recent.backwards(until) if names else ():
        block = whole.of(hash(key))
        columns = (block.field(name, block.rows.numbers) for name in names)
        table = np.column_stack([block.rows.seqs, block.scores, *columns])
        parts.append(table[~np.isnan(table[:, 2:]).all(axis=1)][-left:])
        if (left := left - len(parts[-1])) <= 0:
            break
    if sum(map(len, parts)) <= settings.neighbor_count:
        return None
    table = np.concatenate(parts[::-1])
    scores, values = np.nan_to_num(table[:, 1]), np.ascontiguousarray(table[:, 2:])
    return WindowView(key, list(names), table[:, 0].astype(int), values, scores, scores < ORDINARY)


def as_pruned(view: WindowView, settings: Detection) -> WindowView:
    """With the records that a named method's pruning would pass over."""
    if settings.method == "auto":
        return view
    factors = score_values(view.values[:, ~np.isnan(view.values).all(axis=0)], settings).factors
    if np.isnan(factors).all():
        return view
    return view._replace(pruned=np.isnan(factors) & ~(view.scores > 1))


def telling_columns(view: WindowView) -> list[int]:
    """The two fields in which the strangest records stand out most, or the only one."""
    present = np.flatnonzero(~np.isnan(view.values).all(axis=0))
    values = view.values[:, present]
    strangest = view.scores >= min(np.sort(view.scores)[-5:][0], np.nextafter(1, 2))
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(values - np.nanmedian(values, axis=0)))
        standing = np.nan_to_num(gaps / gaps.mean(axis=0))
    weights = np.log1p(view.scores[strangest])
    order = np.argsort(-(weights @ np.log1p(standing[strangest])), kind="stable")
    return [int(column) for column in present[order[:2]]]
