"""Reading each line by its look, and the line inside it if it is a wrapper."""

from dataclasses import dataclass, replace

import numpy as np

from streamod.arrays import Flags, Ints
from streamod.parsing.formats import access, json_lines, logfmt, requests, text
from streamod.parsing.formats.envelopes import open_envelopes
from streamod.parsing.formats.hints import HAS_PAIR, HAS_REQUEST, STARTS_PAIR, read_hints
from streamod.parsing.formats.text import BLANK, JSON, LOGFMT, METRIC, NUMBER, REQUEST, TEXT
from streamod.parsing.lines import BODY, STAMP, Lines
from streamod.parsing.metrics.objects import read_series
from streamod.parsing.metrics.text import FORMATS, MetricLines
from streamod.parsing.options import is_wanted
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import DROPPED, END, FIELD, LINE, START, VALUE, Cells
from streamod.settings import Settings

_FORCED = {"json": JSON, "logfmt": LOGFMT, "access": REQUEST, "syslog": TEXT, "text": TEXT}
# As for JSON inside syslog inside a shipper's field.
_MOST_WRAPPERS = 2


def read_structured(
    lines: Lines,
    waiting: int,
    cells: Cells,
    metrics: MetricLines,
    settings: Settings,
    remarks: Remarks,
) -> tuple[Ints, Ints]:
    """Add the cells of all lines but text. Returns each line's look, and the lines' headers.

    The first `waiting` lines were found to be text in an earlier batch.
    """
    if settings.format in FORMATS:
        return metrics.scan_all(lines, cells, settings, remarks) * METRIC, _no_headers()
    looks, headers = _Layer(lines, cells, settings, remarks, _MOST_WRAPPERS).read(metrics, waiting)
    if (looks == JSON).any():
        read_series(len(lines), cells, settings)
    return looks, headers


