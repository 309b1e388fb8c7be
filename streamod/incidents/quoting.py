"""What judges found, in the forms that users read."""

from datetime import UTC, datetime
from typing import get_args

import numpy as np
from msgspec import structs

from streamod.detection.verdicts import Ranking
from streamod.features.rows import Rows
from streamod.judges.judgement import Finding
from streamod.outcome import Aspect, Outlier, Ranked, Reason, Rescoring
from streamod.secrets import HIDDEN, hide, hide_key, holds_secret, is_card
from streamod.settings.detection import Detection
from streamod.units import like
from streamod.words import EARLIEST_DATED

# An alert quotes this much of a record, so that every sink can carry it.
MAX_QUOTED = 16_384
_DEFAULT_TOP = 10


def quote(
    rows: Rows,
    row: int,
    key: str | None,
    score: float,
    finding: Finding,
    spellings: dict[str, str],
    partition: tuple[str, int] | None,
) -> Outlier:
    text = rows.text(row)
    outlier = Outlier(
        seq=int(rows.seqs[row]),
        key=key,
        score=score,
        record=text[:MAX_QUOTED].decode(errors="replace") + "…" * (len(text) > MAX_QUOTED),
        reasons=[_in_units(reason, spellings.get(reason.field)) for reason in finding.reasons],
        time=spelt_time(float(rows.times[row])),
        nearest=finding.nearest,
    )
    if partition:
        outlier.topic, outlier.partition = partition
        outlier.offset = int(rows.positions[row])
    return outlier


def without_secrets(outlier: Outlier, rows: Rows, row: int, settings: Detection) -> Outlier:
    if settings.secrets == "show":
        return outlier
    named = ((name, texts[row]) for name, texts in rows.secrets.items() if texts[row])
    known = [value for name, value in named if holds_secret(name, value)]

    def safe(value: float | str | None, name: str) -> float | str | None:
        text = value if isinstance(value, str) else repr(value).removesuffix(".0")
        if value is not None and (holds_secret(name, text) or is_card(text)):
            return HIDDEN
        return hide(value, known) if isinstance(value, str) else value

    reasons = [
        Reason(
            hide(one.field, known),
            safe(one.value, one.field),
            safe(one.expected, one.field),
            one.kind,
        )
        for one in outlier.reasons
    ]
    key = safe_key(outlier.key, settings)
    record = hide(outlier.record, known)
    # Where a reason held a secret, so may the neighbours' values.
    nearest = outlier.nearest if reasons == outlier.reasons else []
    return structs.replace(outlier, key=key, record=record, reasons=reasons, nearest=nearest)


def ranked(rows: Rows, key: str | None, ranking: Ranking, settings: Detection) -> Rescoring:
    scored = np.flatnonzero(~np.isnan(ranking.factors))
    order = scored[np.argsort(-ranking.scores[scored], kind="stable")]
    worst = [
        Ranked(int(ranking.labels[row]), float(ranking.factors[row]), float(ranking.scores[row]))
        for row in order[: settings.top or _DEFAULT_TOP]
    ]
    return Rescoring(int(rows.seqs[ranking.row]), safe_key(key, settings), worst)


def safe_key(key: str | None, settings: Detection) -> str | None:
    return (
        hide_key(key, settings.key) if key and settings.key and settings.secrets == "hide" else key
    )


def _in_units(reason: Reason, spelling: str | None) -> Reason:
    value, expected = reason.value, reason.expected
    measured = reason.kind in get_args(Aspect)
    if spelling and measured and isinstance(value, float) and isinstance(expected, float):
        return Reason(reason.field, like(value, spelling), like(expected, spelling), reason.kind)
    return reason


def spelt_time(seconds: float) -> str | None:
    """RFC 3339, or None for a time that is absent, has no year or is outside the calendar."""
    if not EARLIEST_DATED < seconds < 2.5e11:
        return None
    moment = datetime.fromtimestamp(seconds, UTC)
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")
