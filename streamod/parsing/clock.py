"""Finding where records state their time, and taking it out of their fields."""

import re

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, Ints
from streamod.errors import UsageError
from streamod.parsing import dates
from streamod.parsing.cells import DROPPED, END, FIELD, LINE, START, Cells
from streamod.parsing.report import Report
from streamod.parsing.timestamps import SHAPE_NAMES, SHAPES
from streamod.parsing.values import ABSENT
from streamod.settings import Settings

# Names that mean a record's own time, best first, in lower case and without punctuation.
_OWN_TIME = (
    "timestamp", "time", "ts", "datetime", "eventtime", "asctime", "timeiso8601", "timelocal",
    "timemillis", "timeunixnano", "unixtime", "epoch", "t", "date",
)  # fmt: skip
# Other names under which a large number is a time and not a duration or a size.
_SOME_TIME = re.compile(
    r"(?i:timestamp|epoch|(?:^|[._ ])(?:ts|at|created)$|^time[ _](?:\(|ms))|At$"
)
_PUNCTUATION = re.compile(r"[^a-z0-9]")
_DATE_AND_TIME = re.compile(rb"[\w./ -]{6,20} \d\d?:\d\d[\d:., APM]*")
# Fields without a name from _OWN_TIME are only considered in a stream's first records.
SEARCH_RECORDS = 64
_PLAUSIBLE = 946_684_800, 4_102_444_800
_HEADER = "time"


def may_hold_epoch(name: str) -> bool:
    return _rank(name) <= len(_OWN_TIME)


def _rank(name: str) -> int:
    plain = _PUNCTUATION.sub("", name.lower())
    if plain in _OWN_TIME:
        return _OWN_TIME.index(plain)
    return len(_OWN_TIME) + (not _SOME_TIME.search(name))


class Clock(Struct):
    # In the order found. Programs that share a stream may each have their own.
    fields: list[str] = []
    # A line has had a time outside its fields, as in free text and container logs.
    headers: bool = False
    memory: Floats = field(default_factory=dates.new_memory)

    @property
    def name(self) -> str | None:
        return self.fields[0] if self.fields else _HEADER if self.headers else None

    def take(
        self,
        cells: Cells,
        rows: Ints,
        headers: Ints,
        before: int,
        settings: Settings,
        report: Report,
    ) -> Floats:
        """Each record's time. `rows` maps lines to records, of which `before` came earlier."""
        if settings.time == "none":
            return np.full(len(headers), np.nan)
        if settings.date_order != "auto":
            self.memory[dates.ORDER] = dates.ORDERS.index(settings.date_order)
        _join_date_and_time(cells, settings)
        # Where each record's time is, and which of the fields it came from.
        spans, sources = np.zeros_like(headers), np.full(len(headers), -1)
        if settings.time is not None:
            self.fields = [name for name in self.fields if name == settings.time]
        for source in range(len(self.fields)):
            self._claim(source, 0, cells, rows, spans, sources)
        while (sources < 0).any() and (found := self._find(cells, rows, sources, before, settings)):
            self.fields.append(found[1])
            self._claim(len(self.fields) - 1, found[0], cells, rows, spans, sources)
        in_header = (headers[:, 1] > headers[:, 0]) & (settings.time in (None, _HEADER))
        if in_header.any():
            spans[in_header], sources[in_header] = headers[in_header], -1
            self.headers = True
        elif not self.fields:
            return np.full(len(headers), np.nan)
        times, shapes = dates.read_times(cells.text, spans, in_header.astype(np.int64), self.memory)
        self._describe(cells, spans, sources, shapes, report)
        return times

    def check(self, settings: Settings, names: list[str]) -> None:
        if settings.time not in (None, "none", self.name):
            seen = ", ".join(names[:50]) or "none"
            raise UsageError(f"--time names {settings.time!r}, which no record has. Fields: {seen}")

    def _claim(
        self, source: int, since: int, cells: Cells, rows: Ints, spans: Ints, sources: Ints
    ) -> None:
        if self.fields[source] not in cells.fields:
            return
        table = cells.table()
        mine = np.flatnonzero(table[:, FIELD] == cells.fields[self.fields[source]])
        mine = mine[rows[table[mine, LINE]] >= since]
        table[mine, FIELD] = DROPPED
        mine = mine[sources[rows[table[mine, LINE]]] < 0]
        records = rows[table[mine, LINE]]
        spans[records], sources[records] = table[mine, START : END + 1], source

    def _find(
        self, cells: Cells, rows: Ints, sources: Ints, before: int, settings: Settings
    ) -> tuple[int, str] | None:
        """The first record without a time that has a field to take it from, and that field."""
        table, found = cells.table(), []
        if len(self.fields) >= len(_OWN_TIME):
            return None
        for name, number in cells.fields.items():
            rank, named = _rank(name), name == settings.time
            # A date alone, beside another program's full timestamps, is about something else.
            anywhere = named or rank < len(_OWN_TIME) - bool(self.fields)
            if not anywhere and (self.fields or before >= SEARCH_RECORDS):
                continue
            taken = name == settings.key or name in settings.roles or name in settings.fields
            if not named and (settings.time is not None or taken):
                continue
            mine = np.flatnonzero(table[:, FIELD] == number)
            records = rows[table[mine, LINE]]
            usable = (sources[records] < 0) & (anywhere | (before + records < SEARCH_RECORDS))
            mine, records = mine[usable], records[usable]
            if not named:
                spans = table[mine, START : END + 1].astype(np.int64)
                records = records[_look_like_times(cells, spans, rank)]
            if len(records):
                first = mine[rows[table[mine, LINE]] == records.min()][0]
                found.append((int(records.min()), rank, first, name))
        return (min(found)[0], min(found)[-1]) if found else None

    def _describe(
        self, cells: Cells, spans: Ints, sources: Ints, shapes: Ints, report: Report
    ) -> None:
        def quoted(row: int) -> str:
            return cells.get(spans[row : row + 1])[0][:60].decode(errors="replace")

        for row in np.flatnonzero((shapes >= 0) | (shapes == dates.NUMBER))[:1].tolist():
            where = "each line's header" if sources[row] < 0 else repr(self.fields[sources[row]])
            shape = "a count since 1970" if shapes[row] < 0 else SHAPE_NAMES[shapes[row]]
            if shapes[row] >= 0 and SHAPES[shapes[row]].startswith("a"):
                order = dates.ORDERS[int(self.memory[dates.ORDER])]
                shape += f"; --date-order {order}" if order != "auto" else ""
            elif shapes[row] >= 0 and "y" not in SHAPES[shapes[row]].lower():
                shape += "; with no year given, 2001 stands in"
            report.note("time", f"time is read from {where} ({shape})")
        for row in np.flatnonzero(shapes == dates.AMBIGUOUS)[:1].tolist():
            report.note(
                "date order",
                f"the date {quoted(row)!r} is ambiguous, so records have no time until one shows "
                "whether the day or the month comes first; set --date-order dmy, mdy or ymd",
            )
        unread = np.flatnonzero((shapes == dates.UNREADABLE) & (spans[:, 1] > spans[:, 0]))
        for row in unread.tolist():
            if (text := quoted(row)).lower() not in ABSENT:
                report.note(
                    "bad time", f"{text!r} is not a known spelling of a time; it is ignored"
                )
                break


