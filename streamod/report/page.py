"""A finished study as one HTML page."""

import shlex
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamod import facts, words
from streamod.alerting.explanation import safe_key
from streamod.alerting.muting import unmatched
from streamod.alerting.wording import describe, distinct, summarize
from streamod.report import axes, charts, labels, mutes
from streamod.report.cases import Case
from streamod.report.charts import Chart
from streamod.report.run import Run
from streamod.report.scenes import Line, Reading
from streamod.report.study import SENSITIVITY_RECORDS, Study
from streamod.report.times import Moment
from streamod.report.trace import CLOCK, SEQ
from streamod.report.window import ORDINARY, WindowView
from streamod.secrets import HIDDEN, hide
from streamod.units import like, unit_of

_FIELDS_PLOTTED, _FIELDS_LISTED, _KEYS_LISTED = 3, 200, 30
_COMMONEST, _RAREST = 20, 15
# So many incidents have charts of their key's other fields.
_FULLY_CHARTED = 40
# The marks under the timeline are stacked in columns, so none can cover another. A narrow page
# has one column for each group.
_GROUPS, _COLUMNS_EACH = 10, 4


class Field(NamedTuple):
    name: str
    kind: str
    example: str
    blamed: int
    # The lowest, the mean and the highest, for a number.
    figures: list[str]


