"""Holds back incidents that a replay would not raise again, until they are in a snapshot.

If one were sent first, a crash would leave it firing with no run that knows to resolve it.
"""

import time

from streamod.outcome import Incident

# A store or a sink that is stuck must not keep an alert from the others for longer than this.
LONGEST_WAIT = 5.0


class Outbox:
    def __init__(self) -> None:
        self.incidents: list[Incident] = []
        self._in_checkpoint = False
        self._deadline = 0.0

    @property
    def needs_checkpoint(self) -> bool:
        return bool(self.incidents) and not self._in_checkpoint

    @property
    def due(self) -> bool:
        return bool(self.incidents) and time.monotonic() >= self._deadline

    def add(self, incidents: list[Incident]) -> None:
        if not self.incidents:
            self._in_checkpoint, self._deadline = False, time.monotonic() + LONGEST_WAIT
        self.incidents += incidents

    def checkpoint_began(self) -> None:
        self._in_checkpoint = True

    def checkpoint_ended(self) -> None:
        """Whether or not it was stored: a full disk must not stop alerts."""
        if self._in_checkpoint:
            self._deadline = 0.0

    def take(self) -> list[Incident]:
        incidents, self.incidents = self.incidents, []
        return incidents
