"""Telling binary data from text, and naming its format."""

import re
from collections.abc import Iterator

import msgspec

from streamod.parsing.times.timestamps import starts_with_timestamp

TRACES = "OTLP's traces are not read, only its logs and metrics"
HEADER_IDS = "A schema's id in a message's headers is not read: have the producer put it first"

_UNREADABLE = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_SAMPLE = 1024
_decode_map = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
_BY_START = {
    b"Obj\x01": "an Avro container file",
    b"\xc3\x01": "Avro's single-object encoding",
    b"\x03\x00": "in the framing of AWS Glue's schema registry",
    b"\x03\x05": "in the framing of AWS Glue's schema registry",
    b"PAR1": "a Parquet file",
    b"PK\x03\x04": "a zip file or a spreadsheet",
    b"\x1f\x8b": "compressed with gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\x04\x22\x4d\x18": "compressed with lz4",
    b"\xff\x06\x00\x00sNaPpY": "compressed with Snappy",
    b"\xac\xed\x00": "a serialized Java object",
    b"\xff\xfe": "UTF-16",
    b"\xfe\xff": "UTF-16",
}
# Protobuf's wire types, and the sizes of those that have one.
_VARINT, _DELIMITED, _FIXED = 0, 2, {1: 8, 5: 4}


def is_binary_line(line: bytes) -> bool:
    sample = line[:_SAMPLE].decode(errors="replace")
    return b"\0" in line or len(_UNREADABLE.findall(sample)) > len(sample) / 4


def is_binary_message(value: bytes) -> bool:
    """Avro and Protobuf may be mostly words, with lengths and tags between them."""
    if is_binary_line(value) or _is_msgpack(value):
        return True
    controls = set(_CONTROL.findall(value[:_SAMPLE]))
    if not controls or value.startswith(b'{"') or starts_with_timestamp(value):
        return False
    # One kind of control character within a text is its delimiter.
    kinds = len(controls) + ("\ufffd" in value[:_SAMPLE].decode(errors="replace"))
    return kinds > 1 or value[0] < ord(" ") or protobuf_fields(value) is not None


def is_framed(value: bytes) -> bool:
    """Whether a message starts with a zero and a schema's id, as Schema Registry has it."""
    return len(value) >= 5 and value[0] == 0 and 0 < int.from_bytes(value[1:5]) < 2**24


def describe_line(line: bytes) -> str:
    if line.find(b"\0") == len(line) - 1 and not is_binary_line(line[:-1]):
        return "the line is cut short by zero bytes"
    known = _by_start(line) or ("in Schema Registry framing" if is_framed(line) else None)
    return f"the line is not UTF-8 text ({f'it is {known}' if known else 'binary or UTF-16?'})"


def describe_message(value: bytes) -> str:
    if is_framed(value):
        return (
            "the message is Avro, Protobuf or JSON in Schema Registry framing, with schema "
            f"{int.from_bytes(value[1:5])}. Give --schema-registry URL"
        )
    if known := _by_start(value):
        return f"the message is {known}, which is not read"
    if _is_msgpack(value):
        return "the message is MessagePack, which is not read"
    if _is_trace(value):
        return f"the message is Protobuf with spans. {TRACES}"
    format = "Protobuf" if protobuf_fields(value) else "binary, perhaps Avro,"
    return (
        f"the message is {format} without Schema Registry framing, so its schema is unknown. "
        f"{HEADER_IDS}"
    )


def otlp_items(value: bytes) -> Iterator[bytes]:
    """The logs, metrics or spans of what looks like an OTLP batch in Protobuf."""
    sources = protobuf_fields(value) or []
    if any(number != 1 for number, _ in sources):
        return
    for _, source in sources:
        for scope in _contents(source, 2):
            yield from _contents(scope, 2)


def _is_trace(value: bytes) -> bool:
    """A span starts with its trace's id and its own."""
    first = protobuf_fields(next(otlp_items(value), b"")) or []
    return [(number, len(id)) for number, id in first[:2]] == [(1, 16), (2, 8)]


def _contents(message: bytes, wanted: int) -> list[bytes]:
    return [contents for number, contents in protobuf_fields(message) or () if number == wanted]


def protobuf_fields(data: bytes) -> list[tuple[int, bytes]] | None:
    """Each field's number and contents, or None unless the data is valid on Protobuf's wire."""
    fields, at = [], 0
    try:
        while at < len(data):
            tag, at = read_varint(data, at)
            number, wire = divmod(tag, 8)
            if wire == _DELIMITED:
                size, at = read_varint(data, at)
            else:
                size = read_varint(data, at)[1] - at if wire == _VARINT else _FIXED[wire]
            if not 0 < number < 2**29 or at + size > len(data):
                return None
            fields.append((number, data[at : at + size]))
            at += size
    except (KeyError, ValueError):
        return None
    return fields


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """A number of seven bits a byte, and where it ends."""
    number = 0
    for count, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, start + count + 1
    raise ValueError("a number is cut short")


def _is_msgpack(value: bytes) -> bool:
    try:
        return bool(_decode_map(value))
    except (ValueError, RecursionError):
        return False


def _by_start(data: bytes) -> str | None:
    return next((name for start, name in _BY_START.items() if data.startswith(start)), None)
