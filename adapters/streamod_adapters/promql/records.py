"""From queries' results to records: one for each set of labels and time, with a field a query."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from streamod.alerting.explanation import spelt_time
from streamod.arrays import Floats, Ints
from streamod.parsing.limits import abridged
from streamod.parsing.metrics.series import in_key_order, is_counter_by_name
from streamod.parsing.raw import LazyTexts
from streamod.parsing.reader import Parsed
from streamod.parsing.records import SERIES, Column, Records
from streamod.series.originals import pack_labels, unpack_labels
from streamod.settings.prometheus import Query
from streamod_adapters.promql.api import Matrix

# A batch has about this many values at most, so that the daemon is never busy for long.
_MOST_CELLS = 2**16
# Records without a key would share their incidents with the stream as a whole.
_NO_LABELS = "{}"
_GROUPING = re.compile(r" ?\b(by|without) ?\([^()]*\)$")


class _Name(NamedTuple):
    key: str
    field: str
    counter: bool
    labels: bytes


class Assembler:
    def __init__(self, queries: Sequence[Query]) -> None:
        self._queries = queries
        # For each query, the series of its last answer. Most of them are in the next one too.
        self._known: list[dict[bytes, _Name]] = [{} for _ in queries]

    def assemble(self, answers: Sequence[Matrix], times: range) -> Iterator[tuple[int, Parsed]]:
        """Batches of whole steps, each with its last time. `answers` has one for each query."""
        names = self._names(answers)
        values = np.concatenate([answer.values for answer in answers])
        labels = {name.key: name.labels for name in names}
        counters = {name.field: name.counter for name in names}
        keys, fields = sorted(labels), sorted(counters)
        rows = _places([name.key for name in names], keys)
        columns = _places([name.field for name in names], fields)
        notes, places = [], columns * len(keys) + rows
        if len(shared := np.flatnonzero(np.bincount(places) > 1)):
            field = fields[shared[0] // len(keys)]
            notes.append(
                f"several series of {field} have the same label values, so only one is read. "
                "Give each its own --query NAME=PROMQL"
            )
        texts, sizes = np.array(keys, object), np.array([*map(len, keys)], int) + 16 * len(fields)
        stride = max(_MOST_CELLS // (len(keys) * len(fields)), 1) if names else len(times)
        for start in range(0, len(times), stride):
            part, own = times[start : start + stride], values[:, start : start + stride]
            series, steps = np.nonzero(~np.isnan(own))
            table = np.full((len(fields), len(part) * len(keys)), np.nan)
            table[columns[series], steps * len(keys) + rows[series]] = own[series, steps]
            filled = np.flatnonzero(~np.isnan(table).all(axis=0))
            step, key = np.divmod(filled, max(len(keys), 1))
            table, stamps = table.take(filled, axis=1), part.start + step * part.step
            found = {
                field: Column(numbers, None, counters[field])
                for field, numbers in zip(fields, table, strict=True)
            }
            found[SERIES] = Column(np.full(len(key), np.nan), own_keys := texts[key])
            text = partial(_text, labels, own_keys, stamps, fields, table)
            raw = LazyTexts(range(len(key)), text)
            records = Records(raw, stamps, sizes[key], stamps.astype(np.float64), found)
            yield part[-1], Parsed(iter([records]), [], notes, Counter(), len(series), labels)

    def _names(self, answers: Sequence[Matrix]) -> list[_Name]:
        self._known = [
            {series: known.get(series) or _name(query, series) for series in answer.series}
            for query, answer, known in zip(self._queries, answers, self._known, strict=True)
        ]
        pairs = zip(answers, self._known, strict=True)
        return [known[series] for answer, known in pairs for series in answer.series]


def _name(query: Query, series: bytes) -> _Name:
    """
    >>> _name(Query(None, "sum(rate(hits_total[5m])) by (code)"), b'{"code": "200"}')[:3]
    ('200', 'sum(rate(hits_total[5m]))', False)
    >>> _name(Query(None, "hits_total"), b'{"__name__":"hits_total","a":"x","instance":"web"}')[:3]
    ('web/x', 'hits_total', True)
    """
    labels = msgspec.json.decode(series, type=dict[str, str])
    metric = labels.pop("__name__", "")
    labels = {name: labels[name] for name in in_key_order(labels) if labels[name]}
    # A field's last word decides its kind, and one that ended in "by (id)" would be left out.
    field = query.name or metric or _GROUPING.sub("", " ".join(query.promql.split()))
    key = "/".join(labels.values()) or _NO_LABELS
    return _Name(key, abridged(field), is_counter_by_name(metric), pack_labels(labels))


def _places(texts: list[str], ordered: list[str]) -> Ints:
    places = dict(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(map(places.__getitem__, texts), np.int64, len(texts))


def _text(
    labels: dict[str, bytes],
    keys: np.ndarray,
    stamps: Ints,
    fields: list[str],
    table: Floats,
    row: int,
) -> bytes:
    """A record as alerts quote it."""
    pairs = zip(fields, table[:, row].tolist(), strict=True)
    record = {"time": spelt_time(float(stamps[row])), "labels": unpack_labels(labels[keys[row]])}
    return msgspec.json.encode(record | {name: value for name, value in pairs if value == value})
