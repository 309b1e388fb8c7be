"""Levels that loggers give as numbers, or under names that do not say so, as the field `level`."""

import re
from bisect import bisect_right
from functools import lru_cache

from streamod.parsing.formats.journald import PRIORITY
from streamod.parsing.options import is_wanted
from streamod.parsing.values.cells import DROPPED, END, FIELD, LINE, START, Cells
from streamod.parsing.values.spans import distinct
from streamod.settings import Settings

_NAMES = (b"", b"trace", b"debug", b"info", b"warning", b"error", b"fatal")
# By the end of a field's name, in lower case and without punctuation: where each level begins.
_SCALES = {
    "severitynumber": (1, 5, 9, 13, 17, 21),  # OpenTelemetry
    "levelno": (1, 10, 20, 30, 40, 50),  # Python
    "levelvalue": (1, 10_000, 20_000, 30_000, 40_000, 50_000),  # Logback and Log4j
}
# What may come before such an end. A tank's water_level_value is no logger's.
_NUMBERED = re.compile(rf"(?:log|record|otel|extra)?({'|'.join(_SCALES)})")
_SPELT = ("@l", "@level", "@log_level", "@loglevel", "@severity", PRIORITY)
_USUAL = re.compile(r"(?:log|record)?(?:level(?:name)?|lvl|severity(?:text)?)")


def by_severity_number(number: int) -> str | None:
    return _level(number, "severitynumber").decode() or None


def is_level_field(name: str) -> bool:
    """Whether `name_levels` may change a field of this name."""
    return name in _SPELT or bool(_NUMBERED.fullmatch(_plain(name)))


def name_levels(cells: Cells, line_count: int, settings: Settings) -> None:
    """A record that also has its level as a word, under a usual name, keeps only that."""
    names = [
        name for name in cells.fields if is_level_field(name) and not is_wanted(name, settings)
    ]
    if not names:
        return
    usual = [name for name in cells.fields if name not in _SPELT and _USUAL.fullmatch(_plain(name))]
    known, table = cells.lines_with(usual, line_count), cells.table()
    for name in sorted(names):
        own = cells.of(name)
        table[own, FIELD] = DROPPED
        own = own[~known[table[own, LINE]] & (table[own, END] > table[own, START])]
        if len(own) and (scale := _NUMBERED.fullmatch(_plain(name))):
            places, texts = distinct(cells, table[own, START : END + 1])
            words = [_level(int(t), scale[1]) if t.isdigit() and len(t) < 9 else t for t in texts]
            table[own, START : END + 1] = cells.put(words)[places]
        table[own, FIELD], known[table[own, LINE]] = cells.field("level"), True


def _level(number: int, scale: str) -> bytes:
    return _NAMES[bisect_right(_SCALES[scale], number)]


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
