"""A pipeline's state as bytes, with all that is needed to trust it. See docs/state.md."""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from streamod.alerting.incidents import Open
from streamod.alerting.silence import Pauses
from streamod.engine import EngineState
from streamod.errors import StreamodError
from streamod.model import Model
from streamod.outcome import Incident
from streamod.parsing.records import Records
from streamod.pipeline import PipelineState
from streamod.settings import Settings, make_settings
from streamod.state import chain, codec, version_1
from streamod.state.changes import SAVED
from streamod.state.position import Position
from streamod.state.reader import restore_reader
from streamod.state.saved import mapped
from streamod.state.schema import restore_schema
from streamod.state.segment import Segment, layout_of, runs_of
from streamod.state.withheld import Withheld
from streamod.storage.pools import Pools
from streamod.storage.tables import clear_parts, unpack

MAGIC = b"streamod"
VERSION = 2
# Magic, version, the body's length and its CRC-32.
_HEADER = struct.Struct("<8sIQI")


class Snapshot(NamedTuple):
    state: PipelineState
    # Those that it was learnt under.
    settings: Settings
    position: Position
    chain: chain.Chain
    withheld: Withheld


def encode(segment: Segment) -> bytes:
    """It uses up the segment."""
    data = bytearray(_HEADER.size)
    for table in segment.tables.values():
        table.parts = cast(list[np.ndarray], list(map(codec.Spent, table.parts)))
    codec.encode_into(segment, data, _HEADER.size)
    body = memoryview(data)[_HEADER.size :]
    _HEADER.pack_into(data, 0, MAGIC, VERSION, len(body), zlib.crc32(body))
    # A copy would double the memory, and no store changes it.
    return cast(bytes, data)


def dump(state: PipelineState, settings: Settings, position: Position | None = None) -> bytes:
    """The whole state as one segment."""
    return bytes(encode(chain.whole(state, settings, position or Position())))


def load(segments: Iterable[bytes]) -> Snapshot | None:
    """Read a chain, oldest first. Raises StreamodError if it cannot be read."""
    pools, last, first = Pools(), None, 0
    try:
        for data in segments:
            version, body = _verified(data)
            if version == 1:
                return Snapshot(*version_1.load(body), chain.Chain(), Withheld())
            segment = codec.decode(body, Segment)
            if last and segment.number != last.number + 1:
                raise StreamodError(f"the snapshot lacks its segment {last.number + 1}")
            if not last or segment.oldest == segment.number:
                pools = Pools()
                Model(_settings(segment), pools)
            first, last = first or segment.number, segment
            _apply(segment, pools)
        if last and first > last.oldest:
            raise StreamodError(f"the snapshot lacks its segment {last.oldest}")
        return _restore(last, pools) if last else None
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise StreamodError(f"the snapshot does not fit this streamod ({error})") from None


def _settings(segment: Segment) -> Settings:
    _check_names("settings", segment.settings, SAVED)
    return make_settings(**segment.settings)


def _apply(segment: Segment, pools: Pools) -> None:
    _check_names("tables", segment.tables, pools.tables)
    _check_names("names", segment.names, pools.names)
    for name, saved in segment.tables.items():
        table = pools.tables[name]
        _check_names(
            f"fields of {name}", map(str, saved.layout), map(str, layout_of(table.rows.dtype))
        )
        if not 0 <= saved.length < 2**31 or any(part.dtype != np.uint8 for part in saved.parts):
            raise ValueError(f"{name} is no table")
        table.extend_to(saved.length)
        table.length, masks = saved.length, np.zeros(saved.length, np.uint64)
        zeros = masks.copy()
        zeros[saved.rows], masks[saved.rows] = saved.zeros, saved.masks
        for own, parts in zip(runs_of(saved.length), saved.parts, strict=True):
            clear_parts(table.bytes[own], zeros[own])
            unpack(table.bytes[own], masks[own], parts)
        saved.parts = []
    for name, texts in segment.names.items():
        for id, text in texts.items():
            if not 0 <= id < 2**26:
                raise ValueError(f"{name} has no place {id}")
            pools.names[name].put(id, text)


def _check_names(what: str, saved: Iterable[str], known: Iterable[str]) -> None:
    if odd := set(saved) ^ set(known):
        raise ValueError(f"missing or unknown {what}: {min(odd)}")


def _restore(segment: Segment, pools: Pools) -> Snapshot:
    pools.unsaved()
    engine = EngineState(
        seq=segment.seq,
        begun=segment.begun,
        opening=mapped(segment.opening, list[Records]),
        schema=restore_schema(segment.schema),
        pools=pools,
        unchecked=segment.unchecked,
        scores=segment.scores,
        recent=segment.recent,
        incidents=mapped(segment.incidents, list[Open]),
        pauses=mapped(segment.pauses, Pauses),
        silence=mapped(segment.silence, Incident) if segment.silence else None,
    )
    return Snapshot(
        PipelineState(restore_reader(segment.reader), engine),
        _settings(segment),
        mapped(segment.position, Position),
        chain.Chain(segment.number, segment.oldest),
        mapped(segment.withheld, Withheld),
    )


def _verified(data: bytes) -> tuple[int, memoryview]:
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise StreamodError("this is not a streamod snapshot")
    if len(data) < _HEADER.size:
        raise StreamodError(f"the snapshot is cut short, at {len(data)} bytes")
    _, version, length, checksum = _HEADER.unpack_from(data)
    if version > VERSION:
        raise StreamodError(
            f"the snapshot is from a newer streamod (format {version}; this one reads {VERSION})"
        )
    body = memoryview(data)[_HEADER.size :]
    if len(body) < length:
        raise StreamodError(f"the snapshot is cut short, at {len(body):,} of {length:,} bytes")
    if not version or (length, checksum) != (len(body), zlib.crc32(body)):
        raise StreamodError("the snapshot is damaged: its checksum does not match")
    return version, body
