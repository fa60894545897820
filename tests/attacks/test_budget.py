"""The one counter of a row's queries."""

import numpy as np
import pytest
import torch

from robustkit.attacks.engine.victim import Answers, Victim
from robustkit.attacks.goals import untargeted
from robustkit.attacks.scheduler import Scheduler, Service
from robustkit.models import TokenValues
from robustkit.text import Edit, Text, Variant

TEXT = Text(("a film",))
A, B, C, D = (Variant(TEXT).edit(Edit.of(TEXT.words[1], new, "test")) for new in "ABCD")


def now(steps):
    return next(Scheduler(32).run([steps]))


@pytest.fixture
def sent():
    return []


@pytest.fixture
def counter(sent):
    def scores(texts):
        sent.extend(text[0][-1] for text in texts)
        return np.zeros((len(texts), 2))

    victim = Victim(None, Service(scores))
    victim.gradients = Service(lambda asked: [TokenValues([], torch.ones(1)) for _ in asked])
    return Answers(victim)


def test_the_budget_covers_the_first_distinct_texts(counter, sent):
    counter.start_attack(2)
    assert len(now(counter.score([A, B, A]))) == 3
    assert not counter.is_exhausted
    assert len(now(counter.score([B, C, A]))) == 1
    assert (counter.is_exhausted, counter.spent, sent) == (True, 2, ["A", "B"])


def test_each_attack_pays_but_the_model_is_asked_once(counter, sent):
    for variants in ([A, B], [B, C]):
        counter.start_attack(10)
        now(counter.score(variants))
        assert counter.spent == 2
    assert (counter.total, sent) == (3, ["A", "B", "C"])


def test_a_gradient_costs_three_once_and_confirming_is_free(counter):
    counter.start_attack(5)
    for _ in range(2):
        assert now(counter.gradient(A, untargeted(0, 2)))
    now(counter.confirm(D))
    assert (counter.spent, counter.total, counter.is_exhausted) == (3, 3, False)
    assert now(counter.gradient(B, untargeted(0, 2))) is None
    assert counter.is_exhausted


def test_a_part_of_an_attack_runs_out_by_itself(counter):
    counter.start_attack(10)
    now(counter.score([Variant(TEXT)]))
    with counter.limited_to(3):
        assert len(now(counter.score([A, B, C]))) == 2
    assert (counter.is_exhausted, counter.left) == (False, 7)
