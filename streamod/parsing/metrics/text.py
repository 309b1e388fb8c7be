"""Lines of metrics among other lines: which they are, and what their comments have declared."""

import re

import numpy as np
from msgspec import Struct

from streamod.arrays import Flags, Ints
from streamod.parsing.formats.hints import COMMENT, INFLUX, PROMETHEUS
from streamod.parsing.formats.json_lines import unescape
from streamod.parsing.limits import MAX_FIELDS, MAX_NAME
from streamod.parsing.lines import BODY, STAMP, Lines
from streamod.parsing.metrics import influx, prometheus
from streamod.parsing.metrics.series import Samples, add_samples, is_counter_by_name
from streamod.parsing.remarks import Remarks
from streamod.parsing.values.cells import COUNTER, FIELD, GAUGE, KIND, LINE, Cells
from streamod.settings import Settings

FORMATS = {"prometheus": PROMETHEUS, "influx": INFLUX}
DECLARATION = re.compile(
    rb'#[ \t]*+(?:TYPE[ \t]++(?P<name>[\w:]++|"(?:[^"\\]|\\.)++")[ \t]++(?P<type>[a-z]++)\s*+$'
    rb'|(?:HELP|UNIT)[ \t]++[\w:"]|EOF\s*+$)'
)
_NAMES = {PROMETHEUS: "Prometheus' text format", INFLUX: "Influx's line protocol"}
# The endings of the samples that count, by the type of their family.
_COUNTING = {
    "counter": ("_total",),
    "histogram": ("_bucket", "_count", "_sum"),
    "summary": ("_count", "_sum"),
}
_MOST_TYPES = 16 * MAX_FIELDS


class MetricLines(Struct):
    # Each family's type, as first declared.
    types: dict[str, str] = {}
    # The input has shown itself to be metrics. From then on a line that starts with # is a comment,
    # any name and number is a sample, and a broken sample is rejected.
    certain: bool = False

    def scan_all(self, lines: Lines, cells: Cells, settings: Settings, remarks: Remarks) -> Flags:
        """Read every line in the format that the settings name. Returns which are records."""
        self.certain = True
        hints = np.where(lines.lengths() > 0, FORMATS[settings.format], 0)
        hints[lines.having(b"#")] = COMMENT
        return self.scan(lines, hints, np.zeros(len(lines), bool), cells, settings, remarks)

    def scan(
        self,
        lines: Lines,
        hints: Ints,
        braced: Flags,
        cells: Cells,
        settings: Settings,
        remarks: Remarks,
    ) -> Flags:
        """Add the cells of the lines that are samples, return which, and blank the comments.

        `braced` marks lines that start as JSON does, as a sample with a name in quotes does too.
        """
        read, hints = np.zeros(len(lines), bool), hints.copy()
        hints[_with_quoted_names(lines, np.flatnonzero(braced), cells)] = PROMETHEUS
        if not (hints & (PROMETHEUS | INFLUX | COMMENT)).any():
            return read
        comments = np.flatnonzero(hints == COMMENT)
        declared, first = self._declare(lines, comments)
        found = {
            hint: scanner(lines, which, cells)
            for hint, scanner in ((PROMETHEUS, prometheus.scan), (INFLUX, influx.scan))
            if len(which := np.flatnonzero(hints == hint))
        }
        for samples, _ in found.values():
            first = min(first, int(samples.labels[:, LINE].min(initial=first)))
        certain = np.arange(len(lines)) >= (0 if self.certain else first)
        self.certain |= first < len(lines)
        for hint, (samples, stamps) in found.items():
            if hint == PROMETHEUS:
                self._mark_counters(samples, declared)
                # Any line of text may be a word and a number.
                named = np.array(["_" in name and name[-1] != ":" for name in samples.names], bool)
                kept = certain[samples.values[:, LINE]] | named[samples.values[:, FIELD]]
                samples = samples._replace(values=samples.values.compress(kept, axis=0))
            own = np.zeros(len(lines), bool)
            own[samples.values[:, LINE]] = True
            read |= own
            stated = own & (stamps[:, 1] > stamps[:, 0])
            np.copyto(lines.rows[:, STAMP : STAMP + 2], stamps, where=stated[:, None])
            add_samples(samples, cells, settings)
            for line in np.flatnonzero((hints == hint) & certain & ~read & ~braced).tolist():
                detail = f"the line is not valid in {_NAMES[hint]}"
                remarks.rejections.append(lines.reject(line, "malformed", detail))
        comments = comments[certain[comments]]
        lines.rows[comments, BODY + 1] = lines.rows[comments, BODY]
        return read

    def _declare(self, lines: Lines, comments: Ints) -> tuple[dict[str, int], int]:
        """Learn types. Returns the line of each new one, and the first line that declares."""
        declared, first = {}, len(lines)
        for line, body in zip(comments.tolist(), lines.get(comments), strict=True):
            if found := DECLARATION.match(body):
                first = min(first, line)
                name = unescape((found["name"] or b"").strip(b'"')).decode(errors="replace")
                room = len(self.types) < _MOST_TYPES and len(name) <= MAX_NAME
                if name and room and name not in self.types:
                    self.types[name], declared[name] = found["type"][:16].decode(), line
        return declared, first

    def _mark_counters(self, samples: Samples, declared: dict[str, int]) -> None:
        """A declaration holds from its own line on. Before it, the name decides."""
        rules = np.zeros((len(samples.names), 3), np.int64)
        for place, name in enumerate(samples.names):
            family, _, ending = name.rpartition("_")
            usual = is_counter_by_name(name)
            if f"_{ending}" in _COUNTING.get(self.types.get(family, ""), ()):
                rules[place] = declared.get(family, -1), usual, True
            elif self.types.get(name) in ("counter", "gauge"):
                rules[place] = declared.get(name, -1), usual, self.types[name] == "counter"
            else:
                rules[place] = -1, usual, usual
        since, before, after = rules.take(samples.values[:, FIELD], axis=0).T
        counts = np.where(samples.values[:, LINE] > since, after, before)
        samples.values[:, KIND] = np.where(counts, COUNTER, GAUGE)


def _with_quoted_names(lines: Lines, which: Ints, cells: Cells) -> Ints:
    unclosed = which[np.flatnonzero(cells.text[lines.rows[which, BODY + 1] - 1] != ord("}"))]
    return unclosed[np.flatnonzero([b'"} ' in body for body in lines.get(unclosed)])]
