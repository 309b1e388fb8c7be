"""Generated streams for what labelled public data does not show.

Each case gives its columns, the seconds between records or None, and the rows of its faults.
"""

import numpy as np

ROWS = 12_000
STEP = np.arange(ROWS)
FAULT = 10_000


def beside_a_dense_cluster(rng):
    dense = rng.random(ROWS) < 0.5
    x, y = np.where(dense, rng.normal(100, 0.1, (2, ROWS)), rng.normal(0, 10, (2, ROWS)))
    x[FAULT] = y[FAULT] = 104
    return [x, y], None, [FAULT]


def broken_link(rng):
    load = rng.uniform(100, 900, ROWS)
    cpu = load / 10 + rng.normal(0, 1, ROWS)
    load[FAULT], cpu[FAULT] = 250, 75
    return [load, cpu, *rng.normal(size=(6, ROWS))], None, [FAULT]


def off_a_curve_beside_a_heavy_tail(rng):
    angle = rng.uniform(0, 2 * np.pi, ROWS)
    x, y = np.array([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.01, (2, ROWS))
    x[FAULT] = y[FAULT] = 0
    return [x, y, rng.lognormal(0, 2.5, ROWS)], None, [FAULT]


def step_on_growth(rng):
    return [1000 + STEP / 10 + rng.normal(0, 3, ROWS) + 250 * (STEP >= FAULT)], 1, [FAULT]


def nightly_job_at_noon(rng):
    noon = 288 * 35 + 144
    return [rng.normal(100, 5, ROWS) + 700 * ((STEP % 288 == 36) | (noon == STEP))], 300, [noon]


def second_outage(rng):
    outages = np.isin(STEP // 300, [20, 30])
    return [rng.normal(100, 5, ROWS) + 400 * outages], None, [6000, 9000]


def spike_that_keeps_coming(rng):
    return [rng.normal(100, 5, ROWS) + 400 * ((STEP % 300 == 0) & (STEP >= 3000))], None, [3000]


CASES = [
    beside_a_dense_cluster,
    broken_link,
    off_a_curve_beside_a_heavy_tail,
    step_on_growth,
    nightly_job_at_noon,
    second_outage,
    spike_that_keeps_coming,
]
