"""Findings that belong to one fault open one incident, which resolves when they stop."""

import math
from bisect import insort
from typing import Any, NamedTuple

import numpy as np

from streamod.alerting.explanation import Explainer
from streamod.alerting.groups import Groups
from streamod.alerting.incidents import CRITICAL_SCORE, Member, Open, fault_of, name_of
from streamod.alerting.muting import is_due_to, is_muted
from streamod.alerting.silence import with_own_reasons
from streamod.detectors import findings
from streamod.detectors.findings import CALM, CONTEXT, MEASURED, PERSISTING
from streamod.outcome import Incident, Outcome, Outlier
from streamod.secrets import HIDDEN
from streamod.settings import Settings

# Findings on a key this soon after an opening are the same fault: seconds, and usual gaps.
_MOMENT, _MOMENT_GAPS, _LONGEST_MOMENT = 30.0, 12, 900.0
# A finding that scores this many times its incident's worst is news in its own right.
_ESCALATION = 4.0
# An incident waits for the other keys' turn for at most so many seconds, or so many once a second
# key has joined.
_WAIT, _WAIT_WIDE = 5.0, 60.0
# Logs take no turns, so an error waits for the time alone. Other keys' errors join it meanwhile.
_NO_TURN = 2**62
# A key joins an incident on its subject within so many usual gaps of the last, or a calm.
_SPREAD_GAPS = 3
_MOST_OPEN_ON_A_KEY = 8
# These are faults of their own, whatever else is wrong in the same record.
_DISTINCT = (findings.ERROR, findings.NEW, findings.MATCH)


class _Found(NamedTuple):
    """A finding, with its place among the batch's."""

    at: int
    subject: str
    kind: int
    flags: int
    score: float
    calm: float


