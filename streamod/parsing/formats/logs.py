"""Input that is not a table. Each line is read by its own look, so formats may be mixed."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Flags, Ints
from streamod.parsing.formats import access, journald, json_lines, logfmt, patterns, text
from streamod.parsing.formats.containers import Containers
from streamod.parsing.formats.documents import Indented, spread_arrays
from streamod.parsing.formats.text import BLANK, JSON, LOGFMT, NUMBER, REQUEST, TEXT
from streamod.parsing.formats.tracebacks import Trace, may_matter
from streamod.parsing.framing import clean
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import VALUE, Cells
from streamod.settings import Settings

_FORCED = {"json": JSON, "logfmt": LOGFMT, "access": REQUEST, "syslog": TEXT, "text": TEXT}


class Scanned(NamedTuple):
    lines: Lines
    # The lines that are records, and what follows each in its raw text.
    accepted: Ints
    tails: dict[int, bytes]
    cells: Cells


class Log(Struct):
    containers: Containers = field(default_factory=Containers)
    indented: Indented | None = None
    # None unless the latest record is text.
    trace: Trace | None = None
    # That record's first line, while it waits for more of its trace.
    held: Lines = field(default_factory=Lines)

    def scan(
        self, lines: Lines, settings: Settings, remarks: Remarks, *, hold: bool, last: bool
    ) -> Scanned:
        """With `hold`, keep back a final text record. With `last`, no more lines will come."""
        lines = self._unwrap(lines, settings, remarks, last)
        waiting = len(self.held)
        lines, self.held = self.held + lines, Lines()
        cells = Cells(lines.text)
        looks, headers = _read_structured(lines, cells, settings, remarks)
        if not (looks == TEXT).any():
            if (looks != BLANK).any():
                self.trace = None
            return Scanned(lines, np.flatnonzero(looks), {}, cells)

        texts = np.flatnonzero(looks == TEXT)
        headed = headers[:, text.LEADS] > 0
        if pattern := settings.line_pattern:
            matched, spans = patterns.match(lines, texts, pattern)
            headed = np.isin(np.arange(len(lines)), matched)
        traces = self._join(lines, looks, headed, headers[:, text.LEVEL] >= 0, waiting)
        latest = np.flatnonzero(looks)[-1:]
        if pattern:
            for line in np.flatnonzero((looks == TEXT) & ~headed).tolist():
                detail = "the line does not match --pattern"
                remarks.rejections.append(lines.reject(line, "malformed", detail))
                looks[line] = BLANK
        if hold and (looks[latest] == TEXT).any():
            self.held, looks[latest] = lines.detach(latest), BLANK
        texts = np.flatnonzero(looks == TEXT)
        if pattern:
            patterns.add_cells(texts, spans[: len(texts)], pattern, cells)
        else:
            text.take_stamps(lines, texts, headers)
            text.add_cells(texts, headers, cells)
        traces = {line: trace for line, trace in traces.items() if looks[line] == TEXT}
        exceptions = cells.put([trace.exception for trace in traces.values()])
        cells.add_column("exception", np.array(list(traces), np.int64), exceptions)
        tails = {line: bytes(trace.tail) for line, trace in traces.items()}
        return Scanned(lines, np.flatnonzero(looks), tails, cells)

    def _unwrap(self, lines: Lines, settings: Settings, remarks: Remarks, last: bool) -> Lines:
        if self.indented:
            self.indented.gather(lines, remarks)
            if last:
                self.indented.abandon(remarks)
        if settings.format in ("auto", "json") and not settings.pattern:
            spread_arrays(lines)
        if settings.format == "json":
            return lines
        unwrapped = self.containers.unwrap(lines, remarks)
        if last:
            lines += self.containers.release()
        if unwrapped or last:
            clean(lines, remarks)
        if settings.format == "auto" and not settings.pattern:
            journald.simplify(lines, settings)
        return lines

    def _join(
        self, lines: Lines, looks: Ints, headed: Flags, levelled: Flags, waiting: int
    ) -> dict[int, Trace]:
        """Blank the lines that carry on a record, and return the records' traces by first line."""
        filled = np.flatnonzero(looks)[waiting:]
        before = np.r_[waiting - 1, filled[:-1]][: len(filled)]
        doubtful = (looks[filled] == TEXT) & ~headed[filled]
        trace, owner, previous = self.trace, waiting - 1, waiting - 1
        traces = {owner: trace} if trace and waiting else {}

        def start(line: int) -> Trace | None:
            if looks[line] != TEXT:
                return None
            return Trace.after(lines.body(line), bool(headed[line] or levelled[line]))

        which = filled[doubtful]
        bodies = lines.get(which)
        for line, above, body, matters in zip(
            which.tolist(), before[doubtful].tolist(), bodies, map(may_matter, bodies), strict=True
        ):
            if not (matters or (above == previous and trace and trace.within == "go")):
                continue
            if above != previous:
                trace, owner = start(above), above
            if trace and trace.take(body):
                looks[line] = BLANK
            else:
                trace, owner = Trace.after(body, bool(levelled[line])), line
            if owner >= 0 and (trace.lines or trace.exception):
                traces[owner] = trace
            previous = line
        self.trace = start(filled[-1]) if len(filled) and filled[-1] != previous else trace
        return traces


def _read_structured(
    lines: Lines, cells: Cells, settings: Settings, remarks: Remarks
) -> tuple[Ints, Ints]:
    """Add the cells of all lines but text. Returns each line's look, and the lines' headers."""
    forced = TEXT if settings.pattern else _FORCED.get(settings.format)
    looks, headers = np.zeros(len(lines), np.int64), np.zeros((0, 0), np.int64)
    if forced in (None, JSON):
        looks[lines.having(b'{"')] = JSON
    if len(others := np.flatnonzero((looks == BLANK) & (lines.lengths() > 0))):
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
    if len(which := np.flatnonzero(looks == LOGFMT)):
        failed = logfmt.scan(lines, which, cells, remarks)
    if len(which := np.flatnonzero(looks == REQUEST)):
        failed = np.union1d(failed, access.scan(lines, which, cells))
    if len(which := np.flatnonzero(looks == NUMBER)):
        cells.add_column("value", which, lines.rows[which, BODY : BODY + 2], VALUE)

    looks[failed] = np.where(lines.lengths()[failed] > 0, TEXT, BLANK) if len(failed) else BLANK
    for line in failed[looks[failed] == TEXT].tolist():
        lines.rows[line, BODY] = whole[line]
        if forced:
            detail = f"the line is not in the format {settings.format!r}"
            remarks.rejections.append(lines.reject(line, "malformed", detail))
            looks[line] = BLANK
    if len(after):
        text.take_stamps(lines, after[looks[after] != TEXT], headers)
    return looks, headers
