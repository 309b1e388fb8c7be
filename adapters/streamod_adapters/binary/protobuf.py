"""Protobuf in Schema Registry framing. The registry's .proto files are compiled with protoc."""

import subprocess
import sys
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import Error, Message
from google.type import date_pb2

from streamod.errors import StreamodError
from streamod.parsing.binary import read_varint
from streamod_adapters.binary.groups import in_groups
from streamod_adapters.binary.protobuf_json import as_objects
from streamod_adapters.binary.registry import Schema

_MAIN = "streamod-main.proto"
# A registry lets schemas import these, and Google's own, without naming them as references.
_BUILT_IN = {
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }
    """,
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
}
# The usual way to a message's type, which says that it is the file's first.
_FIRST = b"\0"
_ERRORS = (Error, json_format.Error, IndexError, TypeError, OverflowError, OSError, RecursionError)
_GOOGLE = Path(date_pb2.__file__).parents[1]
_PROTOC = (sys.executable, "-P", "-m", f"{grpc_tools.__name__}.protoc")


def decoder(schema: Schema) -> Callable[[list[bytes]], list[Any]]:
    """Both this and what it returns raise ValueError for what they cannot read."""
    try:
        files, pool = _compile(schema).file, descriptor_pool.DescriptorPool()
    except OSError as error:
        raise StreamodError(f"cannot compile a Protobuf schema in TMPDIR: {error}") from None
    for file in files:
        pool.Add(file)

    @lru_cache(maxsize=256)
    def type_at(path: bytes) -> type[Message]:
        names, types = [files[-1].package], files[-1].message_type
        for index in _indexes(path)[0]:
            names.append(types[index].name)
            types = types[index].nested_type
        found = pool.FindMessageTypeByName(".".join(filter(None, names)))
        return message_factory.GetMessageClass(found)

    def decode_type(path: bytes, payloads: list[bytes]) -> list[Any]:
        type, body = type_at(path), itemgetter(slice(len(path), None))
        return as_objects(type.DESCRIPTOR, list(map(type.FromString, map(body, payloads))))

    def decode(payloads: list[bytes]) -> list[Any]:
        try:
            paths = [_FIRST if one[:1] == _FIRST else one[: _indexes(one)[1]] for one in payloads]
            return in_groups(decode_type, paths, payloads)
        except _ERRORS as error:
            raise ValueError(f"it is not Protobuf of that schema ({error})") from None

    return decode


def _indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """The way to the message's type among the file's, and where the message starts.

    It is a count and so many places, each doubled as zigzag encoding has it. No places means 0.
    """
    count, at = read_varint(payload, 0)
    indexes = []
    for _ in range(count // 2):
        index, at = read_varint(payload, at)
        indexes.append(index // 2)
    return tuple(indexes or [0]), at


def _compile(schema: Schema) -> descriptor_pb2.FileDescriptorSet:
    """The files that the schema imports, and then its own."""
    with TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for file, text in (_BUILT_IN | schema.imports | {_MAIN: schema.text}).items():
            path = (folder / file).resolve()
            if folder not in path.parents:
                raise ValueError(f"it imports {file!r}, which is no relative path")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        options = ["-I.", f"-Igoogle={_GOOGLE}", "--include_imports", "--descriptor_set_out=.set"]
        done = subprocess.run(
            [*_PROTOC, *options, _MAIN], cwd=folder, capture_output=True, text=True
        )
        if done.returncode:
            raise ValueError(f"protoc refuses it: {' '.join(done.stderr.split())[:300]}")
        return descriptor_pb2.FileDescriptorSet.FromString((folder / ".set").read_bytes())
