"""The steps that searches share: ranking words, drawing variants, and minimising a flip."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import numpy as np

from robustkit.attacks.engine import TIE, Steps, best_of
from robustkit.attacks.engine.referee import MANY_EDITS, Referee, in_chunks
from robustkit.attacks.parts import Part
from robustkit.models.base import Ability
from robustkit.models.logits import Array, log_sigmoid
from robustkit.text import Edit, Variant
from robustkit.text.words import Word


class Ranking(Part, ABC):
    """A way to measure how important each word with candidates is."""

    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.SCORES})

    @abstractmethod
    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        """Return a weight for each position. The position with the largest is visited first."""


def rank_by_weight(weights: dict[int, float]) -> list[int]:
    """Sort positions by descending weight. Weights that nearly tie keep their reading order."""
    tier, last, tiers = 0, np.inf, {}
    for position in sorted(weights, key=weights.__getitem__, reverse=True):
        tier += last - weights[position] > TIE
        tiers[position], last = tier, weights[position]
    return sorted(tiers, key=lambda position: (tiers[position], position))


def best_first(values: Iterable[float]) -> list[int]:
    """The values' indices, ranked like `rank_by_weight`."""
    return rank_by_weight(dict(enumerate(values)))


def scaled(weights: dict[int, float]) -> dict[int, float]:
    """Scale the weights to at most 1, so that ties do not depend on a gradient's scale."""
    largest = max(map(abs, weights.values()), default=0.0) or 1.0
    return {position: weight / largest for position, weight in weights.items()}


class ByUnknown(Ranking):
    """Ranks a word by the objective when it is replaced with the model's unknown token."""

    IDENTITY = "ByUnknown()"

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        return _replacing(referee, referee.unknown_token)


class ByDeletion(Ranking):
    """Ranks a word by the objective when it is deleted."""

    IDENTITY = "ByDeletion()"

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        return _replacing(referee, "")


def _replacing(referee: Referee, filler: str) -> Steps[dict[int, float]]:
    def replaced(word: Word) -> Variant:
        field, start, end, _ = word
        string = referee.text.fields[field]
        if not filler and string[end : end + 1] == " ":
            end += 1  # a deleted word leaves no double space
        return Variant(referee.text, (Edit(field, start, end, string[start:end], filler, "probe"),))

    values = yield from referee.probe([replaced(referee.text.words[p]) for p in referee.candidates])
    return dict(zip(referee.candidates, values, strict=True))


@dataclass(frozen=True)
class ByGradient(Ranking):
    """Ranks a word by the L1 norm of the objective's gradient.

    The norms of a word's tokens are summed. With `mean`, the norm is that of their mean gradient.
    """

    mean: bool = False
    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.SCORES, Ability.GRADIENTS})

    IDENTITY = "ByGradient(mean={mean})"

    def weigh(self, referee: Referee, at: Variant | None = None) -> Steps[dict[int, float]]:
        by_word = yield from referee.gradient(at or referee.start.variant)
        norms = {p: self._norm(by_word[p]) if len(by_word[p]) else 0.0 for p in referee.candidates}
        return scaled(norms)

    def _norm(self, tokens: Array) -> float:
        return float(np.abs(tokens.mean(axis=0) if self.mean else tokens).sum())


class ByWeightedSaliency(Ranking):
    """Ranks a word by the softmax of its saliency times its best swap's score (Ren et al., 2019).

    Swaps are scored one word at a time, most salient word first, so the search ends early on a row
    that a single swap flips.
    """

    IDENTITY = "ByWeightedSaliency()"

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        saliency = yield from ByUnknown().weigh(referee)
        weights = {}
        for position in rank_by_weight(saliency):
            swaps = map(referee.start.variant.edit, referee.candidates[position])
            if results := (yield from referee.score(swaps)):
                # This is the product's logarithm. The softmax's constant changes no rank, so it is
                # left out.
                salient = np.exp(log_sigmoid(saliency[position]))
                weights[position] = float(salient + log_sigmoid(best_of(results).value))
        return weights


def first_flip(referee: Referee, variants: Iterable[Variant]) -> Steps[Variant | None]:
    """Return the first variant that flips, or None, without ending the search."""
    for part in in_chunks(variants):
        for result in (yield from referee.score(part, stop=False)):
            if result.flipped:
                return result.variant
    return None


def minimize_flip(referee: Referee, flip: Variant) -> Steps[Variant]:
    """Restore words one at a time, until every remaining edit is needed for the flip."""
    return (yield from smaller_flips(referee, flip))[-1]


def smaller_flips(
    referee: Referee, flip: Variant, order: Sequence[Edit] = ()
) -> Steps[list[Variant]]:
    """The flip, and each smaller one on the way to a minimal one. The edits in `order` go first."""
    found = [flip]
    if len(flip.edits) > MANY_EDITS:
        found.append((yield from _restore_runs(referee, flip)))
    while True:
        flip = found[-1]
        for edit in dict.fromkeys([*filter(flip.edits.__contains__, order), *flip.edits]):
            if smaller := (yield from first_flip(referee, [found[-1].without(edit)])):
                found.append(smaller)
        if found[-1] is flip:
            return found


def shortest_prefix(referee: Referee, edits: Sequence[Edit]) -> Steps[Variant]:
    """Bisect for the fewest of the first edits that still flip. All of them together must flip."""
    low, high, start = 0, len(edits), referee.start.variant
    while high - low > 1:
        middle = (low + high) // 2
        flips = yield from first_flip(referee, [start.edit(*edits[:middle])])
        low, high = (low, middle) if flips else (middle, high)
    return start.edit(*edits[:high])


def _restore_runs(referee: Referee, flip: Variant) -> Steps[Variant]:
    """Restore half of the edits at a time, then quarters, and so on, as in delta debugging.

    On a long row, one query for each edit would use up the whole budget.
    """
    size = len(flip.edits)
    while (size := size // 2) > 1:
        edits = flip.edits
        for start in range(0, len(edits), size):
            run = set(edits[start : start + size])
            rest = Variant(flip.text, tuple(edit for edit in flip.edits if edit not in run))
            flip = (yield from first_flip(referee, [rest])) or flip
    return flip


_DRAWN_BY_NUMPY = 1000  # edits in one text; with more, Python would draw them too slowly


def random_variants(referee: Referee, count: int) -> Iterator[Variant]:
    """Yield `count` random variants, each with as many swaps as the cap allows."""
    candidates, rng = referee.candidates, referee.rng
    positions, size = list(candidates), int(min(len(candidates), referee.max_edits))
    if size <= _DRAWN_BY_NUMPY:
        for _ in range(count):
            chosen = rng.sample(positions, size)
            drawn = [rng.choice(candidates[position]) for position in chosen]
            yield referee.start.variant.edit(*referee.within_added(drawn))
        return
    generator = np.random.default_rng(rng.getrandbits(64))
    edits = np.fromiter(chain.from_iterable(candidates.values()), dtype=object)
    lengths = np.array([len(each) for each in candidates.values()])
    firsts = lengths.cumsum() - lengths
    for _ in range(count):
        words = np.sort(generator.choice(len(positions), size, replace=False, shuffle=False))
        picked = edits[firsts[words] + generator.integers(lengths[words])]
        yield Variant(referee.text, tuple(sorted(referee.within_added(picked.tolist()))))
