"""Records on their way to the detectors: their features, and what an alert needs to quote them."""

from collections.abc import Sequence

from msgspec import Struct

from streamod.arrays import Floats, Ints, Texts
from streamod.secrets import holds_secret


class Rows(Struct):
    seqs: Ints
    positions: Ints
    times: Floats
    numbers: Floats
    categories: dict[str, Texts]
    messages: Texts | None
    # Fields whose names say that they are secret. A table's row does not show those names.
    secrets: dict[str, Texts]
    # Row i's text is raw[raw_rows[i]]. Text is needed only for outliers, so it is never moved.
    raw: Sequence[bytes]
    raw_rows: Ints
    # For number fields, the texts such as "timeout" that stood in a number's place.
    garbled: dict[str, Texts] = {}

    def __len__(self) -> int:
        return len(self.seqs)

    def __getitem__(self, rows: slice | Ints) -> "Rows":
        return Rows(
            self.seqs[rows],
            self.positions[rows],
            self.times[rows],
            self.numbers[rows],
            {name: texts[rows] for name, texts in self.categories.items()},
            None if self.messages is None else self.messages[rows],
            {name: texts[rows] for name, texts in self.secrets.items()},
            self.raw,
            self.raw_rows[rows],
            {name: texts[rows] for name, texts in self.garbled.items()},
        )

    def secret_values(self, row: int) -> list[str]:
        """Those of a record's secret fields, to be hidden wherever they stand in its text."""
        named = ((name, texts[row]) for name, texts in self.secrets.items() if texts[row])
        return [value for name, value in named if holds_secret(name, value)]

    def text(self, row: int) -> bytes:
        return self.raw[int(self.raw_rows[row])]
