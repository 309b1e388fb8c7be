"""Lines that the user's --pattern takes apart."""

import re
from itertools import chain

import numpy as np

from streamod.arrays import Ints
from streamod.parsing.lines import BODY, Lines
from streamod.parsing.values.cells import VALUE, Cells


def match(lines: Lines, which: Ints, pattern: re.Pattern[bytes]) -> tuple[Ints, Ints]:
    """The lines that match, and for each of them the span of every group."""
    found = [hit and hit.regs for hit in map(pattern.search, lines.get(which))]
    matched = which[np.fromiter(map(bool, found), bool, len(found))]
    edges = chain.from_iterable(chain.from_iterable(filter(None, found)))
    spans = np.fromiter(edges, np.int64).reshape(len(matched), pattern.groups + 1, 2)
    return matched, spans + lines.rows[matched, BODY, None, None]


def add_cells(which: Ints, spans: Ints, pattern: re.Pattern[bytes], cells: Cells) -> None:
    for name, group in pattern.groupindex.items():
        cells.add_column(name, which, spans[:, group], VALUE)
