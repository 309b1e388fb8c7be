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
