import random
import struct
import zlib
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from streamod.errors import StreamodError, UsageError
from streamod.pipeline import Pipeline
from streamod.settings import make_settings
from streamod.state.snapshot import dump, load
from support import snapshot_fixture as fixture
from support.command import SPIKE, as_lines, healthy


def learnt(**values):
    settings = make_settings(**values)
    pipeline = Pipeline(settings)
    pipeline.feed(as_lines(healthy(1200)))
    return dump(pipeline.state, settings)


@pytest.fixture(scope="module")
def data():
    return learnt()


def sealed(body, version=1):
    """The format as docs/state.md gives it."""
    return b"streamod" + struct.pack("<IQI", version, len(body), zlib.crc32(body)) + body


def test_stored_snapshot_of_version_1_goes_on_warm():
    stored = fixture.PATH.read_bytes()
    assert stored == sealed(stored[24:])
    state, settings, position = load(stored)
    assert (settings.key, settings.window, position.offset) == ("host", 256, fixture.RECORDS)
    pipeline = Pipeline(settings, state)
    assert [one.key for one in pipeline.firing() if "7777" in one.record] == ["a"]
    outcome = pipeline.feed(fixture.line(fixture.RECORDS, "b", ms=8888))
    assert [(one.seq, one.key) for one in outcome.outliers] == [(fixture.RECORDS + 1, "b")]


def mixed(noise):
    for number in range(3000):
        odd = {"ms": 9999} if noise.random() < 0.003 else {}
        odd |= {"message": "disk on fire", "method": "BREW"} if noise.random() < 0.002 else {}
        yield fixture.line(number, noise.choice("aab"), **odd)


def logs(noise):
    for number in range(3000):
        stamp = f"2024-03-01 10:{number // 60:02}:{number % 60:02}"
        if noise.random() < 0.003:
            yield f"{stamp} ERROR lost the disk\n\tat A.b(A.java:1)\n".encode()
        yield f"{stamp} INFO served /items/{number} in {noise.randrange(20, 30)}ms\n".encode()


def table(noise):
    yield b"kb,ms\n"
    for row in healthy(3000):
        yield b"%a,%a\n" % (row["kb"], 9999 if noise.random() < 0.003 else row["ms"])


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (mixed, {}),
        (mixed, {"key": "host", "window": "10m"}),
        (logs, {}),
        (table, {"window": 500}),
        (table, {"window": 500, "method": "fnod"}),
    ],
)
def test_saving_and_loading_at_any_byte_changes_nothing(lines, values):
    noise, settings = random.Random(1), make_settings(**values)
    data = b"".join(lines(noise))
    cuts = sorted([0, 5, 300, *noise.sample(range(len(data)), 25), len(data)])

    def results(reload):
        pipeline, outcomes = Pipeline(settings), []
        for start, end in pairwise(cuts):
            outcomes.append(pipeline.feed(data[start:end]))
            if reload:
                pipeline = Pipeline(settings, load(dump(pipeline.state, settings), settings).state)
        outcomes += [pipeline.end_input(), pipeline.finish()]
        scores = np.concatenate([outcome.scores for outcome in outcomes])
        return scores.tobytes(), [one for outcome in outcomes for one in outcome.incidents]

    undisturbed = results(reload=False)
    assert undisturbed[1]
    assert results(reload=True) == undisturbed


@pytest.mark.parametrize(
    "values",
    [
        {"sensitivity": 8},
        {"mute": ["key=x"], "min_change": ["ms=5"], "direction": ["ms=up"]},
        {"emit": "windows", "top": 3, "memory": 64, "checkpoint": 1},
    ],
)
def test_settings_that_leave_learning_valid_may_change(data, values):
    state, settings, _ = load(data, make_settings(**values))
    outcome = Pipeline(settings, state).feed(as_lines([SPIKE]))
    assert [outlier.seq for outlier in outcome.outliers] == [1201]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"window": 999}, "with no --window, but this run has --window 999$"),
        ({"key": "kb"}, "with no --key, but this run has --key kb$"),
        ({"method": "lof", "ignore": "a,b"}, "has --method lof and --ignore a,b$"),
    ],
)
def test_other_settings_are_named(data, values, said):
    with pytest.raises(UsageError, match=said):
        load(data, make_settings(**values))


def test_spelling_of_a_setting_does_not_matter():
    data = learnt(window="1h", fields="kb,ms")
    assert load(data, make_settings(window="60m", fields="ms,kb")).settings.window == "60m"


def test_saved_settings_come_back_and_hold_no_secret():
    login = {"kafka": "k:1", "topic": "t", "kafka_user": "u", "kafka_password": "s3cret"}
    data = learnt(sensitivity=7, **login)
    assert load(data).settings == make_settings(sensitivity=7)
    assert b"s3cret" not in data


def test_each_kind_of_fault_is_named(data):
    faults = {
        b"": "cut short",
        data[:10]: "cut short",
        data[:-1]: "cut short",
        data + b"\0": "damaged",
        data[:-1] + bytes([data[-1] ^ 1]): "damaged",
        b"ms,kb\n" * 9: "not a streamod snapshot",
        sealed(data[24:], version=2): "newer streamod",
        sealed(msgspec.msgpack.encode({"settings": {}})): "does not fit",
    }
    for faulty, said in faults.items():
        with pytest.raises(StreamodError, match=said):
            load(faulty)


def test_any_changed_bit_is_noticed(data):
    noise = random.Random(0)
    for at in [*range(24), *noise.sample(range(len(data)), 200)]:
        changed = bytearray(data)
        changed[at] ^= 1 << noise.randrange(8)
        with pytest.raises(StreamodError):
            load(bytes(changed))


def test_nonsense_under_a_good_checksum_raises_nothing_else():
    settings, noise, refused = make_settings(window=64), random.Random(0), 0
    pipeline = Pipeline(settings)
    pipeline.feed(b"".join(fixture.line(number, "a") for number in range(70)))
    body = dump(pipeline.state, settings)[24:]
    for _ in range(1000):
        changed = bytearray(body)
        changed[noise.randrange(len(body))] = noise.randrange(256)
        try:
            load(sealed(bytes(changed)))
        except StreamodError:
            refused += 1
    assert refused
