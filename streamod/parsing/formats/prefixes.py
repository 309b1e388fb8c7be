"""What `docker compose logs` and `kubectl logs --prefix` put before each line."""

import re

import numpy as np

from streamod.arrays import Ints
from streamod.parsing.formats.levels import is_level
from streamod.parsing.lines import BODY, RAW, Lines
from streamod.parsing.values.cells import Cells
from streamod.parsing.values.spans import distinct

# Compose pads its names, and numbers those that the user has not chosen.
PREFIX = re.compile(
    rb"\[pod/(?P<pod>[\w.-]++)/(?P<container>[\w.-]++)\]"
    rb"|(?P<service>[a-z][\w.-]*+)(?:  ++|(?:(?<=[-_]\d)|(?<=[-_]\d\d)) )\|"
)
_LONGEST = 320


def strip(lines: Lines) -> None:
    """Take the prefixes out of the bodies. The raw texts keep them."""
    which, parts = _find(lines)
    lines.rows[which, BODY] = np.minimum(parts[:, 0] + len(" "), lines.rows[which, BODY + 1])


def add_cells(lines: Lines, accepted: Ints, cells: Cells) -> None:
    # Only a body that starts after its raw text can have lost a prefix.
    accepted = accepted[(lines.rows[:, BODY] != lines.rows[:, RAW])[accepted]]
    written = Lines(lines.text, lines.rows.take(accepted, axis=0))
    written.rows[:, BODY : BODY + 2] = written.rows[:, RAW : RAW + 2]
    which, parts = _find(written)
    cells.add_column("pod", accepted[which], parts[:, 1:3])
    cells.add_column("container", accepted[which], parts[:, 3:])


def _find(lines: Lines) -> tuple[Ints, Ints]:
    """The lines with a prefix, and for each its end and the spans of its pod and container."""
    text, starts = np.frombuffer(lines.text, np.uint8), lines.rows[:, BODY]
    pods, services = lines.having(b"[pod/"), np.empty(0, np.int64)
    if len(lines) and b"|" in lines.text:
        services = np.flatnonzero(text[starts] - ord("a") < 26)
    if not len(pods) + len(services):
        return pods, np.empty((0, 5), np.int64)
    ends = np.full(len(lines), len(text) + 1)
    for last, own in (("]", pods), ("|", services)):
        if len(own):
            lasts = np.r_[np.flatnonzero(text == ord(last)), len(text)]
            ends[own] = lasts[np.searchsorted(lasts, starts[own])] + 1
    which = np.flatnonzero(ends <= np.minimum(lines.rows[:, BODY + 1], starts + _LONGEST))
    if not len(which):
        return which, np.empty((0, 5), np.int64)
    places, heads = distinct(Cells(lines.text), np.column_stack([starts[which], ends[which]]))
    parts = np.array(list(map(_parts, heads))).take(places, axis=0)
    valid = parts[:, 0] > 0
    return which[valid], (parts + starts[which, None]).compress(valid, axis=0)


def _parts(head: bytes) -> tuple[int, ...]:
    found = PREFIX.fullmatch(head)
    if not found or is_level(found["service"] or b""):
        return (0,) * 5
    return found.end(), *found.span("pod"), *found.span("container" if found["pod"] else "service")
