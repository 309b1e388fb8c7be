"""The one live line at the foot of a terminal."""

import math
import os
import time
from collections import deque

from rich.text import Text

from streamod.cli.tally import Tally
from streamod.daemon.ports import Status
from streamod.words import counted
from streamod_adapters.stdio.painter import Painter
from streamod_adapters.stdio.stream import stderr


class StatusLine:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._painter = Painter(stderr().descriptor)
        self._bars = "▁▂▃▄▅▆▇█" if "utf" in self._painter.encoding.lower() else "_.,-=+*#"
        # The highest score of each drawing that had new ones, and (time, records) of the last few.
        self._peaks: deque[float] = deque(maxlen=16)
        self._counts = deque([(time.monotonic(), 0)], maxlen=20)

    def draw(self, status: Status) -> None:
        tally, health = self._tally, status.health
        peak, tally.peak = tally.peak, None
        if peak is not None:
            self._peaks.append(peak)
        self._counts.append((time.monotonic(), tally.records))
        # The most needed come first, as a narrow terminal cuts the end off.
        parts = [self._progress(status), self._state(status)]
        if tally.records:
            parts += [
                Text(f"{counted(tally.records, 'record')}, {self._rate()}"),
                self._sparkline(),
            ]
        if rejected := sum(list(tally.rejected.values())):
            parts.append(Text(f"{rejected:,} rejected", "yellow"))
        if health.keys > 1:
            warming = f" ({health.keys_warming:,} warming up)" * bool(health.keys_warming)
            parts.append(Text(counted(health.keys, "key") + warming))
        if status.lag:
            parts.append(Text(f"lag {sum(status.lag.values()):,}"))
        line = Text("  ").join(part for part in parts if part)
        # A line that wrapped could not be erased.
        line.truncate(self._painter.width - 1)
        if _in_foreground():
            stderr().show_footer(self._painter.paint(line))

    def _state(self, status: Status) -> Text:
        health = status.health
        if health.incidents_firing:
            return Text(counted(health.incidents_firing, "open incident"), "bold red")
        if not self._tally.records or not health.warm_up:
            idle = "waiting for partitions" if self._tally.records else "starting"
            return Text("waiting for input" if status.ready else idle, "dim")
        if health.warm_up < 1:
            return Text(f"warming up {health.warm_up:.0%}", "yellow")
        return Text("no open incident", "green")

    def _progress(self, status: Status) -> Text:
        done, total = status.progress or (0, 0)
        return Text(f"{min(done / total, 1):4.0%}", "bold") if total else Text()

    def _rate(self) -> str:
        (start, before), (end, after) = self._counts[0], self._counts[-1]
        rate = (after - before) / (end - start)
        return f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.1f}/s"

    def _sparkline(self) -> Text:
        """The lower five bars span the normal scores. The upper three are outliers."""
        line = Text()
        for peak in self._peaks:
            height = 5 + math.log2(min(peak, 4)) if peak > 1 else min(peak * 5, 4)
            line.append(self._bars[int(height)], "red" if peak > 1 else "cyan")
        return line


def _in_foreground() -> bool:
    """A job in the background must not draw over the shell's prompt."""
    try:
        return os.tcgetpgrp(stderr().descriptor) == os.getpgrp()
    except OSError:  # it is not this process's controlling terminal
        return True
