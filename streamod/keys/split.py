"""Records split by key."""

import hashlib

import numpy as np

from streamod.arrays import Texts
from streamod.features.rows import Rows
from streamod.parsing.limits import MAX_KEY
from streamod.parsing.records import Records, as_texts


def keys_of(records: Records, field: str | None) -> Texts | None:
    """Each record's key, or None if none has one."""
    column = records.columns.get(field) if field else None
    if column is None:
        return None
    keys = as_texts(column)
    if records.sizes.max(initial=0) > MAX_KEY:
        return np.array([key and _short(key) for key in keys.tolist()], object)
    return keys


def split_by_key(rows: Rows, keys: Texts | None) -> dict[str | None, Rows]:
    """Each key's rows in order, and the keys in the order of their first rows."""
    if keys is None:
        return {None: rows}
    listed = keys.tolist()
    numbers = {key: number for number, key in enumerate(dict.fromkeys(listed))}
    numbered = np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed))
    ordered = rows[np.argsort(numbered, kind="stable")]
    ends = np.bincount(numbered).cumsum().tolist()
    spans = map(slice, [0, *ends], ends)
    return dict(zip(numbers, map(ordered.__getitem__, spans), strict=True))


def _short(key: str) -> str:
    """Long keys that start alike stay distinct."""
    if len(key) <= MAX_KEY:
        return key
    return f"{key[: MAX_KEY - 17]}…{hashlib.sha256(key.encode()).hexdigest()[:16]}"
