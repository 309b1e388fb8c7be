"""One allowance of false alarms for the whole stream, however many keys and series it has."""

from streamod.compiled import borrowing
from streamod.detectors import calibration
from streamod.detectors.calibration import SCORE_UNITS
from streamod.detectors.findings import MEASURED, ONGOING, Findings
from streamod.detectors.protocol import Batch, Scope
from streamod.portable import log
from streamod.storage.tables import Structs

# Thresholds grow by this with each factor of e in the number of keys.
_EACH_FOLD = 0.09
# They also lie this margin over the scores that the stream reaches a couple of times a day.
_MARGIN = 0.4


class Budget:
    """Lowers the scores of the detectors before it."""

    def __init__(self, scope: Scope) -> None:
        self._budget = scope.pools.table("budget", calibration.THRESHOLD, 1)

    def judge(self, batch: Batch, out: Findings) -> None:
        out.sort()
        batch.call(_judge, self._budget.rows, batch.moments, out)


@borrowing
def _judge(budgets: Structs, moments: Structs, out: Findings) -> None:
    budget, at, keys, least = budgets[0], 0, 1, SCORE_UNITS
    for row in range(len(moments)):
        if moments[row].keys != keys:
            keys = moments[row].keys
            least = SCORE_UNITS * (1 + _EACH_FOLD * log(keys))
        # A single key's thresholds are calibrated already, and a wild spell must not blind a few.
        lift, onset = min(max(budget.limit[0], least) / SCORE_UNITS, keys), 0.0
        while at < out.filled[0] and out.found[at].row == row:
            finding = out.found[at]
            if finding.flags & MEASURED:
                if not finding.flags & ONGOING:
                    onset = max(onset, finding.score * out.caution)
                finding.score /= lift
            at += 1
        calibration.calibrated(
            budget, SCORE_UNITS * onset, moments[row].tick, SCORE_UNITS, _MARGIN, onset >= 0
        )
