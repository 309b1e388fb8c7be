"""Judges what is read and counted rather than measured: messages, categories, fields and rates."""

import math
from collections import Counter

import numpy as np
from msgspec import Struct, field

from streamod.features.batch import Features
from streamod.judges.categories import Category
from streamod.judges.judgement import Judgement
from streamod.judges.messages import Messages
from streamod.judges.pace import Pace
from streamod.judges.parts import Hit, Notes
from streamod.judges.presence import Presence
from streamod.settings.detection import Detection

# Crowded tables of templates and categories are thinned at every multiple of this many records.
THINNING = 8192


class EventJudge(Struct):
    seen: int = 0
    messages: Messages = field(default_factory=Messages)
    categories: dict[str, Category] = {}
    number_fields: Presence = field(default_factory=Presence)
    category_fields: Presence = field(default_factory=Presence)
    pace: Pace = field(default_factory=Pace)

    def judge(self, batch: Features, settings: Detection, learn: bool = True) -> Judgement:
        judgement, start = Judgement(np.zeros(len(batch))), 0
        while start < len(batch):
            stop = min(len(batch), start + THINNING - self.seen % THINNING)
            part = batch if stop - start == len(batch) else _part(batch, slice(start, stop))
            hits = self._look(part, settings, learn, judgement.folded)
            # Strongest first, and in an order that no cut of the batch can change.
            for hit in sorted(hits, key=lambda hit: (hit.row, -hit.score, hit.finding.subject)):
                _enter(hit, start + hit.row, judgement)
            start = stop
        return judgement

    def silence_limit(self, settings: Detection) -> tuple[float, float] | None:
        """The seconds without a record that make an incident, and the usual gap between records.

        None if the stream is not steady.
        """
        return self.pace.silence_limit(settings)

    def templates(self) -> list[tuple[str, int]]:
        """Each template's text and its count of records, the commonest first."""
        return self.messages.counts()

    def forget(self, kept: list[int], gone: set[str]) -> None:
        """Keep only these number columns, and drop the categories of these names."""
        self.number_fields.keep(kept)
        self.category_fields.keep([n for n, name in enumerate(self.categories) if name not in gone])
        self.categories = {name: one for name, one in self.categories.items() if name not in gone}

    def size(self, width: int) -> int:
        """Roughly the bytes held, but for the window of rates."""
        categories = sum(category.size() for category in self.categories.values())
        return 1500 + 64 * width + self.messages.size() + self.pace.pauses.size() + categories

    def _look(
        self, batch: Features, settings: Detection, learn: bool, folded: Counter[str]
    ) -> list[Hit]:
        notes = Notes(self.seen, settings.caution, learn, [], folded)
        if batch.messages is not None:
            self.messages.update(batch, notes)
        if batch.categories or self.categories:
            self._look_at_categories(batch, notes)
        if batch.number_names:
            self.number_fields.update(np.isnan(batch.numbers, order="C"), batch.number_names, notes)
        if not math.isnan(batch.clock[-1]):
            self.pace.update(np.ascontiguousarray(batch.clock), settings, notes)
        if learn:
            self.seen += len(batch)
            if self.seen % THINNING == 0:
                self.messages.thin()
                for category in self.categories.values():
                    category.thin()
        return notes.hits

    def _look_at_categories(self, batch: Features, notes: Notes) -> None:
        categories = self.categories if notes.learn else dict(self.categories)
        for name in sorted(batch.categories.keys() - categories.keys()):
            if any(value is not None for value in batch.categories[name]):
                categories[name] = Category()
        absent = np.ones((len(batch), len(categories)), np.bool_)
        clock = np.ascontiguousarray(batch.clock)
        for column, (name, category) in enumerate(categories.items()):
            if (texts := batch.categories.get(name)) is not None:
                absent[:, column] = category.update(name, texts, clock, notes)
        self.category_fields.update(absent, list(categories), notes)


def _enter(hit: Hit, row: int, judgement: Judgement) -> None:
    judgement.scores[row] = max(judgement.scores[row], hit.score)
    if hit.score > 1:
        finding = judgement.findings.setdefault(row, hit.finding)
        if finding is not hit.finding:
            finding.reasons += hit.finding.reasons
            finding.period = max(finding.period, hit.finding.period)


def _part(batch: Features, rows: slice) -> Features:
    return Features(
        batch.clock[rows],
        batch.numbers[rows],
        batch.number_names,
        {name: texts[rows] for name, texts in batch.categories.items()},
        None if batch.messages is None else batch.messages[rows],
    )
