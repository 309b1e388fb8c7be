"""The sink that writes results to standard output."""

import math
import time
from typing import TYPE_CHECKING

from streamod.outcome import Outcome
from streamod_adapters.stdio.json_lines import JsonLines
from streamod_adapters.stdio.stream import OutputClosed, Stream, stderr

if TYPE_CHECKING:
    from streamod_adapters.stdio.readable import Readable

# Intake pauses while this many bytes wait. A terminal is slow, and Ctrl-C waits for it.
PIPE_BACKLOG = 4 << 20
TERMINAL_BACKLOG = 64 << 10
# Ctrl-C ends the reader too. In this time our own signal arrives, and the stop is a clean one.
ABANDONED_SECONDS = 0.5


def form_for(stream: Stream) -> "JsonLines | Readable":
    if not stream.terminal:
        return JsonLines()
    from streamod_adapters.stdio.readable import Readable

    return Readable(stream.descriptor)


class StdoutSink:
    def __init__(self, emit: str, stream: Stream) -> None:
        self._emit = emit
        self._stream = stream
        self._form = form_for(stream)
        self._abandoned_at = math.inf

    def send(self, outcome: Outcome) -> None:
        if lines := self._lines(outcome):
            if self._stream.pipe:
                # The next program, such as jq, may print this to our terminal.
                stderr().hide_footer(2.0)
            self._stream.write(lines)

    def full(self) -> bool:
        self._stream.check()
        if self._stream.abandoned:
            # Better to end now than at the first alert, which may be days away.
            self._abandoned_at = min(self._abandoned_at, time.monotonic())
            if time.monotonic() - self._abandoned_at > ABANDONED_SECONDS:
                raise OutputClosed
            return True
        return self._stream.pending > (TERMINAL_BACKLOG if self._stream.terminal else PIPE_BACKLOG)

    def confirm(self, timeout: float) -> bool:
        written = self._stream.wait(timeout)
        self._stream.check()
        return written

    def close(self) -> None:
        """The stream belongs to the process."""

    def _lines(self, outcome: Outcome) -> bytes:
        match self._emit:
            case "incidents":
                return self._form.incidents(outcome.incidents)
            case "outliers":
                return self._form.outliers(outcome.outliers)
            case "windows":
                return self._form.windows(outcome.rescorings)
        seqs = range(outcome.first_seq, outcome.first_seq + len(outcome.scores))
        return self._form.scores(seqs, outcome.scores)
