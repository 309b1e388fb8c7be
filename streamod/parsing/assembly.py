"""From cells to records: their times, and their fields in order of first appearance."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Indices, Ints
from streamod.compiled import borrowing
from streamod.parsing.cells import DROPPED, FIELD, LINE, Cells
from streamod.parsing.clock import Clock
from streamod.parsing.limits import MAX_FIELDS
from streamod.parsing.lines import KEY, POSITION, STAMP, Lines
from streamod.parsing.records import Records
from streamod.parsing.report import Report
from streamod.parsing.values import read_columns
from streamod.settings import Settings

# When the table of names is full, one that goes unused for this many records loses its place.
PERIOD = 2**16
_NEVER = np.iinfo(np.int64).max


def verbatim_fields(settings: Settings) -> set[str]:
    names = {name for name, role in settings.roles.items() if role in ("category", "id", "message")}
    return names if settings.key is None else names | {settings.key}


def no_records() -> Records:
    return Records([], np.empty(0, np.int64), np.empty(0), {})


class Assembler(Struct):
    count: int = 0
    # In order of first appearance, each with the last period in which a record had it.
    names: dict[str, int] = {}
    clock: Clock = field(default_factory=Clock)

    def assemble(
        self,
        lines: Lines,
        accepted: Ints,
        raw: Sequence[bytes],
        cells: Cells,
        settings: Settings,
        report: Report,
    ) -> Records:
        """Make a record of each accepted line. All the cells must be on such lines."""
        count = len(accepted)
        if not count:
            return no_records()
        rows = np.zeros(len(lines), np.int64)
        rows[accepted] = np.arange(count)
        chosen = lines.rows if count == len(lines) else lines.rows[accepted]
        cells.add_column("@key", accepted, chosen[:, KEY : KEY + 2])
        headers = np.ascontiguousarray(chosen[:, STAMP : STAMP + 2])
        times = self.clock.take(cells, rows, headers, settings, report)
        present = self._name_fields(cells, rows, count, settings, report)
        self.clock.check(list(self.names), ended=False)
        columns = read_columns(cells, rows, count, present, verbatim_fields(settings))
        return Records(raw, chosen[:, POSITION].copy(), times, columns)

    def admit(self, names: Sequence[str], count: int, settings: Settings) -> list[str]:
        """Count records, all of one period, that have these fields. Returns those with no room."""
        period, refused = self.count // PERIOD, []
        if self.count % PERIOD == 0 and len(self.names) >= MAX_FIELDS:
            self.names = {name: last for name, last in self.names.items() if last >= period - 1}
        for name in names:
            room = name in self.names or len(self.names) < MAX_FIELDS
            if room or name == settings.key or name in settings.fields or name in settings.roles:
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
        self, cells: Cells, rows: Ints, count: int, settings: Settings, report: Report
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
                report.note(
                    "names",
                    f"the stream has more than {MAX_FIELDS:,} field names; new ones such as "
                    f"{refused[0]!r} are left out until others fall out of use",
                )
        return [name for name in self.names | present if name in present]


@borrowing
def _first_cells(table: Indices, rows: Ints, start: int, stop: int, first: Ints) -> None:
    """For each field, a number that orders its first cell in a range of records."""
    for cell in range(len(table)):
        row, number = rows[table[cell, LINE]], table[cell, FIELD]
        if number != DROPPED and start <= row < stop:
            first[number] = min(first[number], (row << 32) + cell)
