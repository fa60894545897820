"""Word importance rankings, which decide the order in which a search visits the words."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robustkit.attacks.engine.confirmation import TIE, best_of
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.parts import Part
from robustkit.attacks.scheduler import Steps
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
        end += not filler and string[end : end + 1] == " "  # a deleted word leaves no double space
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
