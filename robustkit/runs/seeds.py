"""Intervals that allow for both the rows and the seeds.

Every seed meets the same rows, so the two are crossed random effects. A row counts once, at its
mean over the seeds. What the seeds' own means vary beyond that is added in quadrature, under
Student's t.
"""

import math

import numpy as np
from numpy.typing import NDArray

from robustkit.runs.stats import SIGNIFICANT, Estimate, mean, paired_difference, wilson

Grid = NDArray[np.float64]
"""Values, [seed, row]."""

_TINY = 1e-12


def share_over_seeds(outcomes: Grid) -> Estimate:
    """For outcomes of 0 and 1. With one seed, the interval is Wilson's."""
    rows = _effective_rows(outcomes)
    found = wilson(round(outcomes.mean() * rows), rows)
    assert found is not None
    return _with_seeds(outcomes, found.value - found.low, found.high - found.value, 0, 1)


def change_over_seeds(changes: Grid) -> Estimate:
    """For paired changes of -1, 0 and 1. With one seed, the interval is Tango's."""
    rows = _effective_rows(changes)
    gained, lost = (round((changes == side).mean() * rows) for side in (1, -1))
    found = paired_difference(gained, min(lost, rows - gained), rows)
    assert found is not None and found.low is not None and found.high is not None  # noqa: PT018
    return _with_seeds(changes, found.value - found.low, found.high - found.value, -1, 1)


def mean_over_seeds(values: Grid) -> Estimate:
    """For any other values. With one seed, the interval is Student's."""
    found = mean(values.mean(axis=0).tolist())
    assert found is not None
    if found.low is None:
        return found
    return _with_seeds(values, found.value - found.low, found.value - found.low)


def _effective_rows(values: Grid) -> int:
    """How many independent outcomes would be as precise: more than the rows if the seeds differ."""
    seeds, rows = map(int, values.shape)
    among_rows, among_all = float(values.mean(axis=0).var()), float(values.var())
    return round(rows * min(among_all / among_rows, seeds)) if among_rows > _TINY else rows


def _with_seeds(
    values: Grid, below: float, above: float, least: float = -math.inf, most: float = math.inf
) -> Estimate:
    from scipy.special import stdtrit

    (seeds, rows), centre, more = values.shape, float(values.mean()), 0.0
    if seeds > 1:
        by_seed = values.mean(axis=1, keepdims=True)
        residual = np.square(values - by_seed - values.mean(axis=0) + centre).sum()
        by_chance = residual / ((seeds - 1) * max(rows - 1, 1) * rows)
        variance = max(by_seed.var(ddof=1) - by_chance, 0) / seeds
        more = float(stdtrit(seeds - 1, 1 - SIGNIFICANT / 2)) * math.sqrt(variance)
    low, high = centre - math.hypot(below, more), centre + math.hypot(above, more)
    return Estimate(value=centre, low=max(low, least), high=min(high, most), count=rows)
