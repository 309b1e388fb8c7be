"""Settings for turning bytes into records."""

from dataclasses import dataclass
from typing import Literal

from streamod.settings.declare import setting


@dataclass(frozen=True, kw_only=True)
class Reading:
    format: Literal["auto", "json", "csv"] = setting("auto", "The input's format.")
    time: str | None = setting(
        None, "The field that holds each record's time, or 'none'. Found if unset.", metavar="FIELD"
    )
