"""Whole verbs on the imitated accelerator. `test_devices.py` runs this file in a child process."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from robustkit.attacks import Threat
from robustkit.defenses.freelb import FreeLB
from robustkit.models import load_model
from robustkit.models.fast import kernels, timing
from robustkit.models.fast.layouts import find_layout
from robustkit.models.fast.packed import PackedEncoder, rounded_up
from robustkit.models.torch_utils import seeded_torch
from robustkit.probes.attribution.methods import METHODS
from robustkit.training.splits import Example, Splits
from robustkit.training.task import TrainingTask
from tests import toys
from tests.e2e import accelerator
from tests.models.encoders import PACKED
from tests.models.test_additive import untrained

accelerator.install()
DEVICE = accelerator.NAME
TEXTS = toys.SENTENCES[:2]


@pytest.fixture(autouse=True)
def _nothing_is_refused():
    accelerator.refused.clear()
    yield
    assert not set(accelerator.refused)


@pytest.fixture(autouse=True)
def _the_fast_pass_wins_its_timing(monkeypatch):
    """The imitation's times say nothing of a device's."""
    monkeypatch.setattr(timing, "_best_times", lambda works, _: dict.fromkeys(works, 1.0))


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
    own = {"methods": list(METHODS), "permutations": 4}
    here, there = (probe("explain", victim(d), TEXTS, own).rows() for d in ("cpu", DEVICE))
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


@pytest.mark.parametrize("name", ["permutation", "adversarial-attention"])
def test_attention_is_replaced_in_every_layer(probe, name):
    own = {"layer": "all"} | ({"steps": 3} if name == "adversarial-attention" else {})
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


class Counting(TorchDispatchMode):
    """Counts the operations on the device, and the times that the host waits for a result."""

    def __init__(self):
        super().__init__()
        self.operations = self.syncs = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if any(isinstance(leaf, accelerator.OnDevice) for leaf in tree_leaves(args)):
            self.operations += 1
            self.syncs += not any(isinstance(x, accelerator.OnDevice) for x in tree_leaves(result))
        return result


def counted(logits, texts):
    with Counting() as counts:
        return logits(texts), counts


def on_device(build):
    network, tokenizer = build()
    return load_model((network.to(DEVICE), tokenizer))


def of_many_lengths(count):
    return [(" ".join(["film"] * (1 + turn % 37) + ["a"] * (turn // 37)),) for turn in range(count)]


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_batch_takes_one_attention_call_a_layer_and_one_sync(name, monkeypatch):
    model, texts, shapes = on_device(PACKED[name]), of_many_lengths(60), []
    kernel = kernels.available(torch.device(DEVICE))[0]
    encoder = PackedEncoder(find_layout(model.network), model.tokenizer, kernel)
    encoder.logits(texts)  # which builds the tables of positions
    expected, own = counted(model.logits, texts)
    attention = torch.nn.functional.scaled_dot_product_attention

    def noted(query, key, *rest, **options):
        shapes.append(key.shape)
        return attention(query, key, *rest, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noted)
    found, ours = counted(encoder.logits, texts)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert len(shapes) == model.network.config.num_hidden_layers
    assert ours.syncs == 1
    assert ours.operations == counted(encoder.logits, texts[-30:] * 2)[1].operations
    assert ours.operations < own.operations


def test_batches_of_any_size_have_few_shapes():
    assert len({rounded_up(size) for size in range(1, 513)}) == 20
    assert all(size <= rounded_up(size) < max(size + 8, 1.25 * size) for size in range(1, 5000))


def test_a_decoders_tree_takes_one_sync():
    model, texts = on_device(lambda: toys.tiny("llama")), of_many_lengths(60)
    scorer = model.scorer("full", texts[:4], prefer="float32 on shared prefixes")
    found, counts = counted(scorer.logits, texts)
    assert (scorer.ordinary, counts.syncs) == (False, 1)
    np.testing.assert_allclose(found, model.logits(texts), atol=1e-4)


def test_the_ordinary_pass_is_kept_where_it_is_faster(monkeypatch, tmp_path):
    monkeypatch.setenv("ROBUSTKIT_CACHE", str(tmp_path))
    monkeypatch.setattr(
        timing, "_best_times", lambda works, _: {n: 2.0 - (n == "own") for n in works}
    )
    scorer = load_model(bert()).scorer("auto", of_many_lengths(4))
    assert scorer.ordinary
    assert "its own pass is faster here" in scorer.note
