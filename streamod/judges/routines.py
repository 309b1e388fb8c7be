"""What happens at the same time day after day, such as a nightly job, is routine."""

from msgspec import Struct

_DAY = 86_400.0
# Two of these days make a routine, which covers daily, weekday and weekly ones.
_DAYS_BACK, _ENOUGH = (1, 2, 3, 4, 5, 6, 7, 14), 2
# A routine may start this much sooner or end this much later.
_SLACK = 900.0
_MAX_SUBJECTS, _MAX_EPISODES = 64, 64


class Routines(Struct):
    # By subject, least recent first: when each of its episodes began and ended.
    episodes: dict[str, list[tuple[float, float]]] = {}

    def lasts(self, subject: str, start: float) -> float | None:
        """How long the subject usually goes on from this time of day, if it is routine then."""
        rests = sorted(
            last + _SLACK - then
            for then in (start - days * _DAY for days in _DAYS_BACK)
            for first, last in self.episodes.get(subject, ())
            if first - _SLACK <= then <= last + _SLACK
        )
        return rests[-_ENOUGH] if len(rests) >= _ENOUGH else None

    def add(self, subject: str, start: float, end: float) -> None:
        episodes = self.episodes.pop(subject, [])
        if episodes and start - episodes[-1][1] <= 2 * _SLACK:
            start = episodes.pop()[0]
        self.episodes[subject] = [*episodes, (start, end)][-_MAX_EPISODES:]
        if len(self.episodes) > _MAX_SUBJECTS:
            del self.episodes[next(iter(self.episodes))]

    def size(self) -> int:
        return sum(200 + 100 * len(episodes) for episodes in self.episodes.values())
