"""Passwords, tokens and card numbers in a record's text, which an alert must not pass on."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

HIDDEN = "[hidden]"

# A name holds a secret if it ends so. `token_count` and `max_tokens` do not.
_PASSWORD = r"pass(?:word|wd|phrase|code)(?:[_-]?(?:hash|confirm|confirmation))?|(?<![a-z])pwd"
_HEADER = r"authorization|cookie"
_OTHER = (
    r"secret|token|credentials?|signature|(?<![a-z])(?:pass|sig|jwt|otp|ssn)|cv[vc]2?"
    r"|(?:api|access|private|secret|account|auth|license)[_-]?key|sess(?:ion)?[_-]?id"
    r"|card[_-]?(?:number|no)"
)
_ANY_NAME = f"(?:{_PASSWORD}|{_HEADER}|{_OTHER})"
_NAME = re.compile(rf"{_ANY_NAME}\Z", re.IGNORECASE)
# JSON inside a JSON string has backslashes before its quotes, as many before each. Inside a
# table's cell, its quotes are doubled.
_NAMED = re.compile(
    rf"(?:(?P<password>{_PASSWORD})|(?P<header>{_HEADER})|{_OTHER})"
    r"""(?P<link>(?:\\{0,7}["'](?P<doubled>\\{0,7}")?)?\]?"""
    r""" ?(?:=>|[:=]) {0,3}(?:\[(?=\\{0,7}["']))?)"""
    r"""(?:(?P<quote>(?P<escape>\\{0,7})["'](?(doubled)(?P=doubled)))"""
    r"""(?P<quoted>.*?(?<!\\)(?:(?P=escape)\\(?P=escape)\\)*(?=(?P=quote))|.*)"""
    r"""|(?(header)(?P<line>[^"'\\\n]++)|(?P<bare>[^\s"'\\&,;{\[][^\s"'\\&,;})]*+)))""",
    re.IGNORECASE,
)
# Each has one group, the secret.
_BY_LOOK = re.compile(
    r"://[^\s:/@]{0,200}+:([^\s/]{1,500})@"
    rf"|(?<![\w-])(?i:--[\w-]{{0,40}}?{_ANY_NAME}) ([^\s\"'\\-][^\s\"'\\]*+)"
    rf"|(?i:<\w{{0,40}}?{_ANY_NAME}>)([^<]++)(?=</|$)"
    r"|\b(?:[Bb]earer|Basic) (?![A-Za-z][a-z]{0,14}\b)([\w.~+/=-]{8,}+)"
    r"|PRIVATE KEY-----(?!$)((?:[^-]++|-(?!-))++)"
    r"|hooks\.slack\.com/services/([\w/]++)"
    r"|(?<![A-Za-z0-9_-])(eyJ[\w-]{8,}+\.[\w.-]*+|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?:gh[opsur]_|github_pat_|glpat-|xox[abprs]-|[sr]k_live_|sk-|AIza)[\w-]{20,}+)"
)
# The lengths and first digits of the large networks, whole or in groups.
_CARD = re.compile(
    r"(?<![\w.-])(?:(?:4\d|5[1-5]|2[2-7]|35|6[025])\d\d([ -]?)\d{4}\1\d{4}\1"
    r"|3[47]\d\d([ -]?)\d{6}\2\d)(\d{4})(?![\w-]|\.\d)"
)
# No secret, and the fact that there was none may be the news. The last two are a template's.
_EMPTY = frozenset({"", "null", "none", "nil", "true", "false", "yes", "no", "<*>", "<n>"})
_SHORTEST = 3


@lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    """
    >>> [is_secret(name) for name in ("db.password", "apiKey", "token_count", "bypass")]
    [True, True, False, False]
    """
    return bool(_NAME.search(name))


def hide(text: str, known: Iterable[str] = ()) -> str:
    """The text without what is named as a secret, looks like one, or is `known` to be one.

    >>> hide('login user=ann password="open sesame" card 4111-1111-1111-1111')
    'login user=ann password="[hidden]" card [hidden]1111'
    """
    text = _CARD.sub(_hide_card, _NAMED.sub(_hide_named, _BY_LOOK.sub(_hide_group, text)))
    for value in known:
        if len(value) >= _SHORTEST and value.lower() not in _EMPTY:
            # A table doubles the quotes in a cell.
            for written in (value, value.replace('"', '""')):
                text = _hide_whole(text, written)
    return text


def hide_key(key: str, field: str) -> str:
    """Keys that are secrets must still be told apart."""
    if not is_secret(field) and hide(key) == key:
        return key
    return f"{HIDDEN}{hashlib.sha256(key.encode()).hexdigest()[:8]}"


def _hide_group(found: re.Match[str], group: int | str | None = None) -> str:
    start, end = found.span(group or found.lastindex or 0)
    return found.string[found.start() : start] + HIDDEN + found.string[end : found.end()]


def _hide_named(found: re.Match[str]) -> str:
    group = next(name for name in ("quoted", "line", "bare") if found[name] is not None)
    value = found[group].strip()
    # As in "invalid token: expired".
    prose = group == "bare" and found["link"] == ": " and value.isalpha() and value.islower()
    if value.lower() in _EMPTY or (prose and len(value) < 12 and not found["password"]):
        return found[0]
    return _hide_group(found, group)


def _hide_card(found: re.Match[str]) -> str:
    """Only a number that passes Luhn's check. Its last four digits stay, as on a receipt."""
    digits = [int(digit) for digit in reversed(found[0]) if digit not in " -"]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return found[0] if total % 10 else HIDDEN + found[3]


def _hide_whole(text: str, value: str) -> str:
    """Wherever the value is not part of a longer word or number."""
    first, *rest = text.split(value)
    parts = [first]
    for part in rest:
        inside = parts[-1][-1:].isalnum() or part[:1].isalnum()
        parts += [value if inside else HIDDEN, part]
    return "".join(parts)
