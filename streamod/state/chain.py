"""Cuts a pipeline's state into a chain of segments, so that a checkpoint writes only what changed.

Each segment also repeats a few stripes of the rows that have not changed. Once every stripe has had
its turn, the segments from before that round are no longer needed. So no checkpoint copies it all.
"""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Ints
from streamod.pipeline import PipelineState
from streamod.settings import Settings
from streamod.state.changes import SAVED
from streamod.state.position import Position
from streamod.state.reader import save_reader
from streamod.state.saved import mapped
from streamod.state.schema import save_schema
from streamod.state.segment import (
    SavedEvent,
    SavedIncident,
    SavedPauses,
    SavedPosition,
    SavedRecords,
    SavedTable,
    SavedWithheld,
    Segment,
    layout_of,
    runs_of,
)
from streamod.state.withheld import Withheld
from streamod.storage.pools import Changes, Pools
from streamod.storage.tables import WHOLE, pack, packed_size, take_zeros

_STRIPES = 256
# The stripes take about as many bytes as the changes, within these limits.
_LEAST_REPEATED, _MOST_REPEATED = 2**18, 2**23


class Place(NamedTuple):
    """Where a chain stands after a segment."""

    number: int = 0
    oldest: int = 1
    # The segment in which this round of stripes began, and the next stripe.
    round_began: int = 1
    stripe: int = 0


class Chain:
    def __init__(self, number: int = 0, oldest: int = 1) -> None:
        """To go on from a saved segment, give its `number` and `oldest`."""
        self._stored = self._drafted = Place(number, oldest, number + 1)
        self._unstored = Changes()

    def draft(
        self,
        state: PipelineState,
        settings: Settings,
        position: Position,
        withheld: Withheld | None = None,
    ) -> Segment:
        """The next segment, which shares nothing with the state. Drafting again replaces it."""
        pools, (number, oldest, began, first) = state.engine.pools, self._stored
        self._unstored.add(pools.unsaved())
        tables = pools.tables
        changed = sum(packed_size(tables[n].bytes, own) for n, own in self._unstored.masks.items())
        total = sum(table.length * table.rows.itemsize for table in tables.values()) + 1
        count = -(-_STRIPES * min(max(changed, _LEAST_REPEATED), _MOST_REPEATED) // total)
        if count >= _STRIPES:
            began, first = number + 1, 0
        if first + count < _STRIPES:
            self._drafted = Place(number + 1, oldest, began, first + count)
        else:
            self._drafted = Place(number + 1, began, number + 2, 0)
        stripes = range(first, min(first + count, _STRIPES))
        return _segment(state, settings, position, withheld, self._drafted, self._unstored, stripes)

    def cut_off(self) -> None:
        """The state has begun again, so no stored segment is of use."""
        number = self._stored.number
        self._stored = Place(number, number + 1, number + 1)

    def confirm(self) -> None:
        """The last draft is safely stored."""
        self._stored, self._unstored = self._drafted, Changes()


def whole(state: PipelineState, settings: Settings, position: Position) -> Segment:
    """A segment that stands alone."""
    state.engine.pools.collect()
    return _segment(state, settings, position, None, Place(1), Changes(), range(_STRIPES))


def _segment(
    state: PipelineState,
    settings: Settings,
    position: Position,
    withheld: Withheld | None,
    place: Place,
    changes: Changes,
    stripes: range,
) -> Segment:
    engine = state.engine
    return Segment(
        number=place.number,
        oldest=place.oldest,
        settings={name: getattr(settings, name) for name in SAVED},
        position=mapped(position, SavedPosition),
        reader=save_reader(state.reader),
        schema=save_schema(engine.schema),
        seq=engine.seq,
        begun=engine.begun,
        opening=mapped(engine.opening, list[SavedRecords]),
        unchecked=engine.unchecked,
        scores=engine.scores.copy(),
        recent=list(engine.recent),
        incidents=mapped(engine.incidents, list[SavedIncident]),
        pauses=mapped(engine.pauses, SavedPauses),
        silence=mapped(engine.silence, SavedEvent) if engine.silence else None,
        withheld=mapped(withheld or Withheld(), SavedWithheld),
        tables=_tables(engine.pools, changes, stripes),
        names=_names(engine.pools, changes, stripes),
    )


def _tables(pools: Pools, changes: Changes, stripes: range) -> dict[str, SavedTable]:
    saved = {}
    for name, table in pools.tables.items():
        masks = changes.masks.get(name, np.zeros(table.length, np.uint64)).copy()
        masks[_in_stripes(table.length, stripes)] = WHOLE
        rows, layout = np.flatnonzero(masks), layout_of(table.rows.dtype)
        # Most of a young series is zeros.
        take_zeros(table.bytes.view(np.uint64), masks, zeros := np.zeros_like(masks))
        listed = rows.astype(np.int32), zeros[rows], masks[rows]
        parts = [pack(table.bytes[own], masks[own]) for own in runs_of(table.length)]
        saved[name] = SavedTable(layout, table.length, *listed, parts)
    return saved


def _names(pools: Pools, changes: Changes, stripes: range) -> dict[str, dict[int, str | None]]:
    saved = {}
    for name, names in pools.names.items():
        texts, repeated = names.texts, _in_stripes(len(names.texts), stripes).tolist()
        saved[name] = {id: texts[id] for id in repeated if texts[id] is not None}
        saved[name] |= {id: texts[id] for id in sorted(changes.ids.get(name, ()))}
    return saved


def _in_stripes(length: int, stripes: range) -> Ints:
    ids: Ints = (np.arange(0, length, _STRIPES)[:, None] + np.array(stripes)).ravel()
    return ids[ids < length]
