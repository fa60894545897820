"""The candidate edits of one row, and the enumeration of the texts that they allow."""

import math
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import combinations, product
from random import Random

from robustkit.attacks.constraints import Constraint, permitted, protected_by, unprotected
from robustkit.attacks.model_requests import Steps, at_once
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.core.hashing import seeded
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import Key
from robustkit.text.words import is_too_long

_COSTLY_WORDS = 500  # words of a row that a helper model reads; a large budget raises this
_QUERIES_PER_WORD = 4
_MOST_REFUSED = 100_000  # texts that a constraint refuses; a proof looks no further
_COUNTLESS = 2**64  # more texts than any budget covers


class CandidatePool:
    """`editable` are the positions that may change, and `candidates` all edits offered so far.
    `is_partial` says that some words got no candidates, since the budget could not try them."""

    def __init__(
        self,
        text: Text,
        constraints: Sequence[Constraint],
        positions: Collection[int],
        visible: Sequence[int],
        budget: float,
    ) -> None:
        self._costly_words, self.is_partial = max(_COSTLY_WORDS, budget / _QUERIES_PER_WORD), False
        self._text, self._constraints = text, constraints
        self.protected = protected_by(constraints, text)
        short = (position for position in positions if not is_too_long(text.words[position]))
        self._unprotected = unprotected(text, short, constraints, self.protected)
        self.editable: set[int] = set()
        self.candidates: Candidates = {}
        self._taken: list[tuple[list[int], Candidates, Candidates]] = []
        self.reach(visible)

    def reach(self, visible: Sequence[int]) -> bool:
        """Let the words that start within so many characters of each field change. Returns
        whether any of them is new."""
        words, before = self._text.words, len(self.editable)
        self.editable |= {p for p in self._unprotected if words[p].start < visible[words[p].field]}
        return len(self.editable) > before

    def add(self, space: Space, rng: Random) -> Steps[Candidates]:
        """Offer the edits of a space that the constraints permit, and return them."""
        positions = sorted(self.editable)
        if len(costly := space.costly(self._text, positions)) > self._costly_words:
            count = int(self._costly_words)
            spread = {costly[turn * len(costly) // count] for turn in range(count)}
            positions, self.is_partial = sorted(self.editable - set(costly) | spread), True
        proposed = yield from space.propose(self._text, positions, rng)
        for asked, answer, added in self._taken:
            if answer is proposed and asked == positions:  # a threat returns the same object
                return added
        added = {
            position: kept
            for position, edits in sorted(proposed.items())
            if (kept := _distinct(permitted(filter(self.spares, edits), self._constraints)))
        }
        merged = self.candidates | {p: list(edits) for p, edits in added.items()}
        for position in self.candidates.keys() & added.keys():
            merged[position] = _distinct(self.candidates[position] + added[position])
        self.candidates = dict(sorted(merged.items()))
        self._taken.append((positions, proposed, added))
        return added

    def spares(self, edit: Edit) -> bool:
        """Whether the edit leaves every protected span as it is."""
        return not (self.protected and self.protected.touches(*edit.span))

    def are_all_in(self, tried: Container[Key], cap: float) -> bool:
        """Whether every text that the candidates, the cap and the constraints allow was tried."""
        if self.is_partial:
            return False
        untried = (v for v in all_variants(self._text, self.candidates, cap) if v.key not in tried)
        rules = [constraint for constraint in self._constraints if not constraint.flips_only]
        for number, variant in enumerate(untried):
            if number == _MOST_REFUSED or all(rule.allows(variant) for rule in rules):
                return False
        # The enumeration takes one edit at each word, and would miss texts with two.
        return not (cap > 1 and any(map(_can_combine, self.candidates.values())))


def candidates_of(text: Text, space: Space, constraints: Sequence[Constraint]) -> Steps[Candidates]:
    """The edits that a space and its constraints offer in a text, whatever the model and the seed.
    Words whose candidates take a helper model are left out."""
    positions = range(len(text.words))
    if not (cheap := sorted({*positions} - {*space.costly(text, positions)})):
        return at_once({})
    whole = [len(field) for field in text.fields]
    return CandidatePool(text, constraints, cheap, whole, budget=0).add(space, seeded(text.fields))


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
