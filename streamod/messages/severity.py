"""How bad a field's value sounds."""

import re
from functools import lru_cache

BENIGN, WARNING, ERROR, FATAL = 1.0, 1.4, 1.9, 2.4
_LEVEL_FIELD = re.compile(r"(.*[._]|log)?(level(_?name)?|lvl|severity(_?text)?|priority)", re.I)
_LEVELS = {
    name: weight
    for weight, names in {
        # The numbers are syslog's, then those of pino and bunyan.
        WARNING: "w wrn warn warning 4 40",
        ERROR: "e err error severe failure 3 50",
        FATAL: "f ftl fatal crit critical alert emerg emergency panic 0 1 2 60",
    }.items()
    for name in names.split()
}


@lru_cache(1024)
def is_level(name: str) -> bool:
    return bool(_LEVEL_FIELD.fullmatch(name))


def can_be_severe(name: str) -> bool:
    return is_level(name) or name == "exception" or name.lower().endswith(("status", "code"))


def severity(name: str, value: str) -> float:
    """What a field's value says of its record: a level, a server's error or an exception."""
    if is_level(name):
        return _LEVELS.get(value.lower(), BENIGN)
    failed = len(value) == 3 and value[0] == "5" and can_be_severe(name)
    return ERROR if failed or name == "exception" else BENIGN
