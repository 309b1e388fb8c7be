"""The definitions, worked out the slow and obvious way."""

import numpy as np


def distances(points, queries):
    return np.linalg.norm(queries[:, None].astype(float) - points[None], axis=2)


def ranked(points):
    """All distances, and each point's others from nearest to farthest, ties to the earlier."""
    distance = distances(points, points)
    np.fill_diagonal(distance, np.inf)
    return distance, np.argsort(distance, axis=1, kind="stable")


def is_neighbor(order, k):
    """[p, q] is true when q is among p's k nearest."""
    return np.argsort(order, axis=1) < k


def mutual_counts(order, k):
    near = is_neighbor(order, k)
    return (near & near.T).sum(axis=1)


def radii(distance, k, crowd_radius):
    """d(p), and whether p has k copies of itself, in which case `crowd_radius` stands in."""
    radius = np.sort(distance, axis=1)[:, k - 1]
    return np.where(radius == 0, crowd_radius, radius), radius == 0


def fnod(points, k, crowd_radius=None):
    _, order = ranked(points)
    counts = np.array([mutual_counts(order, i) for i in range(1, k + 1)])
    return np.sqrt((np.diff(counts, axis=0) ** 2).sum(axis=0) / (k - 1))


def inflof(points, k, crowd_radius=np.nan):
    distance, order = ranked(points)
    radius, crowded = radii(distance, k, crowd_radius)
    influence = is_neighbor(order, k) | is_neighbor(order, k).T
    factors = [radius[p] * np.mean(1 / radius[influence[p]]) for p in range(len(points))]
    return np.where(crowded, 1, factors)


def lof(points, k, crowd_radius=np.nan):
    distance, order = ranked(points)
    radius, crowded = radii(distance, k, crowd_radius)
    near = order[:, :k]
    reach = np.maximum(np.take_along_axis(distance, near, axis=1), radius[near]).mean(axis=1)
    return np.where(crowded, 1, reach * (1 / reach[near]).mean(axis=1))
