"""The kinds of message that a stream has shown."""

import math
import re
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streamod.arrays import Floats, Ints
from streamod.messages.lexicon import ALARMING, PLAIN, VARIABLE
from streamod.messages.table import ABSENT, Table
from streamod.messages.tokens import MAX_NUMBERS, MAX_TOKENS, joined, lexicon, match

# The last few templates are for alarming messages, so that a flood of chatter cannot hide one.
MAX_TEMPLATES, RESERVED = 4096, 256
MASK = "<*>"
# Past this many words, pairs and shapes, further shapes of known templates are not remembered.
_MAX_KNOWN = 2**17
# A new shape is compared with at most this many templates: those that share its rarest words.
_CANDIDATES = 16
# What a known word in new company and a likely name count for, beside a word never seen.
_REARRANGED, _NAME = 0.4, 0.25
# A run of variables is shown with its brackets only, so that they still pair up.
_UNBRACKETED = re.compile(r"[^][(){}\s](?:[^][(){}]*[^][(){}\s])?")


class Template(Struct):
    # The text before, between and after the tokens of its first message.
    gaps: list[str]
    # Those tokens, with their hashes. One that has varied since is a VARIABLE too.
    words: list[str]
    hashes: list[int]
    kinds: list[int]
    # For each word that has varied, how many messages had come before.
    masked: dict[int, int] = {}

    def text(self, seen: float = math.inf, number: int = 0) -> str:
        """As it stands, or stood after `seen` messages. `number` is a number's place, to mark."""
        masked = [at for at, since in self.masked.items() if since <= seen]
        shown = [MASK if at in masked else word for at, word in enumerate(self.words)]
        if number:
            at = (number - 1) % MAX_TOKENS
            shown[at] = shown[at].replace(MASK, "<N>") if shown[at].count(MASK) == 1 else "<N>"
        text = "".join(map("".join, zip(self.gaps, [*shown, ""], strict=True)))
        return " ".join(text.replace(f"-{MASK}", MASK).split())

    @property
    def alarming(self) -> bool:
        return ALARMING in self.kinds or any(w.endswith(("Error", "Exception")) for w in self.words)

    def differences(self, message: "Template") -> list[int] | None:
        """The words to mask so that this fits a message as long, or None if it is another kind."""
        places, names, agreed = [], set(self.masked), 0
        for at, (own, other) in enumerate(zip(self.kinds, message.kinds, strict=True)):
            if own != VARIABLE and self.hashes[at] == message.hashes[at]:
                agreed += 1
            elif own > PLAIN or other > PLAIN:
                return None
            elif own == PLAIN:
                places.append(at)
                names.add(at)
            elif other == PLAIN:
                names.add(at)
        for at in places:
            words = self.words[at], message.words[at]
            # A name is one word, or several with capitals. A phrase or a verb is not a name.
            phrase = names & {at - 1, at + 1} and not all(word.istitle() for word in words)
            if phrase or any(map(_tells_what_happened, words)):
                return None
        return places if agreed >= len(names) else None


class First(NamedTuple):
    """The first message of a template."""

    text: str
    alarming: bool
    # How many words' worth of it the stream had not shown.
    new_words: float


class Matches(NamedTuple):
    # For each message, its template (ABSENT past the limit) and its numbers.
    ids: Ints
    numbers: Floats
    firsts: dict[int, First]


