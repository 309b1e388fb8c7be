"""Searches by radius: whose neighbourhood a query falls in, and who has company close by."""

import numpy as np

from streamod.arrays import Flags, Floats, Indices, Singles
from streamod.compiled import borrowing, kernel
from streamod.neighbors import lanes
from streamod.neighbors.lanes import LANES, first_lane
from streamod.neighbors.query import Scratch, box_squares, leaf_squares
from streamod.neighbors.tree import NOBODY, Points, Tree

_ALL_LANES = (1 << LANES) - 1


def lay_out_reach(tree: Tree, squares: Singles) -> Singles:
    """Each point's squared reach, and the largest under each child, laid out as `tree.indices`."""
    leaf_count = len(tree.leaves)
    reach = np.zeros(tree.indices.shape, np.float32)
    slots = tree.indices[:leaf_count]
    reach[:leaf_count] = np.where(slots == NOBODY, 0, squares.take(slots, mode="clip"))
    for node, first in enumerate(tree.children.tolist(), leaf_count):
        used = np.count_nonzero(tree.indices[node] != NOBODY)
        reach[node, :used] = reach[first : first + used].max(axis=1)
    return reach


@borrowing
def reaching(
    tree: Tree,
    reach: Singles,
    query: Points,
    indices_out: Indices,
    squares_out: Singles,
    scratch: Scratch,
) -> int:
    """Write the points that have `query` strictly within their reach, and count them.

    The outputs need room for every point.
    """
    leaves, boxes, indices, children = tree
    _, squares, stack = scratch
    leaf_count = len(leaves)
    stack[0], waiting, count = len(indices) - 1, 1, 0
    while waiting:
        waiting -= 1
        node = stack[waiting]
        if node < leaf_count:
            found = leaf_squares(leaves, node, query)
        else:
            found = box_squares(boxes, node - leaf_count, query)
        lanes.store(squares, 0, found)
        inside = _ALL_LANES ^ lanes.at_most(lanes.load(reach, node * LANES), found)
        while inside:
            lane = first_lane(inside)
            inside &= inside - 1
            if node < leaf_count:
                indices_out[count], squares_out[count] = indices[node, lane], squares[lane]
                count += 1
            else:
                stack[waiting] = children[node - leaf_count] + lane
                waiting += 1
    return count


@kernel
def surrounded(tree: Tree, points: Points, radii: Floats, k: int) -> Flags:
    """Which of the tree's points surely have `k` others within their radius.

    It looks only in a point's own leaf and the adjacent ones, so it misses some.
    """
    leaves, _, indices, _ = tree
    sure = np.zeros(len(points), np.bool_)
    bound = np.empty(1, np.float32)
    for slot in range(len(points)):
        home, index, count = slot // LANES, lanes.item(indices, slot), 0
        if radii[index] <= 0:
            continue
        limit = lanes.repeat(bound, radii[index] ** 2)
        for step in range(4 + 2 * k // LANES):
            leaf = home ^ step
            if leaf < len(leaves) and count <= k:
                found = leaf_squares(leaves, leaf, points[index])
                count += lanes.count_lanes(lanes.at_most(found, limit))
        sure[index] = count > k
    return sure
