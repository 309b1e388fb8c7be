"""The units of durations and sizes, and how a quantity is written in them."""

import re

SECONDS = {
    "ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "secs": 1.0,
    "seconds": 1.0, "m": 60.0, "min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0,
    "d": 86_400.0, "days": 86_400.0,
}  # fmt: skip
_BYTES = {"b": 1.0, "bytes": 1.0, "k": 1e3, "g": 1e9} | {
    prefix + suffix: float(base**power)
    for power, prefix in enumerate("kmgtp", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024))
}
# What one of each unit is in seconds or bytes. A percentage keeps its number.
UNITS = SECONDS | _BYTES | {"%": 1.0}
# The one unit whose case matters: "5M" is five million, and "5m" five minutes.
MEGA = 1e6
_LAST_UNIT = re.compile(r"\d( ?)([^\d\s.]+)$")


def like(number: float, spelling: str) -> str:
    """Write seconds or bytes in the unit that `spelling` has.

    >>> like(0.25, "12ms"), like(3 * 2**20, "1.5 MiB"), like(95, "1m30s")
    ('250ms', '3 MiB', '95s')
    """
    suffix, one = unit_of(spelling)
    size = number / one
    return f"{size:{'.0f' if 1e3 <= abs(size) < 1e15 else '.4g'}}{suffix}"


def unit_of(spelling: str) -> tuple[str, float]:
    """How a quantity's unit is written, and the seconds or bytes in one."""
    found = _LAST_UNIT.search(spelling.strip()[-16:])
    space, unit = found.groups() if found and found[2].lower() in UNITS else ("", "")
    return space + unit, MEGA if unit == "M" else UNITS.get(unit.lower(), 1.0)


def is_duration(unit: str) -> bool:
    return unit != "M" and unit.lower() in SECONDS
