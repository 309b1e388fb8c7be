"""Messages: new kinds, unusual numbers in known ones, and known ones at an unusual share."""

import math

import numpy as np
from msgspec import Struct, field

from streamod.arrays import present
from streamod.features.batch import Features
from streamod.judges.judgement import Finding
from streamod.judges.novelty import BENIGN, WARNING, FieldNovelty, severity
from streamod.judges.parameters import Parameters
from streamod.judges.parts import Hit, Notes
from streamod.judges.shares import Shares
from streamod.messages.templates import MAX_TEMPLATES, RESERVED, First, Templates
from streamod.outcome import Reason

# A wholly new and harmless message is an outlier where one record in this many is new.
_RARITY = math.log(30)
# A message with this many new words is wholly new. Each further word counts for less.
_WHOLLY_NEW, _MOST_NEW = 5.0, 1.5


class Messages(Struct):
    templates: Templates = field(default_factory=Templates)
    novelty: FieldNovelty = field(default_factory=FieldNovelty)
    parameters: Parameters = field(default_factory=Parameters)
    shares: Shares = field(default_factory=Shares)

    def update(self, batch: Features, notes: Notes) -> None:
        caution, learn = notes.caution, notes.learn
        assert batch.messages is not None
        rows = np.flatnonzero(present(batch.messages))
        if not len(rows):
            return
        messages, seen = batch.messages[rows].tolist(), self.templates.seen
        ids, numbers, firsts = self.templates.match(messages, learn)
        known = len(self.templates.all)
        hits = [
            Hit(at, *self._meet(first, batch, int(rows[at]), seen + at, notes))
            for at, first in firsts.items()
        ]
        for number in self.parameters.update(ids, numbers, known, caution, learn):
            text = self.templates.all[ids[number.row]].text(seen + number.row, number.place)
            reason = Reason(f'N in "{text}"', number.value, number.expected)
            hits.append(Hit(number.row, number.score, Finding([reason], [], text)))
        for shift in self.shares.update(ids, batch.clock[rows], known, caution, learn):
            template = self.templates.all[shift.id]
            hits += shift.hits(f'message "{template.text(seen + shift.row)}"', template.alarming)
        notes.hits.extend(hit._replace(row=int(rows[hit.row])) for hit in hits)
        if learn and known >= MAX_TEMPLATES - RESERVED:
            notes.folded["templates"] += int((ids < 0).sum())

    def counts(self) -> list[tuple[str, int]]:
        counts = self.shares.seen[:, 0].tolist()
        pairs = [(one.text(), int(n)) for one, n in zip(self.templates.all, counts, strict=False)]
        return sorted(pairs, key=lambda pair: -pair[1])

    def thin(self) -> None:
        """Make room for new templates, if it is running out."""
        if self.templates.crowded():
            kept = self.shares.thin(len(self.templates.all), MAX_TEMPLATES // 2)
            self.templates.keep(kept)
            self.parameters.keep(kept)

    def size(self) -> int:
        return 1000 + self.templates.size() + 1000 * len(self.templates.all)

    def _meet(
        self, first: First, batch: Features, row: int, seen: int, notes: Notes
    ) -> tuple[float, Finding]:
        stated = (severity(name, texts[row]) for name, texts in batch.categories.items())
        weight = max(stated, default=BENIGN) * (WARNING if first.alarming else BENIGN)
        surprise = self.novelty.surprise(seen, notes.seen + row, weight, notes.learn)
        unlike = min(math.pow(first.new_words / _WHOLLY_NEW, 0.7), _MOST_NEW)
        # Harmless news, such as the lines of a restart, needs one incident at most.
        subject = first.text if weight > BENIGN else "new messages"
        finding = Finding([Reason("message", first.text, None, "new")], subject=subject)
        return unlike * weight * surprise / (_RARITY * notes.caution), finding
