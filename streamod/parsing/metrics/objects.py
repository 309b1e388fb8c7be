"""Samples as the JSON of Telegraf, Vector and Prometheus' Kafka adapters."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamod.parsing.metrics import influx
from streamod.parsing.metrics.series import Samples, add_samples, is_counter_by_name
from streamod.parsing.options import wanted
from streamod.parsing.values.cells import (
    COUNTER,
    DROPPED,
    END,
    FIELD,
    GAUGE,
    KIND,
    LINE,
    START,
    Cells,
)
from streamod.parsing.values.spans import distinct, joined, numbered
from streamod.settings import Settings

# The objects of a point that was taken out of an OTLP batch.
LABELS, GAUGES, COUNTERS = "@labels", "@gauges", "@counters"
# What a field is to a shape. One that was added on the way stays. A log's own rules the shape out.
_ADDED, _OF_LOG, _LABEL, _VALUE, _OTHER = range(5)
_LOG_FIELDS = ("level", "message", "msg")


class _Shape(NamedTuple):
    # A record has all of these and a value.
    needs: tuple[str, ...]
    # Each pattern's group is what is left of a field's name.
    labels: str
    values: str
    others: str
    # The fields that name a metric. `name` gets what is left of the value's name, and then those.
    naming: tuple[str, ...]
    # The metric's name, and whether it is a counter.
    name: Callable[..., tuple[str, bool]]


def _of_vector(value: str, namespace: str, name: str, kind: str) -> tuple[str, bool]:
    type, _, part = value.partition(".")
    # An incremental counter holds the increase itself.
    counts = kind == "absolute" and type != "gauge" and not part.startswith("quantiles")
    return "_".join(filter(None, [namespace, name, "" if part == "value" else part])), counts


def _vector(within: str) -> _Shape:
    return _Shape(
        (f"{within}name", f"{within}kind"),
        rf"{within}tags\.(.+)",
        rf"{within}((?:gauge|counter)\.value|aggregated_\w+\.(?:count|sum|quantiles\.\d+\.value))",
        rf"{within}(?:name|namespace|kind|timestamp|interval_ms|aggregated_\w+\..+)",
        (f"{within}namespace", f"{within}name", f"{within}kind"),
        _of_vector,
    )


_SHAPES = {
    "Telegraf": _Shape(
        ("name", "timestamp"),
        r"tags\.(.+)",
        r"fields\.(.+)",
        "name|timestamp",
        ("name",),
        lambda field, name: influx.field_name(name, field),
    ),
    "Prometheus' Kafka adapters": _Shape(
        ("labels.__name__", "value"),
        r"labels\.(?!__name__$)(.+)",
        "(value)",
        r"labels\.__name__|name|timestamp",
        ("labels.__name__",),
        lambda _, name: (name, is_counter_by_name(name)),
    ),
    "Vector": _vector(""),
    "Vector's native JSON": _vector("metric."),
    "OTLP": _Shape(
        ("timeUnixNano",),
        rf"{LABELS}\.(.+)",
        rf"((?:{GAUGES}|{COUNTERS})\..+)",
        "timeUnixNano",
        (),
        lambda value: (value.partition(".")[2], value.startswith(COUNTERS)),
    ),
}
# An option that names one of these asks for the JSON as it stands.
_OWN_NAMES = re.compile(r"name|value|(?:tags|labels|fields|gauge|counter|metric)(?:\..*)?")


def read_series(line_count: int, cells: Cells, settings: Settings) -> None:
    """Rewrite the cells of the lines that have one of the shapes."""
    for shape in _SHAPES.values():
        if not cells.fields.keys() >= {*shape.needs}:
            continue
        roles, rests = zip(*(_role(shape, name) for name in cells.fields), strict=True)
        named = any(map(_OWN_NAMES.fullmatch, [*wanted(settings), *settings.ignore]))
        if _VALUE in roles and not (named and shape.naming):
            _rewrite(shape, list(roles), list(rests), line_count, cells, settings)


@lru_cache(maxsize=4096)
def _role(shape: _Shape, name: str) -> tuple[int, str]:
    if name in _LOG_FIELDS:
        return _OF_LOG, name
    for role, pattern in ((_LABEL, shape.labels), (_VALUE, shape.values)):
        if found := re.fullmatch(pattern, name, re.DOTALL):
            return role, found[1]
    return _OTHER if re.fullmatch(shape.others, name) else _ADDED, name


def _rewrite(
    shape: _Shape, roles: list[int], rests: list[str], count: int, cells: Cells, settings: Settings
) -> None:
    table = cells.table()
    lines, fields = table[:, LINE].astype(np.int64), table[:, FIELD].astype(np.int64)
    # The last role is that of DROPPED.
    role = np.array([*roles, _OTHER], np.int8).take(fields)
    fits = np.zeros(count, bool)
    fits[lines.compress(role == _VALUE)] = True
    fits[lines[role == _OF_LOG]] = False
    # The names of OTLP's values are its own, so a point counts even without its time.
    for name in shape.needs if shape.naming else ():
        fits &= cells.lines_with([name], count)
    own = fits.take(lines)
    values, labels = (table.compress(own & (role == r), axis=0) for r in (_VALUE, _LABEL))
    # The names of lines' metrics are few, so each combination is put together only once.
    spans = np.zeros((count, len(shape.naming), 2), np.int64)
    for place, name in enumerate(shape.naming):
        found = table.take(cells.of(name), axis=0)
        spans[found[:, LINE], place] = found[:, START : END + 1]
    places, namings = np.zeros(count, np.int64), [b""]
    if shape.naming:
        groups = np.arange(count).repeat(len(shape.naming))
        places, namings = distinct(cells, joined(cells, spans.reshape(-1, 2), groups, b"\0"))
    pairs, codes = numbered(places.take(values[:, LINE]) * len(rests) + values[:, FIELD])
    metrics = []
    for naming, field in (divmod(pair, len(rests)) for pair in pairs):
        parts = namings[naming].decode(errors="replace").split("\0")[: len(shape.naming)]
        metrics.append(shape.name(rests[field], *parts))
    values[:, FIELD] = codes
    values[:, KIND] = np.array([COUNTER if counts else GAUGE for _, counts in metrics])[codes]
    times = [name.endswith(("timestamp", "timeUnixNano")) for name in cells.fields]
    is_time = np.array([*times, False]).take(fields) & (role == _OTHER)
    table[:, FIELD] = np.where(own & ~is_time & (role != _ADDED), DROPPED, fields)
    if "metric.timestamp" in cells.fields:
        table[own & is_time, FIELD] = cells.field("timestamp")
    add_samples(Samples(values, [name for name, _ in metrics], labels, rests), cells, settings)
