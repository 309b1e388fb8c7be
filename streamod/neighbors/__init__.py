"""Exact nearest neighbours. Ties go to the earlier point."""

from streamod.neighbors.batch import Neighbors, search
from streamod.neighbors.query import Scratch, make_scratch, nearest
from streamod.neighbors.tree import Tree, build_tree

__all__ = [
    "Neighbors",
    "Scratch",
    "Tree",
    "build_tree",
    "make_scratch",
    "nearest",
    "search",
]
