"""Streaming outlier detection for logs and metrics.

`Detector` follows a stream batch by batch, and `score_window` scores one array against itself.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamod.api import Detections, Detector
    from streamod.errors import StreamodError, UsageError
    from streamod.outcome import Incident, Reason
    from streamod.score import WindowScores, score_window

__all__ = [
    "Detections",
    "Detector",
    "Incident",
    "Reason",
    "StreamodError",
    "UsageError",
    "WindowScores",
    "score_window",
]

# Loaded on first use, so that `streamod --help` does not wait for NumPy.
_HOMES = {
    "Detections": "api",
    "Detector": "api",
    "Incident": "outcome",
    "Reason": "outcome",
    "StreamodError": "errors",
    "UsageError": "errors",
    "WindowScores": "score",
    "score_window": "score",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamod' has no attribute {name!r}")
        return getattr(import_module(f"streamod.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
