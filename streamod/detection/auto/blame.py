"""Which fields make a record an outlier, and what its nearest normal records had there."""

from typing import NamedTuple

import numpy as np

from streamod.arrays import Floats, Ints, Singles
from streamod.compiled import kernel
from streamod.detection.auto.lens import JITTER, LONG_MEAN, SHORT_MEAN, VALUE, Lens, deviation_of
from streamod.detection.auto.limits import strength
from streamod.detection.auto.links import Links, parting
from streamod.detection.auto.signals import COUNTER, Signals
from streamod.detection.verdicts import MAX_BLAMES, NEAREST, SHARE_BLAMED, Blame, Explanation
from streamod.outcome import Aspect

_NEIGHBORS = 15
# One field that strays breaks the links of all that follow it.
_LINKS_BLAMED = 3
# An average is blamed only if it is this much farther out, in squares, than the value itself.
_PLAINER = 4.0
_ASPECTS: dict[int, Aspect] = {SHORT_MEAN: "average", LONG_MEAN: "average", JITTER: "jitter"}


class Judged(NamedTuple):
    """What scoring a batch worked out on the way."""

    deviations: Floats
    levels: Floats
    points: Singles
    # [score, strength, distance or strength of all fields together; row]
    results: Floats


def explain(
    signals: Signals,
    links: Links,
    lens: Lens,
    reference: Singles,
    judged: Judged,
    row: int,
    limit: float,
) -> Explanation:
    point, deviations = judged.points[row], judged.deviations[row]
    together = judged.results[3, row] / limit
    if broken := _broken_links(signals.table, links, judged.deviations, row, limit):
        return _explain_links(signals, judged, row, sorted(broken, reverse=True)[:_LINKS_BLAMED])
    found = _blame(signals.table, lens, reference, point, deviations, together, limit)
    blames, nearest = [], np.empty((min(NEAREST, reference.shape[1]), len(found)))
    for place, (field, at, aspect, *others) in enumerate(found.tolist()):
        value, usual = deviations[field], np.zeros(len(nearest))
        if at >= 0:
            coordinate = aspect * len(lens.fields) + at
            others = others[: reference.shape[1]]
            usual = deviation_of(lens, aspect, at, reference[coordinate, others])
            if aspect != VALUE:
                value = deviation_of(lens, aspect, at, point[coordinate])
        level = 0.0 if aspect == JITTER else judged.levels[row, field]
        nearest[:, place] = level + usual[: len(nearest)]
        expected = level + sorted(usual.tolist())[len(usual) // 2]
        kind = _ASPECTS.get(aspect, "value")
        if signals.table[COUNTER, field] and aspect != JITTER:
            kind = "increase"
        blames.append(Blame(int(signals.columns[field]), float(level + value), expected, kind))
    return Explanation(blames, nearest)


def _explain_links(
    signals: Signals, judged: Judged, row: int, broken: list[tuple[float, int, float]]
) -> Explanation:
    blames = []
    for _, field, gap in broken:
        value = float(judged.levels[row, field] + judged.deviations[row, field])
        kind: Aspect = "increase" if signals.table[COUNTER, field] else "value"
        blames.append(Blame(int(signals.columns[field]), value, value - gap, kind))
    return Explanation(blames, np.empty((0, len(blames))))


@kernel
def _broken_links(
    table: Floats, links: Links, deviations: Floats, row: int, limit: float
) -> list[tuple[float, int, float]]:
    """[strength, field, gap] of each. A field that is out by itself breaks all of its links."""
    broken = [(0.0, 0, 0.0)][:0]
    for field in range(deviations.shape[1]):
        if strength(table, field, deviations[row, field]) > limit:
            return broken
    for link in range(len(links.fields)):
        gap = parting(links, link, deviations, row)
        if strength(links.limits, link, gap) > limit:
            broken.append((strength(links.limits, link, gap), links.fields[link], gap))
    return broken


@kernel
def _blame(
    table: Floats,
    lens: Lens,
    reference: Singles,
    point: Singles,
    deviations: Floats,
    together: float,
    limit: float,
) -> Ints:
    """For each blamed field: [field, its place in the lens or -1, aspect, neighbours...].

    A field's neighbours are the nearest in everything else, so they show what goes with that.
    """
    width, aspects, count = len(lens.fields), len(lens.weights), reference.shape[1]
    weight, place = np.empty(len(deviations)), np.empty(len(deviations), np.int64)
    for field in range(len(deviations)):
        weight[field], place[field] = strength(table, field, deviations[field]) / limit, -1
    # [field, row]: squared gaps. The last holds the time, and the sum over the fields in bounds.
    gaps = np.zeros((width + 1, count))
    for coordinate in range(len(point)):
        part = gaps[coordinate % width if coordinate < aspects * width else width]
        for other in range(count):
            part[other] += (point[coordinate] - reference[coordinate, other]) ** 2
    for at in range(width):
        place[lens.fields[at]] = at
        if weight[lens.fields[at]] > 1:
            gaps[at] = 0
        for other in range(count):
            gaps[width, other] += gaps[at, other]

    # Fields out by themselves explain enough. Otherwise, those that part it from its neighbours.
    rows = np.empty(min(_NEIGHBORS, count), np.int64)
    aspect_of, strongest = np.zeros(width, np.int64), 0.0
    for field in range(len(weight)):
        strongest = max(strongest, weight[field])
    least = 1.0
    if strongest <= 1 < together:
        _nearest(gaps[width], gaps[width], 0.0, rows)
        weight[:] = 0
        for at in range(width):
            best = 0.0
            for aspect in range(aspects):
                gap = 0.0
                for other in rows[:NEAREST]:
                    gap += (point[aspect * width + at] - reference[aspect * width + at, other]) ** 2
                weight[lens.fields[at]] += gap
                if gap * (_PLAINER if aspect == VALUE else 1) > best:
                    best, aspect_of[at] = gap * (_PLAINER if aspect == VALUE else 1), aspect
            if np.isnan(deviations[lens.fields[at]]):
                weight[lens.fields[at]] = -1
            least = max(least if at else 0.0, weight[lens.fields[at]] * SHARE_BLAMED**2)

    found, blamed = np.zeros((MAX_BLAMES, 3 + len(rows)), np.int64), 0
    while blamed < MAX_BLAMES:
        field = 0
        for rival in range(len(weight)):
            field = rival if weight[rival] > weight[field] else field
        if blamed and weight[field] <= least:
            break
        at, weight[field] = place[field], -1
        found[blamed, 0], found[blamed, 1] = field, at
        if at >= 0:
            found[blamed, 2] = aspect_of[at]
            _nearest(gaps[width], gaps[at], 1.0, found[blamed, 3:])
        blamed += 1
    return found[:blamed]


@kernel
def _nearest(total: Floats, part: Floats, without: float, rows: Ints) -> None:
    """The rows where `total` less some of `part` is least, nearest and then latest first."""
    best = np.full(len(rows), np.inf)
    for row in range(len(total) - 1, -1, -1):
        gap, rank = total[row] - without * part[row], len(rows)
        while rank and gap < best[rank - 1]:
            rank -= 1
            if rank + 1 < len(rows):
                best[rank + 1], rows[rank + 1] = best[rank], rows[rank]
        if rank < len(rows):
            best[rank], rows[rank] = gap, row
