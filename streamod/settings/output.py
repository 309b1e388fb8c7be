"""Settings for what is written to stdout and stderr."""

from dataclasses import dataclass
from typing import Literal

from streamod.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class Output:
    emit: Literal["incidents", "outliers", "scores", "windows"] = setting(
        "incidents", "What is written to stdout."
    )
