"""Event time that can be trusted, from timestamps that cannot."""

import operator
from collections.abc import Callable

import numpy as np

from streamod.arrays import Floats, Indices
from streamod.compiled import borrowing, inlined
from streamod.storage.pools import Pools
from streamod.storage.slots import Slots
from streamod.storage.tables import WHOLE, Row, Structs, row_type

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
# Where there are no timestamps, each record counts as this many seconds.
UNTIMED_STEP = 3.0
# With this many seconds between them, records are samples of a metric and not events.
SAMPLED = 10.0
# Records in a row that must agree before the clock leaps by up to a day, by more, or back.
_TO_LEAP, _TO_LEAP_FAR, _TO_REWIND = 2, 8, 64
# A clock has stopped once this many records have had one time, and a hundred times the usual.
_STOPPED = 2048
_MEMORY = 64

CLOCK = row_type(
    # Seconds since the first record, and the timestamp that they stand for.
    now="f8",
    stamp="f8",
    # What is added to timestamps since the source's clock was set back.
    offset="f8",
    # The usual step of the clock, and the usual records to a step.
    step="f8",
    burst="f8",
    steps="i8",
    # Records in all, since the last step, and between the last two.
    records="i8",
    run="i8",
    last_run="i8",
    # The numbers of a key's first and last records.
    first_seq="i8",
    last_seq="i8",
    # For the stream: the keys that it has had.
    keys="i8",
    ahead="i4",
    behind="i4",
    timed="?",
)

MOMENT = np.dtype(
    [
        ("slot", "i4"),
        # Records until every key has had its turn at this time.
        ("round_left", "i4"),
        # The key's clock: seconds since its first record, and the usual gap between its records.
        ("now", "f8"),
        ("gap", "f8"),
        # Seconds since 1970, for the time of day. NaN until the key has shown a time.
        ("stamp", "f8"),
        # The stream's clock, and the usual gap between the key's records by that clock.
        ("tick", "f8"),
        ("stride", "f8"),
        # The stream's records, the key's records and the stream's keys so far.
        ("seq", "i8"),
        ("count", "i8"),
        ("keys", "i8"),
        # The key's clock waits to believe a leap, or has just done so.
        ("leaping", "?"),
    ],
    align=True,
)


class Clocks:
    """One for each key and one for the stream. None runs backwards."""

    def __init__(self, pools: Pools, keys: Slots) -> None:
        self.of_keys = keys.table("clocks", CLOCK)
        self.of_stream = pools.table("clock", CLOCK, 1)

    @property
    def stamp(self) -> float:
        """The stream's latest time in seconds since 1970, or NaN."""
        clock = self.of_stream.rows[0]
        return float(clock["stamp"] - clock["offset"]) if clock["timed"] else np.nan

    def advance(self, slots: Indices, times: Floats, first_seq: int) -> Structs:
        """A MOMENT for each record."""
        moments = np.empty(len(slots), MOMENT)
        self.fill(slots, np.ascontiguousarray(times), first_seq, moments, operator.call)
        return moments

    def fill(
        self, slots: Indices, times: Floats, seq: int, moments: Structs, call: Callable[..., object]
    ) -> None:
        call(_advance, self.of_keys.rows, self.of_stream.rows, slots, times, seq, moments)


@borrowing
def _advance(
    clocks: Structs,
    of_stream: Structs,
    slots: Indices,
    times: Floats,
    first_seq: int,
    moments: Structs,
) -> None:
    stream = of_stream[0]
    for row in range(len(slots)):
        clock, moment, seq = clocks[slots[row]], moments[row], first_seq + row
        if not clock.records:
            clock.first_seq = seq
            stream.keys += 1
        clock.last_seq, waited = seq, clock.ahead > 0
        _tick(stream, times[row])
        _tick(clock, times[row])
        moment.slot, moment.now, moment.tick = slots[row], clock.now, stream.now
        moment.seq, moment.count, moment.keys = seq, clock.records, stream.keys
        moment.leaping = waited or clock.ahead > 0
        if clock.timed:
            moment.gap = moment.stride = clock.step / max(clock.burst, 1.0)
            # A record from after a pause has its own time of day, though the clock waits.
            waiting = clock.ahead and times[row] == times[row]
            moment.stamp = times[row] if waiting else clock.stamp - clock.offset
        else:
            moment.gap, moment.stamp = UNTIMED_STEP, np.nan
            records = (seq - clock.first_seq + 1) / clock.records
            moment.stride = 0.0 if stream.timed else UNTIMED_STEP * records
        together = stream.timed and stream.last_run > 1 and 2 * stream.last_run >= stream.keys
        left = stream.last_run - stream.run if together else stream.keys - 1
        moment.round_left = min(max(left, 0), 2**30)


@inlined
def _tick(clock: Row, time: float) -> None:
    clock.changed = WHOLE
    clock.records += 1
    clock.run += 1
    if not clock.timed:
        clock.now += UNTIMED_STEP * (clock.records > 1)
        if time == time:
            clock.timed, clock.stamp, clock.run = True, time, 1
        return
    step = time + clock.offset - clock.stamp if time == time else 0.0
    ordinary = max(MINUTE, 10 * clock.step)
    ahead = step > ordinary and (clock.steps > 0 or step > DAY)
    if time == time:
        clock.ahead = clock.ahead + 1 if ahead else 0
        clock.behind = clock.behind + 1 if step < -ordinary else 0
    if clock.behind >= _TO_REWIND:
        # The source's clock was set back. Carry on from here, so that nothing stalls.
        clock.offset -= step
        clock.behind = 0
    if ahead and clock.ahead < (_TO_LEAP if step <= DAY else _TO_LEAP_FAR):
        return
    if step <= 0:
        if clock.steps and clock.run > _STOPPED + 100 * clock.burst:
            clock.now += clock.step / clock.burst
        return
    if ahead:
        # A leap first undoes an earlier rewind.
        undone = min(step, clock.offset)
        clock.offset -= undone
        step -= undone
    clock.now += step
    clock.stamp += step
    clock.steps += 1
    # One long pause says little about the usual step.
    longest = ordinary if clock.steps > 1 else np.inf
    # The records that waited for a leap belong to the new time.
    waited = max(clock.ahead, 1)
    rate = 1 / min(clock.steps, _MEMORY)
    clock.step += rate * (min(step, longest) - clock.step)
    clock.burst += rate * (
        max(min(clock.run - waited, _STOPPED + 100 * clock.burst), 1) - clock.burst
    )
    clock.last_run, clock.run, clock.ahead = clock.run - waited, waited, 0
