"""Models that hide from an attack, by noise or by a useless gradient."""

import random

import numpy as np
import pytest
import torch

import robustkit
from robustkit.attacks import Threat
from tests.toys import SENTENCES, Keywords, Suffix, tiny

STANDARD = {"attack": "standard", "threat": Threat("suffix", Suffix())}


def flags(result):
    return {flag.name: flag.blocking for flag in result.summary.flags}


class Noisy(Keywords):
    __name__ = "noisy"

    def __init__(self, weights, labels=False):
        super().__init__(weights, bias=0)
        self.rng, self.labels = random.Random(0), labels

    def __call__(self, texts):
        margins = [self.margin(text) + self.rng.gauss(0, 1) for text in texts]
        return [int(m > 0) if self.labels else [9, 9 + m] for m in margins]


@pytest.mark.parametrize("labels", [False, True])
def test_luck_is_no_flip_and_a_random_model_is_never_proved(attack, labels):
    # Any edit of `near` errs in a third of its draws; any of `weak` in nearly all.
    model = Noisy({"near": 1, "so": 0.45, "weak": 4, "not": -2.5}, labels)
    rows = [(f"{text} {n}", 1) for n in range(15) for text in ("so near", "not weak")]
    result = attack(model, rows, out="run", **STANDARD)
    assert {(row.original[0][:2], row.outcome.value) for row in result.rows()} == {
        ("so", "survived"),
        ("no", "fooled"),
    }
    assert flags(result) == {"random_outputs": False}
    assert robustkit.verify(result, model).passed
    assert attack(model, rows, out="run", **STANDARD).summary.outcomes == result.summary.outcomes


def test_a_coin_is_not_fooled(attack):
    result = attack(Noisy({}), [f"aa bb cc dd {n}" for n in range(20)], max_edits=2, **STANDARD)
    assert result.summary.success_rate.count == 0


def test_noise_that_shows_only_near_the_boundary_is_noticed_too(attack):
    model = Noisy({"near": 9, "so": 0.45}, labels=True)
    rows = [(f"so near {n}", 1) for n in range(30)]
    result = attack(model, rows, out="run", **STANDARD)
    assert (result.summary.outcomes["survived"], flags(result)) == (30, {"random_outputs": False})
    assert attack(model, rows, out="run", **STANDARD).run.model.random


def test_noise_inside_a_network_is_noticed(attack):
    network, tokenizer = tiny()
    network.classifier.register_forward_hook(lambda module, x, y: y + torch.randn_like(y))
    result = attack((network, tokenizer), ["aa"], **STANDARD)
    assert "random_outputs" in flags(result)


def test_rounding_and_dropout_that_can_be_switched_off_are_not_noise(attack):
    def jitter(texts):
        return np.array(Keywords({"aa": 1})(texts)) + 1e-5 * np.random.default_rng().random(2)

    network, tokenizer = tiny(hidden_dropout_prob=0.5)
    for model in (jitter, (network.train(), tokenizer)):
        assert flags(attack(model, ["aa"], **STANDARD)) == {}


def masked(scale):
    """The forward pass is untouched, and the gradient multiplied."""
    network, tokenizer = tiny("distilbert", seed=3)
    network.classifier.register_forward_hook(
        lambda module, x, y: y.detach() + scale * (y - y.detach())
    )
    return network, tokenizer


def test_a_zero_gradient_blocks_a_gradient_attack_and_not_standard(attack):
    options = STANDARD | {"precision": "full"}
    honest, hidden = (attack(masked(scale), SENTENCES[:8], **options) for scale in (1, 0))
    assert (flags(honest), flags(hidden)) == ({}, {"gradient_masking": False})
    assert hidden.summary.success_rate == honest.summary.success_rate
    alone = attack(masked(0), SENTENCES[:8], **options | {"attack": "semattack"})
    assert flags(alone)["gradient_masking"]


@pytest.mark.parametrize(("missed", "fires"), [(18, True), (6, False)])
def test_a_gradient_that_misses_most_flips_is_flagged(attack, missed, fires):
    result = attack(Keywords({"aa": 1}), [f"aa {n}" for n in range(20)], **STANDARD)
    rows = list(result.rows())
    for row in rows:
        row.attempts[0].stages = ["gradient", "greedy"][: 1 + (row.index < missed)]
    summary = robustkit.runs.attack.summary.summarize(result.run, rows)
    assert [flag.name for flag in summary.flags] == ["gradient_masking"] * fires


class WrongOnEdits:
    """Sure of every original. On an edited text it is wrong, though barely, in a share of draws."""

    __name__ = "dice"

    def __init__(self, share):
        self.share, self.rng = share, random.Random(0)

    def __call__(self, texts):
        return [0.45 if "x" in t and self.rng.random() < self.share else 0.99 for t in texts]


@pytest.mark.parametrize(
    ("share", "outcome", "robust"),
    [(0.6, "fooled", 0), (0.5, "undecided", 0), (0.35, "survived", 1)],
)
def test_the_usual_answer_decides_and_a_close_call_is_not_held(attack, share, outcome, robust):
    rows = [(f"aa{n}", 1) for n in range(30)]
    summary = attack(WrongOnEdits(share), rows, fail_under=0.5, **STANDARD).summary
    assert summary.outcomes[outcome] >= 28
    assert summary.robust_accuracy.value == pytest.approx(robust, abs=0.07)
    assert summary.passed == robust


def test_an_original_that_is_too_close_to_call_is_not_held(attack):
    summary = attack(Noisy({}), [(f"aa{n}", 1) for n in range(10)], **STANDARD).summary
    assert summary.outcomes["undecided"] > 0 == summary.robust_accuracy.count
