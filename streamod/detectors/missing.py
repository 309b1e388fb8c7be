"""Usual fields that vanish."""

import numpy as np

from streamod.arrays import Indices
from streamod.compiled import borrowing
from streamod.detectors import findings
from streamod.detectors.findings import Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.storage.slots import NONE
from streamod.storage.tables import WHOLE, Structs, row_type

# A field is usual once this many of its key's records, and most since its first, have had it.
_USUAL = 200
# It has vanished after this many records without it, plus this many times its longest absence,
# plus this many times the share of records that lack it, since those tend to come together.
_SHORTEST_RUN, _RUNS, _OPTIONAL = 5, 4, 2000
_LISTED = 8

# In the key's records: the first and the last that had the field, and how many did.
_FIELD = row_type(first="i8", last="i8", count="i8", longest="i8", told="?")
_KEY = row_type(fields="i8")


class MissingFields:
    def __init__(self, scope: Scope) -> None:
        self._categories = scope.keys.pairs("categories")
        self._tables = [
            (pairs, pairs.table(f"{name}.seen", _FIELD), scope.keys.table(f"{name}.count", _KEY))
            for name, pairs in (("fields", scope.fields), ("categories", self._categories))
        ]

    def judge(self, batch: Batch, out: Findings) -> None:
        labels = np.where(batch.marks.filled, np.array(batch.marks.fields, np.int32), NONE)
        categories, _ = self._categories.find(batch.moments["slot"].copy(), labels)
        ids = batch.numbers.pairs, categories
        for (pairs, fields, keys), own in zip(self._tables, ids, strict=True):
            if len(pairs):
                state = fields.rows, keys.rows, pairs.heads.rows, pairs.index.rows
                _judge(*state, batch.moments, own, out)


@borrowing
def _judge(
    fields: Structs,
    keys: Structs,
    heads: Structs,
    index: Structs,
    moments: Structs,
    ids: Indices,
    out: Findings,
) -> None:
    for row in range(len(moments)):
        moment, had = moments[row], 0
        key = keys[moment.slot]
        for column in range(ids.shape[1]):
            if ids[row, column] != NONE:
                field, had = fields[ids[row, column]], had + 1
                if not field.count:
                    field.first, field.last = moment.count, moment.count
                    key.fields, key.changed = key.fields + 1, WHOLE
                field.longest = max(field.longest, moment.count - field.last - 1)
                field.last, field.count = moment.count, field.count + 1
                field.told, field.changed = False, WHOLE
        next, listed = heads[moment.slot].first if had < key.fields else 0, 0
        while next:
            field, pair = fields[next - 1], index[next - 1]
            next = pair.next
            if field.count >= _USUAL and not field.told:
                lacking = 1 - field.count / (field.last - field.first + 1)
                limit = _SHORTEST_RUN + _RUNS * field.longest + _OPTIONAL * lacking
                if lacking < 0.5 and moment.count - field.last >= limit * out.caution:
                    field.told, field.changed, listed = True, WHOLE, listed + 1
                    if listed <= _LISTED:
                        findings.report(
                            out, row, moment, pair.label, findings.MISSING, 1.5 * out.caution
                        )
