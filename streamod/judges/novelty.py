"""How surprising a new thing is, and how bad it sounds."""

import math
import re

from msgspec import Struct, field

# New things are counted over these many records: a burst, a phase, a window and the long run.
_MEMORIES = (16, 256, 4096, 65_536)
# Until this many records, a stream is still showing what it has.
_YOUTH = 500
# What the rarity of severe news counts for, beside that of all news.
_AMONG_SEVERE = 0.6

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


class Novelty(Struct):
    """How often a stream has lately shown something new."""

    counts: list[float] = field(default_factory=lambda: [0.0] * len(_MEMORIES))
    last: int = 0

    def surprise(self, seen: int, learn: bool) -> float:
        """Minus the logarithm of the chance that the record after `seen` others is new."""
        counts = [
            count * math.exp((self.last - seen) / memory)
            for count, memory in zip(self.counts, _MEMORIES, strict=True)
        ]
        if learn:
            self.counts, self.last = [count + 1 for count in counts], seen
        rates = [
            count / (memory * -math.expm1(-(seen + 1) / memory))
            for count, memory in zip(counts, _MEMORIES, strict=True)
        ]
        chance = max(sum(rates) / len(rates), 1 / (seen + 1))
        return max(-math.log(chance), 0.0) * min(seen / _YOUTH, 1.0)


class FieldNovelty(Struct):
    """A severe value may surprise even in a field that is seldom there, or full of chatter."""

    every: Novelty = field(default_factory=Novelty)
    severe: Novelty = field(default_factory=Novelty)

    def surprise(self, values: int, records: int, weight: float, learn: bool) -> float:
        """The surprise of a new value after so many values and records, by its severity."""
        surprise = self.every.surprise(values, learn)
        if weight > BENIGN:
            return max(surprise, _AMONG_SEVERE * self.severe.surprise(records, learn))
        return surprise


def severity(name: str, value: str | None) -> float:
    """What a field's value says of its record: a level, a server's error or an exception."""
    if value is None:
        return BENIGN
    if _LEVEL_FIELD.fullmatch(name):
        return _LEVELS.get(value.lower(), BENIGN)
    failed = name.lower().endswith(("status", "code")) and len(value) == 3 and value[0] == "5"
    return ERROR if failed or name == "exception" else BENIGN
