"""Figures that carry their denominator and their uncertainty."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, stdev

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

SIGNIFICANT = 0.05

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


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


def two_sided_mcnemar(one_way: int, other_way: int) -> float:
    return min(1.0, 2 * mcnemar(max(one_way, other_way), min(one_way, other_way)))


def clopper_pearson(count: int, total: int, alpha: float) -> float:
    """The exact lower bound on a share, which is too high with a chance of at most `alpha`."""
    from scipy.special import betaincinv

    return float(betaincinv(count, total - count + 1, alpha)) if count else 0.0


class Estimate(BaseModel, frozen=True, allow_inf_nan=False):
    """A figure over `count` rows, with its 95% interval. One row gives no interval."""

    value: float
    low: float | None
    high: float | None
    count: int
    sd: float | None = None
    """Among the rows, where the figure is their mean."""

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        interval = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"

    def above(self, level: float) -> bool:
        """Whether the whole interval is."""
        return self.low is not None and self.low > level

    def below(self, level: float) -> bool:
        return self.high is not None and self.high < level


def mean(
    values: Iterable[float | None], least: float = -math.inf, most: float = math.inf
) -> Estimate | None:
    """Of the values that are defined, with Student's interval cut to the possible range."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return Estimate(value=known[0], low=None, high=None, count=1) if known else None
    centre, sd, count = fmean(known), stdev(known), len(known)
    low, high = _student(centre, sd / math.sqrt(count), count, least, most)
    return Estimate(value=centre, low=low, high=high, count=count, sd=sd)


def paired_difference(gained: int, lost: int, rows: int) -> Estimate | None:
    """The change in a share that was measured twice on the same rows.

    The interval is Tango's (1998) score interval with a continuity correction. Without that, it
    would leave out zero where the exact McNemar test finds nothing, as for 4 rows gained of 100.
    """
    if not rows:
        return None
    low, high = _tango_low(gained, lost, rows), -_tango_low(lost, gained, rows)
    return Estimate(value=(gained - lost) / rows, low=low, high=high + 0.0, count=rows)


def _tango_low(gained: int, lost: int, rows: int) -> float:
    from scipy.optimize import brentq

    def excess(change: float) -> float:
        """By how much the score statistic for a true `change` passes its critical value."""
        linear = (2 * rows - gained + lost) * change - gained - lost
        root = math.sqrt(max(linear**2 + 8 * rows * lost * change * (1 - change), 0))
        chance_lost = (root - linear) / (4 * rows)  # the likeliest, given that change
        variance = rows * max(2 * chance_lost + change * (1 - change), 0)
        return gained - lost - 1 - rows * change - _Z * math.sqrt(variance)

    top = (gained - lost - 1) / rows
    low = -1.0 if top <= -1 else float(brentq(excess, -1, top, xtol=1e-10))
    # At the very edge of significance the exact test is the sharper of the two.
    is_gain = gained > lost and two_sided_mcnemar(gained, lost) < SIGNIFICANT
    return max(low, 0.0) if is_gain else low


def exact(value: float | None) -> Estimate | None:
    """A figure that rests on no sample, and so has no interval."""
    return mean([value])


def jackknife(
    value: float, partial: Sequence[float], count: int, least: float, most: float
) -> Estimate:
    """A figure over `count` rows, given its values without each group of them in turn."""
    if (groups := len(partial)) < 2:
        return Estimate(value=value, low=None, high=None, count=count)
    error = stdev(partial) * (groups - 1) / math.sqrt(groups)
    low, high = _student(value, error, groups, least, most)
    return Estimate(value=value, low=low, high=high, count=count)


def _student(
    centre: float, error: float, count: int, least: float, most: float
) -> tuple[float, float]:
    from scipy.special import stdtrit

    half = float(stdtrit(count - 1, 0.975)) * error
    return max(centre - half, least), min(centre + half, most)


def share(cases: Iterable[bool | None]) -> Estimate | None:
    """Of the cases that are defined, with Wilson's interval."""
    known = [case for case in cases if case is not None]
    rate = wilson(sum(known), len(known))
    if rate is None:
        return None
    return Estimate(value=rate.value, low=rate.low, high=rate.high, count=rate.total)


def f1(labels: Sequence[int], predicted: Sequence[int], classes: int) -> float:
    return float(_f1(np.ones(len(labels)), np.array(labels), np.array(predicted), classes))


def f1_estimate(
    labels: Sequence[int], predicted: Sequence[int], classes: int, less: Sequence[int] | None = None
) -> Estimate:
    """With a bootstrap interval over rows. With `less`, the gain over those predictions."""
    columns = np.array([labels, predicted, predicted if less is None else less])
    # Rows that agree in every column are alike, so a resample is a count for each kind of row.
    (truth, ours, theirs), counts = np.unique(columns, axis=1, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    weights = np.vstack([counts, drawn]).astype(float)
    values = _f1(weights, truth, ours, classes)
    values = values if less is None else values - _f1(weights, truth, theirs, classes)
    low, high = np.percentile(values[1:], [2.5, 97.5]) if len(labels) > 1 else (None, None)
    return Estimate(value=values[0], low=low, high=high, count=len(labels))


def _f1(
    weights: NDArray[np.float64],
    labels: NDArray[np.int64],
    predicted: NDArray[np.int64],
    classes: int,
) -> NDArray[np.float64]:
    scored = np.array([1]) if classes == 2 else np.unique(labels)
    true, said = labels[:, None] == scored, predicted[:, None] == scored
    each = 2 * weights @ (true & said) / np.maximum(weights @ true + weights @ said, 1)
    return np.asarray(each.mean(axis=-1))
