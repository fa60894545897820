"""Conversions between logits, probabilities and log-odds."""

import math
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
