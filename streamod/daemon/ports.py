"""What the daemon needs from the outside, and what it shows of itself."""

from typing import Protocol

from msgspec import Struct, field

from streamod.outcome import Health, Outcome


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
