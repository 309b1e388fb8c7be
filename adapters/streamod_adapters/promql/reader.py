"""Asks a server for each step once and in order, in requests of a size that it can bear."""

import logging
import time
from collections.abc import Iterator

import numpy as np

from streamod.errors import StreamodError, UsageError
from streamod.parsing.reader import Parsed
from streamod.series.clock import DAY
from streamod.settings.prometheus import Prometheus, Query
from streamod.words import shortened
from streamod_adapters.http.client import RequestFailed, Unreachable
from streamod_adapters.promql.api import MOST_STEPS, Api, BadQuery, MalformedQuery, Matrix
from streamod_adapters.promql.records import Assembler

log = logging.getLogger("streamod")

# The samples that one round of requests aims at: a hundredth of what Prometheus allows a query.
MOST_SAMPLES = 500_000
_MOST_WARNINGS = 100


class Reader:
    """Times are multiples of the step, so every run asks about the same moments.

    After a RequestFailed, the same call may be made again.
    """

    def __init__(self, settings: Prometheus) -> None:
        self._settings, self._api = settings, Api(settings)
        self._assembler = Assembler(settings.queries)
        # The last time that has been read.
        self.done = 0
        # The series at the present and in the last answers. They decide the size of a request.
        self._present_series = self._last_series = 0
        # It is halved by a failure that a smaller request may avoid, and grows back slowly.
        self._most_steps = MOST_STEPS
        self._rested_at = 0.0
        self._empty: set[Query] = set()
        self._warned: set[str] = set()

    def present(self) -> tuple[int, float]:
        """The last time whose samples should all be in, and the seconds until the next one is."""
        step = self._settings.query_step
        steps, past = divmod(self._api.now() - self._settings.query_delay, step)
        return int(steps) * step, step - past

    def begin(self) -> int:
        """Try each query, so that a wrong one fails at once. Returns the present."""
        settings, (present, _) = self._settings, self.present()
        step, answers = settings.query_step, []
        for query in settings.queries:
            try:
                answers.append(self._api.range(query.promql, range(present, present + 1, step)))
            except BadQuery as error:
                kind = UsageError if isinstance(error, MalformedQuery) else StreamodError
                raise kind(f"Prometheus refuses {_quoted(query)}: {error}") from None
        self._note_present(answers)
        return present

    def seek(self, after: int) -> None:
        """Go on with the first step after this time."""
        self.done = after - after % self._settings.query_step

    def seek_history(self, until: int) -> None:
        """Go to the start of the history that ends at this time."""
        step = self._settings.query_step
        self.seek(until - int(self._settings.query_history * DAY) // step * step)

    def rest(self) -> float:
        """The seconds to wait before the next `read`. The server rests as long as it has worked."""
        return max(self._rested_at - time.monotonic(), 0)

    def read(self, until: int) -> Iterator[tuple[int, Parsed]]:
        """The next steps, if the server gives them, in batches that each have their last time."""
        step, series = self._settings.query_step, max(self._present_series, self._last_series, 1)
        count = max(min(MOST_SAMPLES // series, self._most_steps), 1)
        times = range(self.done + step, until + 1, step)[:count]
        began = time.monotonic()
        try:
            answers = [self._ask(query, times) for query in self._settings.queries]
        except (BadQuery, RequestFailed) as failure:
            if len(times) > 1 and _may_be_too_large(failure):
                self._most_steps = len(times) // 2
                if isinstance(failure, BadQuery):
                    return iter(())
            raise
        finally:
            self._rested_at = 2 * time.monotonic() - began
        self._most_steps = min(self._most_steps + self._most_steps // 8 + 1, MOST_STEPS)
        self.done, self._last_series = times[-1], sum(len(answer.series) for answer in answers)
        if self.done == until:
            self._note_present(answers)
        return self._assembler.assemble(answers, times)

    def history(self) -> Iterator[Parsed]:
        """All up to the present, for a command that does not wait for a server."""
        try:
            self.seek_history(present := self.begin())
            while self.done < present:
                time.sleep(self.rest())
                yield from (parsed for _, parsed in self.read(present))
        except RequestFailed as failure:
            raise StreamodError(f"cannot read from Prometheus: {failure}") from None

    def close(self) -> None:
        self._api.close()

    def _ask(self, query: Query, times: range) -> Matrix:
        try:
            answer = self._api.range(query.promql, times)
        except BadQuery as error:
            if len(times) > 1:
                raise
            # It worked at the start, so the data is at fault. Ending here would end every restart.
            answer = Matrix([], np.empty((0, 1)), [f"a step is left out: {error}"])
        for warning in answer.warnings:
            text = f"Prometheus warns of {_quoted(query)}: {warning}"
            if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(text)
                log.warning("%s", text)
        return answer

    def _note_present(self, answers: list[Matrix]) -> None:
        self._present_series = sum(len(answer.series) for answer in answers)
        for query, answer in zip(self._settings.queries, answers, strict=True):
            if not np.isnan(answer.values[:, -1]).all():
                self._empty.discard(query)
            elif query not in self._empty:
                self._empty.add(query)
                log.warning("%s gives no values at present", _quoted(query))


def _may_be_too_large(failure: StreamodError) -> bool:
    """Too many samples are a 422, and a time-out is a 5xx or no answer."""
    if isinstance(failure, RequestFailed) and failure.response:
        return failure.response.status >= 500
    return not isinstance(failure, Unreachable)


def _quoted(query: Query) -> str:
    return f"the query {query.name or shortened(query.promql, 200)!r}"
