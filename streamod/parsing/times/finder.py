"""Finding where records state their time, and taking it out of their fields."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Flags, Floats, Ints
from streamod.errors import UsageError
from streamod.parsing.remarks import Remarks
from streamod.parsing.times import dates
from streamod.parsing.times.summer import SummerTime
from streamod.parsing.times.timestamps import SHAPE_NAMES, SHAPES, is_timestamp
from streamod.parsing.values.cells import COUNTER, DROPPED, END, FIELD, KIND, LINE, START, Cells
from streamod.parsing.values.columns import NO_VALUE
from streamod.settings import Settings

# Names that mean a record's own time, best first, in lower case and without punctuation.
_OWN_TIME = (
    "timestamp", "time", "ts", "datetime", "eventtime", "asctime", "timeiso8601", "timelocal",
    "timemillis", "timeunixnano", "unixtime", "epoch", "t", "date",
)  # fmt: skip
# The ranks after those: a name such as created_at, any other name, and a name that is ruled out.
_SUGGESTIVE, _OTHER, _RULED_OUT = range(len(_OWN_TIME), len(_OWN_TIME) + 3)
_SUGGESTS_TIME = re.compile(r"(?i:timestamp|epoch|(?:^|[._ ])(?:ts|at|created|day)$)|[a-z]At$")
_DATE_AND_TIME = re.compile(rb"[\w./ -]{6,20} \d\d?:\d\d[\d:., APM]*")
# A field that is not named as in _OWN_TIME must show its time within this many records.
_SEARCH_RECORDS = 64
# The years 2000 to 2100. Outside them a number is more likely a duration.
_EARLIEST, _LATEST = 946_684_800, 4_102_444_800
# A spreadsheet's day from 2009 to 2036. A whole number could be anything unless it is a "date".
_SERIAL, _SERIAL_1970 = re.compile(rb"4\d{4}(\.\d+)?"), 25_569
# What --time calls the timestamp of a line of text.
_HEADER = "time"
_SUMMER = (
    "the clock skipped an hour for summer time. It names no zone, so until autumn its times are "
    "read as an hour earlier than they are written"
)
# What seems to be a time, and how many records must have one for a message to say so.
_TIMELIKE = re.compile(
    rb"(?<![\w:])\d\d?:[0-5]\d:[0-5]\d|\dT\d\d[:.-]?\d\d|\b1[5-9]\d{8}(?:\d{3})*\b"
)
_OVERLOOKED = 8
_HAS_CLOCK = np.array(["H" in shape for shape in SHAPES])


def may_hold_epoch(name: str) -> bool:
    return _rank(name) <= _SUGGESTIVE


@lru_cache(maxsize=4096)
def _rank(name: str) -> int:
    plain = re.sub(r"[\W_]", "", name.lower())
    if plain in _OWN_TIME:
        return _OWN_TIME.index(plain)
    return _SUGGESTIVE if _SUGGESTS_TIME.search(name) else _OTHER


class TimeFinder(Struct):
    # In the order found. Programs that share a stream may each have their own.
    fields: list[str] = []
    # A line has had a time outside its fields, as in free text and container logs.
    headers: bool = False
    # The first field counts days as spreadsheets do.
    serial: bool = False
    memory: Floats = field(default_factory=dates.new_memory)
    # The --time under which the fields were found, and the records seen under it.
    asked: str | None = None
    seen: int = 0
    summer: SummerTime = field(default_factory=SummerTime)
    # How many of the first records seem to state a time, or -1 once one has been read.
    overlooked: int = 0

    @property
    def name(self) -> str | None:
        return self.fields[0] if self.fields else _HEADER if self.headers else None

    def take(
        self, cells: Cells, rows: Ints, headers: Ints, settings: Settings, remarks: Remarks
    ) -> Floats:
        """Each record's time. `rows` maps lines to records, and `headers` has a span for each."""
        if settings.time != self.asked:
            self.fields, self.headers, self.serial = [], False, False
            self.asked, self.seen = settings.time, 0
        if settings.time == "none":
            return np.full(len(headers), np.nan)
        if settings.date_order != "auto":
            self.memory[dates.ORDER] = dates.ORDERS.index(settings.date_order)
        _join_date_and_time(cells, settings)
        # Where each record's time is, and which of the fields it came from.
        spans, sources = np.zeros_like(headers), np.full(len(headers), -1)
        if not self.seen and (name := _serial_field(cells, rows, settings)):
            self.fields, self.serial = [name], True
        for source in range(len(self.fields)):
            self._claim(source, 0, cells, rows, spans, sources)
        while (sources < 0).any() and (found := self._find(cells, rows, sources < 0, settings)):
            self.fields.append(found[1])
            self._claim(len(self.fields) - 1, found[0], cells, rows, spans, sources)
        self.seen += len(headers)
        in_header = (headers[:, 1] > headers[:, 0]) & (settings.time in (None, _HEADER))
        if self.fields and in_header.any():
            in_header &= (sources < 0) | ~_lack_year(cells, headers)
        if in_header.any():
            spans, sources[in_header] = np.where(in_header[:, None], headers, spans), -1
            self.headers = True
        elif not self.fields:
            return np.full(len(headers), np.nan)
        times, shapes, local = dates.read_times(cells.text, spans, in_header, self.memory)
        if local.any():
            written = times[local]
            times[local] = self.summer.undo(written)
            if (times[local] != written).any():
                remarks.note("summer", _SUMMER)
        if self.serial:
            days = (shapes == dates.NUMBER) & (sources == 0)
            times[days] = np.round((times[days] - _SERIAL_1970) * 86_400, 3)
        if len(read := np.flatnonzero(~np.isnan(times))):
            remarks.note("time", self._describe(sources[read[0]], shapes[read[0]]))
        if len(read) < len(times):
            _note_unread(cells, spans[np.isnan(times)], shapes[np.isnan(times)], remarks)
        return times

    def tell_of_overlooked(self, raw: Sequence[bytes], times: Floats, remarks: Remarks) -> None:
        """Say so if the first records seem to have times and none is read. Call after `take`."""
        if self.asked is not None:
            return
        for row in range(min(len(raw), _SEARCH_RECORDS - self.seen + len(raw))):
            if self.overlooked < 0 or not np.isnan(times[row]):
                self.overlooked = -1
            elif found := _TIMELIKE.search(raw[row][:1000]):
                self.overlooked += 1
                if self.overlooked == _OVERLOOKED:
                    remarks.note(
                        "overlooked time",
                        f"records seem to have times, as in {found[0].decode()!r}, but none is "
                        "read, so rates and silences are not judged by them. Name the field with "
                        "--time, or take the line apart with --pattern",
                    )

    def check(self, names: list[str], ended: bool) -> None:
        """Raise UsageError once it is clear that --time names no field."""
        if self.asked not in (None, "none", self.name) and (ended or self.seen >= _SEARCH_RECORDS):
            seen = ", ".join(map(repr, names[:50])) or "none"
            raise UsageError(f"--time names {self.asked!r}, which no record has. Fields: {seen}")

    def _claim(
        self, source: int, since: int, cells: Cells, rows: Ints, spans: Ints, sources: Ints
    ) -> None:
        """Take a field's cells from a record on, as the time of those records that have none."""
        mine, table = cells.of(self.fields[source]), cells.table()
        own = table.take(mine, axis=0)
        records = rows.take(own[:, LINE])
        table[mine.compress(records >= since), FIELD] = DROPPED
        needed = (records >= since) & (sources.take(records) < 0)
        records, own = records.compress(needed), own.compress(needed, axis=0)
        spans[records, 0], spans[records, 1], sources[records] = own[:, START], own[:, END], source

    def _find(
        self, cells: Cells, rows: Ints, timeless: Flags, settings: Settings
    ) -> tuple[int, str] | None:
        """The first record without a time that has a field to take it from, and that field."""
        early = 0 if self.fields else _SEARCH_RECORDS - self.seen
        if settings.time is not None:
            ranks = [_OTHER if name == settings.time else _RULED_OUT for name in cells.fields]
        else:
            taken = _taken(settings)
            ranks = [_RULED_OUT if name in taken else _rank(name) for name in cells.fields]
        # A date alone, beside another program's timestamps, is about something else.
        anywhere = _OWN_TIME.index("date") + (not self.fields)
        if len(self.fields) > len(_OWN_TIME) or min(ranks, default=_RULED_OUT) >= (
            _RULED_OUT if early > 0 else anywhere
        ):
            return None
        table = cells.table()
        # The last rank is the one of DROPPED.
        rank, record = np.array([*ranks, _RULED_OUT])[table[:, FIELD]], rows[table[:, LINE]]
        in_reach = (rank < anywhere) | ((record < early) & (rank < _RULED_OUT))
        # A metric such as last_success_timestamp is no time of its own sample.
        mine = np.flatnonzero(in_reach & timeless[record] & (table[:, KIND] < COUNTER))
        if settings.time is None:
            spans = table[mine, START : END + 1].astype(np.int64)
            mine = mine[_look_like_times(cells, spans, rank[mine])]
        if not len(mine):
            return None
        best = mine[np.lexsort([rank[mine], record[mine]])[0]]
        return int(record[best]), list(cells.fields)[table[best, FIELD]]

    def _describe(self, source: int, shape: int) -> str:
        where = "each line's header" if source < 0 else repr(self.fields[source])
        spelling = "a count since 1970" if shape == dates.NUMBER else SHAPE_NAMES[shape]
        if self.serial:
            spelling = "a spreadsheet's count of days"
        elif shape >= 0 and dates.UNORDERED[shape]:
            spelling += f", as with --date-order {dates.ORDERS[int(self.memory[dates.ORDER])]}"
        elif shape >= 0 and not dates.HAS_YEAR[shape]:
            spelling += "; it has no year, so alerts have it only in their record"
        return f"time is read from {where} ({spelling})"


