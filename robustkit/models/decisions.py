"""Logits for a model that decides by a rule of its own, and also gives scores.

The margin of the decided class is the softplus of its margin in the scores. That is always
positive, so the largest logit is the decision, and it ranks texts as the scores do.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robustkit.models.logits import Array, softmax

_LEAST_MARGIN = 1e-9


def decided(logits: Array, indices: Sequence[int]) -> Array:
    """Make each text's logits [text, class] largest at its decided class."""
    top = np.eye(logits.shape[1], dtype=bool)[list(indices)]
    second = np.where(top, -np.inf, logits).max(axis=1, keepdims=True)
    return np.where(top, second + _margin(logits - second), logits)


def decided_labels(log_odds: Array, fired: NDArray[np.bool_]) -> Array:
    """Make a multi-label head's log-odds [text, label] positive exactly where a label fired."""
    sign = np.where(fired, 1.0, -1.0)
    return sign * _margin(sign * log_odds)


def undecided_scores(logits: Array) -> Array:
    """Recover the model's own probabilities from the result of `decided`."""
    top = logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])
    second = np.where(top, -np.inf, logits).max(axis=-1, keepdims=True)
    margin = np.maximum(logits.max(axis=-1, keepdims=True) - second, _LEAST_MARGIN)
    return softmax(np.where(top, second + margin + np.log(-np.expm1(-margin)), logits))


def _margin(gap: Array) -> Array:
    return np.asarray(np.maximum(np.logaddexp(0, gap), _LEAST_MARGIN))