@dataclass
class _Layer:
    """A batch's lines, or the lines inside them. Both have the same numbers and the same cells."""

    lines: Lines
    cells: Cells
    settings: Settings
    remarks: Remarks
    # How many more may come off.
    wrappers: int

    def read(self, metrics: MetricLines | None = None, waiting: int = 0) -> tuple[Ints, Ints]:
        lines, cells, settings = self.lines, self.cells, self.settings
        forced = TEXT if settings.pattern else _FORCED.get(settings.format)
        looks, hints = np.zeros((2, len(lines)), np.int64)
        if forced in (None, JSON):
            looks[lines.having(b'{"')] = JSON
        if forced:
            return looks, self._read_by_look(looks, forced)
        if len(others := _unread(lines, looks)):
            hints = read_hints(lines, others, cells)
        if metrics:
            hints[:waiting] = 0
            looks[metrics.scan(lines, hints, looks == JSON, cells, settings, self.remarks)] = METRIC
        since = len(cells.table())
        paired = np.flatnonzero((looks == BLANK) & (hints & STARTS_PAIR > 0))
        if len(paired):
            # Nothing but pairs leaves no room for a header, and to seek one takes long.
            looks[logfmt.scan_strictly(lines, paired, cells)] = LOGFMT
        headers = self._read_by_look(looks, None)
        if self.wrappers and (looks == JSON).any():
            self._read_shipped(open_envelopes(lines, cells, since, settings))
        if len(texts := np.flatnonzero(looks == TEXT)):
            tagged = headers[texts, text.PROGRAM + 1] > 0
            if len(which := texts[~tagged & (hints[texts] & HAS_REQUEST > 0)]):
                looks[requests.scan(lines, which, headers[which, text.CONTENT], cells)] = REQUEST
            if self.wrappers and tagged.any():
                self._read_within_syslog(texts[tagged], looks, hints, headers)
            self._keep_header(texts[looks[texts] != TEXT], headers)
        return looks, headers

    def _read_by_look(self, looks: Ints, forced: int | None) -> Ints:
        """Fill in the looks, and read JSON, logfmt, access logs and numbers. Returns headers."""
        lines, cells, settings, remarks = self.lines, self.cells, self.settings, self.remarks
        headers = _no_headers()
        if len(others := _unread(lines, looks)):
            headers = text.read_headers(lines, others, cells, settings.format == "syslog")
            looks[others] = headers[others, text.LOOK]
            if forced:
                looks[looks != BLANK] = forced
        # JSON, logfmt or a number may follow a timestamp.
        whole, after = lines.rows[:, BODY].copy(), others[looks[others] < REQUEST]
        if len(after):
            lines.rows[after, BODY] = np.maximum(headers[after, text.CONTENT], whole[after])

        if len(which := np.flatnonzero(looks == JSON)):
            looks[json_lines.scan(lines, which, cells, remarks)] = BLANK
        failed = np.empty(0, np.int64)
        if len(which := others.compress(looks[others] == LOGFMT)):
            failed = logfmt.scan(lines, which, cells, remarks)
        if len(which := np.flatnonzero(looks == REQUEST)):
            failed = np.union1d(failed, access.scan(lines, which, cells))
        if len(which := np.flatnonzero(looks == NUMBER)):
            cells.add_column("value", which, lines.rows[which, BODY : BODY + 2], VALUE)

        if len(failed):
            looks[failed] = np.where(lines.lengths()[failed] > 0, TEXT, BLANK)
            failed = failed[looks[failed] == TEXT]
            lines.rows[failed, BODY] = whole[failed]
        for line in failed.tolist() if forced else ():
            detail = f"the line is not in the format {settings.format!r}"
            remarks.rejections.append(lines.reject(line, "malformed", detail))
            looks[line] = BLANK
        if len(after):
            text.take_stamps(lines, after[looks[after] != TEXT], headers)
        return headers

    def _read_within_syslog(self, which: Ints, looks: Ints, hints: Ints, headers: Ints) -> None:
        spans, cells = headers[which, text.MESSAGE : text.MESSAGE + 2], self.cells
        # A request's line that starts with a client has no header, and to seek one takes long.
        bare = (hints[which] & HAS_REQUEST > 0) & (cells.text[spans[:, 0]] - ord("0") < 10)
        if bare.any():
            inner = self._inside(which[bare], spans[bare]).lines
            looks[which[bare]], others = REQUEST, access.scan(inner, which[bare], cells)
            looks[others] = TEXT
            if len(others):
                looks[requests.scan(inner, others, inner.rows[others, BODY], cells)] = REQUEST
            which, spans = which[looks[which] == TEXT], spans[looks[which] == TEXT]
        # rsyslog's mark for JSON.
        spans[cells.start_with(spans, b"@cee:"), 0] += len("@cee:")
        braced = cells.start_with(spans, b"{") | cells.start_with(spans, b" {")
        if (hopeful := braced | (hints[which] & (HAS_PAIR | HAS_REQUEST) > 0)).any():
            found = self._inside(which[hopeful], spans[hopeful]).read()[0]
            looks[:] = np.where(_is_structured(found), found, looks)

    def _read_shipped(self, own: Ints) -> None:
        """Replace cells by the fields of the lines that they hold. Text loses only its header."""
        if not len(own):
            return
        lines, cells = self.lines, self.cells
        shipped = cells.table()[own].astype(np.int64)
        which = shipped[:, LINE]
        inner = self._inside(which, shipped[:, START : END + 1])
        looks, headers = inner.read()
        wanted = np.array([is_wanted(name, self.settings) for name in cells.fields])
        free, table = ~wanted[shipped[:, FIELD]], cells.table()
        table[own[free & _is_structured(looks[which])], FIELD] = DROPPED
        if (plain := looks[which] == TEXT).any():
            table[own[plain], START : END + 1] = headers[which[plain], text.MESSAGE :]
            inner._keep_header(which[plain], headers)
        timeless = which[lines.lengths(STAMP)[which] == 0]
        lines.rows[timeless, STAMP : STAMP + 2] = inner.lines.rows[timeless, STAMP : STAMP + 2]

    def _inside(self, which: Ints, spans: Ints) -> "_Layer":
        """A span of each of some lines, as a line. One that is broken stays as it was."""
        lines = Lines(self.cells.text.tobytes(), np.zeros_like(self.lines.rows))
        lines.rows[which, BODY : BODY + 2] = spans
        lenient = Remarks([], self.remarks.notes, self.remarks.folded)
        return replace(self, lines=lines, remarks=lenient, wrappers=self.wrappers - 1)

    def _keep_header(self, which: Ints, headers: Ints) -> None:
        """Add what some lines' headers say, where they have no field of the same name."""
        if len(which):
            text.take_stamps(self.lines, which, headers)
            for name, spans in text.header_spans(headers.take(which, axis=0), self.cells).items():
                lacking = ~self.cells.lines_with([name], len(self.lines))[which]
                self.cells.add_column(name, which[lacking], spans.compress(lacking, axis=0))


def _is_structured(looks: Ints) -> Flags:
    return np.isin(looks, (BLANK, TEXT), invert=True)


def _unread(lines: Lines, looks: Ints) -> Ints:
    return np.flatnonzero((looks == BLANK) & (lines.lengths() > 0))


def _no_headers() -> Ints:
    return np.zeros((0, 0), np.int64)
