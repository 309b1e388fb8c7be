"""How far into its input a snapshot was taken."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

# A Kafka topic and partition, or None for the one stream that files and standard input make.
Partition = tuple[str, int] | None


class FileMark(Struct):
    """How much of a file has been read. A file is known by its content, as logs get renamed."""

    # In bytes, after decompression.
    offset: int = 0
    # Digests of the first and of the last bytes before `offset`.
    head: bytes = b""
    tail: bytes = b""
    # The encoded reader at `offset`: the file's format, header and line number.
    reader: bytes = b""
    # The file ended at `offset`, and all of it was judged.
    ended: bool = False


class Position(Struct, kw_only=True):
    # The next Kafka offset to read.
    offset: int | None = None
    # The id of the topic that `offset` is in. A topic that is made anew gets another.
    topic_id: str | None = None
    # The most recently read file is last.
    files: list[FileMark] = []
    # With --follow: the log's time of last change when it was opened, in nanoseconds since 1970.
    log_changed: int | None = None
    # The snapshot was taken partway through a pipe, whose rest will never come.
    in_pipe: bool = False
    # The last time that was read from Prometheus, in seconds since 1970.
    time: int | None = None
    # While history is read: the time at which it ends.
    history_until: int | None = None
    # The digest of the queries that were read.
    queries: bytes = b""


def digest_of(queries: Iterable[str]) -> bytes:
    return hashlib.blake2b(ascii(sorted(set(queries))).encode(), digest_size=16).digest()


def name_of(partition: Partition) -> str:
    """A stream's name in messages, file names and keys.

    >>> name_of(("logs", 3))
    'logs-3'
    """
    return "input" if partition is None else f"{partition[0]}-{partition[1]}"
