"""Version 2 of the saved format. A change to these types, or to a table's, needs a new version."""

from typing import Any, Literal

import numpy as np

from streamod.state.reader import SavedReader
from streamod.state.saved import Saved
from streamod.state.schema import SavedSchema

_RUN = 4096


class SavedMark(Saved):
    offset: int
    head: bytes
    tail: bytes
    # An encoded SavedReader, or nothing.
    reader: bytes
    ended: bool


class SavedPosition(Saved):
    offset: int | None
    topic_id: str | None
    files: list[SavedMark]
    log_changed: int | None
    in_pipe: bool
    time: int | None
    history_until: int | None
    queries: bytes


class SavedColumn(Saved):
    numbers: np.ndarray
    texts: np.ndarray | None
    counter: bool


class SavedRecords(Saved):
    raw: list[bytes]
    positions: np.ndarray
    sizes: np.ndarray
    times: np.ndarray
    columns: dict[str, SavedColumn]


class SavedReason(Saved):
    field: str
    value: float | str | None
    expected: float | str | None
    kind: str
    lower: float | str | None
    upper: float | str | None


class SavedOutlier(Saved):
    seq: int
    key: str | None
    score: float
    record: str
    reasons: list[SavedReason]
    time: str | None
    nearest: list[dict[str, float]]
    topic: str | None
    partition: int | None
    offset: int | None
    file: str | None
    line: int | None
    before: list[str]


class SavedEvent(SavedOutlier):
    status: Literal["firing", "resolved"]
    id: str
    count: int
    summary: str
    severity: str
    fault: str
    keys: list[str]
    key_count: int
    wide: bool
    outcome: str | None


class SavedMember(Saved):
    key: str | None
    subject: str
    end: float
    persisting: bool


class SavedIncident(Saved):
    id: str
    fault: str
    muted: bool
    opened_at: float
    seq: int
    due_seq: int
    due_at: float
    lead: SavedOutlier
    worst: SavedOutlier
    worst_score: float
    opening: SavedEvent | None
    end: float
    joined_at: float
    count: int
    critical: bool
    wide: bool
    members: list[SavedMember]
    keys: dict[str | None, tuple[float, float]]


class SavedPauses(Saved):
    reads: int
    longest_normal: float


class SavedHistory(Saved):
    records: int
    opened: int
    persisting: list[SavedEvent]
    firing_before: list[SavedEvent]
    fields_before: list[str]


class SavedWithheld(Saved):
    outbox: list[SavedEvent]
    history: SavedHistory | None


class SavedTable(Saved):
    # Each field of a row: its name, NumPy type, shape and offset.
    layout: list[tuple[str, str, list[int], int]]
    length: int
    # The rows that this segment has. For each, a bit for every part that is all zeros, and for
    # every other part that it has. Then those other parts, by `runs_of`.
    rows: np.ndarray
    zeros: np.ndarray
    masks: np.ndarray
    parts: list[np.ndarray]


class Segment(Saved):
    """All of the small state, and some parts of the tables and names."""

    # Segments count up. Those from `oldest` to this one hold the whole state.
    number: int
    oldest: int
    settings: dict[str, Any]
    position: SavedPosition
    reader: SavedReader
    schema: SavedSchema
    seq: int
    begun: bool
    opening: list[SavedRecords]
    unchecked: int
    scores: np.ndarray
    recent: list[tuple[str | None, bytes]]
    incidents: list[SavedIncident]
    pauses: SavedPauses
    silence: SavedEvent | None
    withheld: SavedWithheld
    tables: dict[str, SavedTable]
    names: dict[str, dict[int, str | None]]


def runs_of(length: int) -> list[slice]:
    """The rows of each item of a table's `parts`."""
    return [slice(start, start + _RUN) for start in range(0, length, _RUN)]


def layout_of(dtype: np.dtype[Any]) -> list[tuple[str, str, list[int], int]]:
    assert dtype.fields
    return [(n, own[0].base.str, list(own[0].shape), own[1]) for n, own in dtype.fields.items()]
