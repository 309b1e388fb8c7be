import pytest

from streamod.incidents.muting import is_muted
from streamod.outcome import Outlier, Reason
from streamod.settings import make_settings

TEMPLATE = "INFO [db] query <*> took <N> ms"
SLOW = Outlier(
    seq=1,
    key="[::1]",
    score=2,
    record="12:00:01 INFO [db] query 7 took 9172 ms",
    reasons=[Reason(f'N in "{TEMPLATE}"', 9172.0, 12.0)],
)


@pytest.mark.parametrize(
    ("rule", "muted"),
    [
        (f"message={TEMPLATE}", True),
        (f"field={SLOW.reasons[0].field}", True),
        ("key=[::1]", True),
        ("message=[error]", False),
    ],
)
def test_text_pasted_from_an_alert_is_taken_as_written(rule, muted):
    assert is_muted(SLOW, make_settings(mute=[rule])) == muted
