"""All of one stream's tables and names, with what has changed in them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamod.arrays import Bytes
from streamod.storage.names import Names
from streamod.storage.tables import WHOLE, Arena, Masks, Table, pack, unpack


class Changes:
    """What was written since some moment. Checkpoints and undoing each keep their own."""

    def __init__(self) -> None:
        self.masks: dict[str, Masks] = {}
        self.ids: dict[str, set[int]] = {}

    def add(self, other: "Changes") -> None:
        for name, masks in other.masks.items():
            own = self.masks.get(name, masks[:0])[: len(masks)]
            self.masks[name] = masks.copy()
            self.masks[name][: len(own)] |= own
        for name, ids in other.ids.items():
            self.ids.setdefault(name, set()).update(ids)


class Pools:
    """Whoever asks for a pool by name gets the one that is there, or an empty one."""

    def __init__(self) -> None:
        self.tables: dict[str, Table] = {}
        self.names: dict[str, Names] = {}
        self._unsaved = Changes()
        # A copy of each table as of the last `undoing`. It is made on first use.
        self._copies: dict[str, Bytes] = {}
        self._uncopied = Changes()

    def table(self, name: str, dtype: np.dtype[Any], length: int = 0) -> Table:
        table = self.tables.setdefault(name, Table(dtype))
        table.extend_to(length)
        return table

    def arena(self, name: str) -> Arena:
        arena = self.tables.setdefault(name, Arena())
        assert isinstance(arena, Arena)
        return arena

    def texts(self, name: str) -> Names:
        return self.names.setdefault(name, Names())

    def unsaved(self) -> Changes:
        """What has changed since the last call."""
        self.collect()
        unsaved, self._unsaved = self._unsaved, Changes()
        return unsaved

    def copy(self) -> "Pools":
        other = Pools()
        for name, table in self.tables.items():
            own = other.tables[name] = Arena() if type(table) is Arena else Table(table.rows.dtype)
            own.extend_to(table.length)
            own.bytes[: table.length] = table.bytes[: table.length]
        for name, names in self.names.items():
            for id, text in enumerate(names.texts):
                other.texts(name).put(id, text)
        return other

    @contextmanager
    def undoing(self) -> Iterator[None]:
        """Whatever is written within the block is put back after it."""
        self.collect()
        for name, table in self.tables.items():
            if name not in self._copies:
                self._copies[name] = table.bytes[:0].copy()
                self._uncopied.masks[name] = np.full(table.length, WHOLE)
            self._mirror(name, self._uncopied.masks[name], back=False)
        self._uncopied = Changes()
        lengths = {name: table.length for name, table in self.tables.items()}
        try:
            yield
        finally:
            for name, table in self.tables.items():
                self._mirror(name, table.take_changes(), back=True)
                table.length = lengths[name]
            for names in self.names.values():
                for id, text in names.take_changes().items():
                    names.put(id, text)
                    names.undone += 1
                names.take_changes()

    def _mirror(self, name: str, masks: Masks, back: bool) -> None:
        if np.count_nonzero(masks):
            live, copy = self.tables[name].bytes, self._copies[name]
            if len(copy) < len(live):
                copy.resize(live.shape, refcheck=False)
            source, target = (copy, live) if back else (live, copy)
            unpack(target, masks, pack(source, masks))

    def collect(self) -> None:
        """Take the marks of change out of the rows, and remember them."""
        changes = Changes()
        changes.masks = {name: table.take_changes() for name, table in self.tables.items()}
        changes.ids = {name: set(names.take_changes()) for name, names in self.names.items()}
        self._unsaved.add(changes)
        if self._copies:
            changes.ids = {}
            self._uncopied.add(changes)
