"""Durations and sizes that are written with a unit."""

import re

_SECONDS = {
    "ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0,
    "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86_400.0,
}  # fmt: skip
_BYTES = {"B": 1.0, "bytes": 1.0} | {
    spelling: float(base**power)
    for power, prefix in enumerate("KMGTP", 1)
    for base, spellings in (
        (1000, (f"{prefix}B", f"{prefix.lower()}B", f"{prefix.lower()}b")),
        (1024, (f"{prefix}iB", f"{prefix}i")),
    )
    for spelling in spellings
}
# What one of each unit is in seconds or bytes. A percentage keeps its number.
UNITS = _SECONDS | _BYTES | {"%": 1.0}

_LAST_UNIT = re.compile(r"\d( ?)([^\d\s.]+)\s*$")


def like(number: float, spelling: str) -> str:
    """Write seconds or bytes in the unit that `spelling` has.

    >>> like(0.25, "12ms"), like(3 * 2**20, "1.5 MiB"), like(95, "1m30s")
    ('250ms', '3 MiB', '95s')
    """
    found = _LAST_UNIT.search(spelling)
    space, unit = found.groups() if found and found[2] in UNITS else ("", "")
    size = number / UNITS.get(unit, 1.0)
    return f"{size:{'.0f' if 1e4 <= abs(size) < 1e15 else '.4g'}}{space}{unit}"
