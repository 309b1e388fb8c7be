"""Findings in the form that users read."""

import math
from datetime import UTC, datetime
from typing import get_args

import numpy as np
from msgspec import structs

from streamod.alerting.groups import topics_of
from streamod.detectors import findings
from streamod.detectors.findings import KINDS, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.detectors.quotes import Quote
from streamod.outcome import Aspect, Outlier, Reason
from streamod.secrets import HIDDEN, hide, hide_key, holds_secret, is_card
from streamod.settings.detection import Detection
from streamod.storage.slots import NONE
from streamod.storage.tables import Row
from streamod.units import like
from streamod.words import EARLIEST_DATED, shortened

# An alert quotes this much of a record, so that every sink can carry it.
MAX_QUOTED = 16_384
_MOST_REASONS = 8
# So many lines are quoted from before a record, if they are among the stream's last so many.
_LINES_BEFORE, _RECENT, _LINE_LENGTH = 3, 24, 300

# The stream's latest lines, each with its key.
Recent = list[tuple[str | None, bytes]]


class Explainer:
    """A batch's findings, by record, key and earlier record, and then strongest first."""

    def __init__(
        self,
        scope: Scope,
        batch: Batch,
        out: Findings,
        recent: Recent,
        place: tuple[str, int] | str | None,
        quotes: dict[int, Quote],
    ) -> None:
        """`place` is the records' topic and partition, or their file. `quotes` are by `seq`."""
        self._quotes = quotes
        self._scope, self.batch, self._recent, self.place = scope, batch, recent, place
        found = out.found[: out.filled[0]]
        found = found[(found["score"] > findings.HOLD) | (found["calm"] == 0)]
        if len(found) > 1:
            # Ties go by name, since no cut of the batch can change that.
            topics, which = np.unique(topics_of(found), return_inverse=True)
            order = np.argsort(np.argsort([self._subject(one) for one in topics.tolist()]))[which]
            found = found[
                np.lexsort((order, -found["score"], found["seq"], found["slot"], found["row"]))
            ]
        self.found = found

    def subjects(self) -> list[str]:
        """What each finding is about. It stays the same as a template gains masks."""
        topics, which = np.unique(topics_of(self.found), return_inverse=True)
        texts = [self._subject(topic) for topic in topics.tolist()]
        return [texts[at] for at in which.tolist()]

    def key(self, slot: int) -> str | None:
        return None if slot == findings.STREAM else self._scope.keys.key_of(slot)

    def is_severe(self, at: int) -> bool:
        return bool(self._scope.labels.figures.rows["weight"][self.found["label"][at]] > 1)

    def is_elsewhere(self, at: int) -> bool:
        return bool(self.found["flags"][at] & findings.ELSEWHERE)

    def own_findings(self) -> list[int]:
        """The places of those that are about their own records."""
        return [at for at in range(len(self.found)) if not self.is_elsewhere(at)]

    def field(self, at: int) -> str:
        """The name of a finding's reason, as alerts show it."""
        name = self._reason(self.found[at]).field
        return hide(name) if self._scope.settings.secrets == "hide" else name

    def outlier(self, group: list[int], hidden: bool = True) -> Outlier:
        """From the findings at these places, the first of which leads."""
        found, rows, settings = self.found[group], self.batch.rows, self._scope.settings
        score, row = float(found["score"].max()), int(found["row"][0])
        near = found["score"] >= findings.SHARE_NAMED * score
        telling = (found["score"] > 1) | (found["flags"] & findings.MEASURED > 0) & near
        # Several detectors may have found one thing. Their reason is the first that has a band.
        chosen: dict[tuple[int, int], int] = {}
        for at in np.flatnonzero(telling).tolist():
            topic = int(topics_of(found[at])), max(found["kind"][at], findings.PEERS)
            if topic not in chosen or np.isnan(found["lower"][chosen[topic]]):
                chosen[topic] = at
        found = found[list(chosen.values())[:_MOST_REASONS]]
        outlier = Outlier(
            seq=int(rows.seqs[row]),
            key=self.key(int(found["slot"][0])),
            score=score,
            record="",
            reasons=[self._in_units(self._reason(one)) for one in found],
            time=spelt_time(float(rows.times[row])),
        )
        usual = {
            reason.field: [_tidy(value, one) or 0.0 for value in one["nearest"]]
            for reason, one in zip(outlier.reasons, found, strict=True)
            if np.isfinite(one["nearest"]).all()
        }
        outlier.nearest = [
            dict(zip(usual, row, strict=True)) for row in zip(*usual.values(), strict=True)
        ]
        if isinstance(self.place, tuple):
            outlier.topic, outlier.partition = self.place
        if seq := int(found["seq"][0]):
            quote = self._quotes.get(seq) or Quote(float(found["stamp"][0]))
            outlier.seq, outlier.time, outlier.record = seq, spelt_time(quote.time), quote.text
            self._locate(outlier, quote.position)
        elif not found["flags"][0] & findings.ELSEWHERE:
            self._quote(outlier, row)
        return (
            self._without_secrets(outlier, row)
            if hidden and settings.secrets == "hide"
            else outlier
        )

    def _quote(self, outlier: Outlier, row: int) -> None:
        batch = self.batch
        outlier.record = shortened(batch.rows.text(row).decode(errors="replace"), MAX_QUOTED)
        self._locate(outlier, int(batch.rows.positions[row]))
        if batch.marks.labels[row, 0] != NONE:
            earlier = recent_lines(self._scope, batch, self._recent, row)
            own = [text for key, text in earlier if text and key == outlier.key][-_LINES_BEFORE:]
            outlier.before = [text.decode(errors="replace") for text in own]

    def _locate(self, outlier: Outlier, position: int | None) -> None:
        if isinstance(self.place, tuple):
            outlier.offset = position
        elif self.place and position is not None:
            outlier.file, outlier.line = self.place, position

    def _subject(self, topic: int) -> str:
        field, value = self._scope.labels.parts(topic >> 16, -1, topic & 0xFFFF)
        return field if value is None else value if topic >> 16 & 1 else f"{field}={value}"

    def _reason(self, one: Row) -> Reason:
        rows, kind, label = self.batch.rows, KINDS[one["kind"]], int(one["label"])
        field, text = self._scope.labels.parts(label, rows.seqs[one["row"]], int(one["place"]))
        if kind in ("new", "error", "missing", "match"):
            return Reason(field, text if text or kind != "match" else "the record", None, kind)
        if text is not None:
            field = (
                f'N in "{text}"'
                if one["place"]
                else f'message "{text}"'
                if label % 2
                else f"{field}={text}"
            )
        value, *usual = (_tidy(one[name], one) for name in ("value", "expected", "lower", "upper"))
        if kind in ("value", "peers") and field in self.batch.names and not one["seq"]:
            value = _finite(rows.numbers[one["row"], self.batch.names.index(field)])
        return Reason(field, value, usual[0], kind, usual[1], usual[2])

    def _in_units(self, reason: Reason) -> Reason:
        spelling = self.batch.spellings.get(reason.field)
        if not spelling or reason.kind not in get_args(Aspect):
            return reason
        numbers = reason.value, reason.expected, reason.lower, reason.upper
        spelt = [like(one, spelling) if isinstance(one, float) else one for one in numbers]
        return Reason(reason.field, spelt[0], spelt[1], reason.kind, spelt[2], spelt[3])

    def _without_secrets(self, outlier: Outlier, row: int) -> Outlier:
        known = self.batch.rows.secret_values(row)

        def safe(value: float | str | None, name: str) -> float | str | None:
            text = value if isinstance(value, str) else repr(value).removesuffix(".0")
            if value is not None and (holds_secret(name, text) or is_card(text)):
                return HIDDEN
            return hide(value, known, field=name) if isinstance(value, str) else value

        reasons = []
        for one in outlier.reasons:
            value, expected = safe(one.value, one.field), safe(one.expected, one.field)
            band = (one.lower, one.upper) if expected == one.expected else (None, None)
            reasons.append(Reason(hide(one.field, known), value, expected, one.kind, *band))
        return structs.replace(
            outlier,
            key=safe_key(outlier.key, self._scope.settings),
            record=hide(outlier.record, known),
            reasons=reasons,
            # Where a reason held a secret, so may the neighbours' values.
            nearest=outlier.nearest if reasons == outlier.reasons else [],
            before=[shortened(hide(line), _LINE_LENGTH) for line in outlier.before],
        )


