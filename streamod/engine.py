"""Records in, scores and incidents out: reads fields, routes by key, judges and groups."""

import copy
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field, structs

from streamod.arrays import Texts, widened
from streamod.detection.verdicts import EFFORT, Ranking
from streamod.detection.window import FEWEST_JUDGED, WARM_UP
from streamod.errors import StreamodError
from streamod.features.clock import Clock
from streamod.features.rows import Rows, join_rows
from streamod.features.schema import NO_NUMBERS, Schema, as_texts
from streamod.incidents.grouping import Incidents, Sighting
from streamod.incidents.quoting import quote
from streamod.incidents.silence import SHORTEST_SILENCE, Pauses, silence
from streamod.keys.ordering import ScoreQueue
from streamod.keys.series import Judges, Series
from streamod.keys.split import EPOCH, evict, split_by_key
from streamod.outcome import Health, Incident, Outcome, Ranked, Reason, Rescoring
from streamod.parsing.records import Records, join_records, whole
from streamod.settings import Settings

_DEFAULT_TOP = 10
# A batch is judged in parts of at most this many values.
_MOST_CELLS = 2**22


class EngineState(Struct):
    # The number of the last record routed.
    seq: int = 0
    # The stream's first records, held until they show how to read its fields.
    opening: list[Records] = []
    schema: Schema = field(default_factory=Schema)
    clock: Clock = field(default_factory=Clock)
    series: dict[str | None, Series] = {}
    queue: ScoreQueue = field(default_factory=ScoreQueue)
    incidents: Incidents = field(default_factory=Incidents)
    silence: Incident | None = None


