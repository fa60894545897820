"""Orders in which to visit the words that have candidates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robustkit.attacks.base import Part
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import TIE, best_of
from robustkit.attacks.steps import Steps
from robustkit.models.base import Ability
from robustkit.models.logits import Array, log_sigmoid
from robustkit.text import Edit, Variant, Word


class Ranking(Part, ABC):
    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.SCORES})

    @abstractmethod
    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        """A weight for each position. The heaviest is visited first."""


def rank_by_weight(weights: dict[int, float]) -> list[int]:
    """Positions by falling weight, and in reading order where neighbours in that order tie."""
    tier, last, tiers = 0, np.inf, {}
    for position in sorted(weights, key=weights.__getitem__, reverse=True):
        tier += last - weights[position] > TIE
        tiers[position], last = tier, weights[position]
    return sorted(tiers, key=lambda position: (tiers[position], position))


def scaled(weights: dict[int, float]) -> dict[int, float]:
    """To at most 1, so that ties do not depend on a gradient's scale."""
    largest = max(map(abs, weights.values()), default=0.0) or 1.0
    return {position: weight / largest for position, weight in weights.items()}


class ByUnknown(Ranking):
    """By the objective when the word is replaced with the model's unknown token."""

    IDENTITY = "ByUnknown()"

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        return _replacing(referee, referee.unknown_token)


class ByDeletion(Ranking):
    """By the objective when the word is left out."""

    IDENTITY = "ByDeletion()"

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        return _replacing(referee, "")


def _replacing(referee: Referee, filler: str) -> Steps[dict[int, float]]:
    def blank(word: Word) -> Variant:
        field, start, end, _ = word
        string = referee.text.fields[field]
        end += not filler and string[end : end + 1] == " "  # a deleted word leaves no double space
        return Variant(referee.text, (Edit(field, start, end, string[start:end], filler, "probe"),))

    values = yield from referee.probe([blank(referee.text.words[p]) for p in referee.candidates])
    return dict(zip(referee.candidates, values, strict=True))


@dataclass(frozen=True)
class ByGradient(Ranking):
    """By the L1 norm of the objective's gradient: summed over a word's pieces, or of their mean."""

    mean: bool = False
    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.SCORES, Ability.GRADIENTS})

    IDENTITY = "ByGradient(mean={mean})"

    def weigh(self, referee: Referee, at: Variant | None = None) -> Steps[dict[int, float]]:
        by_word = yield from referee.gradient(at or referee.start.variant)
        norms = {p: self._norm(by_word[p]) if len(by_word[p]) else 0.0 for p in referee.candidates}
        return scaled(norms)

    def _norm(self, pieces: Array) -> float:
        return float(np.abs(pieces.mean(axis=0) if self.mean else pieces).sum())


class ByWeightedSaliency(Ranking):
    """Ren et al. (2019): softmax of the word's saliency, times the best that a swap there reaches.

    Swaps are scored a word at a time, most salient first, so a row that one swap breaks ends early.
    """

    IDENTITY = "ByWeightedSaliency()"

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        saliency = yield from ByUnknown().weigh(referee)
        weights = {}
        for position in rank_by_weight(saliency):
            swaps = map(referee.start.variant.edit, referee.candidates[position])
            if results := (yield from referee.score(swaps)):
                # The product's logarithm, less the softmax's constant, which moves no rank.
                salient = np.exp(log_sigmoid(saliency[position]))
                weights[position] = float(salient + log_sigmoid(best_of(results).value))
        return weights