def recent_lines(scope: Scope, batch: Batch, earlier: Recent, stop: int) -> Recent:
    """The stream's last lines before that row. Those with a secret field are left blank."""
    if not len(batch.marks.numbers):
        return [*earlier, *[(None, b"")] * min(stop, _RECENT)][-_RECENT:] if earlier else []
    lines, secrets = [], batch.rows.secrets.values()
    for row in range(max(stop - _RECENT, 0), stop):
        shown = batch.marks.labels[row, 0] != NONE and not any(texts[row] for texts in secrets)
        first = batch.rows.text(row)[: 8 * _LINE_LENGTH].partition(b"\n")[0] if shown else b""
        lines.append((scope.keys.key_of(batch.moments["slot"][row]), first))
    return [*earlier, *lines][-_RECENT:]


def safe_key(key: str | None, settings: Detection) -> str | None:
    return hide_key(key, settings.key or "") if key and settings.secrets == "hide" else key


def spelt_time(seconds: float) -> str | None:
    """RFC 3339, or None for a time that is absent, has no year or is outside the calendar."""
    if not EARLIEST_DATED < seconds < 2.5e11:
        return None
    moment = datetime.fromtimestamp(seconds, UTC)
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _tidy(number: float, finding: Row) -> float | None:
    """Four digits, or as many more as it takes to show the finding's change."""
    change, digits = abs(float(finding["value"]) - float(finding["expected"])), 4
    if 0 < change < abs(number) < math.inf:
        digits += int(f"{number:e}".partition("e")[2]) - int(f"{change:e}".partition("e")[2])
    return _finite(float(f"{number:.{min(digits, 17)}g}"))
