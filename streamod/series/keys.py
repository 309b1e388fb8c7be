"""Each record's key."""

import numpy as np

from streamod.arrays import Texts, or_absent, present
from streamod.parsing.limits import MAX_KEY, abridged
from streamod.parsing.records import SERIES, Records, as_texts
from streamod.settings.detection import Detection


def keys_of(records: Records, settings: Detection) -> Texts | None:
    """Each record's key, or None if none has one. Without --key, a series' labels are its key."""
    keys = _texts(records, settings.key or SERIES)
    if len(settings.key_fields) > 1:
        # A field's own name may hold a comma. That field comes first.
        joined = _joined([_texts(records, name) for name in settings.key_fields], len(records))
        keys = (
            joined if keys is None else np.where(present(keys), keys, or_absent(joined, len(keys)))
        )
    if keys is not None and records.sizes.max(initial=0) > MAX_KEY:
        # Saved state holds long keys without their ends, and they must still be found.
        short = [key and abridged(key, MAX_KEY, keeps_end=False) for key in keys.tolist()]
        return np.array(short, object)
    return keys


def _texts(records: Records, name: str) -> Texts | None:
    return as_texts(records.columns[name]) if name in records.columns else None


def _joined(parts: list[Texts | None], count: int) -> Texts | None:
    """A part that a record lacks is empty. A record that lacks them all has no key."""
    if all(part is None for part in parts):
        return None
    lists = [or_absent(part, count).tolist() for part in parts]
    try:
        return np.fromiter(map("/".join, zip(*lists, strict=True)), object, count)
    except TypeError:
        rows = zip(*lists, strict=True)
        keys = ("/".join([part or "" for part in row]) if any(row) else None for row in rows)
        return np.fromiter(keys, object, count)
