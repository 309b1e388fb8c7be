"""Records from Python objects."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from streamod.parsing.records import Column, Records
from streamod.parsing.timestamps import is_timestamp, seconds
from streamod.settings import Settings


class ObjectReader(Struct):
    time_field: str | None = None
    count: int = 0

    def read(self, rows: Sequence[Mapping[Any, Any]], settings: Settings) -> Records:
        n = len(rows)
        times, columns = np.full(n, np.nan), dict[str, Column]()
        for at, row in enumerate(rows):
            for name, value in row.items():
                name = str(name)
                if name in ("time", "timestamp", "ts") and settings.time != "none":
                    self.time_field = name
                    stamp = isinstance(value, str) and is_timestamp(value)
                    times[at] = seconds(value) if stamp else _number(value)
                    continue
                if name not in columns:
                    columns[name] = Column(np.full(n, np.nan))
                column = columns[name]
                if name != settings.key and math.isfinite(number := _number(value)):
                    column.numbers[at] = number
                elif value is not None and str(value).lower() not in ("", "nan", "n/a", "inf"):
                    if column.texts is None:
                        column.texts = np.full(n, None, object)
                    column.texts[at] = str(value)
        self.count += n
        positions = np.arange(self.count - n, self.count) + 1
        return Records([str(row).encode() for row in rows], positions, times, columns)

    def read_columns(self, columns: Mapping[str, Any], settings: Settings) -> Records:
        rows = zip(*columns.values(), strict=True)
        return self.read([dict(zip(columns, row, strict=True)) for row in rows], settings)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
