"""What the daemon needs from the outside, and what it shows of itself."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct, field

from streamod.outcome import Health, Incident, Outcome, Rejection
from streamod.parsing.reader import Parsed
from streamod.state.position import FileMark, Partition, Position


class Assigned(Struct):
    """A stream is ours. Its input waits until `Source.start` says where to begin."""

    partition: Partition
    # How many streams the whole input has, on all copies. They share `--memory`.
    streams: int = 1


class Revoked(Struct):
    """Streams are ours only until the next poll. If `lost`, another copy may have them now."""

    partitions: Sequence[Partition]
    lost: bool


class Messages(Struct):
    partition: Partition
    values: Sequence[bytes]
    keys: Sequence[bytes | None]
    offsets: Sequence[int]
    # Messages that the source could not unpack. They belong among the outcome's rejections.
    rejections: Sequence[Rejection] = ()


class FileBegan(Struct):
    # None for standard input.
    name: str | None
    # None for a pipe, which cannot be read again.
    mark: FileMark | None


class Chunk(Struct):
    data: bytes


class FileEnded(Struct):
    # False if the file broke off, so that its last line may be part of one.
    whole: bool


class Sampled(Struct):
    """Records that need no parsing: all of a server's samples up to a time."""

    parsed: Parsed
    time: int


class HistoryEnded(Struct):
    """The samples so far were history, which is learnt from and pages nobody."""

    time: int


class Quiet(Struct):
    """A live stream is within reach and has nothing to read."""

    partition: Partition


class Exhausted(Struct):
    """There will be no more input."""


Input = Messages | FileBegan | Chunk | FileEnded | Sampled | HistoryEnded | Quiet
Event = Assigned | Revoked | Input | Exhausted


class Source(Protocol):
    """Where input comes from. Only the daemon's own thread calls it."""

    def poll(self, timeout: float, paused: bool) -> Sequence[Event]:
        """Wait up to `timeout` seconds for events. While `paused`, none of them is input."""

    def start(self, partition: Partition, position: Position | None) -> None:
        """Begin an assigned stream, from a saved position if there is one."""

    def position(self, partition: Partition) -> Position:
        """Where the events polled so far have left a stream."""

    def commit(self, partition: Partition, position: Position) -> None:
        """A snapshot at this position is safely stored."""

    def status(self) -> "Status":
        """The source's part of the status: `ready`, `lag` and `progress`."""

    def close(self) -> None: ...


@runtime_checkable
class Leased(Protocol):
    """A source whose streams can pass to another copy before this one hears of it."""

    def holds_lease(self) -> bool:
        """True while no other copy can have our streams. Any thread may ask."""


class Store(Protocol):
    """Keeps each stream's saved state as a chain of segments, whose bytes it does not look into.

    One thread calls it, and may wait. Failures are StreamodError.
    """

    def load(self, partition: Partition) -> Iterator[bytes]:
        """Take a stream over, and yield its segments, oldest first. Read them all before a save."""

    def save(self, partition: Partition, segment: bytes, keep: int) -> None:
        """Append a segment, and cut the chain to its last `keep` segments, this one included.

        If it fails, the next save goes on from the chain as it was before. A load that comes
        first finds either that chain or the whole new one.
        """

    def describe(self, partition: Partition) -> str:
        """Where the snapshot is, for a message."""

    def way_out(self) -> str:
        """How to start afresh, for a message."""

    def close(self) -> None: ...


class Sink(Protocol):
    """Somewhere that outcomes go. Only the daemon's own thread calls it."""

    def send(self, outcome: Outcome) -> None:
        """Take an outcome, which may be empty, without waiting for the network."""

    def full(self) -> bool:
        """While true, the daemon reads no more input. This is what bounds a sink's queue."""

    def confirm(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds. True once all that was sent has been delivered."""

    def close(self) -> None:
        """Let go of threads and connections, without waiting."""


@runtime_checkable
class Keeper(Protocol):
    """A sink that keeps firing incidents alive by sending them again."""

    def adopt(self, incidents: list[Incident]) -> None:
        """These were firing when the state just restored was saved. They are not news."""

    def release(self, incidents: list[Incident]) -> None:
        """Their partition has gone to another copy: stop repeating them, and resolve nothing."""


@runtime_checkable
class Queued(Protocol):
    """A sink that delivers later, when another copy may have said something newer."""

    def send_only_while(self, allowed: Callable[[], bool]) -> None:
        """Ask this just before each attempt to deliver, and wait while it is false."""

    def discard(self, partitions: Collection[Partition]) -> None:
        """Drop what is undelivered from these streams. Their next owner raises it again."""


@runtime_checkable
class Dropping(Protocol):
    """A sink that gives up on a message that is refused for good."""

    def raise_if_dropped(self) -> None:
        """For the end of a run, whose exit status must not hide a message that nobody got."""


class Status(Struct, kw_only=True):
    """The daemon as of its last turn. It is replaced whole, so any thread may read it."""

    # The source is attached and saved state is loaded.
    ready: bool = False
    # Over all pipelines.
    health: Health = field(default_factory=Health)
    # Wall-clock seconds since 1970, or None if it has not happened.
    last_turn: float | None = None
    last_record: float | None = None
    last_checkpoint: float | None = None
    # Messages not yet read, by topic and partition.
    lag: dict[tuple[str, int], int] = {}
    # For files: bytes read, and bytes in all.
    progress: tuple[int, int] | None = None
