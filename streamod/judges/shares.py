"""How much of a stream each template, or each value of a field, makes up.

Records are counted in buckets, and buckets in longer blocks, which show smaller changes. A share
is unusual when chance cannot explain it, and it lies well outside the range that it has had.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, Ints
from streamod.compiled import inlined, kernel
from streamod.judges.judgement import Finding
from streamod.judges.parts import Hit, lengthened
from streamod.outcome import Reason

# A bucket has this many records and lasts this long, unless the clock has stopped.
_BUCKET, BUCKET_SECONDS, _LARGEST_BUCKET = 64, 1.0, 16_384
# A rare value closes a bucket early when it has come this often.
_RARE, _RUSH = 0.02, 16
# There are blocks of 1, 4 and 16 buckets, and each size is judged once it has had a few.
_SIZES, _WARM_UP, _WARM_UP_LONG = 3, 12, 4
# In buckets: what a usual share averages, and how long a change lasts before it is normal.
_MEMORY, _LASTING = 256, 48
# Standard deviations of counting noise, and the odds ratio beyond the known range.
_DEVIATIONS, _BEYOND = 6.0, math.log(2.5)

# A value's figures for each size of block, and the field's own.
_COUNT, _USUAL, _LOW, _HIGH = range(4)
_RECORDS, _BLOCKS, _ROUGHNESS, _DISTURBED, _OPENED, _STRANGE_RUN, _BUCKETS = range(7)


class Shift(NamedTuple):
    row: int
    id: int
    score: float
    share: float
    usual: float
    # What the block lasted, in seconds, or in records without a clock.
    period: float

    def hits(self, name: str, severe: bool) -> list[Hit]:
        """Fewer errors than usual is no news."""
        if severe and self.share < self.usual:
            return []
        finding = Finding([Reason(name, self.share, self.usual, "share")], [], name, self.period)
        return [Hit(self.row, self.score, finding)]


class Shares(Struct):
    values: Floats = field(default_factory=lambda: np.zeros((0, _SIZES, 4)))
    blocks: Floats = field(default_factory=lambda: np.zeros((_SIZES, 7)))
    # By value: its records, and the bucket of the latest. The ids below `used` have been seen.
    seen: Floats = field(default_factory=lambda: np.zeros((0, 2)))

    def update(
        self, ids: Ints, clock: Floats, used: int, caution: float, learn: bool
    ) -> list[Shift]:
        """Count the records whose id is not negative."""
        arrays = lengthened(self.values, used), self.blocks, lengthened(self.seen, used)
        if learn:
            self.values, _, self.seen = arrays
        else:
            arrays = arrays[0].copy(), arrays[1].copy(), arrays[2].copy()
        found = np.empty((len(ids) // _RUSH + 2, 6))
        count = _update(*arrays, ids, clock, caution, found)
        return [Shift(int(row), int(id), *rest) for row, id, *rest in found[:count].tolist()]

    def thin(self, used: int, count: int) -> Ints:
        """Keep `count` values, those seen again and lately first. Returns their old ids."""
        records, latest = self.seen[:used].T
        ids = np.sort(np.lexsort((-latest, records < 2))[:count])
        self.values, self.seen = self.values[ids], self.seen[ids]
        return ids


@kernel
def _update(
    values: Floats,
    blocks: Floats,
    seen: Floats,
    ids: Ints,
    clock: Floats,
    caution: float,
    found: Floats,
) -> int:
    count, bucket = 0, blocks[0]
    for row in range(len(ids)):
        id, now = ids[row], clock[row]
        if id < 0:
            continue
        if not bucket[_BUCKETS] and not bucket[_RECORDS]:
            for size in range(_SIZES):
                blocks[size, _OPENED] = now
        seen[id, 0] += 1
        seen[id, 1] = bucket[_BUCKETS]
        values[id, 0, _COUNT] += 1
        bucket[_RECORDS] += 1
        rush = values[id, 0, _COUNT] == _RUSH and values[id, 0, _USUAL] < _RARE
        watchful = bucket[_BLOCKS] >= _WARM_UP and not bucket[_STRANGE_RUN]
        full = bucket[_RECORDS] >= _BUCKET or (rush and watchful)
        brief = now - bucket[_OPENED] < BUCKET_SECONDS and bucket[_RECORDS] < _LARGEST_BUCKET
        if not full or brief:
            continue
        bucket[_BUCKETS] += 1
        found[count, 0], found[count, 2] = row, 0.0
        for size in range(_SIZES):
            if int(bucket[_BUCKETS]) % (1 << 2 * size) == 0:
                _close(values, blocks, seen, size, now, caution, found[count])
        count += found[count, 2] > 1
    return count


@kernel
def _close(
    values: Floats,
    blocks: Floats,
    seen: Floats,
    size: int,
    now: float,
    caution: float,
    found: Floats,
) -> None:
    """Judge a block, learn from it if it is normal, and add it to the next longer one."""
    block, used = blocks[size], len(seen)
    while used and not seen[used - 1, 0]:
        used -= 1
    records = block[_RECORDS]
    # A log that comes in bursts is far rougher than chance, and is held to its own standard.
    limit = caution * max(_DEVIATIONS, 2.5 * math.sqrt(block[_ROUGHNESS]))
    roughest = best = 0.0
    for id in range(used):
        own = values[id, size]
        count, usual = own[_COUNT], values[id, 0, _USUAL]
        if count < 3 and usual * records < 3:
            continue
        deviations = _deviations(count, records, usual)
        roughest = max(roughest, deviations)
        if deviations <= limit or block[_DISTURBED]:
            continue
        rise = count > usual * records
        # A value that comes in bursts is often away.
        if (
            not rise
            and _deviations(values[id, 0, _HIGH] * _BUCKET, float(_BUCKET), usual) > _DEVIATIONS
        ):
            continue
        edge = max(own[_HIGH], usual) if rise else min(own[_LOW], usual)
        beyond = abs(_log_odds(count, records) - _log_odds(edge * records, records))
        if (count > edge * records) != rise or beyond <= _BEYOND * caution:
            continue
        score = math.sqrt(deviations / limit * beyond / (_BEYOND * caution))
        # When one value rises, the others fall. The rise is the news.
        rank = score + 1000 * rise
        if rank > best and block[_BLOCKS] >= (_WARM_UP_LONG if size else _WARM_UP):
            best = rank
            found[1], found[2], found[3], found[4] = id, score, count / records, usual
            found[5] = records if math.isnan(now - block[_OPENED]) else now - block[_OPENED]
    if best:
        block[_STRANGE_RUN] += 1
    elif not block[_DISTURBED]:
        block[_STRANGE_RUN] = max(block[_STRANGE_RUN] - 1, 0.0)
    strange = best > 0 or block[_DISTURBED] > 0
    lasting = block[_STRANGE_RUN] * (1 << 2 * size) >= _LASTING
    block[_BLOCKS] += not strange
    # The start of an episode counts too, so that a log with many of them raises the bar.
    if block[_BLOCKS] > 2 and (not strange or (best and block[_STRANGE_RUN] == 1)):
        block[_ROUGHNESS] += (roughest**2 - block[_ROUGHNESS]) / min(block[_BLOCKS] - 2, 64)
    for id in range(used):
        own = values[id, size]
        share = own[_COUNT] / records
        if not strange or lasting:
            if size == 0:
                own[_USUAL] += (share - own[_USUAL]) / min(block[_BLOCKS], _MEMORY)
            low = own[_LOW] + _creep(own[_LOW], records)
            own[_LOW] = min(low, share) if block[_BLOCKS] > 1 else share
            own[_HIGH] = max(own[_HIGH] - _creep(own[_HIGH], records), share)
        if lasting:
            for longer in range(size + 1, _SIZES):
                values[id, longer, _LOW] = min(values[id, longer, _LOW], share)
                values[id, longer, _HIGH] = max(values[id, longer, _HIGH], share)
        if size + 1 < _SIZES:
            values[id, size + 1, _COUNT] += own[_COUNT]
        own[_COUNT] = 0
    if size + 1 < _SIZES:
        blocks[size + 1, _RECORDS] += records
        # What a short block has reported, the longer ones must not report again later.
        blocks[size + 1, _DISTURBED] += strange and not lasting
    if lasting:
        block[_STRANGE_RUN] = 0
    block[_RECORDS], block[_DISTURBED], block[_OPENED] = 0, 0, now


@inlined
def _deviations(count: float, records: float, usual: float) -> float:
    """The root of the binomial deviance, which reads like standard deviations at any count."""
    expected = min(max(usual * records, 0.1), records - 0.1)
    rest = records - count
    deviance = count * math.log(max(count, 1.0) / expected)
    deviance += rest * math.log(max(rest, 1.0) / (records - expected))
    return math.sqrt(max(2 * deviance, 0.0))


@inlined
def _creep(edge: float, records: float) -> float:
    """How far an edge of the known range closes in with each block: a fixed step in its odds."""
    return (edge * (1 - edge) + 1 / records) / (4 * _MEMORY)


@inlined
def _log_odds(count: float, records: float) -> float:
    return math.log((count + 1) / (records - count + 1))
