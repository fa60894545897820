"""Models that answer at random: noticing them, and reading them by repeated draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robustkit.models.base import Array, Model, softmax
from robustkit.models.smoothing.model import Smoothed, count_votes
from robustkit.text import Fields

_SAME = 0.02  # in logits: a GPU's kernels may round differently from call to call


def is_random(model: Model, samples: Sequence[Fields]) -> bool:
    """Whether asking again about the same texts gives other answers."""
    if isinstance(model, Smoothed):
        return True
    texts, count = model.redraws(samples)
    return differ(Sampler(model).draws(texts, count))


def differ(drawn: Array) -> bool:
    """Whether the draws of any text do, in [..., draw, class]."""
    return bool(np.ptp(drawn - drawn[..., :1, :], axis=-1).max() > _SAME)


@dataclass(frozen=True)
class Sampler:
    """A verdict takes from `least` to `most` fresh draws, a `round` at a time. It is reached when
    their share beats a fair coin by so many standard `errors`, and given up under `floor`."""

    model: Model
    round: int = 16
    least: int = 96
    most: int = 96
    errors: float = 4.3
    floor: float = 0.72
    steady: bool = False
    """Whether the search meets the same draws on every text."""

    def draws(self, texts: Sequence[Fields], count: int) -> Array:
        """[text, draw, class]."""
        return np.stack([self.model.logits(texts) for _ in range(count)], axis=1)

    def pool(self, drawn: Array) -> Array:
        """The answer that [..., draw, class] give together, as logits."""
        return _mean_probabilities(drawn)

    def search(self, texts: Sequence[Fields]) -> Array:
        """[text, class], from few draws."""
        return self.pool(self.draws(texts, 4))

    def verdict(self, texts: Sequence[Fields]) -> Array:
        return self.pool(self.draws(texts, self.most))

    def is_sure(self, met: NDArray[np.bool_]) -> bool:
        needed = 0.5 + self.errors / (2 * math.sqrt(len(met)))
        return len(met) >= self.least and bool(met.mean() >= needed)


@dataclass(frozen=True)
class _Voters(Sampler):
    """A draw is one noised copy. The search follows the mean probability of fixed copies, which
    moves where a vote does not, and which no lucky draw misleads."""

    model: Smoothed

    def draws(self, texts: Sequence[Fields], count: int) -> Array:
        return self.model.copies(texts, count)

    def pool(self, drawn: Array) -> Array:
        return count_votes(drawn)

    def search(self, texts: Sequence[Fields]) -> Array:
        return _mean_probabilities(self.model.fixed_copies(texts))


def sampler_for(model: Model) -> Sampler:
    if isinstance(model, Smoothed):
        return _Voters(model, round=48, least=48, most=480, errors=3.5, floor=0.5, steady=True)
    return Sampler(model)


def _mean_probabilities(drawn: Array) -> Array:
    return np.asarray(np.log(softmax(drawn).mean(axis=-2) + 1e-300))
