"""Orders in which to visit the words that have candidates."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from robustkit.attacks.parts import Part
from robustkit.attacks.referee import TIE, Referee, best_of
from robustkit.attacks.scheduler import Steps
from robustkit.models.base import Ability
from robustkit.text import Edit, Variant


class Ranking(Part, ABC):
    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.SCORES})

    @abstractmethod
    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        """A weight for each position. The heaviest is visited first."""


def heaviest_first(weights: dict[int, float]) -> list[int]:
    """Positions by falling weight, and in reading order where neighbours in that order tie."""
    tier, last, tiers = 0, np.inf, {}
    for position in sorted(weights, key=weights.__getitem__, reverse=True):
        tier += last - weights[position] > TIE
        tiers[position], last = tier, weights[position]
    return sorted(tiers, key=lambda position: (tiers[position], position))


class ByUnknown(Ranking):
    """By the objective when the word is replaced with the model's unknown token."""

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        words, positions = referee.text.words, list(referee.candidates)
        blanks = [
            Edit.of(words[position], referee.unknown_token, "probe") for position in positions
        ]
        values = yield from referee.probe([Variant(referee.text, (blank,)) for blank in blanks])
        return dict(zip(positions, values, strict=True))


class ByWeightedSaliency(Ranking):
    """Ren et al. (2019): softmax of the word's saliency, times the best that a swap there reaches.

    Swaps are scored a word at a time, most salient first, so a row that one swap breaks ends early.
    """

    def weigh(self, referee: Referee) -> Steps[dict[int, float]]:
        saliency = yield from ByUnknown().weigh(referee)
        weights = {}
        for position in heaviest_first(saliency):
            swaps = map(referee.start.variant.edit, referee.candidates[position])
            if results := (yield from referee.score(swaps)):
                # The product's logarithm, less the softmax's constant, which moves no rank.
                salient = np.exp(_log_probability(saliency[position]))
                weights[position] = float(salient + _log_probability(best_of(results).value))
        return weights


def _log_probability(log_odds: float) -> float:
    return -float(np.logaddexp(0, -log_odds))
