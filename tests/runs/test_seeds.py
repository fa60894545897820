"""Intervals over rows and seeds."""

import numpy as np
import pytest
from scipy.special import expit

from robustkit.runs.seeds import change_over_seeds, mean_over_seeds, share_over_seeds
from robustkit.runs.stats import mean, paired_difference, wilson


def ends(found):
    return pytest.approx((found.value, found.low, found.high))


@pytest.mark.parametrize("seeds", [1, 3])
def test_seeds_that_agree_give_the_interval_of_one_run(seeds):
    def repeated(row):
        return np.tile(np.array(row, float), (seeds, 1))

    found = share_over_seeds(repeated([1] * 7 + [0] * 13))
    assert (found.value, found.low, found.high) == ends(wilson(7, 20))
    found = change_over_seeds(repeated([1] * 9 + [-1] * 2 + [0] * 29))
    assert (found.value, found.low, found.high) == ends(paired_difference(9, 2, 40))
    found = mean_over_seeds(repeated([0.1, 0.4, 0.9]))
    assert (found.value, found.low, found.high) == ends(mean([0.1, 0.4, 0.9]))


def test_if_only_the_seeds_differ_the_interval_is_students_over_them():
    found = mean_over_seeds(np.repeat([[0.2], [0.3], [0.7]], 50, axis=1))
    assert (found.value, found.low, found.high) == ends(mean([0.2, 0.3, 0.7]))


def test_a_gain_of_one_seed_is_not_clear():
    changes = np.zeros((3, 300))
    changes[0, :90] = 1
    assert change_over_seeds(changes[:1]).above(0)
    assert not change_over_seeds(changes).above(0)


@pytest.mark.parametrize("among_seeds", [0, 0.3, 1])
def test_the_intervals_cover_the_truth(among_seeds):
    """By symmetry, half of the rows hold, and the two models do not differ."""
    rng, shares, changes = np.random.default_rng(0), [], []
    for _ in range(300):
        ease = rng.normal(0, 2, 150)
        one, other = (
            (rng.random((3, 150)) < expit(ease + rng.normal(0, among_seeds, (3, 1)))) * 1.0
            for _ in range(2)
        )
        share, change = share_over_seeds(one), change_over_seeds(one - other)
        shares.append(share.low <= 0.5 <= share.high)
        changes.append(change.low <= 0 <= change.high)
    assert min(np.mean(shares), np.mean(changes)) >= 0.92
