"""Numbers for the things that are followed, each of which has a row in some tables."""

from typing import Any

import numpy as np

from streamod.arrays import Indices, Ints
from streamod.compiled import borrowing, inlined
from streamod.storage.pools import Pools
from streamod.storage.tables import WHOLE, Arena, Structs, Table, row_type

NONE = -1
# `next` is the owner's next pair plus one, so that zero ends a list.
_PAIR = row_type(owner="i4", label="i4", next="i4", live="?", count="i8")
_OWNER = row_type(first="i4")
# Rows are moved this many at a time, since NumPy copies them on the way.
_MOVED = 1024


class Slots:
    """A slot's rows are zeros when it is given out. Releasing it releases all that it owns.

    The last slots then move into the gaps, so that memory is given back. So keep no slot's number
    from one batch to the next.
    """

    def __init__(self, pools: Pools) -> None:
        self.pools = pools
        self._tables: list[Table] = []
        self._optional: list[Table] = []
        self._arenas: list[tuple[Table, Arena]] = []
        self._children: list[Pairs] = []

    def __len__(self) -> int:
        raise NotImplementedError

    def table(self, name: str, dtype: np.dtype[Any]) -> Table:
        """A table with a row for each slot."""
        self._tables.append(self.pools.table(name, dtype))
        return self._tables[-1]

    def optional_table(self, name: str, dtype: np.dtype[Any]) -> Table:
        """One that has no rows, and so costs nothing, until `use` is called for it."""
        self._optional.append(self.pools.table(name, dtype))
        return self._optional[-1]

    def use(self, *tables: Table) -> None:
        for table in tables:
            table.extend_to(len(self))

    def arena(self, name: str, owners: Table) -> Arena:
        """Room for a block for each row of one of these tables."""
        self._arenas.append((owners, self.pools.arena(name)))
        return self._arenas[-1][1]

    def pairs(self, name: str, labelled: bool = True) -> "Pairs":
        """Unless they are `labelled`, the pairs' labels are plain numbers and name nothing."""
        self._children.append(Pairs(self, name, labelled))
        return self._children[-1]

    def size(self) -> int:
        """The bytes in use."""
        tables = [*self._tables, *self._optional, *(arena for _, arena in self._arenas)]
        own = sum(table.length * table.rows.itemsize for table in tables)
        return own + sum(child.size() for child in self._children)

    def release(self, ids: Ints) -> None:
        if not len(ids):
            return
        places, kept = np.arange(len(self), dtype=np.int32), len(self) - len(ids)
        places[ids] = NONE
        gaps = np.flatnonzero(places[:kept] == NONE)
        moving = kept + np.flatnonzero(places[kept:] != NONE)
        places[moving] = gaps
        for child in self._children:
            child._follow_owners(places)
        self._renumber(places)
        for table in self._in_use():
            for at in range(0, len(gaps), _MOVED):
                table.bytes[gaps[at : at + _MOVED]] = table.bytes[moving[at : at + _MOVED]]
            table.rows["changed"][gaps], table.length = WHOLE, kept
        self.compact()

    def compact(self) -> None:
        for owners, arena in self._arenas:
            arena.compact(owners.rows)

    def _renumber(self, places: Indices) -> None:
        """Each slot is about to move to its place, or to be released if that is NONE."""
        raise NotImplementedError

    def _in_use(self) -> list[Table]:
        return self._tables + [table for table in self._optional if table.length]

    def _extend_to(self, length: int) -> None:
        for table in self._in_use():
            table.extend_to(length)


