"""Whole verbs on the imitated accelerator. `test_devices.py` runs this file in a child process."""

import numpy as np
import pytest
import torch

from robustkit.attacks import Threat
from robustkit.defenses.freelb import FreeLB
from robustkit.models import load_model
from robustkit.models.torch_utils import seeded_torch
from robustkit.training.splits import Example, Splits
from robustkit.training.task import TrainingTask
from tests import toys
from tests.e2e import accelerator
from tests.models.test_additive import untrained

accelerator.install()
DEVICE = accelerator.NAME
TEXTS = toys.SENTENCES[:2]


@pytest.fixture(autouse=True)
def _nothing_is_refused():
    accelerator.refused.clear()
    yield
    assert not set(accelerator.refused)


def bert(device=DEVICE):
    network, tokenizer = toys.tiny()
    return network.to(device), tokenizer


def cnn(device=DEVICE):
    model = untrained("cnn")
    return model.network.to(device), model.tokenizer.raw


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x.double(),
        lambda x: x.to("cpu", torch.float64),
        lambda x: x + torch.ones(2),
        lambda x: x.cpu().double().to(x).sum().backward(),
    ],
)
def test_the_imitation_refuses_what_a_device_does(misuse):
    x = torch.ones(2, device=DEVICE, requires_grad=True)
    with pytest.raises((TypeError, RuntimeError), match="numpy"):
        x.detach().numpy()
    misuse(x)
    assert accelerator.refused
    accelerator.refused.clear()


@pytest.mark.parametrize("victim", [bert, cnn])
def test_an_attack_finds_what_it_finds_on_the_cpu(attack, victim):
    options = {"attack": "standard", "threat": Threat("suffix", toys.Suffix()), "budget": 60}
    here, there = (attack(victim(d), TEXTS, precision="full", **options) for d in ("cpu", DEVICE))
    assert there.run.arithmetic.device == f"{DEVICE}:0"
    assert there.run.arithmetic.search == ("packed float32" if victim is bert else "float32")
    assert all("gradient" in row.attempts[0].stages for row in there.rows()), list(there.rows())
    assert [row.attempts for row in there.rows()] == [row.attempts for row in here.rows()]


@pytest.mark.parametrize("victim", [bert, cnn])
def test_explanations_are_those_of_the_cpu(probe, victim):
    here, there = (probe("explain", victim(device), TEXTS).rows() for device in ("cpu", DEVICE))
    for expected, found in zip(here, there, strict=True):
        assert not found.is_error, found
        for method, scores in expected.scores.items():
            np.testing.assert_allclose(found.scores[method], scores, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize(
    "name", ["agreement", "faithfulness", "permutation", "adversarial-attention"]
)
def test_a_probe_measures_every_row(probe, name):
    own = {"steps": 3} if name == "adversarial-attention" else None
    rows = list(probe(name, bert(), TEXTS, own).rows())
    assert [row.is_error for row in rows] == [False, False], rows


def test_the_passes_of_freelb_share_one_dropout_mask():
    model = load_model(bert())
    batch = [Example((text,), label) for label, text in enumerate(TEXTS)]
    task, losses = TrainingTask(model, Splits(model.classes, batch, [])), []

    def backward(loss):
        losses.append(loss.item())
        loss.backward()

    for seed in (0, 1):
        with seeded_torch(seed), model.training() as network:
            FreeLB(steps=2, rate=0, start=0).step(task, network, batch, backward)
    assert losses[0] == losses[1] != losses[2] == losses[3]
