"""Log-odds, against their definition."""

import math

import numpy as np
import pytest
import torch

from robustkit.models.logits import log_odds, log_sigmoid, logit

PROBABILITIES = np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_log_odds_of_some_classes(convert):
    logits = convert(np.log(PROBABILITIES) + 7)
    both = log_odds(logits, np.array([True, False, True]))
    assert both.tolist() == pytest.approx([math.log(7 / 3), math.log(9)])
    each_its_own = log_odds(logits, np.eye(2, 3, dtype=bool))
    assert each_its_own.tolist() == pytest.approx([math.log(1 / 4), math.log(1 / 9)])


def test_log_odds_keep_moving_where_a_probability_is_one():
    assert log_odds(np.array([0.0, 900.0]), np.array([False, True])) == 900


def test_logit_is_finite_and_log_sigmoid_undoes_it():
    assert np.exp(log_sigmoid(logit(PROBABILITIES))) == pytest.approx(PROBABILITIES)
    assert logit(np.array([0.0, 1.0])).tolist() == pytest.approx([-690.7755, 690.7755])
    assert logit(0.9) == math.log(0.9 / (1 - 0.9))  # to the bit, since fingerprints hold it
