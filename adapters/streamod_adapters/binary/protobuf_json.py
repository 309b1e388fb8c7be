"""Protobuf messages of one type as values for a JSON encoder.

The library's own `json_format` asks what each field is for every message. Here that is asked once
for a batch, and the field's values are then taken from all the messages together.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, compress, islice
from operator import attrgetter, methodcaller
from typing import Any

import msgspec
import numpy as np
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from streamod.parsing.values.columns import INFINITIES


def as_objects(type: Any, messages: Sequence[Any]) -> list[Any]:
    """A zero is not sent, and is a value all the same, unless its field is optional."""
    if not messages:
        return []
    if type.full_name == "google.protobuf.Timestamp":
        return [datetime.fromtimestamp(one.seconds + one.nanos / 1e9, UTC) for one in messages]
    if type.file.name == "google/protobuf/wrappers.proto":
        return _column(type.fields[0], messages)
    if type.file.package == "google.protobuf" or type.extension_ranges or not type.fields:
        return [_by_the_library(message) for message in messages]
    return list(map(_object_type(type), *(_column(field, messages) for field in type.fields)))


@lru_cache(maxsize=1024)
def _object_type(type: Descriptor) -> Any:
    # A field's own name may be a word that Python reserves.
    names = {f"field{place}": field.name for place, field in enumerate(type.fields)}
    return msgspec.defstruct("Object", list(names), rename=names, gc=False)


def _column(field: Any, messages: Sequence[Any]) -> list[Any]:
    get = attrgetter(field.name)
    if field.is_repeated:
        return _collections(field, list(map(get, messages)))
    if field.has_presence and not all(
        sent := list(map(methodcaller("HasField", field.name), messages))
    ):
        values = iter(_converted(field, map(get, compress(messages, sent))))
        return [next(values) if given else msgspec.UNSET for given in sent]
    return _converted(field, map(get, messages))


def _collections(field: Any, collections: list[Any]) -> list[Any]:
    if not (field.message_type and field.message_type.GetOptions().map_entry):
        items = iter(_converted(field, chain.from_iterable(collections)))
        return [list(islice(items, len(own))) for own in collections]
    # The library keeps a map in an order that differs from run to run.
    keys = list(map(sorted, collections))
    values = (own[key] for own, names in zip(collections, keys, strict=True) for key in names)
    items = iter(_converted(field.message_type.fields_by_name["value"], values))
    return [
        {str(key).lower() if isinstance(key, bool) else key: next(items) for key in names}
        for names in keys
    ]


def _converted(field: Any, given: Iterable[Any]) -> list[Any]:
    values = list(given)
    if field.message_type:
        return as_objects(field.message_type, values)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return list(map(names.get, values, values))
    if field.type == FieldDescriptor.TYPE_FLOAT:
        # As 0.1, and not as 0.10000000149011612.
        values = list(map(float, np.array(values, np.float32).astype(str).tolist()))
    if values and isinstance(values[0], float) and not math.isfinite(sum(values)):
        return list(map(INFINITIES.get, values, values))
    return values


def _by_the_library(message: Any) -> Any:
    return json_format.MessageToDict(
        message,
        always_print_fields_with_no_presence=True,
        preserving_proto_field_name=True,
        descriptor_pool=message.DESCRIPTOR.file.pool,
    )