class Engine:
    def __init__(
        self, settings: Settings, state: EngineState, partition: tuple[str, int] | None = None
    ) -> None:
        self.settings, self.state, self.partition = settings, state, partition
        # Whether outcomes hold the rows that were judged, which only a drawing needs.
        self.keeps_rows = True
        self._evictions = 0
        # Values that a limit left out, here or in reading.
        self.folded: Counter[str] = Counter()
        self._pauses = Pauses()
        self._busiest: Series | None = max(
            state.series.values(), key=lambda series: series.count, default=None
        )

    def judge(self, records: Records) -> Outcome:
        return self.judge_batches([records])

    def judge_batches(self, batches: Iterable[Records]) -> Outcome:
        state, outcome = self.state, Outcome()
        for records in filter(len, batches):
            outcome.records += len(records)
            self._pauses.arrived()
            if state.silence:
                ended = structs.replace(state.silence, status="resolved", seq=state.seq + 1)
                outcome.incidents.append(ended)
                state.silence = None
            if state.seq:
                self._route(records, outcome)
            elif len(records) >= (lacking := WARM_UP - sum(map(len, state.opening))):
                self._begin([*state.opening, records[:lacking]], outcome)
                self._route(records[lacking:], outcome)
            else:
                state.opening.append(join_records([records]))
        outcome.first_seq, outcome.scores = state.queue.release(self.settings.emit != "scores")
        return outcome

    def peek(self, record: Records) -> tuple[float, list[Reason]]:
        """What one record would get if it came next. Nothing is learnt."""
        state = self.state
        keys = self._keys(record)
        key = None if keys is None else keys[0]
        series = state.series.get(key)
        if not series or not series.judges:
            return 0.0, []
        known = record.columns.keys() <= state.schema.kinds.keys()
        schema = copy.copy(state.schema) if known else copy.deepcopy(state.schema)
        rows = schema.arrange(record, slice(None), state.seq + 1, self.settings, [])
        judgement = series.judges.judge(rows, schema, self.settings, learn=False)[0]
        score, finding = float(judgement.scores[0]), judgement.findings.get(0)
        if finding is None:
            return score, []
        return score, quote(rows, 0, key, score, finding, schema.spellings, None).reasons

    def finish(self) -> Outcome:
        state, outcome = self.state, Outcome()
        if state.opening:
            self._begin(state.opening, outcome)
        sightings, unjudged = [], 0
        for key, series in state.series.items():
            if series.waiting and series.count >= FEWEST_JUDGED:
                sightings += self._judge(key, series, self._wake(series), state.seq, outcome)
            elif series.waiting:
                unjudged += series.count
        if unjudged:
            outcome.notes.append(
                f"{unjudged:,} of the records could not be judged: "
                f"that takes at least {FEWEST_JUDGED}{' of a key' * bool(self.settings.key)}"
            )
        self._group(sightings, state.seq, np.array([state.clock.now]), outcome)
        outcome.first_seq, outcome.scores = state.queue.release(everything=True)
        return outcome

    def notice_silence(self, seconds: float, outcome: Outcome) -> None:
        self._pauses.current = seconds
        judges = self._busiest and self._busiest.judges
        if seconds < SHORTEST_SILENCE or self.state.silence or not judges:
            return
        if ("field", "input") in self.settings.mute_rules or self.settings.method != "auto":
            return
        timed = not np.isnan(judges.clock.now)
        steady = judges.events.silence_limit(self.settings) if timed else self._pauses.limit()
        if steady and seconds >= (limit := max(steady[0], SHORTEST_SILENCE)):
            self.state.silence = silence(seconds, limit, steady[1], self.state.seq, self.partition)
            outcome.incidents.append(self.state.silence)

    def firing(self) -> list[Incident]:
        incidents = [one.opening for one in self.state.incidents.open if not one.muted]
        return [*incidents, self.state.silence] if self.state.silence else incidents

    def health(self) -> Health:
        state, busiest = self.state, self._busiest
        seen = busiest.count if busiest else sum(map(len, state.opening))
        judges = busiest and busiest.judges
        return Health(
            keys=len(state.series),
            keys_warming=sum(series.judges is None for series in state.series.values()),
            evictions=self._evictions,
            window_fill=judges.numbers.fill() if judges else 0.0,
            warm_up=1.0 if judges else min(seen / WARM_UP, 1.0),
            incidents_firing=len(self.firing()),
            folded=dict(self.folded + Counter(fields=state.schema.folded)),
            **structs.asdict(EFFORT),
        )

    def _begin(self, batches: list[Records], outcome: Outcome) -> None:
        records, schema = whole(batches), Schema()
        outcome.notes += schema.begin(records, WARM_UP, self.settings)
        if self.settings.method != "auto" and not schema.number_names:
            raise StreamodError(NO_NUMBERS.format(", ".join(schema.kinds)))
        self.state.schema, self.state.opening = schema, []
        self._route(records, outcome)

    def _route(self, records: Records, outcome: Outcome) -> None:
        state, settings, keys = self.state, self.settings, self._keys(records)
        state.queue.extend(len(records))
        start, most = 0, _MOST_CELLS // (len(records.columns) + len(state.schema.kinds) + 1)
        while start < len(records):
            part = slice(start, start + min(EPOCH - state.seq % EPOCH, most))
            rows = state.schema.arrange(records, part, state.seq + 1, settings, outcome.notes)
            own_keys = None if keys is None else keys[part]
            if self.keeps_rows:
                outcome.rows.append(rows)
                outcome.keys.append(own_keys)
            self._route_part(rows, own_keys, outcome)
            if state.seq % EPOCH == 0:
                self._tidy()
            start = part.stop

    def _tidy(self) -> None:
        """Let go of fields and keys that have fallen out of use."""
        state = self.state
        if retired := state.schema.retire():
            for series in state.series.values():
                series.forget(*retired)
        width = len(state.schema.number_names)
        self._evictions += evict(state.series, state.seq, width, self.settings.memory)

    def _keys(self, records: Records) -> Texts | None:
        column = records.columns.get(self.settings.key) if self.settings.key else None
        return None if column is None else as_texts(column)

    def _route_part(self, rows: Rows, keys: Texts | None, outcome: Outcome) -> None:
        state, sightings = self.state, []
        first_seq, state.seq = state.seq + 1, state.seq + len(rows)
        for key, own in split_by_key(rows, keys):
            series = state.series.get(key)
            if series is None:
                series = state.series[key] = Series(int(own.seqs[0]))
            if series.judges is None:
                held, own = own[: WARM_UP - series.count], own[WARM_UP - series.count :]
                series.hold(held)
                self._count(series, held)
                if series.count == WARM_UP:
                    woken = self._wake(series)
                    sightings += self._judge(key, series, woken, series.last_seq, outcome)
            if len(own):
                self._count(series, own)
                sightings += self._judge(key, series, own, 0, outcome)
        self._group(sightings, first_seq, state.clock.advance(rows.times)[0], outcome)

    def _count(self, series: Series, rows: Rows) -> None:
        series.count += len(rows)
        series.last_seq = int(rows.seqs[-1])
        if self._busiest is None or series.count > self._busiest.count:
            self._busiest = series

    def _wake(self, series: Series) -> Rows:
        rows = join_rows(series.waiting, list(self.state.schema.kinds))
        rows.numbers = widened(rows.numbers, len(self.state.schema.number_names))
        series.waiting, series.judges = [], Judges()
        return rows

    def _judge(
        self, key: str | None, series: Series, rows: Rows, woken_at: int, outcome: Outcome
    ) -> list[Sighting]:
        """Judge one key's rows. `woken_at` is the record that they waited for, or 0."""
        assert series.judges
        schema = self.state.schema
        judgement, rankings, gaps = series.judges.judge(rows, schema, self.settings)
        self.state.queue.settle(rows.seqs, judgement.scores, woken_at)
        if judgement.folded:
            self.folded += judgement.folded
        outcome.rescorings += [self._rescoring(key, rows, ranking) for ranking in rankings]
        sightings = []
        for row, finding in judgement.findings.items():
            score = float(judgement.scores[row])
            outlier = quote(rows, row, key, score, finding, schema.spellings, self.partition)
            raised_at, latest = (woken_at, len(rows) - 1) if woken_at else (outlier.seq, row)
            count = series.count - len(rows) + latest + 1
            stride = (raised_at - series.first_seq + 1) / count
            fields = [one.field for one in finding.reasons if one.field in schema.number_names]
            subjects = [finding.subject, *fields]
            sightings.append(
                Sighting(raised_at, outlier, subjects, float(gaps[latest]), stride, finding.period)
            )
        return sightings

    def _rescoring(self, key: str | None, rows: Rows, ranking: Ranking) -> Rescoring:
        scored = np.flatnonzero(~np.isnan(ranking.factors))
        order = scored[np.argsort(-ranking.scores[scored], kind="stable")]
        top = [
            Ranked(
                int(ranking.labels[row]), float(ranking.factors[row]), float(ranking.scores[row])
            )
            for row in order[: self.settings.top or _DEFAULT_TOP]
        ]
        return Rescoring(int(rows.seqs[ranking.row]), key, top)

    def _group(
        self, sightings: list[Sighting], first_seq: int, clock: np.ndarray, outcome: Outcome
    ) -> None:
        sightings.sort(key=lambda sighting: (sighting.raised_at, sighting.outlier.seq))
        outcome.outliers += [sighting.outlier for sighting in sightings]
        outcome.rescorings.sort(key=lambda rescoring: rescoring.seq)
        self.state.incidents.advance(sightings, first_seq, clock, self.settings, outcome)
