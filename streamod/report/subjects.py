"""What to plot for a reason, and how to read it from the records."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from streamod.alerting.muting import template_of
from streamod.arrays import Floats, Texts, or_absent, present
from streamod.outcome import Aspect, FieldFacts, Reason
from streamod.report.patterns import Pattern
from streamod.report.recent import Block


class Subject(NamedTuple):
    title: str
    # A number itself, the part of the records that read as 1, or records a second.
    form: Literal["value", "share", "rate"]
    read: Callable[[Block], np.ndarray]
    # The number field whose normal band goes with it.
    field: str | None = None

    def bands(self, block: Block) -> Floats:
        return block.field(self.field or "", block.bands)


SCORE = Subject("Score", "value", lambda block: block.scores)


def subject_of(reason: Reason, fields: dict[str, FieldFacts]) -> Subject | None:
    """None where there is nothing to plot."""
    name = reason.field
    if reason.kind in ("rate", "silence"):
        return Subject("Records", "rate", lambda block: np.ones(len(block)))
    if name in fields and fields[name].kind in ("number", "counter"):
        return _of_number(reason)
    for field in (field for field, facts in fields.items() if facts.kind == "category"):
        if name == field:
            whole = reason.value is None or reason.kind == "missing"
            return _category(field, None if whole else str(reason.value))
        if name.startswith(f"{field}="):
            return _category(field, name.removeprefix(f"{field}="))
    if not (template := template_of(reason)):
        return None
    pattern = Pattern(template)
    if name.startswith('N in "'):
        return Subject(name, "value", lambda block: pattern.numbers(_messages(block)))
    title = f'Share of records that read "{template}"'
    return Subject(title, "share", lambda block: pattern.matches(_messages(block)))


def number(name: str, counting: bool) -> Subject:
    """A field as it was judged. Values from before it was known to be a counter are left out."""

    def read(block: Block) -> Floats:
        alike = block.field(name, block.counting) == counting
        return np.where(alike, block.field(name, block.values), np.nan)

    return Subject(f"Increase of {name}" if counting else name, "value", read, name)


def _of_number(reason: Reason) -> Subject:
    def written(block: Block) -> Floats:
        return block.field(reason.field, block.rows.numbers)

    if reason.kind in get_args(Aspect):
        return number(reason.field, reason.kind == "increase")
    if reason.kind == "restarts":
        return Subject(reason.field, "value", written)
    title = f"Share of records that have a number in {reason.field}"
    return Subject(title, "share", lambda block: ~np.isnan(written(block)))


def _messages(block: Block) -> Texts:
    return or_absent(block.rows.messages, len(block))


def _category(field: str, value: str | None) -> Subject:
    def texts(block: Block) -> Texts:
        return or_absent(block.rows.categories.get(field), len(block))

    if value is None:
        title = f"Share of records that have {field}"
        return Subject(title, "share", lambda block: present(texts(block)))
    title = f"Share of records with {field}={value}"
    return Subject(title, "share", lambda block: texts(block) == value)
