"""Input that is not a table. Each line is read by its own look, so formats may be mixed."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Flags, Ints
from streamod.parsing.formats import batches, journald, patterns, prefixes, text
from streamod.parsing.formats.containers import Containers
from streamod.parsing.formats.documents import Indented
from streamod.parsing.formats.structured import read_structured
from streamod.parsing.formats.text import BLANK, TEXT
from streamod.parsing.formats.tracebacks import Trace, may_matter
from streamod.parsing.formats.two_lines import TwoLines
from streamod.parsing.framing import clean, reject_long, restore_spaces
from streamod.parsing.lines import POSITION, Lines
from streamod.parsing.metrics.text import MetricLines
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import Cells
from streamod.settings import Settings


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
    # The same line once the wait is over. With any more of its trace it makes another record,
    # which so has the time, the level and the key that the trace's own lines lack.
    released: Lines = field(default_factory=Lines)
    two_lines: TwoLines = field(default_factory=TwoLines)
    metrics: MetricLines = field(default_factory=MetricLines)

    def scan(
        self, lines: Lines, settings: Settings, remarks: Remarks, *, hold: bool, last: bool
    ) -> Scanned:
        """With `hold`, keep back a final text record. With `last`, no more lines will come."""
        scanned = self._scan(self._unwrap(lines, settings, remarks, last), settings, remarks, hold)
        if _is_guessed(settings):
            prefixes.add_cells(scanned.lines, scanned.accepted, scanned.cells)
        return scanned

    def _scan(self, lines: Lines, settings: Settings, remarks: Remarks, hold: bool) -> Scanned:
        first, again = self.held or self.released, bool(self.released)
        lines, waiting, self.held, self.released = first + lines, len(first), Lines(), Lines()
        cells = Cells(lines.text)
        looks, headers = read_structured(lines, waiting, cells, self.metrics, settings, remarks)
        if not (looks == TEXT).any():
            if (looks != BLANK).any():
                self.trace = None
            return Scanned(lines, np.flatnonzero(looks), {}, cells)

        texts = np.flatnonzero(looks == TEXT)
        headed = headers[:, text.LEADS] > 0
        if pattern := settings.line_pattern:
            matched, spans = patterns.match(lines, texts, pattern)
            headed = np.isin(np.arange(len(lines)), matched)
        filled = np.flatnonzero(looks)
        traces = self._join(lines, looks, headed, headers[:, text.LEVEL] >= 0, waiting)
        if again and traces[0].lines:
            lines.rows[0, POSITION] = lines.rows[filled[1], POSITION]
        elif again:
            looks[0], self.released = BLANK, first if len(filled) == 1 else Lines()
        latest = np.flatnonzero(looks)[-1:]
        if pattern:
            for line in np.flatnonzero((looks == TEXT) & ~headed).tolist():
                detail = "the line does not match --pattern"
                remarks.rejections.append(lines.reject(line, "malformed", detail))
                looks[line] = BLANK
        if self.trace and (looks[latest] == TEXT).any():
            if hold:
                self.held, looks[latest] = lines.detach(latest), BLANK
            else:
                self.released, self.trace = lines.detach(latest), self.trace.emptied()
        texts = np.flatnonzero(looks == TEXT)
        if pattern:
            patterns.add_cells(texts, spans[looks[matched] == TEXT], pattern, cells)
        else:
            text.take_stamps(lines, texts, headers)
            text.add_cells(texts, headers, cells)
        traces = {line: trace for line, trace in traces.items() if looks[line] == TEXT}
        exceptions = cells.put([trace.exception for trace in traces.values()])
        cells.add_column("exception", np.array(list(traces), np.int64), exceptions)
        tails = {line: trace.text() for line, trace in traces.items()}
        return Scanned(lines, np.flatnonzero(looks), tails, cells)

    def _unwrap(self, lines: Lines, settings: Settings, remarks: Remarks, last: bool) -> Lines:
        if self.indented:
            self.indented.gather(lines, remarks)
            if last:
                self.indented.abandon(remarks)
        if settings.format == "json" or _is_guessed(settings):
            batches.spread(lines, settings, remarks)
        reject_long(lines, remarks, batches_too=True)
        if settings.format == "json":
            return lines
        unwrapped = self.containers.unwrap(lines, remarks)
        if last:
            lines += self.containers.release()
        if unwrapped or last:
            clean(lines, remarks)
        if _is_guessed(settings):
            restore_spaces(lines)
            prefixes.strip(lines)
            journald.simplify(lines, settings, remarks)
            if self.two_lines.held or len(lines.having(b"{")) < len(lines):
                lines = self.two_lines.join(lines, last)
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
            return Trace.after(
                lines.body(line), bool(headed[line] or levelled[line]), lines.key(line)
            )

        which = filled[doubtful]
        bodies = lines.get(which)
        for line, above, body, matters in zip(
            which.tolist(), before[doubtful].tolist(), bodies, map(may_matter, bodies), strict=True
        ):
            if not (matters or (above == previous and trace and trace.within == "go")):
                continue
            if above != previous:
                trace, owner = start(above), above
            if trace and trace.key == lines.key(line) and trace.take(body):
                looks[line] = BLANK
            else:
                trace, owner = Trace.after(body, bool(levelled[line]), lines.key(line)), line
            if owner >= 0 and (trace.lines or trace.exception):
                traces[owner] = trace
            previous = line
        self.trace = start(filled[-1]) if len(filled) and filled[-1] != previous else trace
        return traces


def _is_guessed(settings: Settings) -> bool:
    return settings.format == "auto" and not settings.pattern
