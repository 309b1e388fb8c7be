"""Declaring the scanners' kernels, which allocate nothing and so need count no references.

Numba would count them with atomic instructions at each call of a helper, several times a value.
"""

from typing import Any, cast

from streamod import compiled
from streamod.compiled import Function


def kernel(function: Function) -> Function:
    declared = compiled.kernel(function)
    cast(Any, declared).targetoptions.update(_nrt=False, no_cfunc_wrapper=True)
    return declared


def inlined(function: Function) -> Function:
    """A helper that only kernels may call."""
    declared = kernel(function)
    cast(Any, declared).targetoptions.update(forceinline=True, no_cpython_wrapper=True)
    return declared