def _look_like_times(cells: Cells, spans: Ints, ranks: Ints) -> Ints:
    """The less that a name suggests a time, the more its value must: "12:30" may be a duration."""
    possible = spans[:, 1] - spans[:, 0] >= len("1:00")
    others = np.flatnonzero(possible & (ranks == _OTHER))
    possible[others] = [is_timestamp(t.decode(errors="replace")) for t in cells.get(spans[others])]
    which = np.flatnonzero(possible)
    if not len(which):
        return which
    ranks, no_headers = ranks[which], np.zeros(len(which), bool)
    times, shapes, _ = dates.read_times(cells.text, spans[which], no_headers, dates.new_memory())
    dated = dates.HAS_YEAR[shapes] & (_HAS_CLOCK[shapes] | (ranks == _SUGGESTIVE))
    written = (shapes >= 0) & (dated | (ranks < _SUGGESTIVE))
    counted = (shapes == dates.NUMBER) & (times > _EARLIEST) & (times < _LATEST)
    return which[np.flatnonzero(written | counted)]


def _lack_year(cells: Cells, headers: Ints) -> Flags:
    """Which headers are as BSD syslog writes them. The line inside may know its time better."""
    text, starts = cells.text, headers[:, 0]
    lacking: Flags = (text[starts + len("Mar")] == ord(" ")) & (text[starts] >= ord("A"))
    lacking &= text[starts + len("Mar  2 10")] == ord(":")
    return lacking


def _serial_field(cells: Cells, rows: Ints, settings: Settings) -> str | None:
    """The field in which the first record has a spreadsheet's date."""
    table = cells.table()
    for name, number in cells.fields.items():
        kind = name.lower()
        if kind in ("timestamp", "datetime", "date") and settings.time in (None, name):
            first = table[(table[:, FIELD] == number) & (rows[table[:, LINE]] == 0)]
            for found in map(_SERIAL.fullmatch, cells.get(first[:, START : END + 1])):
                if found and (found[1] or kind != "timestamp") and name not in _taken(settings):
                    return name
    return None


def _taken(settings: Settings) -> set[str | None]:
    """The fields that the user wants as fields."""
    return {settings.key, *settings.key_fields, *settings.roles, *settings.fields}


def _note_unread(cells: Cells, spans: Ints, shapes: Ints, remarks: Remarks) -> None:
    ambiguous = (shapes >= 0) & dates.UNORDERED[shapes]
    for text in cells.get(spans[ambiguous][:1]):
        remarks.note(
            "date order",
            f"the date {text.decode(errors='replace')!r} is ambiguous, so records have no time "
            "until one shows whether day or month comes first; set --date-order dmy, mdy or ymd",
        )
    for text in cells.get(spans[~ambiguous & (spans[:, 1] > spans[:, 0])][:_SEARCH_RECORDS]):
        if (shown := text[:60].decode(errors="replace")).lower() not in NO_VALUE:
            remarks.note("bad time", f"{shown!r} is not a known spelling of a time, and is ignored")
            return


def _join_date_and_time(cells: Cells, settings: Settings) -> None:
    """Make one timestamp of a `date` and a `time` that stand in fields of their own."""
    for date, time in (("date", "time"), ("Date", "Time"), ("DATE", "TIME")):
        if {date, time} <= cells.fields.keys() and settings.time in (None, time):
            table = cells.table()
            days, hours = cells.of(date), cells.of(time)
            _, a, b = np.intersect1d(table[days, LINE], table[hours, LINE], return_indices=True)
            days, hours = days[a], hours[b]
            # In the usual case they are side by side, and need only a space between them.
            gaps, text = table[days, END], cells.text
            beside = (table[hours, START] == gaps + 1) & (gaps - table[days, START] == 10)
            beside &= (text[gaps - 3] == ord("-")) & (text[gaps + 3] == ord(":"))
            text[gaps[beside]] = ord(" ")
            table[hours[beside], START], table[days[beside], FIELD] = gaps[beside] - 10, DROPPED
            days, hours = days[~beside], hours[~beside]
            halves = (cells.get(table[which, START : END + 1]) for which in (days, hours))
            joined = [b" ".join(pair) for pair in zip(*halves, strict=True)]
            fits = [at for at, text in enumerate(joined) if _DATE_AND_TIME.fullmatch(text)]
            table[hours[fits], START : END + 1] = cells.put([joined[at] for at in fits])
            table[days[fits], FIELD] = DROPPED
