"""Takes the parsed input once, and gathers all that the page shows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
from msgspec import structs

from streamod.arrays import or_absent
from streamod.errors import StreamodError, UsageError
from streamod.outcome import Outcome, Rejection
from streamod.parsing.reader import Parsed
from streamod.parsing.records import Column, Records
from streamod.report.evidence import Evidence
from streamod.report.fields import texts_of
from streamod.report.labels import Labels, read_label
from streamod.report.run import BINS, Context, Result, Run
from streamod.report.times import Clock, stated
from streamod.report.trace import CLOCK, Trace
from streamod.series.keys import keys_of
from streamod.settings import Settings
from streamod.settings.detection import Method

# Records are judged this many at a time.
STEP = 2000
# Other sensitivities are tried on this many of the first records, a multiple of STEP.
SENSITIVITY_RECORDS = 500_000
_SENSITIVITIES = (1.0, 3.0, 5.0, 7.0, 9.0)
_MAX_REJECTIONS, _MAX_NOTES, _MAX_LABELS = 20, 50, 12


class Study:
    def __init__(
        self, settings: Settings, label: str | None = None, compare: Sequence[Method] = ()
    ) -> None:
        if label and label in (settings.key, *settings.key_fields, settings.time, *settings.fields):
            raise UsageError(
                f"--label keeps {label!r} from the detector, so no other flag may use it"
            )
        self.settings, self.label = settings, label
        self.main = Run(settings, bool(label), scored=True, drawn=True)
        self.compared = [self._with_method(method) for method in dict.fromkeys(compare)]
        self.evidence = Evidence(self.main)
        # What each sensitivity made of the first records, once they have all been judged.
        self.sensitivities: list[Result] = []
        self._other_sensitivities = [
            Run(replace(settings, sensitivity=sensitivity), bool(label))
            for sensitivity in _SENSITIVITIES
            if sensitivity != settings.sensitivity
        ]
        self.records = 0
        self.notes: list[str] = []
        self.matched: set[str] = set()
        self.folded: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.rejections: list[tuple[str | None, Rejection]] = []
        # Records by label, and by the first few spellings of one.
        self.labels: Counter[int] = Counter()
        self.label_texts: Counter[str | None] = Counter()
        self.labelled = Trace(BINS)
        self._clock, self._dated, self._label_seen = Clock(), 0, False

    @property
    def span(self) -> float | None:
        """The seconds that the input covers, or None if its times cannot serve as an axis."""
        start, end = self.main.scores.extent(CLOCK)
        return end - start if end > start and 2 * self._dated >= self.records else None

    def feed(self, parsed: Parsed, file: str | None = None) -> Iterator[Outcome]:
        """Yields what the chosen settings make of the records, a step at a time."""
        self.rejected.update(rejection.cause for rejection in parsed.rejections)
        room = _MAX_REJECTIONS - len(self.rejections)
        self.rejections += [(file, rejection) for rejection in parsed.rejections[:room]]
        self._note(parsed.notes)
        yield Outcome(file=file, rejections=parsed.rejections, notes=parsed.notes)
        for records in filter(len, parsed.batches):
            self.evidence.scenes.note_file(self.records + 1, file)
            start = 0
            while start < len(records):
                stop = start + STEP - self.records % STEP
                yield self._step(_sliced(records, slice(start, stop)))
                start = stop
        self.folded.update(parsed.folded)

    def finish(self) -> Outcome:
        if self.label and self.records and not self._label_seen:
            fields = ", ".join(list(self.evidence.fields.examples)[:40])
            raise UsageError(f"no field is named {self.label!r}. The fields are: {fields}")
        outcome = self._watch(self.main.finish())
        self._run_others(None)
        self._end_sensitivities()
        self.evidence.finish()
        return outcome

    def _with_method(self, method: Method) -> Run:
        settings = self.settings
        if method == settings.method:
            return self.main
        prune = "auto" if method == "auto" and settings.prune != "none" else settings.prune
        return Run(replace(settings, method=method, prune=prune), bool(self.label), scored=True)

    def _step(self, records: Records) -> Outcome:
        if self.records == SENSITIVITY_RECORDS:
            self._end_sensitivities()
        times, clock = stated(records.times), self._clock.read(records.times)
        self._dated += int(np.count_nonzero(~np.isnan(times)))
        labels = self._take_labels(records)
        if self.label:
            self.labelled.add(
                np.arange(len(records)) + self.records + 1, clock, labels.astype(float)
            )
        context = Context(
            times, clock, labels, or_absent(keys_of(records, self.settings), len(records))
        )
        self.evidence.fields.take_examples(records)
        doubts = self._doubt_label() if self.records < STEP <= self.records + len(records) else []
        outcome = self._watch(self.main.feed(records, context))
        outcome.notes += doubts
        self._run_others((records, context))
        self.records += len(records)
        return outcome

    def _run_others(self, batch: tuple[Records, Context] | None) -> None:
        """None ends the input."""
        for run in [*self.compared, *self._other_sensitivities]:
            if run is not self.main and not run.failure:
                try:
                    run.feed(*batch) if batch else run.finish()
                except StreamodError as error:
                    run.failure = str(error)

    def _end_sensitivities(self) -> None:
        if not self.sensitivities:
            results = (run.result() for run in (self.main, *self._other_sensitivities))
            self.sensitivities, self._other_sensitivities = (
                sorted(results, key=lambda one: one.sensitivity),
                [],
            )

    def _take_labels(self, records: Records) -> Labels:
        """Removes the label's column, so that no detector can see it."""
        if not self.label:
            return np.zeros(len(records), np.int8)
        texts = texts_of(records, self.label).tolist()
        self._label_seen |= records.columns.pop(self.label, None) is not None
        meanings = {}
        for text, count in Counter(texts).items():
            meanings[text] = read_label(text)
            self.labels[meanings[text]] += count
            if text in self.label_texts or len(self.label_texts) < _MAX_LABELS:
                self.label_texts[text] += count
        return np.fromiter(map(meanings.__getitem__, texts), np.int8, len(texts))

    def _doubt_label(self) -> list[str]:
        """A label may be on anomalies alone, so its absence is no proof of a mistake."""
        if not self.label or self._label_seen:
            return []
        absent = f"none of the first {STEP:,} records has the field {self.label!r}"
        names = {name.lower(): name for name in self.evidence.fields.examples}
        nested = [name for name in names if name.endswith(f".{self.label.lower()}")]
        if near := nested or get_close_matches(self.label.lower(), names, n=1, cutoff=0.75):
            raise UsageError(f"{absent}. Did you mean --label {names[near[0]]}?")
        return [f"{absent}; if no later one does, there will be no report"]

    def _note(self, notes: list[str]) -> None:
        self.notes = list(dict.fromkeys(self.notes + notes))[:_MAX_NOTES]

    def _watch(self, outcome: Outcome) -> Outcome:
        # The page has a table for how fields are read.
        self._note(
            [note for note in outcome.notes if not note.startswith(("fields: ", "new fields: "))]
        )
        self.matched |= outcome.matched
        self.evidence.follow(outcome)
        return outcome


def _sliced(records: Records, rows: slice) -> Records:
    """Its texts are copies, so that keeping them does not keep the whole batch."""
    columns = {
        name: Column(
            column.numbers[rows], None if column.texts is None else column.texts[rows].copy()
        )
        for name, column in records.columns.items()
    }
    return structs.replace(records[rows], columns=columns)
