"""The kinds of message that a stream has shown."""

import math
import re
from bisect import insort
from itertools import chain, islice
from operator import eq
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from streamod.arrays import Flags, Floats, Ints
from streamod.messages.lexicon import ALARMING, PLAIN, VARIABLE
from streamod.messages.table import ABSENT, Table
from streamod.messages.tokens import MAX_NUMBERS, MAX_TOKENS, joined, lexicon, match
from streamod.storage.pools import Pools

# Harmless messages stop short of the limit. Severe ones pass it until the table is next thinned,
# so that no flood can hide one.
MAX_TEMPLATES, RESERVED = 8192, 256
MASK = "<*>"
# A template's further shapes are not remembered, so each message of one is compared anew.
_MAX_SHAPES = 64
# A new shape is compared with at most this many templates: those that share its rarest words.
_CANDIDATES = 16
# What a known word in new company and a likely name count for, beside a word never seen.
_REARRANGED, _NAME = 0.4, 0.25
# A run of variables is shown with its brackets only, so that they still pair up.
_UNBRACKETED = re.compile(r"[^][(){}\s](?:[^][(){}]*[^][(){}\s])?")


class Template(Struct, forbid_unknown_fields=True):
    # The text before, between and after the tokens of its first message.
    gaps: list[str]
    # Those tokens, with their hashes. One that has varied since is a VARIABLE too.
    words: list[str]
    hashes: list[int]
    kinds: list[int]
    # For each word that has varied, the number of the record in which it did.
    masked: dict[int, int]
    # The hashes by which its messages are looked up.
    shapes: list[int]

    def text(self, seq: float = math.inf, number: int = 0) -> str:
        """As it stands, or stood at that record. `number` is a number's place, to mark."""
        masked = [at for at, since in self.masked.items() if since <= seq]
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
        # Most candidates fail this quick part of the test.
        if 2 * sum(map(eq, self.hashes, message.hashes)) < len(self.hashes):
            return None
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


class Matches(NamedTuple):
    # For each message, its template (ABSENT past the limit) and its numbers.
    ids: Ints
    numbers: Floats
    # For each template's first message: how many words' worth of it the stream had not shown.
    firsts: dict[int, float]