# Shapes that tell a time by their look alone: "12:30" may be a duration, and a date a birthday.
_FULL = np.array(["H" in shape and "y" in shape.lower() for shape in SHAPES])
_DATED = np.array(["y" in shape.lower() for shape in SHAPES])


def _look_like_times(cells: Cells, spans: Ints, rank: int) -> Ints:
    times, shapes = dates.read_times(
        cells.text, spans, np.zeros(len(spans), np.int64), dates.new_memory()
    )
    written = (shapes >= 0) & (
        _FULL[shapes] | (rank < len(_OWN_TIME)) | _DATED[shapes] & (rank == len(_OWN_TIME))
    )
    counted = (shapes == dates.NUMBER) & (times > _PLAUSIBLE[0]) & (times < _PLAUSIBLE[1])
    return np.flatnonzero(
        written | (shapes == dates.AMBIGUOUS) | counted & (rank <= len(_OWN_TIME))
    )


def _join_date_and_time(cells: Cells, settings: Settings) -> None:
    """Make one timestamp of a `date` and a `time` that stand in fields of their own."""
    for date, time in (("date", "time"), ("Date", "Time"), ("DATE", "TIME")):
        if {date, time} <= cells.fields.keys() and settings.time in (None, time):
            table = cells.table()
            days, hours = (np.flatnonzero(table[:, FIELD] == cells.fields[n]) for n in (date, time))
            _, a, b = np.intersect1d(table[days, LINE], table[hours, LINE], return_indices=True)
            days, hours = days[a], hours[b]
            halves = (cells.get(table[which, START : END + 1]) for which in (days, hours))
            joined = [b" ".join(pair) for pair in zip(*halves, strict=True)]
            fits = [at for at, text in enumerate(joined) if _DATE_AND_TIME.fullmatch(text)]
            table[hours[fits], START : END + 1] = cells.put([joined[at] for at in fits])
            table[days[fits], FIELD] = DROPPED
