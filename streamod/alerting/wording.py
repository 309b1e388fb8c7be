"""An outlier as a sentence for a person who has just been woken."""

import math
import re
from collections.abc import Callable

from streamod.outcome import Outlier, Reason
from streamod.words import counted, duration, rate

_LONGEST = 160
_UNIT = re.compile(r"\s?(?:%|(?:[nuµm]?s|secs?|seconds|min|[kmgt]i?b|bytes)\b)", re.IGNORECASE)
_VERBS = {
    "value": "is",
    "average": "has lately averaged",
    "jitter": "is moving from record to record by",
    "increase": "rose by",
    "peers": "is",
}
# The name of an exception, and what it says.
_EXCEPTION = re.compile(r"(?<![\w.$])[\w.$]{1,200}(?:Error|Exception)\b(?:: [^\n\"\\]{1,120})?")


def summarize(
    outlier: Outlier, key_count: int = 1, persisting: bool = False, late: bool = False
) -> str:
    """
    >>> why = [Reason("latency", 7777.0, 101.3)]
    >>> summarize(Outlier(seq=9, key="web-1", score=40, record="", reasons=why))
    'web-1: latency is 7,777, where about 101.3 is normal.'
    """
    others = f" and {counted(key_count - 1, 'other key')}" * (key_count > 1)
    where = "" if outlier.key is None else f"{_short(outlier.key)}{others}: "
    facts = "; ".join(map(describe, distinct(outlier.reasons)[:3]))
    if any(reason.kind in ("new", "error", "share", "match") for reason in outlier.reasons):
        facts += _exceptions(outlier.record, facts)
    if late:
        facts += f". This was record {outlier.seq:,}, which stood out only once more was known"
    return f"{where}{facts}.{' It has not recovered, and is now taken as normal.' * persisting}"


def _exceptions(record: str, said: str) -> str:
    """The exception that a record reports, and its root cause.

    >>> _exceptions("failed\\na.SqlException: no pool\\nCaused by: IOError: refused", "")
    '; a.SqlException: no pool, caused by IOError: refused'
    """
    found = list(dict.fromkeys(_EXCEPTION.findall(record)))
    # Python prints the cause first, and other languages last.
    found = found[::-1] if "Traceback (most recent call last)" in record else found
    ends = [text for text in dict.fromkeys(found[:1] + found[-1:]) if text not in said]
    return f"; {', caused by '.join(ends)}" if ends else ""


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
            return (
                f"{field} at {_worded(value, rate)}, where about {_usual(reason, rate)} is normal"
            )
        case "share":
            if reason.field.startswith('message "'):
                template = reason.field.removeprefix('message "')[:-1]
                field = f'message "{_short(template)}"'
            now, usual = _worded(value, _percent), _usual(reason, _percent)
            return f"{field} is {now} of records, where {usual} is normal"
        case "silence":
            now, usual = _worded(value, duration), _worded(expected, duration)
            return f"no records for {now}, where one comes about every {usual}"
        case "overdue":
            now, usual = _worded(value, duration), _worded(expected, duration)
            return f"no {field} for {now}, where one comes every {usual}"
        case "restarts":
            now, usual = _worded(value, duration), _worded(expected, duration)
            return f"{field} keeps starting over: after {now}, where {usual} is normal"
        case "error":
            return (
                f'error "{_plain(value)}"'
                if field == "message"
                else f'{field} is "{_plain(value)}"'
            )
        case "match":
            return f'"{_plain(value)}" matches an --always rule'
        case "value" | "average" if reason.field.startswith('N in "') and "<N>" in reason.field:
            return _number_in_message(reason)
    beside = " beside the other keys" * (reason.kind == "peers")
    verb, usual = _VERBS[reason.kind], _usual(reason, _plain)
    return f"{field} {verb} {_plain(value)}, where about {usual} is normal{beside}"


def _usual(reason: Reason, words: Callable[[float], str], unit: str = "") -> str:
    """
    >>> _usual(Reason("ms", 900.0, 100.0, "value", 80.0, 125.0), _plain, " ms")
    '100 ms (80 to 125)'
    """
    usual = _worded(reason.expected, words) + unit
    if reason.lower is None or reason.lower == reason.upper:
        return usual
    return f"{usual} ({_worded(reason.lower, words)} to {_worded(reason.upper, words)})"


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
        if reason.kind == "error":
            return reason.field in valued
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
    value, lately = _plain(reason.value), " on average" * (reason.kind == "average")
    if len(before) > _LONGEST - 40:
        before = "…" + before[40 - _LONGEST :]
    message = _short(before + value + after)
    if unit := _UNIT.match(after):
        return f'"{message}"{lately}, where about {_usual(reason, _plain, unit[0])} is normal'
    return (
        f'"{message}"{lately}, where about {_usual(reason, _plain)} is normal in place of {value}'
    )


def _plain(value: float | str | None) -> str:
    if not isinstance(value, int | float):
        return "absent" if value is None else _short(value)
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _worded(value: float | str | None, words: Callable[[float], str]) -> str:
    return words(value) if isinstance(value, int | float) else _plain(value)


def _percent(part: float) -> str:
    return f"{100 * part:.3g}%"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
