"""All that the page shows of each incident beside the incident itself."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from streamod import facts
from streamod.outcome import Outcome
from streamod.report.cases import Case
from streamod.report.excerpts import Excerpt
from streamod.report.fields import Fields
from streamod.report.keys import KeyTotals
from streamod.report.mutes import Muter
from streamod.report.recent import RecentRecords
from streamod.report.run import Run
from streamod.report.scenes import Scene, Scenes
from streamod.report.window import WindowView, as_pruned, view_of


@dataclass
class Notes:
    muter: Muter = field(default_factory=Muter)
    scene: Scene | None = None


class Evidence:
    def __init__(self, run: Run) -> None:
        self._run, self._recent = run, RecentRecords()
        self.fields = Fields(run.settings.secrets == "hide")
        self.keys, self.scenes = KeyTotals(), Scenes()
        # For the incidents that are open or listed.
        self.notes: WeakKeyDictionary[Case, Notes] = WeakKeyDictionary()
        # For those that are listed.
        self.excerpts: dict[Case, Excerpt] = {}
        self.window: WindowView | None = None
        # The incident that the window was taken at, if any, and its score then.
        self.window_case: Case | None = None
        self._window_score = 0.0
        self._last_key: str | None = None

    def follow(self, outcome: Outcome) -> None:
        changed = self._run.changed
        notes = {id: self.notes.setdefault(case, Notes()) for id, case in changed.items()}
        self._follow_records(outcome, [case for case in changed.values() if case.worst.record])
        for outlier, home in zip(outcome.outliers, outcome.homes, strict=True):
            self.fields.blame(outlier)
            if home:
                notes[home].muter.cover(outlier)
        for event in outcome.incidents:
            notes[event.id].muter.cover(event)
        self.keys.close(case for case in changed.values() if case.outcome)
        if self._recent.full:
            self._cut_excerpts()
            self._recent.trim()

    def finish(self) -> None:
        self.keys.close(self._run.open.values())
        self._cut_excerpts()
        view = self.window or self._view(self._last_key, float("inf"))
        self.window = view and as_pruned(view, self._run.settings)

    def _follow_records(self, outcome: Outcome, cases: list[Case]) -> None:
        for judged in map(self.fields.without_secrets, outcome.judged):
            seqs, keys = judged.rows.seqs, judged.keys
            self.fields.follow(self._recent.add(judged, outcome.scores[seqs - outcome.first_seq]))
            scenes = self.scenes.take(judged, [case.peak.seq for case in cases])
            for case in cases:
                self.notes[case].scene = scenes.get(case.peak.seq, self.notes[case].scene)
            self._last_key = None if keys is None else keys[-1]
            if keys is not None:
                self.keys.count(keys)
                for outlier in outcome.outliers:
                    if seqs[0] <= outlier.seq <= seqs[-1]:
                        self.keys.blame(outlier, keys[outlier.seq - seqs[0]])

    def _cut_excerpts(self) -> None:
        """This is put off for as long as it can be, since most incidents drop off the list."""
        fields, earlier, self.excerpts = facts.fields(self._run.engine), self.excerpts, {}
        for case in self._run.cases:
            excerpt = earlier.get(case)
            if not excerpt or not excerpt.suits(fields):
                excerpt = Excerpt(case, self.notes[case].scene, fields, self._recent)
            excerpt.extend(self._recent)
            self.excerpts[case] = excerpt
        numeric = [c for c in self._run.cases if c.worst.reasons[0].field in self.fields.numbers]
        worst = max(numeric, key=lambda case: case.worst.score, default=None)
        is_new = worst and worst.worst.score > self._window_score
        if worst and is_new and (view := self._view(worst.key, worst.peak.seq)):
            self.window, self.window_case, self._window_score = view, worst, worst.worst.score

    def _view(self, key: str | None, seq: float) -> WindowView | None:
        return view_of(self._recent, key, seq, self.fields.numbers, self._run.settings)
