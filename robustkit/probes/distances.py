"""Distances between outputs, between attention distributions and between rankings.

`tvd`, `kl` and `jsd` take arrays or tensors, and reduce the last axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from robustkit.models.logits import Array

MOST_JSD = math.log(2)
VERY_DIFFERENT = 0.4
"""The mean JSD beyond which Wiegreffe & Pinter count attention as adversarial."""

_TINY = 1e-10
_BITS = 18  # Ranking keeps 18 of float32's 24 bits, so that rounding errors do not break ties.


def tvd(p: Any, q: Any) -> Any:
    """Return the total variation distance."""
    return abs(p - q).sum(-1) / 2


def kl(a: Any, b: Any) -> Any:
    """Return the Kullback-Leibler divergence KL(a || b), in nats."""
    ratio = (a + _TINY) / (b + _TINY)
    return (a * (np.log(ratio) if isinstance(ratio, np.ndarray) else ratio.log())).sum(-1)


def jsd(a: Any, b: Any) -> Any:
    """Return the Jensen-Shannon divergence, which lies between 0 and ln 2."""
    middle = (a + b) / 2
    return ((kl(a, middle) + kl(b, middle)) / 2).clip(0, MOST_JSD)


class Correlation(NamedTuple):
    tau: float | None
    p: float | None


def kendall(a: Array, b: Array) -> Correlation:
    """Return Kendall's tau-b and its two-sided p-value.

    Both are None if either side is constant.
    """
    from scipy.stats import kendalltau

    if is_constant(a) or is_constant(b):
        return Correlation(None, None)
    tau, p = kendalltau(rounded(a), rounded(b))
    return Correlation(float(tau), float(p))


def is_constant(scores: Array) -> bool:
    """Return whether all scores are equal up to rounding. A single score counts as constant."""
    return len(np.unique(rounded(scores))) < 2


def shares(scores: Array) -> Array:
    """Scale the absolute scores to sum to 1. Scores that are all zero stay zero."""
    return np.asarray(abs(scores) / (abs(scores).sum() or 1))


def rounded(scores: Array) -> Array:
    """Drop the last bits, so that scores which differ only by rounding tie."""
    fraction, exponent = np.frexp(scores)
    return np.asarray(np.ldexp(np.round(fraction * 2**_BITS), exponent - _BITS))
