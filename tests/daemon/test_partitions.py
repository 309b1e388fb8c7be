"""Each partition has its own incident for one fault. Alertmanager groups them by a label."""

import pytest

from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from support.report import log


def opening(number, line):
    """Each partition has had another count of records, and meets the fault at another second."""
    count = 2000 + 40 * number
    lines = log(count, start=-35 * number, odd={count: line}).splitlines()
    pipeline = Pipeline(make_settings(), partition=("logs", number), streams=3)
    fed = pipeline.feed_messages(lines, [None] * count, range(count))
    (incident,) = fed.incidents + pipeline.idle(1).incidents
    return incident


@pytest.mark.parametrize(
    "line",
    ["ERROR no answer from 10.0.0.{0} after {0}00 ms", "FATAL the pool is empty for order 7{0}"],
)
def test_one_error_has_one_label_and_another_error_has_another(line):
    incidents = [opening(number, line.format(number + 1)) for number in range(3)]
    assert len({one.id for one in incidents}) == 3
    (fault,) = {one.fault for one in incidents}
    assert opening(0, "ERROR disk controller failed").fault != fault
