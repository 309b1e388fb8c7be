"""One stream from bytes to alerts: standard input, a list of files or a Kafka partition."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct

from streamod import facts, threads
from streamod.engine import Engine, EngineState
from streamod.outcome import Health, Incident, KeyFacts, Outcome
from streamod.parsing.reader import Parsed, Reader
from streamod.series import originals
from streamod.settings import Settings

# A record that may still get a traceback waits this long on a quiet input.
HOLD_SECONDS = 0.3
# It waits this long if more is sure to come, as from a writer that flushes in blocks.
_UNFINISHED_SECONDS = 5.0
_PIECE = 2**20


class PipelineState(Struct):
    """All that decides later output."""

    reader: Reader
    engine: EngineState


class Pipeline:
    """Does no I/O and reads no clock. Each method returns what its input settled."""

    def __init__(
        self,
        settings: Settings,
        state: PipelineState | None = None,
        partition: tuple[str, int] | None = None,
        streams: int = 1,
        *,
        explains: bool = False,
    ) -> None:
        self.settings = settings
        self.state = state or PipelineState(Reader(), EngineState())
        self._folded: Counter[str] = Counter()
        # By key, packed.
        self.labels: dict[str, bytes] = {}
        self.engine = Engine(
            settings, self.state.engine, partition, streams=streams, explains=explains
        )

    def retune(self, settings: Settings) -> None:
        """Go on under settings that differ only in those that leave what was learnt valid."""
        self.settings = settings
        self.engine.retune(settings)

    def feed(self, data: bytes) -> Outcome:
        """Take the next bytes of the input, cut anywhere."""
        return self.feed_parsed(self.state.reader.feed(data, self.settings))

    def feed_much(self, data: bytes) -> Iterator[Outcome]:
        """As `feed`, in pieces. Another core reads each while the one before is judged.

        The state is whole only once all have been taken.
        """
        pieces = (self._read(data[at : at + _PIECE]) for at in range(0, len(data), _PIECE))
        return map(self.feed_parsed, threads.ahead(pieces) if len(data) > _PIECE else pieces)

    def feed_messages(
        self, values: Sequence[bytes], keys: Sequence[bytes | None], offsets: Sequence[int]
    ) -> Outcome:
        """Take whole messages. With `--key @key`, their keys are the records' keys."""
        return self.feed_parsed(
            self.state.reader.feed_messages(values, keys, offsets, self.settings)
        )

    def close_line(self) -> Outcome:
        """A file that may grow has ended for now. Judge its last line if that is complete."""
        return self.feed_parsed(self.state.reader.close_line(self.settings))

    def end_input(self) -> Outcome:
        """One file has ended. The next may have another format, and its lines count from 1."""
        return self.feed_parsed(self.state.reader.end_input(self.settings))

    def idle(self, seconds: float) -> Outcome:
        """Tell a live stream how long it has had no input by the wall clock."""
        if seconds < (_UNFINISHED_SECONDS if self.state.reader.mid_record else HOLD_SECONDS):
            return Outcome()
        outcome = self.feed_parsed(self.state.reader.flush(self.settings))
        self.engine.idle(seconds, outcome)
        return outcome

    def finish(self, resumable: bool = False) -> Outcome:
        """Send what waits for more input. Open incidents stay open."""
        return self.engine.finish(resumable)

    def firing(self) -> list[Incident]:
        """The open incidents that are not muted, as they were sent."""
        return self.engine.firing()

    def about(self, key: str | None) -> KeyFacts | None:
        """None for a key that this stream does not hold."""
        return facts.about(self.engine, key)

    def health(self) -> Health:
        health = facts.health(self.engine)
        health.folded = dict(self._folded + Counter(health.folded))
        return health

    def feed_parsed(self, parsed: Parsed) -> Outcome:
        outcome = self.engine.judge(parsed.batches)
        self._folded.update(parsed.folded)
        originals.remember(self.labels, parsed.labels, self.engine.model.keys)
        outcome.rejections, outcome.values = parsed.rejections, parsed.values
        outcome.notes[:0] = parsed.notes
        return outcome

    def _read(self, data: bytes) -> Parsed:
        """With the first batch's columns made. There is seldom a second."""
        parsed = self.state.reader.feed(data, self.settings)
        parsed.batches = chain(list(islice(parsed.batches, 1)), parsed.batches)
        return parsed
