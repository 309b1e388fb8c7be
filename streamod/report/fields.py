"""What the page says of each field: an example, its course over the input, and its blame."""

from collections import Counter

import numpy as np
from msgspec import structs

from streamod.arrays import Texts
from streamod.outcome import Judged, Outlier
from streamod.parsing.limits import MAX_FIELDS
from streamod.parsing.records import Records, as_texts
from streamod.report.recent import Block
from streamod.report.run import BINS
from streamod.report.trace import Column, Trace
from streamod.secrets import holds_secret, is_card

_EXAMPLE = 2000


class Fields:
    def __init__(self, hides: bool) -> None:
        # Each field's first value, and how many outliers each number was a reason for.
        self.examples: dict[str, str] = {}
        self.blamed: Counter[str] = Counter()
        self.secret: set[str] = set()
        # The number fields, which are the trace's columns.
        self.numbers: list[str] = []
        self._trace, self._hides = Trace(BINS), hides

    def take_examples(self, records: Records) -> None:
        for name in records.columns:
            wanted = name not in self.examples and len(self.examples) < MAX_FIELDS
            if wanted and (example := next(filter(None, texts_of(records, name).tolist()), None)):
                self.examples[name] = example[:_EXAMPLE]
                if self._hides and (holds_secret(name, example) or is_card(example)):
                    self.secret.add(name)

    def without_secrets(self, judged: Judged) -> Judged:
        """A secret that the user had judged as a number must not be drawn."""
        if not (secret := np.array([name in self.secret for name in judged.names])).any():
            return judged
        rows = structs.replace(judged.rows, numbers=np.where(secret, np.nan, judged.rows.numbers))
        return structs.replace(judged, rows=rows, values=np.where(secret, np.nan, judged.values))

    def follow(self, block: Block) -> None:
        if block.names[: len(self.numbers)] != self.numbers:
            # The engine has forgotten some fields. The others keep their order.
            names = set(block.names)
            self._trace.keep([at for at, name in enumerate(self.numbers) if name in names])
        self.numbers = block.names
        if block.names:
            self._trace.add(block.rows.seqs, block.rows.times, block.rows.numbers)

    def blame(self, outlier: Outlier) -> None:
        self.blamed.update(one.field for one in outlier.reasons if one.field in self.examples)

    def column(self, name: str, axis: int) -> Column:
        return self._trace.column(axis, self.numbers.index(name))


def texts_of(records: Records, name: str) -> Texts:
    column = records.columns.get(name)
    return np.full(len(records), None) if column is None else as_texts(column)
