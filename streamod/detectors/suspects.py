"""A young series' strangest value gets a second look as the series becomes known."""

from streamod.compiled import borrowing
from streamod.detectors import findings, measures
from streamod.detectors.faults import WARM_UP
from streamod.detectors.findings import Findings
from streamod.storage.tables import WHOLE, Row, row_type

# A series is young for so many values, and is known well enough from the second count on.
YOUNG, _KNOWN = 512, 2 * WARM_UP
# A start-up burst is no fault, so the first values only show the range.
_FIRST = 2

# The range of the other values, and the suspect's distance from it, which is 0 if there is none.
SUSPECT = row_type(low="f8", high="f8", distance="f8", value="f8", seq="i8", stamp="f8")


@borrowing
def follow(
    suspect: Row, series: Row, row: int, moment: Row, label: int, margin: float, out: Findings
) -> None:
    """After each value of a young series. A late score is divided by `margin`."""
    value, suspect.changed = series.last, WHOLE
    if series.count == 1 or series.adopted or not suspect.seq:
        suspect.low = suspect.high = value
        suspect.distance, suspect.seq = 0, moment.seq
    if series.fault_values:
        # The suspect is most likely a part of the fault, which has been told.
        suspect.distance = 0
        return
    distance = max(value - suspect.high, suspect.low - value)
    leeway = suspect.high - suspect.low + abs(suspect.high) / series.count
    if series.count <= _FIRST or distance <= leeway / 2:
        suspect.low, suspect.high = min(suspect.low, value), max(suspect.high, value)
    elif distance > suspect.distance:
        out.marks[row] |= findings.SUSPECT
        suspect.distance, suspect.value = distance, value
        suspect.seq, suspect.stamp = moment.seq, moment.stamp
        return
    if suspect.distance and series.count >= _KNOWN:
        off = suspect.value - series.long_mean
        reach = margin * measures.reach(series, off, measures.youth(series, moment.now))
        if abs(off) > reach * out.caution:
            finding = findings.report(out, row, moment, label, findings.VALUE, abs(off) / reach)
            findings.backdate(finding, suspect.seq, suspect.stamp)
            finding.kind = findings.INCREASE if series.counting else findings.VALUE
            finding.value, finding.expected = suspect.value, series.long_mean
            finding.lower, finding.upper = series.lower, series.upper
            for at in range(findings.NEAREST):
                finding.nearest[at] = series.usual[at]
            suspect.distance = 0
