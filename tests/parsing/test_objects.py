import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from streamod.errors import UsageError
from streamod.parsing.objects import ObjectReader
from streamod.parsing.records import whole
from streamod.settings import Settings
from support.reading import read, rows_of, utc


@pytest.mark.parametrize(
    "rows",
    [
        [{"b": 0.1 + 0.2, "a": 2**60 + 1}, {"b": float("inf"), "a": -3}],
        [{"ts": 1.7e9, "a": 1.0}, {"ts": 1.8e9, "a": float("nan")}],
        [{"a": "12ms", "b": {"c": [1, 2]}, "d": True}, {"a": None, "b": {}, "d": "x"}],
    ],
)
@pytest.mark.parametrize("settings", [{}, {"key": "a"}, {"time": "none"}])
def test_objects_and_columns_give_what_their_json_gives(rows, settings):
    expected = read("\n".join(map(json.dumps, rows)), **settings)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for records in (
        whole(ObjectReader().read(rows, Settings(**settings))),
        whole(ObjectReader().read_columns(columns, Settings(**settings))),
    ):
        assert rows_of(records) == expected.rows
        assert [None if np.isnan(time) else time for time in records.times] == expected.times
        assert records.positions.tolist() == [1, 2]
        assert json.loads(records.raw[0]).keys() == rows[0].keys()


def test_values_that_json_lacks():
    row = {
        "time": datetime(2026, 3, 2, tzinfo=UTC), 1: np.float32(0.5), (2, 3): np.bool_(True),
        "huge": 10**5000, "took": timedelta(seconds=2), "price": Decimal("1.5"), "raw": b"\xff",
        "half": "a\ud800", "array": np.arange(2), "never": np.datetime64("NaT", "s"),
    }  # fmt: skip
    (records,) = ObjectReader().read([row], Settings())
    assert records.times.tolist() == [utc("2026-03-02")]
    assert rows_of(records) == [
        {"1": 0.5, "(2, 3)": "true", "took": (2, "2.0s"), "price": 1.5, "raw": "\ufffd"}
        | {"half": "a?", "array.0": 0, "array.1": 1}
    ]


def test_a_column_of_datetimes():
    columns = {"when": np.array(["2026-03-02T10:00"], "datetime64[ns]"), "x": np.ones(1)}
    reader = ObjectReader()
    assert next(reader.read_columns(columns, Settings())).times.tolist() == [
        utc("2026-03-02T10:00")
    ]
    assert reader.assembler.clock.name == "when"


def test_the_caller_s_arrays_are_left_alone():
    column = np.array([np.inf, 1.0])
    ObjectReader().read_columns({"x": column}, Settings())
    assert column[0] == np.inf


def test_wrong_calls():
    looped = {}
    looped["self"] = looped
    for rows in ([looped], [[1, 2]], [dict.fromkeys(range(2000), 1)]):
        with pytest.raises(UsageError):
            ObjectReader().read(rows, Settings())
    with pytest.raises(UsageError, match="one length"):
        ObjectReader().read_columns({"a": [1], "b": [1, 2]}, Settings())
