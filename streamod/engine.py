"""Records in, scores and incidents out: reads fields, runs the model, and groups what it finds."""

import copy
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from streamod.alerting import silence
from streamod.alerting.explanation import Explainer, Recent, recent_lines, safe_key
from streamod.alerting.grouping import Grouper
from streamod.alerting.incidents import Open
from streamod.arrays import Floats, Texts
from streamod.detectors.numbers import FEWEST_JUDGED
from streamod.detectors.presence import Presence
from streamod.errors import StreamodError
from streamod.model import Model
from streamod.outcome import Effort, Incident, Judged, Outcome, Reason
from streamod.parsing.records import Records, join_records, whole
from streamod.series import memory
from streamod.series.keys import keys_of
from streamod.series.rows import Rows
from streamod.series.schema import NO_NUMBERS, Schema
from streamod.settings import Settings
from streamod.storage.pools import Pools

# A stream's first records are held until there are this many, to show how to read its fields.
OPENING = 64
# A batch is judged in parts of at most this many values.
_MOST_CELLS = 2**19
# Crowded tables of templates and categories are thinned at every multiple of this many records.
THINNING = 8192


class EngineState(Struct):
    # The number of the last record judged.
    seq: int = 0
    # Until it has begun, records are held.
    begun: bool = False
    opening: list[Records] = []
    schema: Schema = field(default_factory=Schema)
    pools: Pools = field(default_factory=Pools)
    # The bytes by which the model may grow before memory is next checked.
    unchecked: int = 0
    # The scores of the last records, if they have not been given out yet.
    scores: Floats = field(default_factory=lambda: np.empty(0))
    recent: Recent = []
    incidents: list[Open] = []
    pauses: silence.Pauses = field(default_factory=silence.Pauses)
    silence: Incident | None = None


