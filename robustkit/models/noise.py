"""Models that answer at random: noticing them, and reading them by repeated draws."""

from collections.abc import Sequence

import numpy as np

from robustkit.models.base import Array, Model, softmax
from robustkit.text import Fields

VERDICT_DRAWS = 96
"""Behind each verdict on a random model."""

_SAME = 0.02  # in logits: a GPU's kernels may round differently from call to call


def is_random(model: Model, samples: Sequence[Fields]) -> bool:
    """Whether asking again about the same texts gives other answers."""
    texts, count = model.redraws(samples)
    return differ(draws(model, count, texts))


def differ(drawn: Array) -> bool:
    """Whether the draws of any text do, in [..., draw, class]."""
    return bool(np.ptp(drawn - drawn[..., :1, :], axis=-1).max() > _SAME)


def draws(model: Model, count: int, texts: Sequence[Fields]) -> Array:
    """[text, draw, class]."""
    return np.stack([model.logits(texts) for _ in range(count)], axis=1)


def pool(drawn: Array) -> Array:
    """Logits from [..., draw, class]: those of the mean probabilities."""
    return np.asarray(np.log(softmax(drawn).mean(axis=-2) + 1e-300))


def pooled(model: Model, count: int, texts: Sequence[Fields]) -> Array:
    """[text, class], over `count` draws."""
    return pool(draws(model, count, texts))
