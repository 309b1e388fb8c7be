"""From any format's samples and labels to the cells of records."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamod.arrays import Indices, Ints
from streamod.parsing.options import matches
from streamod.parsing.records import BETWEEN, SERIES
from streamod.parsing.values.cells import END, FIELD, KIND, LINE, START, VERBATIM, Cells
from streamod.parsing.values.spans import distinct, joined, numbered
from streamod.settings import Settings

# These come first in a key, and the other labels follow in the order of their names.
_HOSTS = ("host", "host.name", "hostname", "instance")


class Samples(NamedTuple):
    """Two tables of cells, whose field numbers are places in the two lists."""

    values: Indices
    names: list[str]
    labels: Indices
    label_names: list[str]


def is_counter_by_name(name: str) -> bool:
    """By Prometheus' conventions, for a metric whose type is not declared."""
    return name.endswith(("_total", "_bucket"))


def in_key_order(label_names: Iterable[str]) -> list[str]:
    return sorted(label_names, key=lambda name: (name not in _HOSTS, name))


def add_samples(samples: Samples, cells: Cells, settings: Settings) -> None:
    """Labels make the key. With --key, those that it leaves out go into the fields' names."""
    values, names, labels, label_names = samples
    labels = labels.compress(labels[:, END] > labels[:, START], axis=0)
    labels[:, KIND] = VERBATIM
    apart = [
        name in settings.key_fields or any(matches(name, glob) for glob in settings.ignore)
        for name in label_names
    ]
    if any(apart):
        chosen = np.array(apart)[labels[:, FIELD]]
        cells.add(labels[chosen], list(map(cells.field, label_names)))
        labels = labels[~chosen]
    if len(labels):
        ordered = in_key_order(label_names)
        ranks = {name: rank for rank, name in enumerate(ordered)}
        order = np.array([ranks[name] for name in label_names])[labels[:, FIELD]]
        order += labels[:, LINE].astype(np.int64) * len(ordered)
        if (np.diff(order) < 0).any():
            labels = labels.take(np.argsort(order, kind="stable"), axis=0)
        if settings.key:
            names = _name_by_labels(Samples(values, names, labels, label_names), cells)
        else:
            lines = labels[:, LINE].compress(np.diff(labels[:, LINE], append=-1) != 0)
            keys = joined(cells, labels[:, START : END + 1], labels[:, LINE], b"/")
            cells.add_column(SERIES, lines, keys)
            if settings.metrics_address:
                _note_labels(labels, label_names, keys, cells)
    cells.add(values, list(map(cells.field, names)))


def _names_and_values(labels: Indices, label_names: list[str], cells: Cells) -> Ints:
    """Two spans for each label."""
    heads = cells.put([name.encode() for name in label_names])[labels[:, FIELD]]
    return np.hstack([heads, labels[:, START : END + 1]]).reshape(-1, 2)


def _note_labels(labels: Indices, label_names: list[str], keys: Ints, cells: Cells) -> None:
    """`keys` has a span for each line among the labels. Each key's first line is used."""
    places, texts = distinct(cells, keys)
    first = np.zeros(len(keys), bool)
    first[np.unique(places, return_index=True)[1]] = True
    own = labels[first[np.cumsum(np.diff(labels[:, LINE], prepend=-1) != 0) - 1]]
    sides = _names_and_values(own, label_names, cells)
    packed = cells.get(joined(cells, sides, own[:, LINE].repeat(2), BETWEEN))
    cells.labels.update(zip([text.decode(errors="replace") for text in texts], packed, strict=True))


def _name_by_labels(samples: Samples, cells: Cells) -> list[str]:
    """Renumber the values' fields, so that each is one series, and return the new names."""
    values, names, labels, label_names = samples
    sides = _names_and_values(labels, label_names, cells)
    pairs = joined(cells, sides, np.arange(len(labels)).repeat(2), b"=")
    places, texts = distinct(cells, joined(cells, pairs, labels[:, LINE], b","))
    suffixes = ["", *(f"{{{text.decode(errors='replace')}}}" for text in texts)]
    of_line = np.zeros(max(labels[-1, LINE], values[:, LINE].max(initial=0)) + 1, np.int64)
    of_line[np.unique(labels[:, LINE])] = places + 1
    codes = of_line[values[:, LINE]] * len(names) + values[:, FIELD]
    used, values[:, FIELD] = numbered(codes)
    return [names[code % len(names)] + suffixes[code // len(names)] for code in used]
