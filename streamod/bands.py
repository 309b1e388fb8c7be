"""Many series' latest values and normal bands, for publishing. Nothing here changes a result."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from streamod.alerting.explanation import safe_key
from streamod.arrays import Floats, Ints
from streamod.compiled import borrowing
from streamod.detectors import faults, series
from streamod.detectors.numbers import NumberFields
from streamod.engine import Engine
from streamod.facts import without_secrets
from streamod.outcome import SeriesFacts
from streamod.pipeline import Pipeline
from streamod.secrets import HIDDEN, hide, holds_secret
from streamod.series.clock import UNTIMED_STEP
from streamod.series.originals import unpack_labels
from streamod.settings import Settings
from streamod.storage.tables import Structs

# Past the cap, only so many series are chosen for their score. Each newcomer is a new series for
# whoever stores the metrics, so the other places go to series that stay the same.
STRANGEST = 20
# A key or a field is stale after so many seconds without a value, and so many of its usual steps.
_STALE_SECONDS, _STALE_STEPS = 300.0, 5
# The ranks by which series are chosen.
_IN_INCIDENT, _STRANGE, _OTHER = range(3)


class Band(NamedTuple):
    key: str | None
    labels: dict[str, str]
    facts: SeriesFacts


class Bands(NamedTuple):
    """A copy of some series' figures, which any thread may read. The first matter most."""

    settings: Settings
    # The series that there were to choose from.
    total: int
    ranks: Ints
    keys: list[str | None]
    fields: list[str]
    labels: list[bytes]
    # [series, figure], in the order of `SeriesFacts`. NaN is unknown.
    figures: Floats

    def shown(self, at: int) -> Band:
        """With secrets hidden, which costs far more than the copy did."""
        figures = [one if one == one else None for one in self.figures[at].tolist()]
        facts, labels = SeriesFacts(self.fields[at], *figures), unpack_labels(self.labels[at])
        if self.settings.secrets == "hide":
            facts = without_secrets(facts)
            labels = {name: _safe_label(name, value) for name, value in labels.items()}
        return Band(safe_key(self.keys[at], self.settings), labels, facts)


def bands(pipeline: Pipeline, most: int) -> Bands:
    """Series in an incident, then the strangest, then those that came first."""
    engine, model = pipeline.engine, pipeline.engine.model
    if not model.detector(NumberFields):
        return Bands(pipeline.settings, 0, np.empty(0, np.int64), [], [], [], np.empty((0, 5)))
    pairs = model.scope.fields.index.rows
    rows = engine.state.pools.table("series", series.SERIES).rows
    ids = np.flatnonzero(pairs["live"])
    ids = ids[(rows["count"][ids] > 0) & _is_fresh(engine)[pairs["owner"][ids]]]
    ids = ids[~_is_dropped(engine, ids)]
    names = {
        label: model.labels.parts(label, 0)[0]
        for label in np.flatnonzero(np.bincount(pairs["label"][ids])).tolist()
    }
    ranks = np.full(len(ids), _OTHER)
    if len(ids) > STRANGEST:
        ranks[np.argpartition(-rows["score"][ids], STRANGEST)[:STRANGEST]] = _STRANGE
    codes = pairs["owner"][ids].astype(np.int64) << 32 | pairs["label"][ids]
    ranks[np.isin(codes, list(islice(_in_incidents(engine, names), most)))] = _IN_INCIDENT
    order = np.argsort(ranks, kind="stable")[:most]
    chosen, figures = ids[order], np.full((len(order), 5), np.nan)
    _read(rows, chosen, figures)
    keys = list(map(model.keys.key_of, pairs["owner"][chosen].tolist()))
    fields = [names[label] for label in pairs["label"][chosen].tolist()]
    labels = [pipeline.labels.get(key or "", b"") for key in keys]
    return Bands(pipeline.settings, len(ids), ranks[order], keys, fields, labels, figures)


def _is_fresh(engine: Engine) -> np.ndarray:
    """For each key. One that has stopped must not be drawn as a flat line."""
    clocks = engine.model.clocks
    own = clocks.of_keys.rows
    age = clocks.stamp - (own["stamp"] - own["offset"])
    stale = own["timed"] & (age > np.maximum(_STALE_SECONDS, _STALE_STEPS * own["step"]))
    # After a pause a key's clock waits for a second record.
    fresh: np.ndarray = ~stale | (own["ahead"] > 0)
    return fresh


def _is_dropped(engine: Engine, ids: Ints) -> np.ndarray:
    """For each series: its key goes on without it, for far longer than it ever has."""
    model = engine.model
    # As `MissingFields` counts them, in the key's records.
    seen = engine.state.pools.tables["fields.seen"].rows
    clocks, owners = model.clocks.of_keys.rows, model.scope.fields.index.rows["owner"][ids]
    gaps = np.where(clocks["timed"], clocks["step"] / np.maximum(clocks["burst"], 1), UNTIMED_STEP)
    absent, longest_step = clocks["records"][owners] - seen["last"][ids], seen["longest"][ids] + 1
    overdue = absent > _STALE_STEPS * longest_step
    dropped: np.ndarray = overdue & (absent * gaps[owners] > _STALE_SECONDS)
    return dropped


def _in_incidents(engine: Engine, names: dict[int, str]) -> Iterator[int]:
    """Key and field in one number. Small incidents come first, so that a wide one hides none."""
    labels = {name: label for label, name in names.items()}
    incidents = sorted(engine.state.incidents, key=lambda one: (one.muted, len(one.members)))
    for member in chain.from_iterable(one.members for one in incidents):
        if member.subject in labels and (slot := engine.model.keys.slot_of(member.key)) is not None:
            yield slot << 32 | labels[member.subject]


@borrowing
def _read(rows: Structs, ids: Ints, figures: Floats) -> None:
    for at in range(len(ids)):
        own = rows[ids[at]]
        figures[at, 0] = own.last
        if own.count > faults.WARM_UP:
            figures[at, 1], figures[at, 4] = own.expected, own.score
            figures[at, 2], figures[at, 3] = series.band(own)


@lru_cache(maxsize=2**14)
def _safe_label(name: str, value: str) -> str:
    return HIDDEN if holds_secret(name, value) else hide(value, field=name)
