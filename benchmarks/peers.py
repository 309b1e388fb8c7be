"""What a user would run instead. Each function returns records a second."""

import json
import time

import numpy as np


def score_and_learn(model, records):
    """Also returns the scores."""
    scores, start = [], time.perf_counter()
    for record in records:
        scores.append(model.score_one(record))
        model.learn_one(record)
    return len(records) / (time.perf_counter() - start), scores


def half_space_trees(records):
    """On ready dicts, so it pays nothing for parsing or for starting."""
    from river import anomaly, preprocessing

    return score_and_learn(preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(), records)[0]


def lof_script(data, window=4096, slide=1024, k=20):
    """json.loads, then scikit-learn's LOF fitted each slide and asked about the next."""
    from sklearn.neighbors import LocalOutlierFactor

    start = time.perf_counter()
    values = np.array([list(json.loads(line).values()) for line in data.splitlines()])
    for end in range(slide, len(values), slide):
        past = values[max(end - window, 0) : end]
        mean, spread = past.mean(axis=0), past.std(axis=0)
        model = LocalOutlierFactor(k, novelty=True, n_jobs=-1).fit((past - mean) / spread)
        model.score_samples((values[end : end + slide] - mean) / spread)
    return len(values) / (time.perf_counter() - start)


def drain3(data):
    """Mining alone, of messages that are already cut from their timestamps."""
    from drain3 import TemplateMiner
    from drain3.template_miner_config import TemplateMinerConfig

    miner = TemplateMiner(config=TemplateMinerConfig())
    messages = [line.partition(" ")[2] for line in data.decode().splitlines()]
    start = time.perf_counter()
    for message in messages:
        miner.add_log_message(message)
    return len(messages) / (time.perf_counter() - start)
