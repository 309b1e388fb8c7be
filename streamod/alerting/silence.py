"""A stream that stops. While it is silent, that is the one incident that the wall clock raises."""

from msgspec import Struct, structs

from streamod.alerting.explanation import Explainer
from streamod.alerting.incidents import fault_of, name_of
from streamod.alerting.wording import summarize
from streamod.outcome import Incident, Outlier, Reason

SHORTEST_SILENCE = 30.0
# A stream without timestamps is steady once this many reads have brought records. Its silence
# must then outlast its longest pause so far by this factor.
_STEADY_READS, _PAUSES = 64, 10.0


class Pauses(Struct):
    """How a stream without timestamps has been arriving."""

    # These two are saved, so that a source that dies during a restart is reported.
    reads: int = 0
    longest_normal: float = 0.0
    # This one is not, or one long outage would hide shorter ones for ever.
    longest: float = 0.0
    current: float = 0.0

    def arrived(self) -> None:
        normal = max(_PAUSES * self.longest_normal, SHORTEST_SILENCE)
        if self.current < normal or self.reads < _STEADY_READS:
            self.longest_normal = max(self.longest_normal, self.current)
        self.reads += 1
        self.longest, self.current = max(self.longest, self.current), 0.0

    def limit(self) -> tuple[float, float] | None:
        """The seconds of silence that make an incident, and the usual pause."""
        usual = max(self.longest, self.longest_normal, 1.0)
        return (_PAUSES * usual, usual) if self.reads >= _STEADY_READS else None


def silence(
    seconds: float,
    steady: tuple[float, float] | None,
    seq: int,
    stamp: float,
    partition: tuple[str, int] | None,
) -> Incident | None:
    """`steady` is the longest normal silence and the usual gap. `stamp` is the last time."""
    if not steady or seconds < (limit := max(steady[0], SHORTEST_SILENCE)):
        return None
    topic, number = partition or (None, None)
    outlier = Outlier(
        seq=seq,
        key=None,
        score=max(seconds / limit, 1.001),
        record="",
        reasons=[Reason("input", round(seconds, 1), steady[1], "silence")],
        topic=topic,
        partition=number,
    )
    return Incident(
        **structs.asdict(outlier),
        status="firing",
        id=name_of(partition, seq, "silence"),
        count=1,
        summary=summarize(outlier),
        severity="warning",
        fault=fault_of("input", stamp),
    )


def ended(silence: Incident, seq: int) -> Incident:
    return structs.replace(silence, status="resolved", seq=seq, outcome="recovered")


def with_own_reasons(outlier: Outlier, explainer: Explainer) -> Outlier:
    """The record that ends a gap is blamed for it, which must not hide what else it shows."""
    if outlier.reasons[0].kind != "silence":
        return outlier
    found, row = explainer.found, outlier.seq - int(explainer.batch.rows.seqs[0])
    own = [
        at
        for at in range(*found["row"].searchsorted([row, row + 1]))
        if explainer.key(int(found["slot"][at])) is None and not explainer.is_elsewhere(at)
    ]
    return explainer.outlier(own) if own[1:] else outlier


def is_past_gap(outlier: Outlier) -> bool:
    """Is it about a stretch without any records that is already over?

    In Prometheus' data that means that the server was down, which is no fault of what it watches.
    """
    silent = outlier.reasons[0].kind == "silence"
    return silent and outlier.key is None and outlier.time is not None
