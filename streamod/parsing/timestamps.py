"""Timestamps."""

import math
from datetime import UTC, datetime


def seconds(text: str) -> float:
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()


def is_timestamp(text: str) -> bool:
    return "-" in text and not math.isnan(seconds(text))
