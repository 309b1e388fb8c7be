"""Lines that a regular expression takes apart: access logs, and the user's --pattern."""

import re
from collections.abc import Container
from itertools import chain

import numpy as np

from streamod.arrays import Ints
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.values.cells import VALUE, VERBATIM, Cells

# Apache's and nginx's common and combined formats, with the usual additions at either end.
ACCESS_LOG = re.compile(
    rb"^(?:(?P<host>\S++) (?=\S++ \S++ \S++ \[))?(?P<client>\S++) \S++ \S++ \[(?P<time>[^\]]++)\] "
    rb'"(?:(?P<method>[A-Z]++) (?P<path>[^\s"]++))?(?:[^"\\]++|\\.)*+" '
    rb"(?P<status>\d{3}) (?P<bytes>\d++|-)"
    rb'(?: "(?P<referrer>(?:[^"\\]++|\\.)*+)" "(?P<agent>(?:[^"\\]++|\\.)*+)"?)?'
    rb'(?: "[^"]*+")*+(?: (?:rt=|request_time=)?(?P<request_time>\d++(?:\.\d++)?)(?!\S))?'
)
ACCESS_TEXTS = ("status", "path")


def match(lines: Lines, which: Ints, pattern: re.Pattern[bytes]) -> tuple[Ints, Ints]:
    """The lines that match, and for each of them the span of every group."""
    found = [hit and hit.regs for hit in map(pattern.search, lines.get(which))]
    matched = which[np.fromiter(map(bool, found), bool, len(found))]
    edges = chain.from_iterable(chain.from_iterable(filter(None, found)))
    spans = np.fromiter(edges, np.int64).reshape(len(matched), pattern.groups + 1, 2)
    return matched, spans + lines.rows[matched, BODY, None, None]


def add_cells(
    which: Ints, spans: Ints, pattern: re.Pattern[bytes], cells: Cells, texts: Container[str] = ()
) -> None:
    for name, group in pattern.groupindex.items():
        cells.add_column(name, which, spans[:, group], VERBATIM if name in texts else VALUE)
