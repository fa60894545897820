"""The candidate edits of one row, and the enumeration of the texts that they allow."""

import math
import re
from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, pairwise, product
from random import Random
from typing import NamedTuple

from robustkit.attacks.constraints import (
    Constraint,
    judges_whole_texts,
    permitted,
    protected_by,
    unprotected,
)
from robustkit.attacks.scheduler import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.core.hashing import seeded
from robustkit.models.base import WordReader
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import Key
from robustkit.text.words import is_too_long

_MOST_IN_CONTEXT = 200  # edits; with more, no proof is in reach
_PIECE = re.compile(r"\S+")
_LONGEST_PIECE = 200  # characters
_SPACES = " \t\n\r"  # some tokenizers delete other white space, and so join its neighbours


def merged(
    text: Text,
    candidates: Candidates,
    reader: WordReader,
    editable: Collection[int],
    apart: Collection[str],
) -> Candidates:
    """Keep the first edit of each kind for each reading, and none that reads as the original.

    A word that shares its piece of text with another `editable` word keeps all its edits. So do the
    kinds in `apart`, on whose spelling more than the model decides.
    """
    frames = dict(_frames(text, candidates, reader.separators, editable))
    pieces = [
        before + word + after
        for position, (before, after) in frames.items()
        for word in (text.words[position].text, *(edit.new for edit in candidates[position]))
    ]
    readings = iter(reader.read(pieces) if pieces else ())
    kept = dict(candidates)
    for position in frames:
        own = list(islice(readings, 1 + len(candidates[position])))
        kept[position] = _one_for_each(own, candidates[position], apart)
    return {position: edits for position, edits in kept.items() if edits}


def merged_in_context(
    text: Text, candidates: Candidates, reader: WordReader, apart: Collection[str]
) -> Candidates:
    """Merge further, given all the edits that the text will ever be offered."""
    if reader.in_context is None or sum(map(len, candidates.values())) > _MOST_IN_CONTEXT:
        return candidates
    kept = dict(candidates)
    for field, string in enumerate(text.fields):
        spans = [match.span() for match in _PIECE.finditer(string)]
        owners = [[p for p in text.positions(field, *span) if p in candidates] for span in spans]
        if any(len(each) > 1 for each in owners):
            continue
        spellings = [
            [string[start:end]]
            + [
                string[start : e.start] + e.new + string[e.end : end]
                for p in own
                for e in candidates[p]
            ]
            for (start, end), own in zip(spans, owners, strict=True)
        ]
        spaces = [string[a[1] : b[0]] for a, b in pairwise(spans)]
        for own, readings in zip(owners, reader.in_context(spellings, spaces), strict=True):
            for position in own:
                kept[position] = _one_for_each(readings, candidates[position], apart)
    return {position: edits for position, edits in kept.items() if edits}


def _one_for_each(
    readings: Sequence[Hashable], edits: Sequence[Edit], apart: Collection[str]
) -> list[Edit]:
    """The first reading is the original word's."""
    first: dict[Hashable, Edit] = {}
    for edit, reading in zip(edits, readings[1:], strict=True):
        if edit.kind in apart:
            first[edit] = edit
        elif reading != readings[0]:
            first.setdefault((edit.kind, reading), edit)
    return list(first.values())


def replace_whole_words(text: Text, candidates: Candidates) -> bool:
    """Whether every edit replaces just its word, and so leaves the bounds of all pieces alone."""
    return all(e.span == text.words[p][:3] for p, edits in candidates.items() for e in edits)


def _frames(
    text: Text, candidates: Candidates, separators: Collection[str], editable: Collection[int]
) -> Iterator[tuple[int, tuple[str, str]]]:
    """What stands before and after each word within its piece, if no other edit can change that."""
    bounds = {*_SPACES, *separators}
    for position in candidates:
        field, start, end, _ = text.words[position]
        string, first, last = text.fields[field], start, end
        while first and string[first - 1] not in bounds and start - first <= _LONGEST_PIECE:
            first -= 1
        while last < len(string) and string[last] not in bounds and last - end <= _LONGEST_PIECE:
            last += 1
        # The bounds are included, since a word such as "don't" may hold a separator.
        others = set(text.positions(field, max(first - 1, 0), last + 1)) - {position}
        if last - first <= _LONGEST_PIECE and not any(other in editable for other in others):
            # A tokenizer may treat the ends of a text in its own way, so the frame shows them.
            before = f"a{string[first - 1]}" if first else ""
            after = f"{string[last]}a" if last < len(string) else ""
            yield position, (before + string[first:start], string[end:last] + after)