class Engine:
    def __init__(
        self,
        settings: Settings,
        state: EngineState,
        partition: tuple[str, int] | None = None,
        *,
        streams: int = 1,
        explains: bool = False,
        keeps_rows: bool = False,
    ) -> None:
        """It is one of so many `streams` that share `--memory`.

        If it `explains`, outcomes list every outlier, as under `--emit outliers`. With `keeps_rows`
        they hold the rows that were judged, which only a drawing needs.
        """
        self.state, self.partition, self.effort, self.evictions = state, partition, Effort(), 0
        # The file that the records come from.
        self.file: str | None = None
        self._streams, self.explains, self._keeps_rows = streams, explains, keeps_rows
        self._opening_files = set[str | None]()
        self.retune(settings)

    def retune(self, settings: Settings) -> None:
        self.settings, self.model = settings, Model(settings, self.state.pools, self.effort)
        self._grouper = Grouper(self.state.incidents, settings)
        self._budget = memory.budget(settings.memory, self._streams)

    def judge(self, batches: Iterable[Records]) -> Outcome:
        state = self.state
        outcome, scores = Outcome(first_seq=state.seq + 1 - len(state.scores)), [state.scores]
        for records in filter(len, batches):
            outcome.records += len(records)
            if state.silence:
                outcome.incidents.append(silence.ended(state.silence, state.seq + 1))
                state.silence = None
            lacking = 0 if state.begun else OPENING - sum(map(len, state.opening))
            if lacking:
                self._opening_files.add(self.file)
            if len(records) < lacking:
                state.opening.append(join_records([records]))
                continue
            if lacking:
                scores += self._begin([*state.opening, records[:lacking]], outcome)
            scores += self._route(records[lacking:] if lacking else records, self.file, outcome)
        if outcome.records:
            state.pauses.arrived()
        outcome.scores, state.scores = np.concatenate(scores), np.empty(0)
        return outcome

    def finish(self, resumable: bool = False) -> Outcome:
        """At the end of input: judge the first records, unless a later run will go on."""
        outcome, count = self.judge([]), sum(map(len, self.state.opening))
        if count and resumable:
            outcome.notes.append(f"{count} records are kept to be judged once there are {OPENING}")
        elif count:
            outcome.scores = np.concatenate(self._begin(self.state.opening, outcome))
            if count < FEWEST_JUDGED:
                outcome.scores[outcome.scores <= 1] = np.nan
                outcome.notes.append(
                    f"{count} records could not be judged: that takes at least {FEWEST_JUDGED}"
                )
        self._grouper.flush(outcome)
        return outcome

    def idle(self, seconds: float, outcome: Outcome) -> None:
        """A live input has had no records for so long, by the wall clock."""
        state, presence = self.state, self.model.detector(Presence)
        self._grouper.flush(outcome)
        state.pauses.current = seconds
        if presence and not state.silence and not self.settings.mutes("field", "input"):
            stamp = self.model.clocks.stamp
            steady = state.pauses.limit() if np.isnan(stamp) else presence.silence_limit()
            state.silence = silence.silence(seconds, steady, state.seq, stamp, self.partition)
            outcome.incidents += filter(None, [state.silence])

    def forget_fields(self, names: set[str]) -> None:
        """They are read anew from their next values."""
        self.state.schema.forget(names)
        self.model.release(self.model.labels.retire(names))

    def begin_again(self, outcome: Outcome) -> None:
        """Close the open incidents and forget all that was learnt."""
        state = self.state
        self._grouper.close(state.seq, outcome)
        state.begun, state.schema, state.pools, state.recent = False, Schema(), Pools(), []
        self.retune(self.settings)

    def firing(self) -> list[Incident]:
        return [*self._grouper.firing(), *filter(None, [self.state.silence])]

    def peek(self, record: Records) -> tuple[float, list[Reason]]:
        """What one record would get if it came next. Nothing is learnt."""
        state, model = self.state, self.model
        if not state.begun:
            return 0.0, []
        known = record.columns.keys() <= state.schema.kinds.keys()
        schema = copy.copy(state.schema) if known else copy.deepcopy(state.schema)
        rows = schema.arrange(record, slice(None), state.seq + 1, self.settings, [])
        with state.pools.undoing():
            batch, out = model.prepare(rows, keys_of(record, self.settings), schema)
            model.judge(batch, out)
            if (score := float(out.scores()[0])) <= 1:
                return score, []
            explainer = Explainer(model.scope, batch, out, [], None, {})
            return score, explainer.outlier(explainer.own_findings()).reasons

    def _begin(self, batches: list[Records], outcome: Outcome) -> list[Floats]:
        records, schema = whole(batches), Schema()
        outcome.notes += schema.begin(records, OPENING, self.settings)
        if self.settings.method != "auto" and not schema.number_names:
            raise StreamodError(NO_NUMBERS.format(", ".join(schema.kinds)))
        self.state.schema, self.state.opening = schema, []
        rows = schema.arrange(
            records, slice(None), self.state.seq + 1, self.settings, outcome.notes
        )
        file = self.file if self._opening_files == {self.file} else None
        return [self._judge(rows, keys_of(records, self.settings), file, outcome)]

    def _route(self, records: Records, file: str | None, outcome: Outcome) -> list[Floats]:
        """Judge the records in parts, with a stop wherever room is to be made."""
        state, schema, keys = self.state, self.state.schema, keys_of(records, self.settings)
        start, scores, growth = 0, [], np.r_[0, memory.most_growth(records, keys)]
        while start < len(records):
            count = min(
                _MOST_CELLS // (len(records.columns) + len(schema.kinds) + 1) + 1,
                schema.until_retiring(records, state.seq),
                THINNING - state.seq % THINNING,
                int(growth[start + 1 : -1].searchsorted(growth[start] + state.unchecked)) + 1,
            )
            part = slice(start, start := start + count)
            rows = schema.arrange(records, part, state.seq + 1, self.settings, outcome.notes)
            scores.append(self._judge(rows, None if keys is None else keys[part], file, outcome))
            state.unchecked -= int(growth[start] - growth[part.start])
            self._make_room()
        return scores

    def _judge(self, rows: Rows, keys: Texts | None, file: str | None, outcome: Outcome) -> Floats:
        state, model, settings = self.state, self.model, self.settings
        batch, out = model.prepare(rows, keys, state.schema, opening=not state.begun)
        if self._keeps_rows:
            numbers = batch.numbers._replace(bands=np.full((*rows.numbers.shape, 2), np.nan))
            batch = batch._replace(numbers=numbers)
            tables = numbers.values, numbers.counting, numbers.bands
            outcome.judged.append(Judged(rows, keys, list(batch.names), *tables))
        model.judge(batch, out)
        state.seq, state.begun = state.seq + len(rows), True
        quoted = model.quotes.recall(rows, out, file)
        if out.filled[0] or state.incidents:
            place = self.partition or file
            explainer = Explainer(model.scope, batch, out, state.recent, place, quoted)
            self._grouper.advance(explainer, outcome, self.explains or settings.emit == "outliers")
        state.recent = recent_lines(model.scope, batch, state.recent, len(rows))
        outcome.notes += batch.notes
        for rescoring in sorted(batch.rescorings, key=lambda one: one.seq):
            rescoring.key = safe_key(rescoring.key, settings)
            outcome.rescorings.append(rescoring)
        return out.scores()

    def _make_room(self) -> None:
        state, model = self.state, self.model
        if gone := state.schema.retire(state.seq):
            model.release(model.labels.retire(gone))
        if state.seq % THINNING == 0:
            model.release(model.labels.thin())
        if state.unchecked <= 0 or state.seq % THINNING == 0:
            held = model.keys, model.labels, model.clocks.of_keys
            dropped, state.unchecked = memory.check(*held, state.seq, self._budget)
            self.evictions += dropped
