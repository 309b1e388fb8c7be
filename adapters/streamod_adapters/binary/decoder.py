"""Decodes the binary messages in a batch, or says where the batch must wait for the registry."""

import json
import logging
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, cast

import msgspec

from streamod.daemon.ports import Messages
from streamod.outcome import Rejection
from streamod.parsing.binary import HEADER_IDS, is_binary_message, is_framed, otlp_items
from streamod.parsing.limits import MAX_LINE
from streamod.settings import Settings
from streamod_adapters.binary import extras
from streamod_adapters.binary.groups import in_groups
from streamod_adapters.binary.registry import Registry
from streamod_adapters.binary.schemas import Schemas
from streamod_adapters.http.client import RequestFailed

log = logging.getLogger("streamod")

# A zero and the schema's id, and what follows them.
_HEAD, _PAYLOAD = itemgetter(slice(5)), itemgetter(slice(5, None))
# The first byte of an OTLP batch, which is the highest that a message to decode can have.
_OTLP = b"\n"

# A message's text, or why it has none, or None if its schema cannot be had now.
_Result = bytes | str | None


class Decoder:
    def __init__(self, settings: Settings) -> None:
        url = settings.schema_registry
        self._schemas = Schemas(Registry(url, settings)) if url else None
        self._keyed = "@key" in settings.key_fields
        self._told_of_headers = False

    @property
    def resting(self) -> bool:
        """The registry has just failed, and is not to be asked yet."""
        return bool(self._schemas and self._schemas.resting)

    @property
    def failing(self) -> bool:
        """Input waits for the registry. That ends too if the message has gone to another copy."""
        return bool(self._schemas and self._schemas.failing)

    def decode(self, batch: Messages) -> tuple[Messages, int | None]:
        """The batch as text, up to the offset of a message whose schema cannot be had now."""
        if not batch.values or (not self._schemas and min(batch.values)[:1] > _OTLP):
            return batch, None
        keys = self._keys(batch.keys)
        values = batch.values[: len(keys)]
        results = in_groups(self._texts, list(map(_HEAD, values)), values)
        texts, rejections, waiting = cast(list[bytes], results), list(batch.rejections), None
        if set(map(type, results)) != {bytes}:
            texts = []
            for result, value, offset in zip(results, values, batch.offsets, strict=False):
                if result is None:
                    break
                if isinstance(result, str):
                    rejections.append(Rejection(offset, "encoding", result, value[:MAX_LINE]))
                texts.append(result if isinstance(result, bytes) else b"")
        if (count := len(texts)) < len(batch.values):
            waiting = batch.offsets[count]
            rejections = [one for one in rejections if one.position < waiting]
        offsets = batch.offsets[:count]
        return Messages(batch.partition, texts, keys[:count], offsets, rejections), waiting

    def close(self) -> None:
        if self._schemas:
            self._schemas.close()

    def _texts(self, head: bytes, messages: list[bytes]) -> list[_Result]:
        """For messages that start alike. The reader names any binary format that is left."""
        if self._schemas and is_framed(head):
            return _unframe(self._schemas, int.from_bytes(head), messages)
        if head.startswith(_OTLP):
            return list(map(_flatten_otlp, messages))
        if self._schemas and head[:1] not in (b"", b"{") and not self._told_of_headers:
            # Avro may look like text, and then nothing else would tell of it.
            log.warning("some messages do not start with a schema's id. %s", HEADER_IDS)
            self._told_of_headers = True
        return list(messages)

    def _keys(self, keys: Sequence[bytes | None]) -> Sequence[bytes | None]:
        """Those before the first that must wait."""
        if not (self._schemas and self._keyed):
            return keys
        texts = {}
        for key in dict.fromkeys(keys):
            if not (key and is_framed(key)):
                continue
            try:
                (text,) = self._schemas.decoder(int.from_bytes(_HEAD(key)))([_PAYLOAD(key)])
                texts[key] = "/".join(_leaves(msgspec.json.decode(text))).encode()
            except (ValueError, RecursionError):
                # It may be a number of eight bytes. The reader says that it is used as it is.
                continue
            except RequestFailed:
                keys = keys[: keys.index(key)]
                break
        return [key and texts.get(key, key) for key in keys]


def _unframe(schemas: Schemas, id: int, messages: list[bytes]) -> list[_Result]:
    """They are decoded in one call, and in halves if that fails, down to those at fault."""
    try:
        return list(schemas.decoder(id)(list(map(_PAYLOAD, messages))))
    except RequestFailed:
        return [None] * len(messages)
    except ValueError as error:
        if len(messages) == 1:
            return [f"the message names schema {id}, but {error}"]
    half = len(messages) // 2
    return _unframe(schemas, id, messages[:half]) + _unframe(schemas, id, messages[half:])


def _flatten_otlp(message: bytes) -> _Result:
    try:
        text: bytes | None = extras.load("otlp").decode(message)
    except ValueError as error:
        return f"the OTLP batch cannot be read: {error}"
    except extras.MissingExtra as error:
        # No option asked for this format, so a stray message must not end the run.
        return str(error) if is_binary_message(message) and any(otlp_items(message)) else message
    return message if text is None else text


def _leaves(value: Any) -> Iterator[str]:
    """The values within a key, as the parts of a key of several fields."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value if isinstance(value, str) else "" if value is None else json.dumps(value)
