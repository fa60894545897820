"""Fractions that carry their denominator and their uncertainty."""

import math
from statistics import NormalDist

from pydantic import BaseModel

_Z = NormalDist().inv_cdf(0.975)


class Fraction(BaseModel, frozen=True):
    """`count` of `total`, with its 95% Wilson interval."""

    value: float
    low: float
    high: float
    count: int
    total: int


def wilson(count: int, total: int) -> Fraction | None:
    """The fraction with Wilson's (1927) score interval, or None where there is nothing to count."""
    if total == 0:
        return None
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    low = centre - half if count > 0 else 0.0
    high = centre + half if count < total else 1.0
    return Fraction(value=count / total, low=low, high=high, count=count, total=total)


def mcnemar(worse: int, better: int) -> float:
    """The exact one-sided test: the chance of so many changes for the worse, by a fair coin."""
    from scipy.stats import binom

    return float(binom.sf(worse - 1, worse + better, 0.5))