class Templates(Struct, dict=True):
    all: list[Template] = []
    seen: int = 0
    # The hashes of the templates' words and pairs of words, and each shape's template.
    known: Table = field(default_factory=Table)

    def match(self, messages: list[str], learn: bool = True) -> Matches:
        """Without `learn`, nothing changes, and a message of a new kind has no template."""
        text, count = joined(messages), len(messages)
        found = Matches(np.empty(count, np.int64), np.empty((count, MAX_NUMBERS, 4)), {})
        tokens = np.empty((MAX_TOKENS, 4), np.int64)
        row = at = 0
        while True:
            room = MAX_TEMPLATES - len(self.all)
            ask = VARIABLE if room > RESERVED else ALARMING if room else ALARMING + 1
            row, at, shape, length = match(
                text, at, row, lexicon(), self.known.rows, ask, found.ids, found.numbers, tokens
            )
            if row == count:
                self.seen += count * learn
                return found
            message = _as_template(text.data, at - 1, tokens[:length].tolist())
            index, places = self._find(message)
            if index == ABSENT:
                found.firsts[row] = First(
                    message.text(), message.alarming, self._new_words(message)
                )
                if learn:
                    index = self._add(message)
            elif learn:
                for place in places:
                    self.all[index].kinds[place] = VARIABLE
                    self.all[index].masked[place] = self.seen + row
                if self.known.count < _MAX_KNOWN:
                    self.known.put(shape, index)
            found.ids[row] = index
            row += 1

    def crowded(self) -> bool:
        return len(self.all) > MAX_TEMPLATES * 3 // 4 or self.known.count >= _MAX_KNOWN

    def keep(self, ids: Ints) -> None:
        """Forget the other templates. These are numbered anew, in this order."""
        kept = [self.all[index] for index in ids]
        self.all, self.known = [], Table()
        self._holders.clear()
        for template in kept:
            self._add(template)

    def size(self) -> int:
        return self.known.rows.nbytes + 4000 * len(self.all)

    @cached_property
    def _holders(self) -> dict[tuple[int, int, int], list[int]]:
        holders: dict[tuple[int, int, int], list[int]] = {}
        for index, template in enumerate(self.all):
            for key in _keys(template):
                holders.setdefault(key, []).append(index)
        return holders

    def _find(self, message: Template) -> tuple[int, list[int]]:
        lists = sorted((self._holders.get(key, []) for key in _keys(message)), key=len)
        candidates = islice((index for ids in lists for index in reversed(ids)), _CANDIDATES)
        fits = [
            (len(places), index, places)
            for index in set(candidates)
            if (places := self.all[index].differences(message)) is not None
        ]
        return min(fits)[1:] if fits else (ABSENT, [])

    def _add(self, template: Template) -> int:
        for key in _keys(template):
            self._holders.setdefault(key, []).append(len(self.all))
        for word, pair in _words_and_pairs(template):
            self.known.put(template.hashes[word], 0)
            self.known.put(pair, 0)
        self.all.append(template)
        return len(self.all) - 1

    def _new_words(self, message: Template) -> float:
        total = 0.0
        for at, pair in _words_and_pairs(message):
            word, plain = message.words[at], message.kinds[at] == PLAIN
            if self.known.get(message.hashes[at]) != ABSENT:
                total += _REARRANGED * (self.known.get(pair) == ABSENT)
            elif plain and at and word.istitle() and message.gaps[at] == " ":
                total += _NAME
            else:
                # A long word is a compound, or a phrase in a script without spaces.
                total += max(1, len(word.encode()) / 10) * (1 if plain else 2)
        return total


def _as_template(text: memoryview, end: int, tokens: list[list[int]]) -> Template:
    starts, ends, hashes, kinds = map(list, zip(*tokens, strict=True)) if tokens else [[]] * 4
    # What lies between tokens is punctuation and units, unless the message was cut short.
    gaps = [
        str(text[start : min(stop, start + 16)], errors="ignore")
        for start, stop in zip(ends, [*starts[1:], end], strict=False)
    ]
    lead = bytes(text[max(starts[0] - 4, 0) : starts[0]]).rpartition(b"\0")[2] if tokens else b""
    words = []
    for start, stop, _, kind in tokens:
        word = str(text[start : min(stop, start + 160)], errors="ignore")
        words.append(_UNBRACKETED.sub(_masked, word)[:40] if kind == VARIABLE else word)
    return Template([lead.decode(errors="ignore"), *gaps], words, hashes, kinds)


def _masked(part: re.Match[str]) -> str:
    return MASK if any(map(str.isalnum, part[0])) or part[0] == part.string else part[0]


def _tells_what_happened(word: str) -> bool:
    return len(word) > 6 and word.endswith(("ed", "ing", "ED", "ING", "Error", "Exception"))


def _keys(template: Template) -> list[tuple[int, int, int]]:
    """Each word at its place. A message without words has only its length."""
    length = len(template.hashes)
    keys = [(length, at, word) for at, word in enumerate(template.hashes) if word]
    return keys or [(length, 0, 0)]


def _words_and_pairs(template: Template) -> list[tuple[int, int]]:
    """The place of each word, and its hash together with the word before it."""
    words = [(at, word) for at, word in enumerate(template.hashes) if word]
    return [(at, word ^ (before >> 1)) for (_, before), (at, word) in pairwise([(0, 2), *words])]
