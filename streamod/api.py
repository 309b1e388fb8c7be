"""The daemon's detector, for Python programs."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from streamod.arrays import Flags, Floats
from streamod.errors import UsageError
from streamod.follower import Follower
from streamod.outcome import Incident, Reason
from streamod.parsing.objects import ObjectReader
from streamod.parsing.records import Records
from streamod.pipeline import Pipeline
from streamod.score import as_values
from streamod.settings import Settings, declared, make_settings
from streamod.settings.detection import Detection
from streamod.settings.reading import Reading
from streamod.state import snapshot
from streamod.state.changes import adapt
from streamod.state.folder import read_segments, write_atomically

_OWN_SETTINGS = [field.name for group in (Reading, Detection) for field in fields(group)]


class Detections(NamedTuple):
    """What `Detector.update` found in one batch."""

    # One for each record. Higher is stranger. NaN if it ended before the stream's 64th record.
    scores: Floats
    # Where the score is above 1.
    outliers: Flags
    # For each outlier, by its row in the batch: the fields to blame, strongest first.
    reasons: dict[int, list[Reason]]
    # Those that opened or resolved during the batch.
    incidents: list[Incident]


class Detector:
    """Scores records against a sliding window and learns from them, exactly as the command does.

    Settings have the flags' names. One detector serves one thread at a time.

    >>> import numpy as np
    >>> detector = Detector(window=2048)
    >>> usual = np.random.default_rng(0).normal(100, 5, 1000)
    >>> bool(detector.update([{"ms": ms} for ms in usual]).outliers.any())
    False
    >>> found = detector.update([{"ms": 103}, {"ms": 480}])
    >>> found.outliers.tolist(), found.reasons[1][0].field
    ([False, True], 'ms')
    """

    def __init__(self, **settings: Any) -> None:
        self._pipeline = Pipeline(_own_settings(settings), explains=True)
        # Incidents that a change of settings closed. The next update tells of them.
        self._closed: list[Incident] = []

    @property
    def settings(self) -> Settings:
        return self._pipeline.settings

    def update(self, data: Any) -> Detections:
        """Score a batch in order, learning as it goes. How a stream is cut changes no score.

        `data` is a list of dicts, a pandas or Polars frame, a dict of columns, or an array with a
        row for each record, whose fields are named x0, x1 and so on. Wrong input raises
        UsageError and changes nothing.
        """
        state, engine = self._pipeline.state, self._pipeline.engine
        reader = self._reader()
        batches = self._read(reader, data)
        first_seq = state.engine.seq + sum(map(len, state.engine.opening)) + 1
        outcome = engine.judge(batches)
        state.reader.assembler = reader.assembler
        scores = np.full(outcome.records, np.nan)
        if len(outcome.scores) and outcome.records:
            scores = outcome.scores[-outcome.records :]
        reasons = {
            outlier.seq - first_seq: outlier.reasons
            for outlier in outcome.outliers
            if outlier.seq >= first_seq
        }
        incidents, self._closed = self._closed + outcome.incidents, []
        return Detections(scores, scores > 1, reasons, incidents)

    def learn(self, data: Any) -> None:
        """As `update`, but quicker, since no outlier is explained."""
        self._pipeline.engine.explains = False
        try:
            self.update(data)
        finally:
            self._pipeline.engine.explains = True

    def peek(self, record: Mapping[Any, Any]) -> tuple[float, list[Reason]]:
        """The score and the reasons that a record would get next. Nothing is learnt.

        Until 64 records have been learnt, the score is 0.

        >>> detector = Detector()
        >>> _ = detector.update([{"queue": 400}] * 100)
        >>> score, reasons = detector.peek({"queue": 40_000})
        >>> score > 1, reasons[0].field, reasons[0].expected
        (True, 'queue', 400.0)
        """
        return self._pipeline.engine.peek(self.read_one(record))

    def follower(self) -> Follower | None:
        """For the River wrappers. It is good until the next update."""
        engine = self._pipeline.engine
        return Follower(engine) if Follower.can_follow(engine) else None

    def read_one(self, record: Mapping[Any, Any]) -> Records:
        """For the River wrappers: a record as it would be read next."""
        return next(self._reader().read([record], self.settings))

    def save(self, path: str | PathLike[str]) -> None:
        """Write all that has been learnt, in the format of the command's `--state`."""
        write_atomically(Path(path), self.__getstate__())

    @classmethod
    def load(cls, path: str | PathLike[str], **changes: Any) -> Self:
        """Go on from a file that `save` or the command wrote.

        It has the settings that it was saved with, but for the `changes`. What they leave valid
        of what was learnt is kept.
        """
        detector, saved = cls(), snapshot.load(read_segments(Path(path)))
        assert saved
        values = {name: getattr(saved.settings, name) for name in _OWN_SETTINGS}
        settings = _own_settings(values | changes)
        detector._pipeline = Pipeline(settings, saved.state, explains=True)
        detector._closed = adapt(detector._pipeline, saved.settings).incidents
        return detector

    def __getstate__(self) -> bytes:
        return snapshot.dump(self._pipeline.state, self.settings)

    def __setstate__(self, data: bytes) -> None:
        saved, self._closed = snapshot.load([data]), []
        assert saved
        self._pipeline = Pipeline(saved.settings, saved.state, explains=True)

    def __repr__(self) -> str:
        values = {name: getattr(self.settings, name) for name in _OWN_SETTINGS}
        known = declared()
        given = [f"{n}={value!r}" for n, value in values.items() if value != known[n].default]
        return f"Detector({', '.join(given)})"

    def _reader(self) -> ObjectReader:
        """A copy, which is kept only once its batch has been accepted."""
        assembler = copy.copy(self._pipeline.state.reader.assembler)
        assembler.names, assembler.clock = dict(assembler.names), copy.deepcopy(assembler.clock)
        return ObjectReader(assembler)

    def _read(self, reader: ObjectReader, data: Any) -> Iterator[Records]:
        if isinstance(data, Mapping):
            return reader.read_columns(data, self.settings)
        if hasattr(data, "columns"):
            names = list(data.columns)
            if len(set(names)) < len(names):
                raise UsageError("the frame has two columns of one name")
            columns = {name: _column(data[name]) for name in names}
            return reader.read_columns(_time_index(data, self.settings) | columns, self.settings)
        if isinstance(data, str | bytes) or not isinstance(data, Iterable):
            raise UsageError(
                f"update takes a list of dicts, a frame or an array, not {type(data).__name__}"
            )
        rows: Any = data if hasattr(data, "__array__") else list(data)
        if isinstance(rows, list) and (not rows or isinstance(rows[0], Mapping)):
            return reader.read(rows, self.settings)
        values = as_values(rows)
        names, known = [f"x{n}" for n in range(values.shape[1])], list(reader.assembler.names)
        if len(values) and known and known != names:
            raise UsageError(
                f"the array has {len(names)} columns, but earlier records had the fields "
                f"{', '.join(known)}"
            )
        return reader.read_columns(dict(zip(names, values.T, strict=True)), self.settings)


def _own_settings(values: dict[str, Any]) -> Settings:
    settings = make_settings(**values)
    if foreign := [name for name in values if name not in _OWN_SETTINGS]:
        raise UsageError(f"{foreign[0]} is a setting of the command, not of a Detector")
    return settings


def _time_index(frame: Any, settings: Settings) -> dict[str, Any]:
    """A pandas frame's DatetimeIndex, as the column that holds its time."""
    index = getattr(frame, "index", None)
    if index is None or index.dtype.kind != "M" or settings.time not in (None, index.name):
        return {}
    return {settings.time or "time": _column(index)}


def _column(series: Any) -> Any:
    """A frame's column as an array, with None for each of its library's ways to say absent."""
    array = np.asarray(series)
    if array.dtype == object and hasattr(series, "isna"):
        return np.where(series.isna(), np.array(None), array)
    return array
