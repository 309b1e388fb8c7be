"""What parsing yields: a batch of records, by column."""

from collections.abc import Sequence

from msgspec import Struct

from streamod.arrays import Floats, Ints, Texts


class Column(Struct):
    """One field across a batch. A value's reading never depends on the rest of its batch.

    A value is absent (NaN and None), a number (finite, and None), a text (NaN and the text) or a
    quantity such as "12ms" (its size in seconds or bytes, and its spelling).
    """

    numbers: Floats
    # None when no value in the batch is a text or a quantity.
    texts: Texts | None = None

    def __getitem__(self, rows: slice) -> "Column":
        return Column(self.numbers[rows], None if self.texts is None else self.texts[rows])


class Records(Struct):
    """Accepted records, in order."""

    # Each record's own text, with its traceback. Only indexed, and only for outliers.
    raw: Sequence[bytes]
    # The line number or Kafka offset at which each record starts.
    positions: Ints
    # Seconds since 1970 as the record states them, or NaN. The time field is not in `columns`.
    times: Floats
    # Nested names are joined with dots. A field that no record of the batch has may be left out.
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.positions)
