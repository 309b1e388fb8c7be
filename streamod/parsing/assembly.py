"""From cells to records: their times, and their fields in order of first appearance."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Indices, Ints
from streamod.compiled import borrowing
from streamod.parsing.level_fields import name_levels
from streamod.parsing.limits import MAX_FIELDS
from streamod.parsing.lines import KEY, POSITION, RAW, STAMP, Lines
from streamod.parsing.raw import raw_lines
from streamod.parsing.records import SERIES, Records
from streamod.parsing.remarks import Remarks
from streamod.parsing.times.finder import TimeFinder
from streamod.parsing.values.cells import DROPPED, FIELD, KIND, LINE, VERBATIM, Cells
from streamod.parsing.values.columns import read_columns
from streamod.settings import Settings

# When the table of names is half full, one that goes unused for this many records loses its place.
PERIOD = 2**16
# Columns have a place for each record, however few have a value. This many places at a time.
_MOST_PLACES = 2**22
_NEVER = np.iinfo(np.int64).max


def verbatim_fields(settings: Settings, names: Collection[str]) -> set[str]:
    """The fields that stay texts as written, in a record that has these fields."""
    texts = {name for name, role in settings.roles.items() if role in ("category", "id", "message")}
    return texts | {*settings.key_among(names)}


class Assembler(Struct):
    count: int = 0
    # In order of first appearance, each with the last period in which a record had it.
    names: dict[str, int] = {}
    clock: TimeFinder = field(default_factory=TimeFinder)

    def assemble(
        self,
        lines: Lines,
        accepted: Ints,
        tails: dict[int, bytes],
        cells: Cells,
        settings: Settings,
        remarks: Remarks,
    ) -> Iterator[Records]:
        """Make a record of each accepted line. All the cells must be on such lines.

        `tails` has what follows a line in its record's text.

        The state and the report are up to date on return. Only the columns are made on demand.
        """
        count = len(accepted)
        remarks.labels |= cells.labels
        if not count:
            return iter(())
        rows = np.zeros(len(lines), np.int64)
        rows[accepted] = np.arange(count)
        chosen = lines.rows if count == len(lines) else lines.rows.take(accepted, axis=0)
        source = "@file" if "@file" in settings.key_fields else "@key"
        if source in settings.key_fields:
            cells.add_column(source, accepted, chosen[:, KEY : KEY + 2])
        name_levels(cells, len(lines), settings)
        headers = np.ascontiguousarray(chosen[:, STAMP : STAMP + 2])
        times = self.clock.take(cells, rows, headers, settings, remarks)
        present = self._name_fields(cells, rows, count, settings, remarks)
        self.clock.check(list(self.names), ended=False)
        remarks.values += int(np.count_nonzero(cells.table()[:, FIELD] != DROPPED))
        positions = chosen[:, POSITION].copy()
        _keep_as_written(cells, settings)
        raw, sizes = raw_lines(lines, accepted, tails), chosen[:, RAW + 1] - chosen[:, RAW]
        self.clock.tell_of_overlooked(raw, times, remarks)
        for line, tail in tails.items():
            sizes[rows[line]] += len(tail)
        return (
            Records(
                raw[start:stop],
                positions[start:stop],
                sizes[start:stop],
                times[start:stop],
                read_columns(cells, table, rows - start, stop - start, names),
            )
            for start, stop, table, names in _parts(cells, rows, count, present)
        )

    def admit(self, names: Sequence[str], count: int, settings: Settings) -> list[str]:
        """Count records, all of one period, that have these fields. Returns those with no room."""
        period, refused = self.count // PERIOD, []
        if self.count % PERIOD == 0 and len(self.names) >= MAX_FIELDS // 2:
            self.names = {name: last for name, last in self.names.items() if last >= period - 1}
        for name in names:
            room = name in self.names or name == SERIES or len(self.names) < MAX_FIELDS
            if room or name in (
                settings.key,
                *settings.key_fields,
                *settings.fields,
                *settings.roles,
            ):
                self.names[name] = period
            else:
                refused.append(name)
        self.count += count
        return refused

    def periods(self, count: int) -> list[tuple[int, int]]:
        """The next records as ranges that each lie in one period."""
        edges = [0, *range(PERIOD - self.count % PERIOD, count, PERIOD), count]
        return list(pairwise(edges))

    def _name_fields(
        self, cells: Cells, rows: Ints, count: int, settings: Settings, remarks: Remarks
    ) -> list[str]:
        table, names, present = cells.table(), list(cells.fields), dict[str, None]()
        for start, stop in self.periods(count):
            first = np.full(len(names), _NEVER)
            _first_cells(table, rows, start, stop, first)
            seen = [names[at] for at in np.argsort(first)[: (first < _NEVER).sum()].tolist()]
            refused = self.admit(seen, stop - start, settings)
            present |= {name: None for name in seen if name in self.names}
            if refused:
                within = (rows[table[:, LINE]] >= start) & (rows[table[:, LINE]] < stop)
                unnamed = np.isin(table[:, FIELD], [cells.fields[name] for name in refused])
                table[within & unnamed, FIELD] = DROPPED
                remarks.folded["fields"] += int((within & unnamed).sum())
                remarks.note(
                    "names",
                    f"the stream has more than {MAX_FIELDS:,} field names; new ones such as "
                    f"{refused[0]!r} are left out until others fall out of use",
                )
        return [name for name in self.names | present if name in present]


def _keep_as_written(cells: Cells, settings: Settings) -> None:
    table, always = cells.table(), verbatim_fields(settings, [settings.key or ""])
    for name in always | {*settings.key_fields}:
        mine = cells.of(name)
        if name not in always:
            # It is no part of the key beside a field whose name is the whole of --key.
            mine = mine[~np.isin(table[mine, LINE], table[cells.of(settings.key), LINE])]
        table[mine, KIND] = VERBATIM


def _parts(
    cells: Cells, rows: Ints, count: int, names: list[str]
) -> Iterator[tuple[int, int, Indices, list[str]]]:
    """Ranges of records whose columns fit in memory, each with its cells and its fields."""
    table, step = cells.table(), _MOST_PLACES // max(len(names), 1)
    if count <= step:
        yield 0, count, table, names
        return
    table = table[np.argsort(table[:, LINE], kind="stable")]
    ends = np.searchsorted(rows[table[:, LINE]], np.arange(step, count, step))
    for start, own in zip(range(0, count, step), np.split(table, ends), strict=True):
        used = set(np.unique(own[:, FIELD]).tolist())
        yield start, min(start + step, count), own, [n for n in names if cells.fields[n] in used]


@borrowing
def _first_cells(table: Indices, rows: Ints, start: int, stop: int, first: Ints) -> None:
    """For each field, a number that orders its first cell in a range of records."""
    for cell in range(len(table)):
        row, number = rows[np.uint64(table[cell, LINE])], table[cell, FIELD]
        if number != DROPPED and start <= row < stop:
            place = (row << 32) + cell
            if place < first[np.uint64(number)]:
                first[number] = place
