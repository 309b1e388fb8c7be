"""Snapshots in a compacted topic. docs/state.md has the layout.

Fencing needs no transactions. A copy that takes a partition first writes a claim, and the claim's
offset is its epoch. No two snapshots share a key, and the one with the highest epoch counts. So
what a former owner writes late neither replaces nor hides what its successor wrote.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from kafka import TopicPartition, errors
from msgspec import Struct

from streamod.errors import StreamodError
from streamod.state.position import Partition, name_of
from streamod_adapters.kafka.clients import (
    Clients,
    Letter,
    close_producer,
    explain,
    produce,
    refresh_metadata,
)
from streamod_adapters.kafka.topics import StateLayout

# The partition that lists the snapshots. Chunks go to the others, so that it is quick to read.
_INDEX = 0
_STAGES = ("begun", "done")
_RETRY_SECONDS = 1.0
_METADATA_MS = 3000


class _Version(NamedTuple):
    epoch: int
    number: int


class _Entry(Struct):
    """Where a snapshot's chunks are. `offset`, of the first, is set once all are written."""

    partition: int
    chunks: int
    offset: int | None = None


class TopicStore:
    def __init__(self, clients: Clients, group: str, layout: StateLayout) -> None:
        self._group, self._layout = group, layout
        self._producer = clients.producer(compression_type="zstd")
        self._consumer = clients.consumer(
            auto_offset_reset="earliest", isolation_level="read_uncommitted", fetch_max_wait_ms=10
        )
        # By key prefix, from the index up to `_scanned` and from our own writes.
        self._entries: dict[str, dict[_Version, _Entry]] = defaultdict(dict)
        self._scanned = 0
        self._written: dict[str, _Version] = {}
        self._closed = False

    def load(self, partition: Partition) -> bytes | None:
        """Waits out a broker that is away."""
        while True:
            try:
                return self._take_over(self._prefix(partition))
            except errors.KafkaError as error:
                may_pass = errors.RetriableError | errors.KafkaTimeoutError
                if self._closed or not isinstance(error, may_pass):
                    raise StreamodError(f"cannot read it: {explain(error)}") from None
                time.sleep(_RETRY_SECONDS)

    def save(self, partition: Partition, snapshot: bytes) -> None:
        prefix = self._prefix(partition)
        last = self._written[prefix]
        version = self._written[prefix] = _Version(last.epoch, last.number + 1)
        try:
            self._write(prefix, version, snapshot)
            for older in [known for known in self._entries[prefix] if known < version]:
                self._delete(prefix, older)
        except errors.KafkaError as error:
            topic = self._layout.topic
            raise StreamodError(f"cannot save state in {topic}: {explain(error)}") from None

    def describe(self, partition: Partition) -> str:
        return f"the state of {name_of(partition)} in the topic {self._layout.topic}"

    def way_out(self) -> str:
        return "give another --state-topic or --group"

    def close(self) -> None:
        self._closed = True
        close_producer(self._producer)
        self._consumer.close()

    def _take_over(self, prefix: str) -> bytes | None:
        tried = None
        while True:
            epoch = self._send([Letter(f"{prefix}/claim".encode(), None, partition=_INDEX)])[0]
            self._scan_index(epoch)
            self._written[prefix] = _Version(epoch, 0)
            entries = self._entries[prefix]
            whole = [version for version, entry in entries.items() if entry.offset is not None]
            if not whole:
                return None
            if max(whole) == tried:
                raise StreamodError("some of the snapshot's chunks are missing")
            # If chunks are gone, a former owner may just have replaced this snapshot.
            tried = max(whole)
            if (data := self._read(prefix, tried)) is not None:
                return data

    def _scan_index(self, end: int) -> None:
        if end < self._scanned:  # The topic was made anew.
            self._scanned = 0
            self._entries.clear()
        for record in self._records(_INDEX, self._scanned, end):
            prefix, *rest = (record.key or b"").decode(errors="replace").rsplit("/", 3)
            if prefix.rsplit("/", 2)[0] != self._group or len(rest) < 3 or rest[2] not in _STAGES:
                continue
            try:
                version = _Version(int(rest[0]), int(rest[1]))
                entry = record.value and msgspec.json.decode(record.value, type=_Entry)
            except (ValueError, msgspec.DecodeError):
                raise StreamodError(f"the index is damaged at offset {record.offset}") from None
            if not entry:
                self._entries[prefix].pop(version, None)
            elif entry.offset is not None or version not in self._entries[prefix]:
                self._entries[prefix][version] = entry
        self._scanned = end

    def _read(self, prefix: str, version: _Version) -> bytes | None:
        entry = self._entries[prefix][version]
        part = TopicPartition(self._layout.topic, entry.partition)
        refresh_metadata(self._consumer, _METADATA_MS)
        end = self._consumer.end_offsets([part])[part]
        keys = [_key(prefix, version, number) for number in range(entry.chunks)]
        missing, chunks = set(keys), {}
        for record in self._records(entry.partition, entry.offset or 0, end):
            if record.key in missing and record.value is not None:
                missing.remove(record.key)
                chunks[record.key] = record.value
                if not missing:
                    return b"".join(chunks[key] for key in keys)
        return None

    def _write(self, prefix: str, version: _Version, snapshot: bytes) -> None:
        size, others = self._layout.chunk_bytes, self._layout.partitions - 1
        partition = 1 + zlib.crc32(prefix.encode()) % others if others else _INDEX
        starts = range(0, len(snapshot), size)
        entry = self._entries[prefix][version] = _Entry(partition, len(starts))
        # Listed first, so that the next owner can delete the chunks if we die partway.
        self._list(_key(prefix, version, "begun"), entry)
        offsets = []
        for number, start in enumerate(starts):
            key, chunk = _key(prefix, version, number), snapshot[start : start + size]
            offsets += self._send([Letter(key, chunk, partition=partition)])
        entry.offset = offsets[0]
        self._list(_key(prefix, version, "done"), entry)

    def _delete(self, prefix: str, version: _Version) -> None:
        entry = self._entries[prefix][version]
        for partition, names in ((entry.partition, range(entry.chunks)), (_INDEX, _STAGES)):
            keys = [_key(prefix, version, name) for name in names]
            self._send([Letter(key, None, partition=partition) for key in keys])
        del self._entries[prefix][version]

    def _list(self, key: bytes, entry: _Entry) -> None:
        self._send([Letter(key, msgspec.json.encode(entry), partition=_INDEX)])

    def _send(self, letters: list[Letter]) -> list[int]:
        futures = produce(self._producer, self._layout.topic, letters)
        return [future.get().offset for future in futures]

    def _records(self, partition: int, start: int, end: int) -> Iterator[Any]:
        part = TopicPartition(self._layout.topic, partition)
        self._consumer.assign([part])
        self._consumer.seek(part, start)
        while (self._consumer.position(part, 1000) or 0) < end:
            records = self._consumer.poll(100).get(part, [])
            yield from (record for record in records if record.offset < end)

    def _prefix(self, partition: Partition) -> str:
        assert partition
        return f"{self._group}/{partition[0]}/{partition[1]}"


def _key(prefix: str, version: _Version, name: object) -> bytes:
    return f"{prefix}/{version.epoch}/{version.number}/{name}".encode()
