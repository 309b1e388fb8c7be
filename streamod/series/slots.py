"""Keys to slots."""

from itertools import repeat

import numpy as np

from streamod.arrays import Indices, Ints, Texts
from streamod.storage.pools import Pools
from streamod.storage.slots import NONE, Slots

# An empty value is an absent one, so no real key is this.
_NO_KEY = ""


class Keys(Slots):
    """A slot for each key. Records without a key share one."""

    def __init__(self, pools: Pools) -> None:
        super().__init__(pools)
        self._names = pools.texts("keys")

    def __len__(self) -> int:
        return len(self._names.ids)

    def find(self, keys: Texts | None, count: int) -> Indices:
        """The slots of so many records. A new key gets one."""
        if keys is None:
            slots = np.full(count, self._names.id_of(_NO_KEY), np.int32)
        else:
            listed = keys.tolist()
            slots = np.fromiter(map(self._names.ids.get, listed, repeat(NONE)), np.int32, count)
            for row in np.flatnonzero(slots == NONE).tolist():
                slots[row] = self._names.id_of(listed[row] or _NO_KEY)
        self._extend_to(len(self))
        return slots

    def slot_of(self, key: str | None) -> int | None:
        return self._names.ids.get(key or _NO_KEY)

    def key_of(self, slot: int) -> str | None:
        return self._names.texts[slot] or None

    def size(self) -> int:
        return super().size() + self._names.size

    def release_labels(self, labels: Ints) -> None:
        """Release each key's pairs with these labels."""
        for child in self._children:
            if child.labelled and len(labels):
                own = child.index.rows["label"][: len(child)]
                child.release(np.flatnonzero(np.isin(own, labels)))

    def _renumber(self, places: Indices) -> None:
        names = self._names
        for slot in range(np.count_nonzero(places != NONE), len(places)):
            if (place := int(places[slot])) != NONE:
                names.put(place, names.texts[slot])
            names.put(slot, None)
