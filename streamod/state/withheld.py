"""Incidents that the daemon has found and not sent, which are saved with the pipeline's state."""

from msgspec import Struct

from streamod.outcome import Incident


class HistoryState(Struct):
    """What Prometheus' history has shown so far."""

    records: int = 0
    opened: int = 0
    # Incidents that were closed without a recovery.
    persisting: list[Incident] = []
    # If history is being read again: the incidents that were firing before, and the fields.
    firing_before: list[Incident] = []
    fields_before: list[str] = []


class Withheld(Struct):
    # These are to be sent as soon as they are saved.
    outbox: list[Incident] = []
    # Set until history has been read to its end.
    history: HistoryState | None = None
