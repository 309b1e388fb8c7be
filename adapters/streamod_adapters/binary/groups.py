"""Decoding the messages of a batch in groups, such as those of one schema."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

Kind = TypeVar("Kind", bound=Hashable)
Result = TypeVar("Result")


def in_groups(
    decode: Callable[[Kind, list[bytes]], list[Result]],
    kinds: list[Kind],
    messages: Sequence[bytes],
) -> list[Result]:
    """Call `decode` once for each kind of message, and put the results in the messages' order."""
    if kinds and kinds.count(kinds[0]) == len(kinds):
        return decode(kinds[0], list(messages))
    groups: dict[Kind, list[bytes]] = defaultdict(list)
    for kind, message in zip(kinds, messages, strict=True):
        groups[kind].append(message)
    results = {kind: iter(decode(kind, own)) for kind, own in groups.items()}
    return [next(results[kind]) for kind in kinds]