_COSTLY_WORDS = 64  # words of a row that a helper model may read, however small the budget
_QUERIES_PER_WORD = 2
_MOST_REFUSED = 100_000  # texts that a constraint refuses; a proof looks no further
_COUNTLESS = 2**64  # more texts than any budget covers


class Merging(NamedTuple):
    """How the model reads words, and the kinds of edit that must not be merged."""

    reader: WordReader
    apart: Collection[str]
    has_one_space: bool = False
    """Whether all of the row's edits come from one space."""


@dataclass
class _Offer:
    """The positions that a space was asked about, and its edits for them."""

    asked: set[int]
    candidates: Candidates


class CandidatePool:
    """`editable` are the positions that may change, and `candidates` all edits offered so far.
    `merged_kinds` are the kinds of the edits that were dropped as no different to the model."""

    def __init__(
        self,
        text: Text,
        constraints: Sequence[Constraint],
        positions: Collection[int],
        visible: Sequence[int],
        budget: float,
        merging: Merging | None = None,
    ) -> None:
        self._costly_words = max(_COSTLY_WORDS, budget / _QUERIES_PER_WORD)
        # Such a constraint might refuse the edit that is kept, and allow one that is dropped.
        self._merging = None if any(map(judges_whole_texts, constraints)) else merging
        if not self._reads_by_piece(text.fields):
            self._merging = None
        self.merged_kinds: set[str] = set()
        self._text, self.constraints = text, constraints
        self.protected = protected_by(constraints, text)
        short = (position for position in positions if not is_too_long(text.words[position]))
        self._unprotected = set(unprotected(text, short, constraints, self.protected))
        self.editable: set[int] = set()
        self.candidates: Candidates = {}
        self._offers: dict[int, _Offer] = {}
        self.reach(visible)

    @property
    def is_partial(self) -> bool:
        """Whether some space was not asked about every editable word."""
        return any(offer.asked != self.editable for offer in self._offers.values())

    def reach(self, visible: Sequence[int]) -> bool:
        """Let the words that start within so many characters of each field change. Returns
        whether any of them is new."""
        words, before = self._text.words, len(self.editable)
        self.editable |= {p for p in self._unprotected if words[p].start < visible[words[p].field]}
        return len(self.editable) > before

    def add(
        self, space: Space, rng: Random, only: Collection[int] | None = None
    ) -> Steps[Candidates]:
        """Offer the edits of a space that the constraints permit, and return all that it has given.

        Of the words whose candidates take a helper model, it is asked about those in `only`, or
        else about as many as the budget could try.
        """
        offer = self._offers.setdefault(id(space), _Offer(set(), {}))
        costly = space.costly(self._text, sorted(self.editable))
        waiting = [p for p in costly if p not in offer.asked and (only is None or p in only)]
        if len(waiting) > (room := self._costly_words - len(offer.asked.intersection(costly))):
            waiting = [waiting[turn * len(waiting) // int(room)] for turn in range(int(room))]
        if not (positions := sorted(self.editable - {*costly} - offer.asked | {*waiting})):
            return offer.candidates
        proposed = yield from space.propose(self._text, positions, rng)
        added = {
            position: kept
            for position, edits in proposed.items()
            if (kept := _distinct(permitted(filter(self.spares, edits), self.constraints)))
        }
        added = self._merged(added, is_all={*positions} == self._unprotected)
        offer.asked.update(positions)
        offer.candidates = _joined(offer.candidates, added)
        self.candidates = _joined(self.candidates, added)
        return offer.candidates

    def _merged(self, offered: Candidates, is_all: bool) -> Candidates:
        if self._merging is None or not replace_whole_words(self._text, offered):
            return offered
        reader, apart, has_one_space = self._merging
        kept = merged(self._text, offered, reader, self._unprotected, apart)
        if is_all and has_one_space:
            kept = merged_in_context(self._text, kept, reader, apart)
        for position, edits in offered.items():
            self.merged_kinds |= {edit.kind for edit in {*edits} - {*kept.get(position, ())}}
        return kept

    def spares(self, edit: Edit) -> bool:
        """Whether the edit leaves every protected span as it is."""
        return not (self.protected and self.protected.touches(*edit.span))

    def are_all_in(self, tried: Container[Key], cap: float) -> bool:
        """Whether every text that the candidates, the cap and the constraints allow was tried."""
        if self.is_partial:
            return False
        if self.merged_kinds and not replace_whole_words(self._text, self.candidates):
            return False
        untried = (v for v in all_variants(self._text, self.candidates, cap) if v.key not in tried)
        rules = [constraint for constraint in self.constraints if not constraint.flips_only]
        for number, variant in enumerate(untried):
            if number == _MOST_REFUSED or all(rule.allows(variant) for rule in rules):
                return False
        # The enumeration takes one edit at each word, and would miss texts with two.
        if cap > 1 and any(map(_can_combine, self.candidates.values())):
            return False
        # A text stands for those that were merged into it only if it is read piece by piece.
        if not (self.merged_kinds and self._merging and self._merging.reader.holds):
            return True
        every = all_variants(self._text, self.candidates, cap)
        return all(self._reads_by_piece(variant.fields) for variant in every)

    def _reads_by_piece(self, fields: Sequence[str]) -> bool:
        holds = self._merging and self._merging.reader.holds
        return not holds or all(map(holds, fields))


def candidates_of(text: Text, space: Space, constraints: Sequence[Constraint]) -> Steps[Candidates]:
    """The edits that a space and its constraints offer in a text, whatever the model and the seed.
    Words whose candidates take a helper model are left out."""
    positions = range(len(text.words))
    if not (cheap := sorted({*positions} - {*space.costly(text, positions)})):
        return at_once({})
    whole = [len(field) for field in text.fields]
    return CandidatePool(text, constraints, cheap, whole, budget=0).add(space, seeded(text.fields))


def _joined(one: Candidates, other: Candidates) -> Candidates:
    both = {p: _distinct(one[p] + other[p]) for p in one.keys() & other.keys()}
    return dict(sorted((one | other | both).items()))


def _distinct(edits: Iterable[Edit]) -> list[Edit]:
    """Edits differ by span or by text: `not ` before a word and `not ` behind it are two."""
    return list({(edit[:3], edit.new): edit for edit in edits if edit.new != edit.old}.values())


def _can_combine(edits: Sequence[Edit]) -> bool:
    """Whether two of a word's edits leave each other's span alone."""
    spans = sorted({edit.span for edit in edits})
    return any(a[0] != b[0] or a[2] <= b[1] for a, b in combinations(spans, 2))


def count_variants(candidates: Candidates, most: float) -> list[int]:
    """How many variants change exactly 1, 2 and so on to `most` words.

    The list ends early at a size that has countless variants. The later counts would decide
    nothing, and their cost grows with the cube of the row's length.
    """
    words = len(candidates)
    sizes = range(1, int(min(most, words)) + 1)
    ways = [1] + [0] * next((n for n in sizes if math.comb(words, n) > _COUNTLESS), len(sizes))
    for edits in candidates.values():
        for size in range(len(ways) - 1, 0, -1):
            ways[size] += ways[size - 1] * len(edits)
    return ways[1:]


def variants_of_size(text: Text, candidates: Candidates, size: int) -> Iterator[Variant]:
    for positions in combinations(sorted(candidates), size):
        for edits in product(*(candidates[position] for position in positions)):
            yield Variant(text, edits)


def all_variants(text: Text, candidates: Candidates, most: float) -> Iterator[Variant]:
    """Every variant with at most `most` edits, those with fewer edits first."""
    for size in range(1, int(min(most, len(candidates))) + 1):
        yield from variants_of_size(text, candidates, size)
