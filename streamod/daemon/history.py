"""Learning from Prometheus' history, which pages only for what is still going on at its end."""

from collections.abc import Iterator
from datetime import datetime
from typing import get_args

from msgspec import structs

from streamod.alerting.silence import is_past_gap
from streamod.outcome import Aspect, Incident, Outcome, Reason
from streamod.pipeline import Pipeline
from streamod.series.clock import DAY
from streamod.settings.prometheus import Prometheus
from streamod.state.position import Position, digest_of
from streamod.state.withheld import HistoryState
from streamod.words import counted

# A change that was at its worst longer ago than this is the new normal, and no fault.
_RECENT_SECONDS = 2 * DAY


def needs_history(saved: Position, settings: Prometheus) -> bool:
    """Is history to be read from its start?

    The queries share their records, and a key's clock cannot go back. So one query that is new
    gets its history only if all are learnt again.
    """
    changed = saved.queries != digest_of(settings.query)
    return saved.time is None or (changed and settings.query_history > 0)


class History:
    def __init__(self, pipeline: Pipeline, state: HistoryState | None = None) -> None:
        """Without `state` it takes over from a pipeline that was following the present, if any."""
        self._pipeline = pipeline
        self.state = state or HistoryState(
            firing_before=self._open(), fields_before=list(pipeline.state.engine.schema.kinds)
        )

    def restart(self) -> None:
        """Forget all that was learnt. To the sinks, open incidents stay open."""
        self._pipeline.engine.begin_again(Outcome())
        self.state.records, self.state.opened, self.state.persisting = 0, 0, []

    def withhold(self, outcome: Outcome) -> Outcome:
        """The outcome without what it says of the past."""
        self.state.records += outcome.records
        self.state.opened += sum(one.status == "firing" for one in outcome.incidents)
        self.state.persisting += [one for one in outcome.incidents if one.outcome == "persisting"]
        return Outcome(records=outcome.records, values=outcome.values, notes=outcome.notes)

    def end(self, present: float) -> Outcome:
        """The open incidents, and those that were taken as normal while the fault went on."""
        state, seq = self.state, self._pipeline.state.engine.seq
        unmatched = self._reuse_ids()
        news = [
            structs.replace(one, status="resolved", seq=seq, outcome="persisting")
            for one in unmatched
        ]
        news += [one for one in self._open() if one not in state.firing_before]
        recent = [
            one
            for one in state.persisting
            if _is_recent(one, present) and one.reasons[0].field not in state.fields_before
        ]
        lasting = list(_still_going_on(recent, self._pipeline))
        for one in lasting:
            news += [structs.replace(one, status="firing", outcome=None), one]
        note = (
            f"learnt from {counted(state.records, 'record')} of history, which had "
            f"{counted(state.opened, 'incident')}; "
            f"{len(self._open()) + len(lasting):,} still going on"
        )
        return Outcome(incidents=news, notes=[note] if state.records else [])

    def _open(self) -> list[Incident]:
        return [one for one in self._pipeline.firing() if not is_past_gap(one)]

    def _reuse_ids(self) -> list[Incident]:
        """A fault that has paged must not page again. Returns those that were not found again."""
        unmatched = list(self.state.firing_before)
        for found in self._pipeline.state.engine.incidents:
            if found.muted or not found.opening:
                continue
            subjects, keys = {member.subject for member in found.members}, set(found.opening.keys)
            for sent in unmatched:
                if sent.reasons[0].field in subjects and keys.intersection(sent.keys):
                    found.id, found.fault, found.opening = sent.id, sent.fault, sent
                    unmatched.remove(sent)
                    break
        return unmatched


def _still_going_on(incidents: list[Incident], pipeline: Pipeline) -> Iterator[Incident]:
    # Each series' first band. A later incident may be only the way back to it.
    normal: dict[tuple[str | None, str], Reason] = {}
    for incident in incidents:
        # A reason's band is that of one key, so it cannot show that several have recovered.
        known = None if incident.key_count > 1 else pipeline.about(incident.key)
        latest = {one.field: one.value for one in known.series} if known else {}
        reasons = [one for one in incident.reasons if one.kind in get_args(Aspect)]
        firsts = [normal.setdefault((incident.key, one.field), one) for one in reasons]
        if not all(_is_within(latest.get(one.field), one) for one in firsts):
            yield incident


def _is_within(value: float | None, reason: Reason) -> bool:
    match value, reason.lower, reason.upper:
        case float(number), float(lower), float(upper):
            return lower <= number <= upper
    return False


def _is_recent(incident: Incident, present: float) -> bool:
    worst = datetime.fromisoformat(incident.time).timestamp() if incident.time else present
    return present - worst <= _RECENT_SECONDS
