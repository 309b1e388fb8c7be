"""Records from Python objects. They are read as their JSON would be."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats
from streamod.errors import UsageError
from streamod.parsing.assembly import Assembler, verbatim_fields
from streamod.parsing.formats import json_lines
from streamod.parsing.level_fields import is_level_field
from streamod.parsing.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME
from streamod.parsing.lines import POSITION, Lines
from streamod.parsing.raw import LazyTexts
from streamod.parsing.records import Column, Records
from streamod.parsing.remarks import Remarks
from streamod.parsing.times.finder import may_hold_epoch
from streamod.parsing.values.cells import Cells
from streamod.parsing.values.columns import INFINITIES
from streamod.settings import Settings

_NUMBERS = {float, int, np.float64, np.int64}
_AS_THEY_ARE = {int, bool, type(None)}
_PLAIN_IF_FINITE = {float, int, bool}
_FLOATS = float | np.floating
_encode = msgspec.json.Encoder().encode


class ObjectReader(Struct):
    """Positions count the records from 1. Wrong input raises before any batch is taken.

    >>> (records,) = ObjectReader().read([{"cpu": {"user": "12%"}}], Settings())
    >>> records.columns["cpu.user"].numbers
    array([12.])
    """

    assembler: Assembler = field(default_factory=Assembler)

    def read(self, rows: Sequence[Mapping[Any, Any]], settings: Settings) -> Iterator[Records]:
        if not len(rows):
            return iter(())
        if set(map(type, rows)) == {dict} and len(shapes := set(map(tuple, rows))) == 1:
            (names,) = shapes
            values = list(chain.from_iterable(row.values() for row in rows))
            if set(map(type, values)) <= _NUMBERS and self._are_plain(names, settings):
                try:
                    table = np.array(values, np.float64).reshape(len(rows), len(names))
                except OverflowError:
                    return self._read_as_json(rows, settings)
                return iter([self._read_numbers(names, table.T.copy(), settings)])
        return self._read_as_json(rows, settings)

    def read_columns(self, columns: Mapping[Any, Any], settings: Settings) -> Iterator[Records]:
        names, arrays = tuple(columns), [_as_array(column) for column in columns.values()]
        if len({array.shape[:1] for array in arrays}) > 1 or any(not a.ndim for a in arrays):
            raise UsageError("the columns must be sequences of one length")
        if not arrays or not len(arrays[0]):
            return iter(())
        numeric = all(array.ndim == 1 and array.dtype.kind in "fiu" for array in arrays)
        if numeric and self._are_plain(names, settings):
            return iter([self._read_numbers(names, np.array(arrays, np.float64), settings)])
        lists = [list(array) if array.dtype.kind in "mM" else array.tolist() for array in arrays]
        rows = [dict(zip(names, row, strict=True)) for row in zip(*lists, strict=True)]
        return self._read_as_json(rows, settings)

    def _are_plain(self, names: tuple[Any, ...], settings: Settings) -> bool:
        """Whether numbers under these names are only numbers, so that JSON can be skipped."""
        special = chain(verbatim_fields(settings, names), self.assembler.clock.fields)
        if settings.time not in (None, "none") or any(name in names for name in special):
            return False
        return _are_ordinary(names, settings.time is None)

    def _read_numbers(self, names: tuple[str, ...], numbers: Floats, settings: Settings) -> Records:
        count, assembler = numbers.shape[1], self.assembler
        positions = np.arange(assembler.count + 1, assembler.count + count + 1)
        for start, stop in assembler.periods(count):
            assembler.admit(names, stop - start, settings)
        assembler.clock.seen += count
        given = dict(zip(names, numbers, strict=True))
        columns = {name: _column(given[name]) for name in assembler.names if name in given}

        def render(row: int) -> bytes:
            return _encode(_plain(dict(zip(names, numbers[:, row].tolist(), strict=True)), 0))

        raw, sizes = LazyTexts(range(count), render), np.full(count, 16 * len(names))
        return Records(raw, positions, sizes, np.full(count, np.nan), columns)

    def _read_as_json(
        self, rows: Sequence[Mapping[Any, Any]], settings: Settings
    ) -> Iterator[Records]:
        for row in rows:
            if not isinstance(row, Mapping):
                raise UsageError(f"a record must be a mapping of fields, not {type(row).__name__}")
        lines, remarks = Lines.of([_encode(_plain(row, 0)) for row in rows]), Remarks()
        lines.rows[:, POSITION] += self.assembler.count
        cells, every = Cells(lines.text), np.arange(len(rows))
        if len(failed := json_lines.scan(lines, every, cells, remarks)):
            raise UsageError(f"row {failed[0]}: {remarks.rejections[0].detail}")
        return self.assembler.assemble(lines, every, {}, cells, settings, remarks)


@lru_cache(maxsize=64)
def _are_ordinary(names: tuple[Any, ...], seeking_time: bool) -> bool:
    return len(names) <= MAX_FIELDS and all(
        type(name) is str
        and len(name) <= MAX_NAME
        and name.isprintable()
        and not is_level_field(name)
        and not (seeking_time and may_hold_epoch(name))
        for name in names
    )


def _column(numbers: Floats) -> Column:
    if not (infinite := np.isinf(numbers)).any():
        return Column(numbers)
    texts = np.array([INFINITIES.get(number) for number in numbers.tolist()], object)
    return Column(np.where(infinite, np.nan, numbers), texts)


def _as_array(column: Any) -> np.ndarray[Any, Any]:
    # NumPy would make texts of the numbers in a mixed list.
    if isinstance(column, list | tuple) and not set(map(type, column)) <= _NUMBERS:
        return np.fromiter(column, object, len(column))
    return np.asarray(column)


def _plain(value: Any, depth: int) -> Any:
    """A value in the types that JSON has."""
    if type(value) is dict and depth <= MAX_DEPTH:
        return _plain_fields(value, depth)
    if isinstance(value, _FLOATS):
        return INFINITIES.get(float(value), float(value))
    if type(value) in _AS_THEY_ARE:
        return value if type(value) is not int or value.bit_length() <= 1024 else None
    if isinstance(value, str):
        return value if type(value) is str and value.isascii() else _text(value)
    if depth > MAX_DEPTH:
        raise UsageError(f"a record is nested more than {MAX_DEPTH} deep")
    if isinstance(value, Mapping):
        return _plain_fields(value, depth)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, np.timedelta64 | timedelta):
        seconds = np.timedelta64(value) / np.timedelta64(1, "s")
        return None if np.isnan(seconds) else f"{seconds}s"
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind != "M":
        return _plain(value.item(), depth + 1)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(map(_text, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else _text(value)


def _plain_fields(fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
    """Most names and values are plain already, and a call for each would be most of the time."""
    return {
        name if type(name) is str and name.isascii() else _text(name): item
        if type(item) in _PLAIN_IF_FINITE and -1e308 < item < 1e308
        else _plain(item, depth + 1)
        for name, item in fields.items()
    }


def _text(value: Any) -> str:
    return str(value).encode(errors="replace").decode()
