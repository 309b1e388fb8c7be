import random
from pathlib import Path

import numpy as np

from streamod.outcome import Outlier, Reason
from streamod_adapters.stdio.json_lines import JsonLines
from streamod_adapters.stdio.readable import Readable, score_text
from support.command import json_lines

EDGES = [0.0, 1e-300, 1 - 1e-16, 1.0, 1 + 2.3e-16, 1.004, 1e300]


def test_scores_read_back_exactly_and_agree_with_outlier():
    lines = json_lines(JsonLines().scores(range(len(EDGES)), np.array(EDGES)))
    assert [line["score"] for line in lines] == EDGES
    assert [line["outlier"] for line in lines] == [score > 1 for score in EDGES]


def test_a_rounded_score_stays_on_its_side_of_1():
    assert [float(score_text(score)) > 1 for score in EDGES] == [score > 1 for score in EDGES]


def test_numbers_that_json_lacks_never_appear():
    odd = np.array([np.nan, np.inf])
    unjudged, huge = json_lines(JsonLines().scores([1, 2], odd, odd))
    assert unjudged == {"seq": 1, "score": None, "outlier": False, "factor": None}
    assert huge["outlier"]
    assert huge["score"] > 1


def test_any_text_is_inert_in_both_forms_and_survives_in_json():
    noise = random.Random(0)
    alphabet = [*map(chr, range(0xA0)), *"\u061c\u200f\u2028\u202e\u2066é日"]
    with Path(__file__).open() as file:
        readable = Readable(file.fileno())
        for _ in range(200):
            text = "".join(noise.choices(alphabet, k=30))
            reasons = [Reason(text, text, text)]
            outlier = Outlier(seq=1, key=text, score=2, record=text, reasons=reasons, time=text)
            line = JsonLines().outliers([outlier])
            assert json_lines(line)[0]["record"] == text
            assert line.decode().removesuffix("\n").isprintable()
            assert readable.outliers([outlier]).decode().replace("\n", "").isprintable()
