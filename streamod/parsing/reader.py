"""Bytes to records."""

import json
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from streamod.outcome import Rejection
from streamod.parsing.objects import ObjectReader
from streamod.parsing.records import Records
from streamod.parsing.timestamps import is_timestamp
from streamod.settings import Settings


class Parsed(Struct):
    records: Records
    rejections: list[Rejection]
    notes: list[str]


class Reader(Struct):
    rest: bytes = b""
    line: int = 0
    header: list[str] = []
    objects: ObjectReader = field(default_factory=ObjectReader)

    @property
    def time_field(self) -> str | None:
        return self.objects.time_field

    def feed(self, data: bytes, settings: Settings) -> Parsed:
        *lines, self.rest = (self.rest + data).split(b"\n")
        self.line += len(lines)
        return self._read(lines, range(self.line - len(lines) + 1, self.line + 1), settings)

    def feed_messages(
        self,
        values: Sequence[bytes],
        keys: Sequence[bytes | None],
        offsets: Sequence[int],
        settings: Settings,
    ) -> Parsed:
        return self._read(values, offsets, settings)

    def flush(self, settings: Settings) -> Parsed:
        return self._read([], [], settings)

    def end_input(self, settings: Settings) -> Parsed:
        parsed = self.feed(b"\n", settings)
        self.line = 0
        return parsed

    def _read(self, lines: Sequence[bytes], positions: Sequence[int], settings: Settings) -> Parsed:
        rows, raw, kept, rejections = [], [], [], []
        for line, position in zip(lines, positions, strict=True):
            text = line.decode(errors="replace").strip()
            if not text or text.split(",") == self.header:
                continue
            if text[0] == "{":
                try:
                    rows.append(json.loads(text))
                except ValueError as error:
                    rejections.append(Rejection(position, "malformed", str(error), line[: 2**20]))
                    continue
            elif position == 1 and "," in text and " " not in text:
                self.header = text.split(",")
                continue
            elif self.header:
                rows.append(dict(zip(self.header, text.split(","), strict=False)))
            else:
                first, _, rest = text.partition(" ")
                stamped = is_timestamp(first)
                rows.append({"time": first, "message": rest} if stamped else {"message": text})
            raw.append(line)
            kept.append(position)
        records = self.objects.read(rows, settings)
        records.raw, records.positions = raw, np.array(kept, np.int64)
        return Parsed(records, rejections, [])
