import gzip

import numpy as np

from streamod.score import score_window
from support.command import SPIKE, as_lines, healthy, json_lines, streamod

ROWS = [*healthy(200), SPIKE, *healthy(99, seed=1)]


def test_it_gives_what_the_library_gives(tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(as_lines(ROWS)))
    done = streamod("score", tmp_path / "in.gz", "--method", "inflof", "--prune", "npf")
    lines = json_lines(done.stdout)
    expected = score_window([list(row.values()) for row in ROWS], method="inflof", prune="npf")
    assert [line["seq"] for line in lines] == list(range(1, 301))
    assert [line["score"] for line in lines] == expected.scores.tolist()
    assert [line["factor"] is None for line in lines] == np.isnan(expected.factors).tolist()


def test_top_lists_the_strangest_first():
    lines = json_lines(streamod("score", "-", "--top", 3, input=as_lines(ROWS)).stdout)
    assert (len(lines), lines[0]["seq"], lines[0]["outlier"]) == (3, 201, True)
    assert lines[0]["score"] > lines[1]["score"] >= lines[2]["score"]


def test_an_ignored_field_plays_no_part():
    lines = json_lines(streamod("score", "-", "--ignore", "ms", input=as_lines(ROWS)).stdout)
    assert not lines[200]["outlier"]


def test_a_misspelt_field_is_refused_with_those_that_exist():
    assert "kb" in streamod("score", "-", "--fields", "mss", input=as_lines(ROWS), code=2).stderr


def test_empty_input():
    assert not streamod("score", "-").stdout


def test_a_field_may_come_late_and_no_file_is_standard_input():
    rows = [*healthy(5000), *({"late": n % 7, **row} for n, row in enumerate(healthy(500, seed=1)))]
    rows[5400]["late"] = 9000
    assert json_lines(streamod("score", "--top", 1, input=as_lines(rows)).stdout)[0]["seq"] == 5401


def test_a_table_past_the_memory_is_refused():
    sparse = as_lines([{f"n{number % 500}": 1.5} for number in range(2000)])
    done = streamod("score", "--memory", 1, input=sparse, code=1)
    assert "2,000 records of 500 number fields" in done.stderr
