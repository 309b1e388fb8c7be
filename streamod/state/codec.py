"""Any state to MessagePack and back, guided by its annotations."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np

State = TypeVar("State")

_NUMBER = re.compile(r"[<>|][biuf][1248]")


class Spent:
    """An array that is freed once it has been encoded, so that it does not take memory twice."""

    def __init__(self, array: np.ndarray) -> None:
        self._held = [array]

    def take(self) -> np.ndarray:
        return self._held.pop()


def encode(state: object) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_to_builtin)


def encode_into(state: object, buffer: bytearray, offset: int) -> None:
    msgspec.msgpack.Encoder(enc_hook=_to_builtin).encode_into(state, buffer, offset)


def as_array(plain: Any) -> Any:
    """An array from data that was decoded without a type."""
    return _array(*msgspec.convert(plain, tuple[str, list[int], Any]))


def decode(data: bytes | memoryview, kind: type[State]) -> State:
    """Raise msgspec.DecodeError unless the data is a `kind`."""
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_from_builtin)


def _to_builtin(value: object) -> object:
    if isinstance(value, Spent):
        value = value.take()
    if isinstance(value, np.ndarray):
        flat = np.ascontiguousarray(value).reshape(-1)
        items = flat.tolist() if value.dtype == object else flat.view(np.uint8).data
        return value.dtype.str, value.shape, items
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Sequence):
        return list(value)
    raise NotImplementedError(f"{type(value).__name__} cannot be saved")


def _from_builtin(kind: Any, value: Any) -> object:
    origin = get_origin(kind) or kind
    if origin is np.ndarray:
        return as_array(value)
    raise NotImplementedError(f"{kind} cannot be loaded")


def _array(code: str, shape: list[int], items: Any) -> object:
    if code == "|O":
        texts = msgspec.convert(items, list[str | None])
        return np.array(texts, dtype=object).reshape(shape)
    if not _NUMBER.fullmatch(code):
        raise ValueError(f"{code!r} is not a type of number")
    # The copy is writable and aligned, which compiled kernels need.
    return np.frombuffer(items, dtype=code).reshape(shape).copy()
