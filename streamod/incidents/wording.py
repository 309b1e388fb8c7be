"""An outlier as a sentence for a person who has just been woken."""

from streamod.outcome import Outlier, Reason

_LONGEST = 160
_VERBS = {
    "value": "is",
    "average": "has lately averaged",
    "jitter": "is moving from record to record by",
    "increase": "rose by",
}


def summarize(outlier: Outlier) -> str:
    """
    >>> why = [Reason("latency", 7777.0, 101.3)]
    >>> summarize(Outlier(seq=9, key="web-1", score=40, record="", reasons=why))
    'web-1: latency is 7,777, where about 101.3 is normal.'
    """
    where = "" if outlier.key is None else f"{_short(outlier.key)}: "
    return f"{where}{'; '.join(map(describe, outlier.reasons[:3]))}."


def describe(reason: Reason) -> str:
    field, value, expected = _short(reason.field), reason.value, reason.expected
    match reason.kind:
        case "new":
            if value is None:
                return f"the field {field} has appeared"
            usual = "" if expected is None else f" (usually {_plain(expected)})"
            return f'new {field} "{_plain(value)}"{usual}'
        case "missing":
            return f"the field {field} has gone missing"
        case "rate":
            return f"{field} at {_rate(value)}, where about {_rate(expected)} is normal"
        case "share":
            return f"{field} is {_share(value)} of records, where {_share(expected)} is normal"
        case "silence":
            return f"no records for {_span(value)}, where one comes about every {_span(expected)}"
    verb = _VERBS[reason.kind]
    return f"{field} {verb} {_plain(value)}, where about {_plain(expected)} is normal"


def _plain(value: float | str | None) -> str:
    if not isinstance(value, int | float):
        return "absent" if value is None else _short(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _rate(per_second: float | str | None) -> str:
    if not isinstance(per_second, int | float):
        return _plain(per_second)
    if not per_second:
        return "none"
    units = (("a second", 1), ("a minute", 60), ("an hour", 3600), ("a day", 86_400))
    unit, seconds = next((unit for unit in units if per_second * unit[1] >= 1), units[-1])
    return f"{_plain(float(f'{per_second * seconds:.3g}'))} {unit}"


def _share(part: float | str | None) -> str:
    return f"{100 * part:.3g}%" if isinstance(part, int | float) else _plain(part)


def _span(seconds: float | str | None) -> str:
    if not isinstance(seconds, int | float):
        return _plain(seconds)
    units = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1), ("ms", 0.001))
    unit, size = next(
        (unit for unit in units if seconds >= unit[1] * (1 if unit[1] <= 1 else 2)), units[-1]
    )
    return f"{_plain(float(f'{seconds / size:.3g}'))} {unit}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
