"""Batches of records as one table of numbers."""

import numpy as np

from streamod.arrays import Floats
from streamod.errors import StreamodError
from streamod.features.schema import NO_NUMBERS, Schema
from streamod.parsing.records import Records, join_records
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