class Pairs(Slots):
    """A slot for each owner and label that have been seen together, such as a key and a field."""

    def __init__(self, owners: Slots, name: str, labelled: bool) -> None:
        super().__init__(owners.pools)
        self.labelled = labelled
        self.index = self.table(name, _PAIR)
        self.heads = owners.table(f"{name}.heads", _OWNER)
        # Open addressing. An entry is checked against its row, so an undone one does no harm.
        self._hashed, self._entries = np.zeros(0, np.int32), 0

    def __len__(self) -> int:
        return self.index.length

    def find(self, owners: Indices, labels: Indices) -> tuple[Indices, Ints]:
        """For each [record, column]: its pair, and how often that has been seen by now.

        There is an owner for each record or for each label. Where either is NONE, so is the pair.
        """
        ids, counts = np.empty(labels.shape, np.int32), np.empty(labels.shape, np.int64)
        if labels.size:
            length = len(self)
            self.index.reserve(length + labels.size)
            if 2 * (self._entries + labels.size) > len(self._hashed):
                self._entries = length
                self._hashed = np.zeros(4 << (length + labels.size).bit_length(), np.int32)
                _hash_all(self.index.rows, length, self._hashed)
            state = self.index.rows, length, self.heads.rows, self._hashed
            if added := _find(*state, owners.reshape(len(labels), -1), labels, ids, counts):
                self._entries += added
                self._extend_to(length + added)
        return ids, counts

    def of(self, owner: int) -> list[int]:
        """An owner's pairs, oldest first."""
        ids, next = [], int(self.heads.rows["first"][owner])
        while next:
            ids.append(next - 1)
            next = int(self.index.rows["next"][next - 1])
        return ids[::-1]

    def _follow_owners(self, places: Indices) -> None:
        self.release(np.flatnonzero(places[self.index.rows["owner"][: len(self)]] == NONE))
        rows = self.index.rows[: len(self)]
        owners = places[rows["owner"]]
        rows["changed"][owners != rows["owner"]] = WHOLE
        rows["owner"], self._hashed = owners, np.zeros(0, np.int32)

    def _renumber(self, places: Indices) -> None:
        _relink(self.index.rows, self.heads.rows, places)
        self._hashed = np.zeros(0, np.int32)


@inlined
def _place(rows: Structs, length: int, hashed: Indices, owner: int, label: int) -> int:
    """Where a pair is listed, or the empty place where it belongs."""
    # A new key's number is the next in order, so one label's places are near each other too.
    code = (np.uint64(label) << np.uint64(32) | np.uint64(owner >> 3)) + np.uint64(1)
    code *= np.uint64(0x9E3779B97F4A7C15)
    mask = len(hashed) - 1
    place = (np.int64((code ^ code >> np.uint64(29)) >> np.uint64(24)) + (owner & 7)) & mask
    while hashed[place]:
        id = hashed[place] - 1
        if id < length and rows[id].owner == owner and rows[id].label == label:
            break
        place = (place + 1) & mask
    return int(place)


@borrowing
def _hash_all(rows: Structs, length: int, hashed: Indices) -> None:
    for id in range(length):
        hashed[_place(rows, id, hashed, rows[id].owner, rows[id].label)] = id + 1


@borrowing
def _find(
    rows: Structs,
    length: int,
    heads: Structs,
    hashed: Indices,
    owners: Indices,
    labels: Indices,
    ids: Indices,
    counts: Ints,
) -> int:
    """Returns how many pairs were added to the `length` that there were."""
    added = 0
    for record in range(len(labels)):
        for column in range(labels.shape[1]):
            owner, label = owners[record, min(column, owners.shape[1] - 1)], labels[record, column]
            if owner == NONE or label == NONE:
                ids[record, column], counts[record, column] = NONE, 0
                continue
            place = _place(rows, length + added, hashed, owner, label)
            if not hashed[place]:
                added += 1
                hashed[place] = length + added
                row, head = rows[hashed[place] - 1], heads[owner]
                row.owner, row.label, row.live, row.next = owner, label, True, head.first
                head.first, head.changed = hashed[place], WHOLE
            row = rows[hashed[place] - 1]
            row.count, row.changed = row.count + 1, WHOLE
            ids[record, column], counts[record, column] = hashed[place] - 1, row.count
    return added


@borrowing
def _relink(rows: Structs, heads: Structs, places: Indices) -> None:
    """Make each owner's list skip the pairs that go, and name the others by their new places."""
    for head in heads:
        next = _staying(rows, head.first, places)
        if head.first != (link := places[next - 1] + 1 if next else 0):
            head.first, head.changed = link, WHOLE
        while next:
            row = rows[next - 1]
            next = _staying(rows, row.next, places)
            if row.next != (link := places[next - 1] + 1 if next else 0):
                row.next, row.changed = link, WHOLE


@inlined
def _staying(rows: Structs, next: int, places: Indices) -> int:
    while next and places[next - 1] == NONE:
        next = rows[next - 1].next
    return next
