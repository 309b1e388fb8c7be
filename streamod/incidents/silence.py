"""A live stream that has stopped. This is the one incident that follows the wall clock."""

from streamod.incidents.grouping import opening
from streamod.outcome import Incident, Outlier, Reason

SHORTEST_SILENCE = 30.0
# A stream without timestamps is steady once this many reads have brought records. Its silence
# must then outlast its longest pause so far by this factor.
_STEADY_READS, _PAUSES = 64, 10.0


class Pauses:
    """How a stream without timestamps has been arriving."""

    def __init__(self) -> None:
        self.reads = 0
        self.current = self.longest = 0.0

    def arrived(self) -> None:
        self.reads += 1
        self.longest, self.current = max(self.longest, self.current), 0.0

    def limit(self) -> tuple[float, float] | None:
        """The seconds of silence that make an incident, and the usual pause."""
        usual = max(self.longest, 1.0)
        return (_PAUSES * usual, usual) if self.reads >= _STEADY_READS else None


def silence(
    seconds: float, limit: float, usual: float, seq: int, partition: tuple[str, int] | None
) -> Incident:
    topic, number = partition or (None, None)
    outlier = Outlier(
        seq=seq,
        key=None,
        score=max(seconds / limit, 1.001),
        record="",
        reasons=[Reason("input", round(seconds, 1), usual, "silence")],
        topic=topic,
        partition=number,
    )
    return opening(outlier, seq)
