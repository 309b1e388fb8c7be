"""Scores single records ahead of an engine that will get them in a batch.

A batch's overhead would be most of the time. So the detectors judge one record of each shape on a
copy of the state, their kernel calls are noted, and later records of that shape repeat just those.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats
from streamod.compiled import specialized
from streamod.detectors.findings import Findings
from streamod.detectors.named import NamedMethod
from streamod.engine import OPENING, Engine
from streamod.model import Model
from streamod.parsing.records import Records
from streamod.series.keys import keys_of
from streamod.storage.slots import NONE
from streamod.storage.tables import Structs

# The records that one is good for, and the keys whose state is small enough to copy.
_LONGEST_RUN, _MOST_KEYS = 8192, 64
# Until a key has had a field or a value so often, the calls for it may change.
_SETTLED = 16


class Plan(NamedTuple):
    """Scores a record of one shape: the same fields, and the same key, categories and message."""

    # The record's numbers, as `Follower.numbers` orders them, and its time. Fill them in first.
    values: Floats
    times: Floats
    # None if the engine has to do it, and the follower is then of no more use.
    score: Callable[[], float | None]


class Follower:
    def __init__(self, engine: Engine) -> None:
        """Check `can_follow` first. The engine must get no record while this is in use."""
        self._engine, schema = engine, engine.state.schema
        self.numbers = list(schema.number_names)
        self._named = engine.model.detector(NamedMethod)
        # The fields whose values are a part of a record's shape.
        kinds = ("key",) if self._named else ("key", "category", "message")
        self.shaping = [name for name, kind in schema.kinds.items() if kind in kinds]
        self._categories = list(schema.kinds.values()).count("category")
        self.room = _LONGEST_RUN
        self.usual_step = float(engine.model.clocks.of_stream.rows["step"][0])
        # A named method learns nothing between rescorings, so it needs no copy.
        pools = engine.state.pools if self._named else engine.state.pools.copy()
        self._pools, self._model = pools, Model(engine.settings, pools)
        self._first_moments: dict[int, Structs] = {}
        self._saved: list[tuple[memoryview, bytearray]] = []

    @staticmethod
    def can_follow(engine: Engine) -> bool:
        settings = engine.settings
        ruled = settings.directions or settings.min_changes or settings.always
        timed = not np.isnan(engine.model.clocks.stamp)
        by_clock = any(
            span and span.seconds for span in (settings.window_span, settings.slide_span)
        )
        if settings.method != "auto" and timed and by_clock:
            # No count of records says when the next rescoring is due.
            return False
        most_keys = _MOST_KEYS if settings.method == "auto" else 1
        return engine.state.begun and not ruled and len(engine.model.keys) <= most_keys

    @property
    def learns(self) -> bool:
        """Scoring a record also learns it."""
        return not self._named

    def plan(self, record: Records) -> Plan | None:
        """None if the record has something new, or lacks something."""
        state, settings = self._engine.state, self._engine.settings
        if not record.columns.keys() <= state.schema.kinds.keys():
            return None
        wordy = (record.columns[name] for name in state.schema.word_leads if name in record.columns)
        if not all(np.isnan(column.numbers[0]) for column in wordy):
            # A few more such records would turn a field of words into a number.
            return None
        schema, self._saved = copy.copy(state.schema), []
        calls: list[Callable[[], object]] = []

        def note(kernel: Callable[..., object], *arguments: object) -> int:
            calls.append(partial(specialized(kernel, *arguments), *arguments))
            return 1

        rows = schema.arrange(record, slice(None), state.seq + 1, settings, [])
        lengths = self._lengths()
        with self._pools.undoing():
            batch, out = self._model.prepare(rows, keys_of(record, settings), schema)
            labelled = (batch.events[0] != NONE) & self.learns
            counts = np.r_[batch.numbers.counts[0], batch.event_counts[0][labelled]]
            slot, times = int(batch.moments["slot"][0]), np.array(rows.times)
            if counts.min(initial=_SETTLED) < _SETTLED or batch.moments["count"][0] <= OPENING:
                return None
            if batch.marks.filled.sum() < self._categories:
                # Whether a field has gone missing is not among the calls that are repeated.
                return None
            values = batch.numbers.values
            if self._named:
                scorer, self.room = self._named.scorer(batch, slot)
                return Plan(values[0], times, partial(scorer, values)) if scorer else None
            # The counts of pairs stay as they were copied, so the key's own must seem to as well.
            batch.moments[:] = self._first_moments.setdefault(slot, batch.moments.copy())
            self._model.clocks.fill(batch.moments["slot"].copy(), times, 0, batch.moments, note)
            self._model.judge(batch._replace(call=note), out)
            if self._lengths() != lengths:
                # The calls would use rows that are about to be undone.
                return None
        return Plan(values[0], times, partial(_score, calls, out))

    def _lengths(self) -> list[int]:
        return [table.length for table in self._pools.tables.values()]

    def save(self) -> None:
        if not self._saved:
            tables = (table for table in self._pools.tables.values() if table.length)
            views = (table.bytes[: table.length].reshape(-1).data for table in tables)
            self._saved = [(view, bytearray(view)) for view in views]
        for live, kept in self._saved:
            kept[:] = live

    def restore(self) -> None:
        """To the state at the last `save`. No plan may have been made since."""
        for live, kept in self._saved:
            live[:] = kept


def _score(calls: list[Callable[[], object]], out: Findings) -> float | None:
    out.ranks[0] = out.filled[0] = 0
    for call in calls:
        if (stop := call()) == 0 and type(stop) is int:
            return None
    return float(out.scores()[0] if out.filled[0] else out.ranks[0])
