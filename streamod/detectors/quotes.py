"""The text of recent suspects, for an incident that is raised after its record has gone by."""

import zlib
from typing import NamedTuple

import numpy as np

from streamod.detectors.findings import SUSPECT, Findings
from streamod.detectors.protocol import Scope
from streamod.secrets import hide
from streamod.series.rows import Rows
from streamod.settings.detection import Detection
from streamod.storage.tables import WHOLE, row_type
from streamod.words import shortened

_KEPT, _LENGTH = 1024, 1000
# `file` is a checksum of the file's name. A record has been `told` once it has been an outlier.
_QUOTE = row_type(seq="i8", time="f8", position="i8", file="u4", told="?", text=f"S{_LENGTH}")
_RING = row_type(written="i8")


class Quote(NamedTuple):
    time: float
    text: str = ""
    # Its offset, or its line if that is in the file that is being read.
    position: int | None = None


class Quotes:
    def __init__(self, scope: Scope) -> None:
        self._settings, self._table = scope.settings, scope.pools.table("quotes", _QUOTE)
        self._ring = scope.pools.table("quotes.ring", _RING, 1)

    def recall(self, rows: Rows, out: Findings, file: str | None) -> dict[int, Quote]:
        """Keep the batch's suspects, and return by `seq` those that late findings are about.

        A late finding on a record that has been told is dropped.
        """
        found, quotes = out.found[: out.filled[0]], dict[int, Quote]()
        late, suspects = np.flatnonzero(found["seq"]), np.flatnonzero(out.marks & SUSPECT).tolist()
        if not len(late) and not suspects:
            return quotes
        checksum, told = zlib.crc32(ascii(file).encode()), out.scores() > 1
        looks = {(int(found["row"][at]), int(found["seq"][at])) for at in late}
        # In the records' order, so that where a batch is cut changes nothing.
        for row, seq in sorted([*looks, *((row, 0) for row in suspects)]):
            if not seq:
                self._keep(rows, row, checksum, told[row])
                continue
            own = late[(found["row"][late] == row) & (found["seq"][late] == seq)]
            for at in np.flatnonzero(self._table.rows["seq"] == seq):
                kept = self._table.rows[at]
                line = int(kept["position"]) if kept["file"] == checksum else None
                quotes[seq] = Quote(float(kept["time"]), kept["text"].decode(errors="ignore"), line)
                found["score"][own] *= not kept["told"]
                kept["told"], kept["changed"] = kept["told"] or found["score"][own].max() > 1, WHOLE
        return quotes

    def _keep(self, rows: Rows, row: int, checksum: int, told: bool) -> None:
        ring = self._ring.rows[0]
        at, text = int(ring["written"]) % _KEPT, _text(rows, row, self._settings)
        self._table.extend_to(at + 1)
        place = rows.seqs[row], rows.times[row], rows.positions[row], checksum
        self._table.rows[at] = WHOLE, *place, told, text
        ring["written"], ring["changed"] = ring["written"] + 1, WHOLE


def _text(rows: Rows, row: int, settings: Detection) -> bytes:
    """A table's row does not show which of its cells are secret, so those are hidden now."""
    text = rows.text(row)[: 16 * _LENGTH].decode(errors="replace")
    known = rows.secret_values(row)
    if settings.secrets == "hide" and (known or len(text.encode()) > _LENGTH):
        text = hide(text, known)
    return shortened(text, _LENGTH - 2).encode()[:_LENGTH]
