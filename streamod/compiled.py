"""The one way to declare a Numba kernel, and where its machine code is kept."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("streamod"))


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL, and keep the result for later runs."""
    return _declare(function)


def inlined(function: Function) -> Function:
    """A small helper of kernels, whose body is copied into each caller."""
    return _declare(function, forceinline=True)


def _declare(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba does not notice a change to a callee in another file, so each version of a module
    # and its callees has a folder of its own.
    folder = _CACHE / _digest(function.__module__)
    if _writable(folder):
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        compiled.enable_caching()
        numba.config.CACHE_DIR = before
    return cast(Function, compiled)


@cache
def _digest(name: str) -> str:
    module = sys.modules[name]
    callees = {value.__module__ for value in vars(module).values() if hasattr(value, "py_func")}
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for callee in sorted(callees - {name}):
        digest.update(_digest(callee).encode())
    return digest.hexdigest()[:16]


@cache
def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
