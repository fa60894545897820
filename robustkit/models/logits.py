"""Conversions between logits, probabilities, log-odds and a model's own decisions."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


Array = NDArray[np.float64]
Values = TypeVar("Values", Array, "Tensor")

SMALLEST_PROBABILITY = 1e-300
"""Replaces a probability of 0, whose logarithm is not finite."""


def softmax(logits: Array) -> Array:
    """Convert logits to probabilities, over the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def safe_log(probabilities: Array) -> Array:
    """Convert probabilities to logits, which are finite even for a probability of 0."""
    return np.asarray(np.log(np.maximum(probabilities, SMALLEST_PROBABILITY)))


def log_odds(logits: Values, chosen: NDArray[np.bool_]) -> Values:
    """Compute the log-odds that one of the chosen classes is right.

    Unlike a probability, log-odds do not saturate when the model is confident.

    Args:
        logits: [..., class], as an array, or as a tensor through which gradients pass.
        chosen: A mask over the classes, which is broadcast against the logits.

    Returns:
        The log-odds, in the shape of `logits` without its last axis.
    """
    return _log_sum_exp(logits, chosen) - _log_sum_exp(logits, ~chosen)


def _log_sum_exp(logits: Values, mask: NDArray[np.bool_]) -> Values:
    if isinstance(logits, np.ndarray):
        return np.asarray(np.logaddexp.reduce(np.where(mask, logits, -np.inf), axis=-1))
    return logits.masked_fill(logits.new_tensor(~mask).bool(), -math.inf).logsumexp(dim=-1)


def logit(probability: Any) -> Any:
    """The log-odds of a probability, or of each in an array. They are finite at 0 and 1."""
    odds = np.maximum(probability, SMALLEST_PROBABILITY) / np.maximum(
        1 - probability, SMALLEST_PROBABILITY
    )
    # A threshold's log-odds enter a fingerprint, and numpy's last bit varies with the processor.
    return np.log(odds) if np.ndim(odds) else math.log(odds)


def log_sigmoid(odds: Any) -> Any:
    """Convert log-odds to a log-probability."""
    return -np.logaddexp(0, -odds)


_LEAST_MARGIN = 1e-9


def decided(logits: Array, indices: Sequence[int]) -> Array:
    """Make each text's logits [text, class] largest at its decided class.

    This is for a model that decides by a rule of its own, and also gives scores. The margin of the
    decided class is the softplus of its margin in the scores. That is always positive, so the
    largest logit is the decision, and it ranks texts as the scores do.
    """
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


# Times a model's tolerance: far above rounding, and far below the error of a wrong computation.
_LEEWAY = 20


def distance(ours: Array, theirs: Array) -> float:
    """Return the largest change in any gap between two logits of a text, given [..., class]."""
    return float(np.ptp(ours - theirs, axis=-1).max())


def agree(ours: Array, theirs: Array, tolerance: float) -> bool:
    """Whether two sets of logits for one text differ by no more than rounding can explain."""
    return distance(ours, theirs) <= _LEEWAY * tolerance * max(float(np.abs(theirs).max()), 1)
