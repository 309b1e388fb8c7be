"""Reads given partitions from given offsets. Every input message passes through here alone."""

import logging
import time
from operator import attrgetter
from typing import Any

from kafka import errors

from streamod.daemon.ports import Messages
from streamod.errors import StreamodError
from streamod.outcome import Rejection
from streamod.state.position import name_of
from streamod_adapters.kafka.batches import Lost
from streamod_adapters.kafka.clients import Clients, explain, topic_partition
from streamod_adapters.kafka.internals import refresh_metadata, topic_id, unpack_batches_here

log = logging.getLogger("streamod")

_POSITION_SECONDS = 0.5
_METADATA_MS = 3000
_VALUE, _KEY, _OFFSET = map(attrgetter, ("value", "key", "offset"))


class Fetcher:
    def __init__(self, clients: Clients) -> None:
        # With no reset policy, the client tells us of a gap instead of jumping it in silence.
        self._consumer = clients.consumer(auto_offset_reset="none")
        unpack_batches_here(self._consumer)
        # The next offset of each partition being read.
        self.offsets: dict[tuple[str, int], int] = {}
        # The same, but also past what yields no message, such as a transaction's marker.
        self.passed: dict[tuple[str, int], int] = {}
        self._positions_due = 0.0
        # The id of the topic that each offset is in, where it is known.
        self.topic_ids: dict[tuple[str, int], str | None] = {}

    def add(self, partition: tuple[str, int], offset: int, in_topic: str | None = None) -> None:
        self.offsets[partition] = self.passed[partition] = offset
        self.topic_ids[partition] = in_topic
        self._consumer.assign(list(map(topic_partition, self.offsets)))
        self._consumer.seek(topic_partition(partition), offset)

    def clear(self) -> None:
        self.offsets, self.passed, self.topic_ids = {}, {}, {}
        self._consumer.unsubscribe()

    def fetch(self, timeout: float) -> list[Messages]:
        fetched, remade = self._poll(timeout), self._restart_remade()
        batches = []
        for (topic, number), records in fetched.items():
            partition = topic, number
            if partition in remade:
                continue
            self.offsets[partition] = self.passed[partition] = records[-1].offset + 1
            values = list(map(_VALUE, records))
            rejections = []
            if None in values:
                lost = (record for record in records if isinstance(record, Lost))
                rejections = [Rejection(one.offset, "malformed", one.why, b"") for one in lost]
                # A tombstone marks a key as deleted, and is no record.
                records = [record for record in records if record.value is not None]
                values = list(map(_VALUE, records))
            keys, offsets = list(map(_KEY, records)), list(map(_OFFSET, records))
            batches.append(Messages(partition, values, keys, offsets, rejections))
        return batches

    def close(self) -> None:
        self._consumer.close()

    def _poll(self, timeout: float) -> dict[Any, list[Any]]:
        try:
            self._note_positions()
            return dict(self._consumer.poll(timeout * 1000))
        except errors.OffsetOutOfRangeError as error:
            self._rewind_all(dict.fromkeys(error.args[0]))
        except errors.LogTruncationError as error:
            divergent = error.divergent_offsets.items()
            self._rewind_all({part: safe and safe.offset for part, safe in divergent})
        except errors.KafkaError as error:
            if not isinstance(error, errors.RetriableError):
                raise StreamodError(f"cannot read from Kafka: {explain(error)}") from None
        return {}

    def _note_positions(self) -> None:
        """The client may raise here what it would have raised at the next poll."""
        if time.monotonic() >= self._positions_due:
            self._positions_due = time.monotonic() + _POSITION_SECONDS
            for partition in self.offsets:
                position = self._consumer.position(topic_partition(partition), timeout_ms=0)
                if position is not None:
                    self.passed[partition] = position

    def _restart_remade(self) -> list[tuple[str, int]]:
        """Go back to the start of each partition whose topic was deleted and made again."""
        now = {name: topic_id(self._consumer, name) for name in {name for name, _ in self.offsets}}
        remade = []
        for partition, before in self.topic_ids.items():
            self.topic_ids[partition] = now[partition[0]] or before
            if before and before != self.topic_ids[partition]:
                log.warning(
                    "the topic %s was deleted and made again. Reading %s from its start",
                    *(partition[0], name_of(partition)),
                )
                self.offsets[partition] = self.passed[partition] = 0
                self._consumer.seek(topic_partition(partition), 0)
                remade.append(partition)
        return remade

    def _rewind_all(self, offsets: dict[Any, int | None]) -> None:
        # A new topic that was first taken for a gap would be read twice.
        refresh_metadata(self._consumer, _METADATA_MS)
        remade = self._restart_remade()
        for part, offset in offsets.items():
            # The client may have found the gap before the partition was taken away.
            if part in self.offsets and part not in remade:
                self._rewind(part, offset)

    def _rewind(self, part: Any, offset: int | None) -> None:
        if offset is not None and offset >= self.offsets[part]:
            # The client found this gap in a topic that has since been made anew.
            self._consumer.seek(part, self.offsets[part])
            return
        log.warning(
            "%s no longer has offset %d: its messages expired unread, or it was cut back or made "
            "anew. Reading on from %s",
            name_of(part),
            self.offsets[part],
            "its oldest message" if offset is None else f"offset {offset}",
        )
        if offset is None:
            self._consumer.seek_to_beginning(part)
        else:
            self._consumer.seek(part, offset)
