"""Kernels that only borrow their arrays: they allocate none, and count no references.

Numba counts references to each array that a kernel is handed, with atomic instructions. Threads
that share a tree would spend longer on those than on searching it.
"""

from typing import Any, cast

from streamod.compiled import Function, inlined, kernel


def borrowing_kernel(function: Function) -> Function:
    return _without_counting(kernel(function))


def borrowing_inlined(function: Function) -> Function:
    return _without_counting(inlined(function))


def _without_counting(compiled: Function) -> Function:
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled
