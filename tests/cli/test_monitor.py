import time

from streamod.cli.monitor import Monitor
from streamod.cli.tally import Tally
from streamod.daemon.ports import Status
from streamod.outcome import Health, Outcome


def test_a_limit_that_folded_input_is_told_even_in_a_short_run(caplog):
    status = Status(health=Health(folded={"templates": 1200, "fields": 0}))
    with Monitor(lambda: status, Tally(), status_line=False):
        pass
    assert caplog.messages == [
        "the limit on templates is reached: 1,200 values not told apart so far"
    ]


def test_a_note_is_told_once(caplog):
    caplog.set_level("INFO", "streamod")
    tally = Tally()
    for notes in (["one"], ["one", "two"]):
        tally.send(Outcome(notes=notes))
    assert caplog.messages == ["one", "two"]


def watch(healths, caplog, monkeypatch):
    """The messages of a monitor that sees these in turn, after some records."""
    caplog.set_level("INFO", "streamod")
    monkeypatch.setattr("streamod.cli.monitor.TICK_SECONDS", 0)
    monkeypatch.setattr("streamod.cli.monitor.PATIENCE_SECONDS", 0)
    tally, left = Tally(), list(healths)
    tally.send(Outcome(records=1000))
    with Monitor(lambda: Status(health=left.pop(0) if left else healths[-1]), tally, False):
        while left:
            time.sleep(0.01)
    return [(record.levelname, record.message) for record in caplog.records]


def test_a_rebalance_is_no_warm_up(caplog, monkeypatch):
    assert watch([Health(warm_up=1), Health(), Health(warm_up=1)], caplog, monkeypatch) == []


def test_a_crowded_category_is_told_once_and_is_no_warning(caplog, monkeypatch):
    healths = [Health(warm_up=1, folded={"categories": count}) for count in (5, 900, 70_000)]
    assert [level for level, _ in watch(healths, caplog, monkeypatch)] == ["INFO"]
