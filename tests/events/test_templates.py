import numpy as np
import pytest

from streamod.messages import templates as module
from streamod.messages.templates import Templates
from streamod.messages.tokens import PLACE, VALUE
from streamod.storage.pools import Pools
from support.events import word


def matched(messages):
    templates = Templates(Pools())
    return templates, templates.match(
        list(messages), np.arange(len(messages)), np.zeros(len(messages), bool), 5000
    )


def mined(*messages):
    templates, _ = matched(messages)
    return [templates[id].text() for id in range(len(templates))]


@pytest.mark.parametrize(
    ("first", "second", "template"),
    [
        ("user alice logged in", "user bob logged in", "user <*> logged in"),
        ("user alice logged in", "user bob42 logged in", "user <*> logged in"),
        ("paid by Ada Byron today", "paid by Alan Turing today", "paid by <*> <*> today"),
        ("from 10.0.0.1:80 ok", "from fe80::1ff:fe23 ok", "from <*> ok"),
        ("read /a/b.txt", r"read C:\x\y", "read <*>"),
        ("fetch http://a.example/?q=x&r=y now", "fetch b.example now", "fetch <*> now"),
        ("mail to a@b.example", "mail to root@localhost", "mail to <*>"),
        ("ids [1, 2, 3] kept", "ids [4] kept", "ids [<*>] kept"),
        ("took 900ms", "took 1.2 s", "took <*>ms"),
        ("连接失败3次", "连接失败12次", "连接失败<*>次"),
        ("a\0b 1", "a b 2", "a b <*>"),
        ("17", "0x1f", "<*>"),
        ("", "...", ""),
    ],
)
def test_one_template(first, second, template):
    assert mined(first, second) == [template]


@pytest.mark.parametrize(
    "messages",
    [
        ("reply with status 200", "reply with status 500", "reply with status 404"),
        ("GET /a 200 3ms", "GET /b 503 3ms"),
        ('"GET /a HTTP/1.1" 200 17', '"GET /a HTTP/1.1" 502 17'),
        ("backup of db succeeded", "backup of db failed"),
        ("app kernel unit data address: 0x1f", "app kernel unit data storage interrupt"),
        ("cache hit for it", "cache miss for it"),
        ("the map says: bad file handle", "the map says: device is busy"),
        ("caught java.io.IOException here", "caught java.lang.OutOfMemoryError here"),
        ("state is red", "state is green", "state is corrupted"),
    ],
)
def test_what_happened_tells_templates_apart(messages):
    ids = matched(messages)[1].ids
    assert ids[-1] not in ids[:-1]


@pytest.mark.parametrize(
    ("message", "values"),
    [
        ("took 1,234.5 ms at -3 degrees", [1.2345, -3]),
        ("took 1m30s for 2KiB", [90, 2048]),
        ("size=12 latency:7 done.", [12, 7]),
        ("sshd[812]: pid 99 on port 22, order_id=5 #7", []),
        ("at 10.0.0.1 on 2026-03-02 12:30:01 as 007 or 12ab", []),
    ],
)
def test_numbers(message, values):
    (numbers,) = matched([message])[1].numbers
    count = numbers[:, PLACE].tolist().index(0)
    assert numbers[:count, VALUE].tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("message", "alarming"),
    [
        ("loaded: 2, expired: 0.", False),
        ("sync errors=0 warnings=3", False),
        ("sync errors=02", True),
        ("sync error=0x1f", True),
        ("sync error: 0.5", True),
        ("read failed: 0 bytes", True),
    ],
)
def test_a_count_of_none_is_not_alarming(message, alarming):
    assert matched([message])[0][0].alarming == alarming


def test_names_do_not_each_cost_a_search(monkeypatch):
    rng, searches, real = np.random.default_rng(0), [], module._as_template
    monkeypatch.setattr(module, "_as_template", lambda *args: searches.append(1) or real(*args))
    assert len(mined(*(f"login by {word(rng)} on {word(rng)} was fine" for _ in range(2000)))) == 1
    assert len(searches) < 10


def test_any_text_has_a_template_of_bounded_length():
    rng = np.random.default_rng(0)
    pieces = [*"aZ_09 .,:-/\\@=[]#$\0\n\tµ连\ud800", "ms", "status ", "Error", "1,000", "GET "]
    messages = ["".join(rng.choice(pieces, rng.integers(30))) for _ in range(1500)]
    messages += ["x" * 2**20, "1" * 2**20, "a " * 2**19, "1s" * 2**19, "1 " * 2**19]
    assert (matched(messages)[1].ids >= 0).all()
    assert max(map(len, mined(*messages))) < 1000


def test_how_a_space_or_an_accent_is_encoded_makes_no_other_template():
    assert len(mined("café closed", "cafe\u0301\u00a0closed")) == 1
