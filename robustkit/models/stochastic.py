"""Models that answer at random: noticing them, and reading them by repeated draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustkit.core.errors import InputError
from robustkit.models.base import Model
from robustkit.models.consistency import check_agreement
from robustkit.models.logits import Array, safe_log, softmax
from robustkit.models.wrappers.base import ModelWrapper
from robustkit.models.wrappers.smoothing.model import Smoothed, count_votes
from robustkit.text import Fields

_SAME = 0.02  # in logits: a GPU's kernels may round differently from call to call
_SECOND_LOOK = 32  # draws
_CLEAR = 3.0  # standard errors by which an answer must lead to count as the usual one


def is_stochastic(model: Model, samples: Sequence[Fields]) -> bool:
    """Whether asking again about the same texts gives other answers."""
    return check_determinism(model, samples).is_stochastic


def is_smoothed(model: Model) -> bool:
    """Its votes may be unanimous on every trial text, so it is known by its kind."""
    return (
        is_smoothed(model.base) if isinstance(model, ModelWrapper) else isinstance(model, Smoothed)
    )


class DeterminismCheck(NamedTuple):
    outputs: Array
    """[text, class]."""
    is_stochastic: bool


def check_determinism(model: Model, samples: Sequence[Fields]) -> DeterminismCheck:
    """Classify as many of the samples as the model needs to show any noise. A steady model must
    also agree with its own answer for each text alone."""
    texts, count = (samples[:1], 1) if is_smoothed(model) else model.determinism_check(samples)
    drawn = Sampler(model).draws(texts, count)
    random = is_smoothed(model) or differ(drawn)
    if not random:
        try:
            check_agreement(model, texts)
        except InputError:
            # Noise in a label may show in one call of many, and then looks like a disagreement.
            if not (random := differ(Sampler(model).draws(texts, _SECOND_LOOK))):
                raise
    return DeterminismCheck(drawn[:, 0], random)


def differ(drawn: Array) -> bool:
    """Whether the draws of any text do, in [..., draw, class]."""
    return bool(np.ptp(drawn - drawn[..., :1, :], axis=-1).max() > _SAME)


@dataclass(frozen=True)
class Sampler:
    """A random model's answer is its usual one: the class that most draws give.

    A verdict takes fresh draws, a `round` at a time and `most` in all, until one side leads the
    other by a sign test. A flip must lead by `errors` standard errors, since a search offers many
    texts and some are lucky.
    """

    model: Model
    round: int = 16
    most: int = 1536
    errors: float = 4.3
    steady: bool = False
    """Whether the search meets the same draws on every text."""

    def draws(self, texts: Sequence[Fields], count: int) -> Array:
        """[text, draw, class]."""
        return np.stack([self.model.logits(texts) for _ in range(count)], axis=1)

    def search(self, texts: Sequence[Fields]) -> Array:
        """[text, class], from few draws."""
        return count_votes(self.draws(texts, 4))

    def verdict(self, texts: Sequence[Fields]) -> Array:
        """[text, class]: the votes as logits, from as many draws as each text needs."""
        drawn, close = list(self.draws(texts, self.round)), list(range(len(texts)))
        while close := [
            row for row in close if len(drawn[row]) < self.most and not has_clear_winner(drawn[row])
        ]:
            more = self.draws([texts[row] for row in close], self.round)
            for row, each in zip(close, more, strict=True):
                drawn[row] = np.concatenate([drawn[row], each])
        return np.stack(list(map(count_votes, drawn)))

    def decide(self, drawn: Array, wanted: NDArray[np.bool_]) -> bool | None:
        """Whether the usual answer of [draw, class] is a wanted class, or None if unclear."""
        lead = _lead(drawn, wanted)
        return True if lead >= self.errors else False if lead <= -_CLEAR else None


def has_clear_winner(drawn: Array) -> bool:
    """Whether one class of [draw, class] is clearly the usual answer."""
    return _lead(drawn, np.arange(drawn.shape[1]) == count_votes(drawn).argmax()) >= _CLEAR


def _lead(drawn: Array, wanted: NDArray[np.bool_]) -> float:
    """Of the best wanted class over the best other one, in standard errors of a fair coin."""
    votes = np.bincount(drawn.argmax(axis=1), minlength=len(wanted))
    ours, theirs = int(votes[wanted].max()), int(votes[~wanted].max())
    return (ours - theirs) / math.sqrt(ours + theirs)


@dataclass(frozen=True)
class _SmoothedSampler(Sampler):
    """A draw is one noised copy. The search follows the mean probability of fixed copies, which
    moves where a vote does not, and which no lucky draw misleads."""

    model: Smoothed

    def draws(self, texts: Sequence[Fields], count: int) -> Array:
        return self.model.copies(texts, count)

    def search(self, texts: Sequence[Fields]) -> Array:
        return safe_log(softmax(self.model.fixed_copies(texts)).mean(axis=-2))


def sampler_for(model: Model) -> Sampler:
    if isinstance(model, Smoothed):
        return _SmoothedSampler(model, round=48, most=480, errors=3.5, steady=True)
    return Sampler(model)
