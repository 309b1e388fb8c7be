"""Settings for what is written to stdout and stderr."""

from dataclasses import dataclass
from typing import Literal

from streamod.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class Output:
    emit: Literal["incidents", "outliers", "scores", "windows"] = setting(
        "incidents", "What is written to stdout."
    )
    log_format: Literal["text", "json"] = setting(
        "text", "How streamod's own messages are written to stderr."
    )
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", "The least severe message that is written to stderr."
    )
