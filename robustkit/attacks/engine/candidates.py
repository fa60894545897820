"""The candidate edits of one row, and the enumeration of the texts that they allow."""

import math
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from random import Random
from typing import NamedTuple

from robustkit.attacks.constraints import (
    Constraint,
    judges_whole_texts,
    permitted,
    protected_by,
    unprotected,
)
from robustkit.attacks.engine.merging import merged, merged_in_context, replace_whole_words
from robustkit.attacks.model_requests import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.core.hashing import seeded
from robustkit.models.outputs import WordReader
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import Key
from robustkit.text.words import is_too_long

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

    asked: set[int] = field(default_factory=set)
    candidates: Candidates = field(default_factory=dict)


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
        self._text, self._constraints = text, constraints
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
        offer = self._offers.setdefault(id(space), _Offer())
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
            if (kept := _distinct(permitted(filter(self.spares, edits), self._constraints)))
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
        rules = [constraint for constraint in self._constraints if not constraint.flips_only]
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