class Grouper:
    def __init__(self, incidents: list[Open], settings: Settings) -> None:
        self.open, self.settings = incidents, settings
        # By key, subject and whether it is muted: the member, and its incidents, latest last.
        self._members: dict[tuple[str | None, str, bool], tuple[Member, list[Open]]] = {}
        self._by_key: dict[str | None, list[Open]] = {}
        self._by_subject: dict[tuple[str, bool], list[Open]] = {}
        # The findings of an incident's lead and worst outliers, until the batch ends.
        self._unworded: dict[tuple[Open, str], list[int]] = {}
        self._next_seq = self._next_time = -math.inf
        for incident in incidents:
            members, incident.members = incident.members, []
            for member in members:
                known = self._members.get((member.key, member.subject, incident.muted))
                self._enrol(incident, known[0] if known and known[0] == member else member)

    def firing(self) -> list[Incident]:
        return [one.opening for one in self.open if one.opening and not one.muted]

    def advance(self, explainer: Explainer, outcome: Outcome, explain: bool) -> None:
        """Follow a batch. With `explain`, every outlier is put into words."""
        found, batch = explainer.found, explainer.batch
        self._explainer, self._outcome, self._first_seq = (
            explainer,
            outcome,
            int(batch.rows.seqs[0]),
        )
        self._worded: tuple[list[int], Outlier | None] = [], None
        self._ticks = np.ascontiguousarray(batch.moments["tick"])
        if len(found):
            self._follow(Groups(found, self._ticks), explain)
        if self.open:
            self._settle(len(self._ticks) - 1, self._ticks[-1])
            self._settle(len(self._ticks), -math.inf)
            for incident, which in list(self._unworded):
                self._word(incident, which)
        del self._explainer, self._outcome

    def _follow(self, groups: Groups, explain: bool) -> None:
        explainer, outcome = self._explainer, self._outcome
        names = "kind", "flags", "score", "calm"
        kinds, flags, scores, calms = (explainer.found[name].tolist() for name in names)
        subjects, at = explainer.subjects(), 0
        for first, count in groups.blamed():
            outcome.blamed[explainer.field(first)] += count
        while at < len(groups.places):
            start, stop, row, slot, now = groups.places[at]
            if now >= self._next_time or self._first_seq + row >= self._next_seq:
                self._settle(row, now)
            group = [
                _Found(one, subjects[one], kinds[one], flags[one], scores[one], calms[one])
                for one in range(start, stop)
            ]
            home = self._place(group, key := explainer.key(slot), row, now)
            if explain and groups.outliers[at]:
                outlier = explainer.outlier([one.at for one in group])
                outcome.outliers.append(with_own_reasons(outlier, explainer))
                outcome.homes.append(home.id if home else None)
            if groups.repeats[at] > 2 and not explain and not self.settings.mute:
                at += self._pass_over(groups, at, key, home)
            at += 1

    def _pass_over(self, groups: Groups, at: int, key: str | None, home: Open | None) -> int:
        """Count the next groups that only repeat this one in an outage. Returns how many."""
        own = self._by_key.get(key, [])
        if len(own) != 1 or not own[0].opening or bool(home) != groups.outliers[at]:
            return 0
        limits = max(own[0].worst_score, 1), self._next_time, self._next_seq - self._first_seq
        # The last of them is placed as usual, which prolongs the incident for them all.
        count = max(groups.repeats_within(at, *limits) - 1, 0)
        own[0].count += count * bool(home)
        return count

    def flush(self, outcome: Outcome) -> None:
        """Send the incidents that wait for other keys, since no more input is coming for now."""
        self._outcome = outcome
        for incident in self.open:
            if not incident.opening:
                self._send(incident)
        del self._outcome

    def close(self, seq: int, outcome: Outcome) -> None:
        """Resolve every incident without knowing that it has recovered."""
        self.flush(outcome)
        self._outcome = outcome
        for incident in list(self.open):
            incident.members[0].persisting = True
            self._resolve(incident, seq)

    def _place(self, group: list[_Found], key: str | None, row: int, now: float) -> Open | None:
        """Add a record's findings on one key to an incident. Returns that, if it is an outlier."""
        outlier = group[0].score > 1
        muted = outlier and bool(self.settings.mute) and self._is_muted(group, key)
        home, unplaced = None, []
        for one in group:
            known = self._members.get((key, one.subject, muted))
            if not outlier and not known:
                known = self._members.get((key, one.subject, True))
            if known and known[0].end > now:
                self._prolong(*known, one, now)
                home = home or known[1][-1]
            elif one.calm and (one.score > 1 or (outlier and one.flags & MEASURED)):
                unplaced.append(one)
        if not outlier:
            return None
        top = group[0]
        if unplaced or (home and top.score > _ESCALATION * home.worst_score):
            home, group = self._find_home(group, unplaced, home, key, muted, row, now)
        if home:
            home.count += 1
            if top.score > home.worst_score:
                home.worst_score, self._unworded[home, "worst"] = top.score, [f.at for f in group]
        return home

    def _prolong(self, member: Member, homes: list[Open], one: _Found, now: float) -> None:
        member.persisting = bool(one.flags & PERSISTING)
        if one.calm:
            member.end = max(member.end, now + one.calm)
            return
        member.end = now
        for incident in homes:
            # A second later, so that many keys which end together are looked over once.
            incident.end = min(incident.end, now + 1)
        self._next_time = min(self._next_time, now + 1)

    def _find_home(
        self,
        group: list[_Found],
        unplaced: list[_Found],
        home: Open | None,
        key: str | None,
        muted: bool,
        row: int,
        now: float,
    ) -> tuple[Open | None, list[_Found]]:
        """`home` has the record's other findings. Also returns the group, its lead first."""
        paging = [one for one in unplaced if one.score > 1 and not one.flags & CONTEXT]
        lead = next((one for one in paging if one.kind in _DISTINCT), group[0])
        gap = float(self._explainer.batch.moments["stride"][row])
        moment = max(_MOMENT, min(_MOMENT_GAPS * gap, max(_LONGEST_MOMENT, 3 * gap)))
        own = [one for one in self._by_key.get(key, []) if one.muted == muted]
        if lead not in unplaced:
            news = bool(
                home and lead.flags & MEASURED and lead.score > _ESCALATION * home.worst_score
            )
            news = news and bool(home and not home.wide and now - home.opened_at > moment)
            unplaced = [lead, *unplaced] if news else unplaced
        elif not paging or self._is_symptom(lead) or len(own) >= _MOST_OPEN_ON_A_KEY:
            home = home or (own[-1] if own else None)
            news = not home and bool(paging)
        elif own and now - own[-1].keys[key][0] <= moment and lead.kind != findings.SILENCE:
            home, news = own[-1], False
        else:
            news = not home or lead.kind in _DISTINCT or lead.score > home.worst_score
        group = [lead, *(one for one in group if one is not lead)]
        if news:
            home = self._spread_to(lead, key, muted, row, now, gap)
        if not home:
            return None, group
        if key not in home.keys:
            home.keys[key], home.joined_at = (now, -group[0].score), now
            if not home.opening:
                spreading = len(home.keys) > 1 and home.due_seq != _NO_TURN
                home.due_at = home.opened_at + (_WAIT_WIDE if spreading else _WAIT)
                if len(home.keys) == 1 or (now == home.opened_at and lead.score > home.worst_score):
                    self._unworded[home, "lead"] = [one.at for one in group]
        for one in unplaced:
            known = self._members.get((key, one.subject, muted))
            live = known[0] if known and known[0].end > now else None
            member = live or Member(key, one.subject, now + one.calm, bool(one.flags & PERSISTING))
            self._enrol(home, member)
            severe = one.flags & MEASURED and one.score >= CRITICAL_SCORE
            home.critical |= bool(not home.opening and (severe or one.flags & findings.CRITICAL))
            home.end = min(home.end, member.end)
        self._next_time = min(self._next_time, home.end, math.inf if home.opening else home.due_at)
        return home, group

    def _is_symptom(self, one: _Found) -> bool:
        """A fault changes the rate, the mix and the pace of a key's harmless records too."""
        in_message = one.kind == findings.AVERAGE and self._explainer.found["place"][one.at]
        drifting = one.kind == findings.SHARE or in_message
        harmless = drifting and not self._explainer.is_severe(one.at)
        return bool(harmless) or one.kind in (findings.RATE, findings.MISSING)

    def _spread_to(
        self, lead: _Found, key: str | None, muted: bool, row: int, now: float, gap: float
    ) -> Open:
        """An incident on the same subject that has just reached other keys, or else a new one."""
        reach = max(CALM, _SPREAD_GAPS * gap)
        alike = self._by_subject.get((lead.subject, muted), []) if key is not None else []
        recent = [one for one in alike if now - one.joined_at <= reach and key not in one.keys]
        # One that was sent for a single key may have been silenced for that key.
        if joinable := [one for one in recent if one.wide or not one.opening]:
            return joinable[-1]
        error = lead.kind in (findings.ERROR, findings.NEW) and key is not None
        waiting = (one for one in self.open if one.due_seq == _NO_TURN and not one.opening)
        if error and (home := next((one for one in waiting if one.muted == muted), None)):
            return home
        batch, seq = self._explainer.batch, self._first_seq + row
        moment, place = batch.moments[row], self._explainer.place
        name = name_of(
            isinstance(place, tuple) and place, key, seq, batch.rows.text(row), lead.subject
        )
        fault = fault_of(lead.subject, float(moment["stamp"]))
        waits = moment["keys"] > 1 and key is not None and not self._explainer.is_elsewhere(lead.at)
        due_seq = _NO_TURN if waits and error else seq + 1 + int(moment["round_left"]) * bool(waits)
        incident = Open(name, fault, muted, now, seq, due_seq, now + _WAIT, wide=bool(recent))
        self.open.append(incident)
        self._next_seq = min(self._next_seq, due_seq)
        return incident

    def _enrol(self, incident: Open, member: Member) -> None:
        name = member.key, member.subject, incident.muted
        if name not in self._members or self._members[name][0] is not member:
            self._members[name] = member, []
        if incident not in self._members[name][1]:
            self._members[name][1].append(incident)
            incident.members.append(member)
        for listed in (
            self._by_key.setdefault(member.key, []),
            self._by_subject.setdefault((member.subject, incident.muted), []),
        ):
            if incident not in listed:
                insort(listed, incident, key=lambda one: (one.seq, one.id))

    def _is_muted(self, group: list[_Found], key: str | None) -> bool:
        places, settings = [one.at for one in group], self.settings
        outlier = self._explainer.outlier(places, hidden=False)
        # A rule may be written from the log, or pasted from an alert.
        pasted = any(HIDDEN in rule for rule in settings.mute)
        rules, matched = settings.mute_rules, self._outcome.matched
        if is_muted(outlier, rules, matched) or (
            pasted and is_muted(self._explainer.outlier(places), rules, matched)
        ):
            return True
        floods = [one for one in self._by_key.get(key, []) if one.muted]
        return group[0].kind == findings.RATE and is_due_to(
            outlier, [self._word(one, "worst") for one in floods]
        )

    def _settle(self, row: int, now: float) -> None:
        """Send and resolve what is due before this row's findings, in the order that it came."""
        due: list[tuple[int, bool, int, str, Open]] = []
        for one in self.open:
            if one.end <= now:
                one.end = max(one.end, *(member.end for member in one.members))
            ends = int(self._ticks.searchsorted(one.end)) if one.end <= now else math.inf
            sends = int(self._ticks.searchsorted(one.due_at)) if one.due_at <= now else math.inf
            sends = min(sends, one.due_seq - self._first_seq, ends)
            if not one.opening and sends <= row:
                due.append((int(sends), False, one.seq, one.id, one))
            if ends <= row:
                due.append((int(ends), True, one.seq, one.id, one))
        for at, ending, _, _, one in sorted(due, key=lambda change: change[:4]):
            self._resolve(one, self._first_seq + at) if ending else self._send(one)
        waiting = [one for one in self.open if not one.opening]
        self._next_seq = min((one.due_seq for one in waiting), default=math.inf)
        times = [*(one.end for one in self.open), *(one.due_at for one in waiting)]
        self._next_time = min(times, default=math.inf)

    def _word(self, incident: Open, which: str) -> Outlier:
        if group := self._unworded.pop((incident, which), None):
            # The lead is often the worst too, and wording is slow.
            if group != self._worded[0]:
                self._worded = group, self._explainer.outlier(group)
            setattr(incident, which, self._worded[1])
        outlier: Outlier = getattr(incident, which)
        return outlier

    def _send(self, incident: Open) -> None:
        self._word(incident, "lead")
        incident.opening = incident.firing(self.settings)
        self._tell(incident, incident.opening)

    def _resolve(self, incident: Open, seq: int) -> None:
        self._word(incident, "worst")
        self._tell(incident, incident.resolved(seq, self.settings))
        self.open.remove(incident)
        for member in incident.members:
            name = member.key, member.subject, incident.muted
            if name in self._members and incident in self._members[name][1]:
                self._members[name][1].remove(incident)
                if not self._members[name][1]:
                    del self._members[name]
            _unlist(self._by_key, member.key, incident)
            _unlist(self._by_subject, name[1:], incident)

    def _tell(self, incident: Open, event: Incident) -> None:
        (self._outcome.muted if incident.muted else self._outcome.incidents).append(event)


def _unlist(lists: dict[Any, list[Open]], name: object, incident: Open) -> None:
    if incident in lists.get(name, ()):
        lists[name].remove(incident)
        if not lists[name]:
            del lists[name]
