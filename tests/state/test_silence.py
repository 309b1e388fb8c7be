"""What a restart keeps of how a stream without timestamps arrives."""

import pytest

from support.command import as_lines, healthy
from support.engine import explaining, restarted


def restarted_after(reads, pauses):
    """`pauses` has the seconds of quiet after some of the reads."""
    pipeline = explaining()
    for read in range(reads):
        pipeline.feed(as_lines(healthy(5, seed=read)))
        pipeline.idle(pauses.get(read, 1))
    return restarted(pipeline)


@pytest.mark.parametrize(
    ("pauses", "limit"),
    [({}, 30), ({10: 50}, 500), ({70: 20}, 200), ({70: 3600}, 30)],
    ids=["steady", "slow from the start", "a normal pause", "an outage"],
)
def test_a_source_that_dies_during_a_restart_is_reported(pauses, limit):
    pipeline = restarted_after(80, pauses)
    assert not pipeline.idle(limit - 1).incidents
    (incident,) = pipeline.idle(limit).incidents
    assert (incident.status, incident.reasons[0].kind) == ("firing", "silence")


def test_a_stream_that_was_not_yet_steady_may_stay_quiet():
    assert not restarted_after(30, {}).idle(3600).incidents
