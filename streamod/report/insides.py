"""All that a report reads of an engine's inner state. Nothing here changes a result."""

from collections import Counter
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from streamod.arrays import Flags, Floats, Ints, Texts
from streamod.detection.auto.snapshot import AutoSnapshot
from streamod.detection.detector import WindowDetector
from streamod.detection.window import FEWEST_JUDGED
from streamod.engine import Engine
from streamod.messages.templates import Template, Templates
from streamod.messages.tokens import PLACE, UNIT, VALUE
from streamod.settings.detection import Detection


class WindowView(NamedTuple):
    key: str | None
    names: list[str]
    seqs: Ints
    values: Floats
    scores: Floats
    pruned: Flags


class WindowCopy(NamedTuple):
    key: str | None
    # As they were then: columns move when fields fall out of use.
    names: list[str]
    detector: WindowDetector


def copy_window(engine: Engine, key: str | None) -> WindowCopy | None:
    """A key's window as if it were due now, with the records since its last rescoring."""
    series = engine.state.series.get(key)
    if not series or not series.judges:
        return None
    detector = series.judges.numbers.detector
    if detector.window.settled < FEWEST_JUDGED:
        return None
    window = deepcopy(detector.window)
    window.settled = window.length
    names = series.names[: window.values.shape[1]]
    return WindowCopy(key, names, WindowDetector(window, deepcopy(detector.budget)))


def fullest_key(engine: Engine) -> str | None:
    series = engine.state.series
    fills = {key: one.judges.numbers.fill() for key, one in series.items() if one.judges}
    return max(fills, key=fills.__getitem__, default=None)


def rescore(copy: WindowCopy, settings: Detection) -> WindowView:
    key, names, detector = copy
    window = detector.window
    snapshot, rows = detector.snapshot(settings, names), window.settled_rows()
    scores, _, factors, _ = snapshot.own(*rows, detector.budget.lift, settings.caution)
    pruned = np.isnan(factors)
    if isinstance(snapshot, AutoSnapshot):
        if np.isinf(snapshot.scales.pruned_below):
            pruned = ~np.isin(np.arange(len(scores)), snapshot.scales.main.rows)
        else:
            pruned = factors < snapshot.scales.pruned_below
    seqs = window.labels[: window.settled].astype(np.int64)
    return WindowView(key, names, seqs, rows[0], scores, pruned & ~(scores > 1))


def template_counts(engine: Engine) -> Counter[str]:
    counts: Counter[str] = Counter()
    for series in engine.state.series.values():
        for text, count in series.judges.events.templates() if series.judges else []:
            counts[text] += count
    return counts


class Kind(NamedTuple):
    """One template of a key's messages."""

    templates: Templates
    template: Template

    @classmethod
    def named(cls, engine: Engine, key: str | None, text: str) -> "Kind | None":
        """The template that reads, or once read, as this text."""
        if templates := _templates(engine, key):
            for template in templates.all:
                if any(template.text(seen) == text for seen in (-1, *template.masked.values())):
                    return cls(templates, template)
        return None

    @classmethod
    def of(cls, engine: Engine, key: str | None, message: str) -> "Kind | None":
        if templates := _templates(engine, key):
            index = templates.match([message], learn=False).ids[0]
            return cls(templates, templates.all[index]) if index >= 0 else None
        return None

    def matches(self, messages: Texts) -> Flags:
        return self._match(messages)[0]

    def locate(self, message: str, value: float) -> tuple[float, float] | None:
        """The place and the unit of the number in this message that a reason gives as `value`."""
        numbers = self._match(np.array([message], object))[1][0]
        numbers = numbers[numbers[:, PLACE] > 0]
        numbers = numbers[(numbers[:, VALUE] != 0) == (value != 0)]
        if not len(numbers):
            return None
        with np.errstate(all="ignore"):
            best = numbers[np.abs(numbers[:, VALUE] / numbers[:, UNIT] - value).argmin()]
        return best[PLACE], best[VALUE] / value if value else best[UNIT]

    def numbers(self, messages: Texts, place: float) -> Floats:
        """The number at that place in each message of this kind, and NaN for the others."""
        matches, numbers = self._match(messages)
        rows, slots = np.nonzero((numbers[:, :, PLACE] == place) & matches[:, None])
        values = np.full(len(messages), np.nan)
        values[rows] = numbers[rows, slots, VALUE]
        return values

    def _match(self, messages: Texts) -> tuple[Flags, Floats]:
        found = self.templates.match([text or "" for text in messages.tolist()], learn=False)
        # Thinning numbers the templates anew.
        own = [at for at, template in enumerate(self.templates.all) if template is self.template]
        # What follows a message's last number is not initialised.
        found.numbers[np.logical_or.accumulate(found.numbers[:, :, PLACE] == 0, axis=1)] = 0
        return np.isin(found.ids, own), found.numbers


def _templates(engine: Engine, key: str | None) -> Templates | None:
    series = engine.state.series.get(key)
    return series.judges.events.messages.templates if series and series.judges else None
