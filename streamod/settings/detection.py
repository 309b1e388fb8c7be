"""Settings that decide scores and incidents."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta

from streamod.errors import UsageError
from streamod.settings.declare import setting
from streamod.settings.rules import Rule, read_rule
from streamod.units import UNITS

Method = Literal["auto", "fnod", "inflof", "lof"]
Role = Literal["number", "counter", "category", "message", "id"]

DEFAULT_NEIGHBORS = 20
DEFAULT_WINDOW = 4096
MAX_WINDOW = 1_000_000
# Parts of --key that tell where a record came from. An input need not have them.
SOURCE_KEYS = ("@key", "@file")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Span(NamedTuple):
    """A stretch of a stream, in records or in event time. The other is None."""

    records: int | None
    seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Detection:
    method: Method = setting("auto", "How records are scored.")
    prune: Literal["auto", "none", "npf", "kmeans"] = setting(
        "auto", "How the records worth scoring are chosen."
    )
    neighbors: Annotated[int, Meta(ge=2, le=1000)] | Literal["auto"] = setting(
        "auto",
        "Neighbours that each record is compared with. With more, it takes more of a kind to be "
        "normal. Under --method fnod, inflof and lof, auto is 20 to 80.",
        metavar="K|auto",
    )
    among: Literal["window", "kept"] = setting(
        "window",
        "Seek neighbours in the whole window, or only among the records that pruning kept.",
    )
    keep: Annotated[float, Meta(gt=0, le=1)] = setting(
        0.2, "The share of a window that NPF pruning keeps.", metavar="SHARE"
    )
    clusters: Annotated[int, Meta(ge=1, le=1000)] = setting(
        5, "Clusters for K-means pruning of a window.", metavar="N"
    )
    scale: Literal["auto", "none"] = setting(
        "auto", "Rescale fields so that units do not matter, or use them as they stand."
    )
    top: Annotated[int, Meta(ge=1)] | None = setting(
        None, "List only the N strangest records of a window.", metavar="N"
    )
    window: int | str | None = setting(
        None,
        "How much of the past counts as normal: records, or 90m, 12h, 7d. If unset, a week for a "
        "series, 16,384 records for neighbours, and 4,096 for a named method.",
        metavar="SPAN",
    )
    slide: int | str | None = setting(
        None,
        "How often the window is rescored. If unset, a half or a quarter of it.",
        metavar="SPAN",
    )
    sensitivity: Annotated[float, Meta(ge=1, le=9)] = setting(
        5.0, "From 1, only the extreme, to 9, anything odd.", metavar="1-9"
    )
    key: str | None = setting(
        None,
        "Judge each value of these fields by its own past. @file is the file's name.",
        metavar="A,B",
    )
    memory: Annotated[int, Meta(ge=1)] = setting(
        1024,
        "Megabytes for all keys and partitions. Past that, idle keys go.",
        metavar="MB",
    )
    fields: tuple[str, ...] = setting((), "Look at these fields only.", metavar="A,B")
    ignore: tuple[str, ...] = setting((), "Leave these fields out.", metavar="A,B")
    read: tuple[str, ...] = setting(
        (), "Read a field as a number, counter, category, message or id.", metavar="FIELD=KIND"
    )
    min_change: tuple[str, ...] = setting(
        (), "The smallest change that matters in a field: 50, 2ms or 20%.", metavar="FIELD=SIZE"
    )
    direction: tuple[str, ...] = setting(
        (), "Alert only when a field goes up, or only down.", metavar="FIELD=up|down"
    )
    mute: tuple[str, ...] = setting(
        (),
        "Count but do not send incidents that match key=GLOB, field=GLOB or message=GLOB.",
        metavar="RULE",
    )
    always: tuple[str, ...] = setting(
        (),
        "Page for each record that matches message=GLOB, or for any news on key= or field=GLOB.",
        metavar="RULE",
    )
    secrets: Literal["hide", "show"] = setting(
        "hide", "Whether alerts and reports quote passwords, tokens and card numbers."
    )

    @property
    def neighbor_count(self) -> int:
        """`neighbors` as a number. For auto, it is the number that the choice starts from."""
        return DEFAULT_NEIGHBORS if self.neighbors == "auto" else self.neighbors

    @cached_property
    def window_span(self) -> Span | None:
        return None if self.window is None else _span("window", self.window)

    @cached_property
    def slide_span(self) -> Span | None:
        return None if self.slide is None else _span("slide", self.slide)

    @cached_property
    def key_fields(self) -> tuple[str, ...]:
        """The fields whose values make the key, unless one field has all of `key` as its name."""
        names = tuple(filter(None, map(str.strip, (self.key or "").split(","))))
        return names if len(names) > 1 else (self.key,) if self.key else ()

    @cached_property
    def roles(self) -> dict[str, str]:
        return _by_field("read", self.read, "|".join(get_args(Role)))

    @cached_property
    def min_changes(self) -> dict[str, tuple[float, str]]:
        """Each size as its number and its unit, which may be % or nothing."""
        size = rf"(\d*\.?\d+(?:e[-+]?\d+)?) ?((?i:{'|'.join(UNITS)})|)"
        given = _by_field("min-change", self.min_change, size, "50, 2ms or 20%")
        found = {name: re.fullmatch(size, text) for name, text in given.items()}
        return {name: (float(parts[1]), parts[2]) for name, parts in found.items() if parts}

    @cached_property
    def directions(self) -> dict[str, str]:
        return _by_field("direction", self.direction, "up|down")

    @cached_property
    def mute_rules(self) -> list[Rule]:
        return [read_rule(rule, "mute") for rule in self.mute]

    @cached_property
    def always_rules(self) -> list[Rule]:
        return [read_rule(rule, "always") for rule in self.always]

    @cached_property
    def caution(self) -> float:
        """What every threshold is multiplied by: 1 by default, halved by 4 steps up."""
        return float(2 ** ((5 - self.sensitivity) / 4))

    def key_among(self, names: Collection[str]) -> tuple[str, ...]:
        """The fields that make the key of a record that has these fields."""
        return (self.key,) if self.key and self.key in names else self.key_fields

    def mutes(self, target: str, text: str | None) -> bool:
        """Whether a rule covers this key, field or message."""
        return any(rule.covers(target, text) for rule in self.mute_rules)

    def insists(self, target: str, text: str | None) -> bool:
        return any(rule.covers(target, text) for rule in self.always_rules)

    def check_detection(self) -> None:
        """Raise UsageError for what the annotations cannot rule out."""
        _ = self.slide_span, self.roles, self.min_changes, self.directions
        _ = self.mute_rules, self.always_rules
        if self.method == "auto" and self.among == "kept":
            raise UsageError("--among kept needs --method fnod, inflof or lof")
        records = self.window_span and self.window_span.records
        if records and not max(self.neighbor_count, 7) < records <= MAX_WINDOW:
            raise UsageError(
                f"--window must be above 7 and above --neighbors ({self.neighbor_count}), "
                f"and at most {MAX_WINDOW:,} records, not {records}"
            )


def _span(flag: str, value: int | str) -> Span:
    match = re.fullmatch(r"(\d+)|(\d*\.?\d+)([smhdw])", str(value).strip())
    if not match or not float(match[1] or match[2]):
        raise UsageError(
            f"--{flag} takes a number of records or a duration such as 90s, 15m, 12h or 7d, "
            f"not {value!r}"
        )
    if match[1]:
        return Span(int(match[1]), None)
    return Span(None, float(match[2]) * _SECONDS[match[3]])


def _by_field(
    flag: str, items: tuple[str, ...], valid: str, described: str | None = None
) -> dict[str, str]:
    found = {}
    for item in items:
        field, _, value = item.rpartition("=")
        if not field or not re.fullmatch(valid, value):
            raise UsageError(f"--{flag} takes FIELD={described or valid}, not {item!r}")
        found[field] = value
    return found
