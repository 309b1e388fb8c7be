"""A decoder for each schema of a registry, and when to ask a failing registry again."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from streamod_adapters.binary import extras
from streamod_adapters.binary.registry import Registry, Schema
from streamod_adapters.http.client import RequestFailed

log = logging.getLogger("streamod")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
# A schema that could not be used is asked for again after this long. Others never change.
_DOUBT_SECONDS = 60.0
_MOST_SCHEMAS = 1000
_encode = msgspec.json.Encoder(decimal_format="number").encode

# From the payloads of one schema to their JSON. Raises ValueError if one does not fit.
Decode = Callable[[list[bytes]], list[bytes]]


class _Unusable(NamedTuple):
    why: str
    until: float


class Schemas:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._known: dict[int, Decode | _Unusable] = {}
        self._pause = self._retry_at = 0.0

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._retry_at

    @property
    def failing(self) -> bool:
        return bool(self._pause) and time.monotonic() < self._retry_at + _LONGEST_PAUSE

    def decoder(self, id: int) -> Decode:
        """Raises ValueError if the schema is of no use, and RequestFailed if that is not known."""
        known = self._known.get(id)
        if known is None or (isinstance(known, _Unusable) and time.monotonic() > known.until):
            if len(self._known) >= _MOST_SCHEMAS:
                del self._known[next(iter(self._known))]
            known = self._known[id] = self._fetch(id)
        if isinstance(known, _Unusable):
            raise ValueError(known.why)
        return known

    def close(self) -> None:
        self._registry.close()

    def _fetch(self, id: int) -> Decode | _Unusable:
        if self.resting:
            raise RequestFailed("it has just failed")
        found: Decode | _Unusable
        try:
            found = _decoder(self._registry.schema(id))
        except ValueError as error:
            found = _Unusable(str(error), time.monotonic() + _DOUBT_SECONDS)
        except RequestFailed as failure:
            if not self._pause:
                log.warning("cannot get schema %d from the registry: %s; input waits", id, failure)
            self._pause = min(2 * self._pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            self._retry_at = time.monotonic() + self._pause
            raise
        if self._pause:
            log.info("the schema registry is answering again")
        self._pause = 0.0
        return found


def _decoder(schema: Schema) -> Decode:
    if schema.type == "JSON":
        return list
    if schema.type not in ("AVRO", "PROTOBUF"):
        raise ValueError(f"its type is {schema.type[:40]!r}, which is not read")
    decode = extras.load(schema.type.lower()).decoder(schema)
    return lambda payloads: list(map(_encode, decode(payloads)))