class Templates:
    """Each is kept in a pool as its JSON. All else here is derived from that."""

    def __init__(self, pools: Pools) -> None:
        self._saved = pools.texts("templates")
        self._undone = -1
        self._refresh()

    def __len__(self) -> int:
        return len(self._saved.ids)

    def __getitem__(self, id: int) -> Template:
        self._refresh()
        return self._all[id]

    def match(self, messages: list[str], seqs: Ints, severe: Flags, most: int) -> Matches:
        """Learn the templates of these records' messages. Past `most`, only of the severe ones."""
        self._refresh()
        raw, count = joined(messages), len(messages)
        text = np.frombuffer(raw, np.uint8)
        found = Matches(np.empty(count, np.int64), np.empty((count, MAX_NUMBERS, 4)), {})
        tokens, every = np.empty((MAX_TOKENS, 4), np.int64), np.ones(count, bool)
        row = at = 0
        while True:
            tables = lexicon(), self._known.rows, every if len(self) < most else severe
            row, at, shape, length = match(text, at, row, *tables, found.ids, found.numbers, tokens)
            if row == count:
                return found
            message = _as_template(raw, at - 1, tokens[:length])
            id, places = self._find(message)
            if id == ABSENT:
                id = self._save(message)
                found.firsts[row] = _new_words(message, self._index({id: message}))
            elif places or len(self._all[id].shapes) < _MAX_SHAPES:
                self._widen(id, places, int(seqs[row]), shape)
            found.ids[row] = id
            row += 1

    def fits(self, template: Template) -> bool:
        """Does a known template cover this one as it is?"""
        id, places = self._find(template)
        return id != ABSENT and not places

    def add(self, template: Template) -> int:
        if (id := self._save(template)) not in self._all:
            self._index({id: template})
        return id

    def release(self, ids: list[int]) -> None:
        self._refresh()
        for id in ids:
            self._saved.put(id, None)
            del self._all[id]
        self._derive(self._all)

    def size(self) -> int:
        """Roughly the bytes held."""
        return 4 * self._saved.size

    def _save(self, template: Template) -> int:
        return self._saved.id_of(msgspec.json.encode(template).decode())

    def _refresh(self) -> None:
        if self._undone != self._saved.undone:
            self._undone, saved = self._saved.undone, self._saved.ids.items()
            self._derive({id: msgspec.json.decode(text, type=Template) for text, id in saved})

    def _derive(self, templates: dict[int, Template]) -> None:
        self._all: dict[int, Template] = {}
        # The hashes of the templates' words and pairs of words, and each shape's template.
        self._known = Table()
        # The templates that have a word at a place, in order of their numbers.
        self._holders: dict[tuple[int, int, int], list[int]] = {}
        self._index(dict(sorted(templates.items())))

    def _index(self, templates: dict[int, Template]) -> list[int]:
        """For each of their words and then its pair, returns ABSENT if that was not known."""
        self._all |= templates
        hashes, shapes = list[int](), dict[int, int]()
        for id, template in templates.items():
            for key in _keys(template):
                insort(self._holders.setdefault(key, []), id)
            before = 2
            for word in filter(None, template.hashes):
                hashes += word, word ^ (before >> 1)
                before = word
            shapes |= dict.fromkeys(template.shapes, id)
        return self._known.put([*hashes, *shapes], [*[0] * len(hashes), *shapes.values()])

    def _widen(self, id: int, places: list[int], seq: int, shape: int) -> None:
        template = self._all[id]
        for place in places:
            template.kinds[place], template.masked[place] = VARIABLE, seq
        if len(template.shapes) < _MAX_SHAPES:
            template.shapes.append(shape)
            self._known.put([shape], [id])
        self._saved.put(id, msgspec.json.encode(template).decode())

    def _find(self, message: Template) -> tuple[int, list[int]]:
        lists = sorted(filter(None, map(self._holders.get, _keys(message))), key=len)
        candidates = islice(chain.from_iterable(map(reversed, lists)), _CANDIDATES)
        fits = [
            (len(places), id, places)
            for id in set(candidates)
            if (places := self._all[id].differences(message)) is not None
        ]
        return min(fits)[1:] if fits else (ABSENT, [])


def _new_words(message: Template, known: list[int]) -> float:
    """`known` is as `_index` returns it."""
    total, places = 0.0, (at for at, word in enumerate(message.hashes) if word)
    for at, alone, paired in zip(places, known[::2], known[1::2], strict=True):
        word, plain = message.words[at], message.kinds[at] == PLAIN
        if alone != ABSENT:
            total += _REARRANGED * (paired == ABSENT)
        elif plain and at and word.istitle() and message.gaps[at] == " ":
            total += _NAME
        else:
            # A long word is a compound, or a phrase in a script without spaces.
            total += max(1, len(word.encode()) / 10) * (1 if plain else 2)
    return total


def _as_template(text: bytes, end: int, tokens: Ints) -> Template:
    starts, ends, hashes, kinds = tokens.T.tolist()
    # What lies between tokens is punctuation and units, unless the message was cut short.
    spans = zip(ends, [*starts[1:], end], strict=False)
    gaps = [text[start:stop][:16].decode(errors="ignore") for start, stop in spans]
    lead = text[max(starts[0] - 4, 0) : starts[0]].rpartition(b"\0")[2] if starts else b""
    words = []
    for start, stop, kind in zip(starts, ends, kinds, strict=True):
        word = text[start:stop][:160].decode(errors="ignore")
        words.append(_UNBRACKETED.sub(_masked, word)[:40] if kind == VARIABLE else word)
    return Template([lead.decode(errors="ignore"), *gaps], words, hashes, kinds, {}, [])


def _masked(part: re.Match[str]) -> str:
    return MASK if any(map(str.isalnum, part[0])) or part[0] == part.string else part[0]


def _tells_what_happened(word: str) -> bool:
    return len(word) > 6 and word.endswith(("ed", "ing", "ED", "ING", "Error", "Exception"))


def _keys(template: Template) -> list[tuple[int, int, int]]:
    """Each word at its place. A message without words has only its length."""
    length = len(template.hashes)
    keys = [(length, at, word) for at, word in enumerate(template.hashes) if word]
    return keys or [(length, 0, 0)]
