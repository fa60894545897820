"""Figures that carry their denominator and their uncertainty."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import NormalDist, fmean, stdev

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

SIGNIFICANT = 0.05

_RESAMPLES = 2000


class Fraction(BaseModel, frozen=True):
    """A share of rows, `count` of `total`, with its 95% Wilson interval."""

    value: float
    """`count / total`, from 0 to 1."""
    low: float
    """The lower end of the interval."""
    high: float
    """The upper end of the interval."""
    count: int
    """The numerator."""
    total: int
    """The denominator."""


@cache
def _critical_value(tests: int) -> float:
    return NormalDist().inv_cdf(1 - SIGNIFICANT / 2 / tests)


def wilson(count: int, total: int, tests: int = 1) -> Fraction | None:
    """Return the fraction with Wilson's (1927) score interval, or None if `total` is 0.

    The intervals of so many `tests` all hold together, by Bonferroni's correction.
    """
    if total == 0:
        return None
    z = _critical_value(tests)
    centre = (count + z**2 / 2) / (total + z**2)
    half = z * math.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
    low = centre - half if count > 0 else 0.0
    high = centre + half if count < total else 1.0
    return Fraction(value=count / total, low=low, high=high, count=count, total=total)


def mcnemar(worse: int, better: int) -> float:
    """Return the p-value of the exact one-sided McNemar test.

    It is the chance that at least `worse` of the changed rows get worse, if each direction is
    equally likely.
    """
    from scipy.stats import binom

    return float(binom.sf(worse - 1, worse + better, 0.5))


def two_sided_mcnemar(one_way: int, other_way: int) -> float:
    """Return the p-value of the exact two-sided McNemar test."""
    return min(1.0, 2 * mcnemar(max(one_way, other_way), min(one_way, other_way)))


def fisher(count: int, total: int, other_count: int, other_total: int) -> float:
    """Return the p-value of Fisher's exact one-sided test that the first share is the lower."""

    def log_choices(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    both = count + other_count
    whole = log_choices(total + other_total, both)
    return sum(
        math.exp(log_choices(total, own) + log_choices(other_total, both - own) - whole)
        for own in range(max(both - other_total, 0), count + 1)
    )


def clopper_pearson(count: int, total: int, alpha: float) -> float:
    """Return the exact lower bound on a share. It is too high with probability at most `alpha`."""
    from scipy.special import betaincinv

    return float(betaincinv(count, total - count + 1, alpha)) if count else 0.0


class Estimate(BaseModel, frozen=True, allow_inf_nan=False):
    """A figure computed from `count` rows, with its 95% interval.

    Formatting it, as in `f"{estimate:.2f}"`, gives the value followed by the interval.
    """

    value: float
    """The point estimate."""
    low: float | None
    """The lower end of the interval. None if there is no interval, as with a single row."""
    high: float | None
    """The upper end of the interval. None if there is no interval."""
    count: int
    """The number of rows or runs behind the figure."""
    sd: float | None = None
    """The standard deviation among the rows, if the figure is their mean."""

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        interval = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"

    def above(self, level: float) -> bool:
        """Test whether the figure is clearly above a level.

        Args:
            level: The value to compare with.

        Returns:
            Whether there is an interval and all of it lies above `level`.
        """
        return self.low is not None and self.low > level

    def below(self, level: float) -> bool:
        """Test whether the figure is clearly below a level.

        Args:
            level: The value to compare with.

        Returns:
            Whether there is an interval and all of it lies below `level`.
        """
        return self.high is not None and self.high < level


def mean(
    values: Iterable[float | None], least: float = -math.inf, most: float = math.inf, tests: int = 1
) -> Estimate | None:
    """Estimate a mean with its 95% Student's t interval.

    Args:
        values: One value for each row. Those that are None are ignored.
        least: The smallest possible value, at which the interval is clipped.
        most: The largest possible value, at which the interval is clipped.
        tests: The number of intervals that must all hold together, which widens this one.

    Returns:
        The estimate, or None if there are no values. A single value gives no interval.
    """
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return Estimate(value=known[0], low=None, high=None, count=1) if known else None
    centre, sd, count = fmean(known), stdev(known), len(known)
    low, high = _student(centre, sd / math.sqrt(count), count, least, most, tests)
    return Estimate(value=centre, low=low, high=high, count=count, sd=sd)


def paired_difference(gained: int, lost: int, rows: int, tests: int = 1) -> Estimate | None:
    """Estimate the change in a share that was measured twice on the same rows.

    The interval is Tango's (1998) score interval with a continuity correction. Without the
    correction, it could exclude zero where the exact McNemar test is not significant, as for 4 rows
    gained of 100. `tests` widens it as in `wilson`.
    """
    if not rows:
        return None
    low, high = _tango_low(gained, lost, rows, tests), -_tango_low(lost, gained, rows, tests)
    return Estimate(value=(gained - lost) / rows, low=low, high=high + 0.0, count=rows)


def _tango_low(gained: int, lost: int, rows: int, tests: int) -> float:
    from scipy.optimize import brentq

    def excess(change: float) -> float:
        """Return how far the score statistic for a true `change` exceeds its critical value."""
        linear = (2 * rows - gained + lost) * change - gained - lost
        root = math.sqrt(max(linear**2 + 8 * rows * lost * change * (1 - change), 0))
        chance_lost = (root - linear) / (4 * rows)  # its maximum-likelihood value at `change`
        variance = rows * max(2 * chance_lost + change * (1 - change), 0)
        return gained - lost - 1 - rows * change - _critical_value(tests) * math.sqrt(variance)

    top = (gained - lost - 1) / rows
    low = -1.0 if top <= -1 else float(brentq(excess, -1, top, xtol=1e-10))
    # At the edge of significance the exact test is more powerful, so the interval defers to it.
    is_gain = gained > lost and two_sided_mcnemar(gained, lost) * tests < SIGNIFICANT
    return max(low, 0.0) if is_gain else low


def exact(value: float | None) -> Estimate | None:
    """Wrap a figure that does not come from a sample, and so has no interval."""
    return mean([value])


def jackknife(
    value: float, partial: Sequence[float], count: int, least: float, most: float
) -> Estimate:
    """Add a jackknife interval to a figure over `count` rows.

    `partial` holds the figure's value with each group of rows left out in turn.
    """
    if (groups := len(partial)) < 2:
        return Estimate(value=value, low=None, high=None, count=count)
    error = stdev(partial) * (groups - 1) / math.sqrt(groups)
    low, high = _student(value, error, groups, least, most)
    return Estimate(value=value, low=low, high=high, count=count)


def _student(
    centre: float, error: float, count: int, least: float, most: float, tests: int = 1
) -> tuple[float, float]:
    from scipy.special import stdtrit

    half = float(stdtrit(count - 1, 1 - SIGNIFICANT / 2 / tests)) * error
    return max(centre - half, least), min(centre + half, most)


def share(cases: Iterable[bool | None]) -> Estimate | None:
    """Estimate the share of true cases with Wilson's interval, ignoring those that are None."""
    known = [case for case in cases if case is not None]
    rate = wilson(sum(known), len(known))
    if rate is None:
        return None
    return Estimate(value=rate.value, low=rate.low, high=rate.high, count=rate.total)


def f1(labels: Sequence[int], predicted: Sequence[int], classes: int) -> float:
    """Return the second class's F1 if there are two classes, and otherwise the macro F1."""
    return float(_f1(np.ones(len(labels)), np.array(labels), np.array(predicted), classes))


def f1_estimate(
    labels: Sequence[int], predicted: Sequence[int], classes: int, less: Sequence[int] | None = None
) -> Estimate:
    """Estimate F1 with a bootstrap interval over rows.

    With `less`, estimate the gain in F1 over those other predictions.
    """
    columns = np.array([labels, predicted, predicted if less is None else less])
    # Rows with the same label and predictions are interchangeable, so a resample only needs a
    # count for each combination.
    (truth, ours, theirs), counts = np.unique(columns, axis=1, return_counts=True)
    resampled = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    weights = np.vstack([counts, resampled]).astype(float)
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
