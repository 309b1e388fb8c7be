"""Keeps text from a log from acting on a terminal."""

import re

# Controls, marks that reorder or hide text, line separators, and undecodable bytes of a file name.
_ACTIVE = "\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ud800-\udfff"
_IN_TEXT = re.compile(f"[\x00-\x1f{_ACTIVE}]")
_IN_JSON = re.compile(f"[{_ACTIVE}]")


def printable(text: str, limit: int | None = None) -> str:
    r"""One line that a terminal only shows, cut after `limit` characters.

    >>> print(printable("a\x1b[2J\nb\u202e"))
    a\x1b[2J\nb\u202e
    """
    if limit is not None and len(text) > limit:
        text = text[:limit] + "..."
    return _IN_TEXT.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_json(lines: bytes) -> bytes:
    """The same JSON, safe for `cat`: encoders escape only the controls below a space."""
    if lines.isascii() and b"\x7f" not in lines:
        return lines
    return _IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", lines.decode()).encode()
