"""The ways to declare a Numba kernel, and where its machine code is kept."""

import hashlib
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
_SPECIALIZED: dict[object, object] = {}

try:
    CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("streamod"))
except RuntimeError:  # no home, as for a container's numbered user
    CACHE = Path("~")


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL, and keep the result for later runs."""
    return _declare(function)


def borrowing(function: Function) -> Function:
    """A kernel that allocates nothing, and so counts no references to its arrays.

    Numba counts them with atomic instructions, which would cost more than a small search.
    """
    return _declare(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A small helper that allocates nothing and that only kernels call. Each gets its own copy."""
    return cast(
        Function, _compiler(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)
    )


def specialized(function: Function, *arguments: object) -> Function:
    """A kernel for arguments of just these types, which it does not check.

    Finding the types of nested tuples of arrays takes longer than a small kernel runs.
    """
    if (key := (function, _forms(arguments))) not in _SPECIALIZED:
        _SPECIALIZED[key] = cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
    return cast(Function, _SPECIALIZED[key])


def _forms(value: object) -> object:
    """What Numba's type for a value depends on, which is far quicker to find."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable
    return (type(value), *map(_forms, value)) if isinstance(value, tuple) else type(value)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def stack_bytes(_: object, size: Any) -> Any:
    """A pointer to a constant number of bytes, which last until the calling kernel returns."""

    def emit(context: Any, builder: Any, *_: object) -> Any:
        byte = context.get_data_type(numba.uint8)
        return cgutils.alloca_once(builder, byte, size.literal_value)

    return numba.types.CPointer(numba.uint8)(size), emit


class _CheckedFile(IndexDataCacheFile):  # type: ignore[misc]
    """Machine code with a hole in it, as after a power cut, would load and then crash."""

    def _save_data(self, name: str, data: object) -> None:
        code = self._dump(data)
        super()._save_data(name, (zlib.crc32(code), code))

    def _load_data(self, name: str) -> object:
        checksum, code = super()._load_data(name)
        return pickle.loads(code) if zlib.crc32(code) == checksum else None


class _Cache(FunctionCache):  # type: ignore[misc]
    """A damaged file or a full disk costs a compilation, and no more."""

    def __init__(self, function: object) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFile

    def load_overload(self, signature: object, context: object) -> object:
        try:
            # Numba would also load all that compiling needs, a third of the time to start.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: object) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def can_save() -> bool:
    return _writable(CACHE)


def _compiler(function: object, **options: bool) -> Any:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled.targetoptions.update(options)
    return compiled


def _declare(function: Function, **options: bool) -> Function:
    compiled = _compiler(function, **options)
    # Numba does not notice a change to a callee or a constant in another file, so each version
    # of a module and of what it imports has a folder of its own.
    folder = CACHE / _digest(function.__module__)
    if _writable(folder):
        before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        compiled._cache = _Cache(function)
        numba.config.CACHE_DIR = before
    return cast(Function, compiled)


@cache
def _digest(name: str) -> str:
    module = sys.modules[name]
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for label, value in sorted(vars(module).items()):
        home = value.__name__ if type(value) is type(sys) else getattr(value, "__module__", "")
        if label.isupper() and isinstance(value, int | float | bytes):
            digest.update(repr(value).encode())
        elif home != name and _has_kernels(home):
            digest.update(_digest(home).encode())
    return digest.hexdigest()[:16]


@cache
def _has_kernels(name: str | None) -> bool:
    if not str(name).startswith("streamod."):
        return False
    return any(hasattr(value, "py_func") for value in vars(sys.modules[str(name)]).values())


@cache
def _writable(folder: Path) -> bool:
    # Without a home, the default is a path that starts with a literal tilde.
    if str(folder).startswith("~"):
        return False
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
