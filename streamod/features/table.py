"""Several batches of records as one."""

import numpy as np

from streamod.arrays import Floats
from streamod.errors import StreamodError
from streamod.features.rows import join_texts
from streamod.features.schema import NO_NUMBERS, Schema
from streamod.parsing.records import Column, Records
from streamod.settings.detection import Detection


def numeric_table(batches: list[Records], settings: Detection) -> tuple[list[str], Floats]:
    """The names and values of the fields that are read as numbers."""
    if not any(batches):
        return [], np.empty((0, 0))
    records, schema = join_records(batches), Schema()
    schema.begin(records, len(records), settings)
    if not schema.number_names:
        raise StreamodError(NO_NUMBERS.format(", ".join(records.columns)))
    return schema.number_names, schema.arrange(records, slice(None), 1, settings, []).numbers


def join_records(batches: list[Records]) -> Records:
    lengths = [len(batch) for batch in batches]
    columns = {}
    for name in dict.fromkeys(name for batch in batches for name in batch.columns):
        parts = [
            batch.columns.get(name) or Column(np.full(len(batch), np.nan)) for batch in batches
        ]
        texts = [part.texts for part in parts]
        columns[name] = Column(
            np.concatenate([part.numbers for part in parts]),
            None if all(part is None for part in texts) else join_texts(texts, lengths),
        )
    return Records(
        [batch.raw[row] for batch in batches for row in range(len(batch))],
        np.concatenate([batch.positions for batch in batches]),
        np.concatenate([batch.times for batch in batches]),
        columns,
    )
