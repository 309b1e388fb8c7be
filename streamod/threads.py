"""Work on several cores. Kernels release the GIL, so threads will do.

Numba's own `parallel=True` aborts when two threads use it and hangs in a forked child.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")

# Waking a thread costs about as much as this many simple steps.
_WORTH_A_THREAD = 300_000
_PIECES_PER_CORE = 8


def in_parallel(work: Callable[..., object], rows: int, row_cost: int, *arguments: object) -> None:
    """Call `work(*arguments, start, stop)` on pieces that cover `range(rows)`."""
    pieces = min(rows * row_cost // _WORTH_A_THREAD, rows)
    if pieces < 2 or (cores := _cores()) == 1:
        work(*arguments, 0, rows)
        return
    pieces = min(pieces, cores * _PIECES_PER_CORE)
    waiting = iter(range(pieces))

    def drain() -> None:
        for piece in waiting:
            work(*arguments, rows * piece // pieces, rows * (piece + 1) // pieces)

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(cores, pieces) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, of which none is None. Each is made while the one before is in use."""
    item = next(items, None)
    while item is not None:
        following = _pool(os.getpid()).submit(next, items, None)
        try:
            yield item
        finally:
            item = following.result()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits none of the threads."""
    return ThreadPoolExecutor(_cores(), thread_name_prefix="streamod-work")
