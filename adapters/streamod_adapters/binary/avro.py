"""Avro's binary encoding, read with the schema that it was written with."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro

from streamod_adapters.binary.registry import Schema


def decoder(schema: Schema) -> Callable[[list[bytes]], list[Any]]:
    """Both this and what it returns raise ValueError for what they cannot read."""
    named: dict[str, Any] = {}
    # The library has no one type of error, for schemas or for data.
    try:
        for text in schema.imports.values():
            fastavro.parse_schema(json.loads(text), named)
        parsed = fastavro.parse_schema(json.loads(schema.text), named)
    except Exception as error:
        raise ValueError(f"it is not valid Avro: {error}") from None

    def decode(payloads: list[bytes]) -> list[Any]:
        values = []
        for payload in payloads:
            stream = BytesIO(payload)
            try:
                value = fastavro.schemaless_reader(
                    stream, parsed, None, handle_unicode_errors="replace"
                )
            except Exception as error:
                problem = f"it is not Avro of that schema ({type(error).__name__})"
                raise ValueError(problem) from None
            if stream.read(1):
                raise ValueError("it is longer than Avro of that schema")
            values.append(value if isinstance(value, dict) else {"value": value})
        return values

    return decode
