"""An outlier as a sentence for a person who has just been woken."""

import math
import re

from streamod.outcome import Outlier, Reason

_LONGEST = 160
_UNIT = re.compile(r"\s?(?:%|(?:[nuµm]?s|secs?|seconds|min|[kmgt]i?b|bytes)\b)", re.IGNORECASE)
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
    return f"{where}{'; '.join(map(describe, distinct(outlier.reasons)[:3]))}."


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
            if reason.field.startswith('message "'):
                template = reason.field.removeprefix('message "')[:-1]
                field = f'message "{_short(template)}"'
            return f"{field} is {_share(value)} of records, where {_share(expected)} is normal"
        case "silence":
            return f"no records for {_span(value)}, where one comes about every {_span(expected)}"
        case "value" if reason.field.startswith('N in "') and "<N>" in reason.field:
            return _number_in_message(reason)
    verb = _VERBS[reason.kind]
    return f"{field} {verb} {_plain(value)}, where about {_plain(expected)} is normal"


def distinct(reasons: list[Reason]) -> list[Reason]:
    """Each fact once. A flood of one message moves its level's share just as much, and a field's
    first value says that the field is new.

    >>> flood = [Reason(name, 0.7, 0.02, "share") for name in ("level=warning", 'message "busy"')]
    >>> [reason.field for reason in distinct(flood)]
    ['message "busy"']
    >>> first = [Reason("exception", value, None, "new") for value in ("IOError", None)]
    >>> [reason.value for reason in distinct(first)]
    ['IOError']
    """
    floods = [one for one in reasons if one.kind == "share" and one.field.startswith('message "')]
    shares = [flood.value for flood in floods if isinstance(flood.value, float)]

    valued = {one.field for one in reasons if one.kind == "new" and one.value is not None}

    def repeats(reason: Reason) -> bool:
        if reason.kind == "new":
            return reason.value is None and reason.field in valued
        if reason.kind != "share" or reason in floods or not isinstance(reason.value, float):
            return False
        return any(math.isclose(reason.value, share, rel_tol=0.1) for share in shares)

    return [reason for reason in reasons if not repeats(reason)]


def _number_in_message(reason: Reason) -> str:
    """
    >>> describe(Reason('N in "query took <N> ms"', 9172.0, 12.33))
    '"query took 9,172 ms", where about 12.33 ms is normal'
    >>> describe(Reason('N in "<N> rows, status 200"', 900.0, 3.0))
    '"900 rows, status 200", where about 3 is normal in place of 900'
    """
    before, _, after = reason.field.removeprefix('N in "')[:-1].partition("<N>")
    value, expected = _plain(reason.value), _plain(reason.expected)
    if len(before) > _LONGEST - 40:
        before = "…" + before[40 - _LONGEST :]
    message = _short(before + value + after)
    if unit := _UNIT.match(after):
        return f'"{message}", where about {expected}{unit[0]} is normal'
    return f'"{message}", where about {expected} is normal in place of {value}'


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
    amount = _plain(float(f"{seconds / size:.3g}"))
    return f"{amount} {'second' if (amount, unit) == ('1', 'seconds') else unit}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
