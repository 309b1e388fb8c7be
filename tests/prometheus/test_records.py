"""From Prometheus' answers to records."""

import numpy as np

from streamod.parsing.limits import MAX_NAME
from streamod.parsing.records import SERIES
from streamod.settings.prometheus import Query
from streamod_adapters.promql.api import Matrix
from streamod_adapters.promql.records import Assembler


def test_long_queries_that_start_alike_stay_two_fields():
    queries = [Query(None, f"{'up + ' * 60}{n}") for n in (1, 2)]
    answers = [Matrix([b'{"job": "a"}'], np.array([[value]]), []) for value in (10.0, 20.0)]
    ((_, parsed),) = Assembler(queries).assemble(answers, range(60, 120, 60))
    fields = {n: one.numbers[0] for n, one in next(parsed.batches).columns.items() if n != SERIES}
    assert sorted(fields.values()) == [10, 20]
    assert max(map(len, fields)) == MAX_NAME