def render(study: Study, files: Sequence[str], flags: str) -> str:
    """`flags` are the settings that the user gave, as a shell would take them."""
    page, engine = _Page(study), study.main.engine
    environment = Environment(
        loader=PackageLoader("streamod.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        function.__name__: function
        for function in (
            *(words.shown, words.number, words.brief, words.counted, words.duration, words.rate),
            *(describe, distinct, summarize, labels.read_label),
        )
    }
    environment.filters["safely"] = hide if study.settings.secrets == "hide" else str
    templates, health = facts.template_counts(engine).most_common(), facts.health(engine)
    return environment.get_template("page.html").render(
        study=study,
        evidence=study.evidence,
        page=page,
        files=files,
        flags=flags,
        health=health,
        folded=study.folded + Counter(health.folded),
        idle_rules=unmatched(study.settings, study.matched),
        fields=page.fields(),
        template_count=len(templates),
        commonest=templates[:_COMMONEST],
        rarest=templates[_COMMONEST:][-_RAREST:],
        tried=min(study.records, SENSITIVITY_RECORDS),
        ordinary=ORDINARY,
        size=charts.SIZE,
        version=version("streamod"),
    )


class _Page:
    """What the template asks for that takes more than a look-up."""

    def __init__(self, study: Study) -> None:
        self._study, self._evidence, self._cases = study, study.evidence, study.main.cases
        self.kinds = facts.fields(study.main.engine)
        self.judged = int(study.main.scores.column(SEQ).counts.sum())
        self._axis = CLOCK if study.span else SEQ
        self._extent = study.main.scores.extent(self._axis)
        self._x = axes.along(self._axis, *self._extent) if self.judged else axes.along(SEQ, 0, 1)
        self.ranks = {case.id: rank for rank, case in enumerate(self._cases, 1)}
        self.by_time = sorted(self._cases, key=lambda case: (self._place(case), case.peak.seq))
        notes = self._evidence.notes
        self._rules = {case: notes[case].muter.rules(case) for case in self._cases}
        self._touched = mutes.touched(set(self._rules.values()), self._cases)
        self.keys = self._evidence.keys.worst(_KEYS_LISTED, self.key)

    def key(self, key: str) -> str:
        return safe_key(key, self._study.settings) or ""

    def period(self) -> str:
        return f"{' to '.join(map(words.moment, self._extent))} UTC"

    def strays(self) -> int:
        """The judged records that the timeline has no place for."""
        column, (start, end) = self._study.main.scores.column(self._axis), self._extent
        return self.judged - int(
            column.counts[(column.ends >= start) & (column.starts <= end)].sum()
        )

    def when(self, moment: Moment) -> str:
        return f"{words.moment(moment.clock)} UTC" if moment.dated else f"record {moment.seq:,}"

    def sentence(self, case: Case) -> str:
        return summarize(case.worst, case.key_count)

    def length(self, case: Case) -> str:
        if case.seconds:
            return words.duration(case.seconds)
        return words.counted(case.last.seq - case.first.seq + 1, "record")

    def value(self, name: str, value: float) -> str:
        if (spelling := self._spelling(name)) and np.isfinite(value):
            return words.shown(like(value, spelling))
        return words.number(float(value) + 0.0)

    def band(self, reading: Reading) -> str:
        if not (width := reading.upper - reading.lower) > 0 or np.isinf(width):
            return "-"
        # Three digits of its width are as much as a band can claim.
        digits = 2 - int(np.floor(np.log10(width)))
        ends = (round(float(end), digits) for end in (reading.lower, reading.upper))
        return " to ".join(self.value(reading.name, end) for end in ends)

    def text(self, line: Line) -> str:
        return line.text(self._study.settings.secrets == "hide")

    def file(self, line: Line) -> str:
        return PurePath(line.file).name if line.file else "standard input"

    def mute_flags(self, case: Case) -> str:
        return shlex.join(word for rule in self._rules[case] for word in ("--mute", rule))

    def also_muted(self, case: Case) -> list[int]:
        return [self.ranks[one.id] for one in self._touched[self._rules[case]] if one is not case]

    def marks(self) -> list[list[list[Case]]]:
        """The incidents by group and by column."""
        count = _GROUPS * _COLUMNS_EACH
        columns: list[list[Case]] = [[] for _ in range(count)]
        for case in self._cases:
            place = float(self._x.place(self._place(case)))
            columns[int(np.clip(place * count, 0, count - 1))].append(case)
        return [columns[at : at + _COLUMNS_EACH] for at in range(0, count, _COLUMNS_EACH)]

    def scores(self, run: Run, title: str) -> Chart:
        study, axis = self._study, self._axis
        shade = self._shade() if run is study.main else ""
        labelled = study.labelled.column(axis) if study.label else None
        return charts.scores(title, self._x, run.scores.column(axis), shade, labelled)

    def overview(self) -> list[Chart]:
        """The fields that were blamed first. Several keys' values would cover each other."""
        fields = self._evidence.fields
        names = [] if self._evidence.keys else fields.numbers
        blamed = [case.worst.reasons[0].field for case in self._cases]
        chosen = [name for name in dict.fromkeys(blamed + names) if name in names]
        shade = self._shade()
        drawn = (
            charts.field(name, self._x, fields.column(name, self._axis), self._unit(name), shade)
            for name in chosen[:_FIELDS_PLOTTED]
        )
        return list(filter(None, drawn))

    def charts_of(self, case: Case) -> tuple[list[Chart], list[Chart]]:
        """Of what was blamed, and of the key's other fields."""
        excerpt = self._evidence.excerpts[case]
        blamed, full = excerpt.blamed_count, self.ranks[case.id] <= _FULLY_CHARTED
        drawn = [
            charts.around(case, excerpt, at, reason, self._unit(subject.field or ""))
            for at, subject in enumerate(excerpt.subjects[: None if full else blamed])
            for reason in [excerpt.reason_for(subject, self.kinds)]
        ]
        return list(filter(None, drawn[:blamed])), list(filter(None, drawn[blamed:]))

    def window(self, view: WindowView) -> Chart:
        return charts.window(view, self._unit)

    def fields(self) -> list[Field]:
        fields = self._evidence.fields
        return [
            Field(
                name,
                self.kinds[name].kind,
                HIDDEN if name in fields.secret else fields.examples.get(name, ""),
                fields.blamed[name],
                self._figures(name) if name in fields.numbers else [],
            )
            for name in sorted(self.kinds, key=lambda name: -fields.blamed[name])[:_FIELDS_LISTED]
        ]

    def _place(self, case: Case) -> float:
        place = case.peak[self._axis]
        return self._extent[0] if np.isnan(place) else place

    def _shade(self) -> str:
        return charts.shade([case for case in self._cases if not case.muted], self._axis, self._x)

    def _spelling(self, name: str) -> str | None:
        return self.kinds[name].spelling if name in self.kinds else None

    def _unit(self, name: str) -> axes.Unit:
        return axes.Unit(partial(self.value, name), unit_of(self._spelling(name) or "")[1])

    def _figures(self, name: str) -> list[str]:
        if not len((column := self._evidence.fields.column(name, SEQ)).lows):
            return []
        with np.errstate(all="ignore"):
            mean = column.totals.sum() / column.counts.sum()
        return [self.value(name, one) for one in (column.lows.min(), mean, column.highs.max())]
