"""A patched pass is exact in a network of one layer, and exact to first order in a deeper one."""

import numpy as np
import pytest
import torch
import transformers

from robustkit.models import fast, load_model
from robustkit.models.fast import kernels, patching, timing
from robustkit.models.fast.patching import change_of
from robustkit.models.hf.prompted import Prompted
from robustkit.models.hf.transformer import TransformerModel
from tests.models.encoders import PACKED
from tests.models.test_fast_decoders import DECODERS
from tests.toys import SENTENCES, tiny

ENCODERS = [name for name in PACKED if name != "deberta-v2"]  # a convolution mixes its tokens too
TEXT = "it is a film and the story is in the film"
WORDS = TEXT.split()
SAMPLES = [(text,) for text in SENTENCES[:4]]


def margin(logits):
    return logits[:, 1] - logits[:, 0]


def build(name, **options):
    if name in PACKED:
        return load_model(PACKED[name](**options), device="cpu")
    if name != "prompted":
        return load_model(tiny(name, **DECODERS[name] | options), device="cpu")
    pair = tiny("llama", kind=transformers.AutoModelForCausalLM, **DECODERS["llama"] | options)
    inner = TransformerModel(*pair, name, headless="It is a language model.")
    return Prompted(inner, ["film", "story"], "Review: {text} It was a")


@pytest.fixture
def trusted(monkeypatch):
    """A random network has no habits for the trial to find."""
    monkeypatch.setattr(fast, "_LEAST_CORRELATION", -1)


def estimated_and_true(model, edited, text=(TEXT,), precision="full"):
    (estimates,) = model.scorer(precision, SAMPLES).patched()([text], [edited], margin)
    true = margin(model.logits([text, *edited]))
    return estimates, true[1:] - true[0]


def replaced(at, word):
    return (" ".join([*WORDS[:at], word, *WORDS[at + 1 :]]),)


def test_a_change_runs_the_new_tokens_and_the_one_that_is_read():
    stored = ([2, 10, 11, 12, 13, 3], [])
    assert change_of(stored, ([2, 10, 20, 21, 12, 13, 3], []), 0).new == [0, 2, 3]
    assert change_of(stored, ([2, 10, 20, 21, 12, 13, 3], []), 0).old == [0, 2]
    assert change_of(stored, ([2, 10, 12, 13, 3], []), -1)[1:] == ([4], [5], [2, 5])
    assert change_of(stored, stored, 0)[1:] == ([0], [0], [0])


@pytest.mark.parametrize("name", ["bert", "roberta", "deberta-v3", *DECODERS, "prompted"])
def test_it_is_exact_in_one_layer(name, trusted, monkeypatch):
    monkeypatch.setattr(patching, "_TOGETHER", 7)
    monkeypatch.setattr(patching, "_IN_A_PASS", 2)
    edited = [replaced(at, word) for at in range(1, len(WORDS)) for word in ("the", "is")]
    estimates, true = estimated_and_true(build(name, num_hidden_layers=1), edited)
    assert np.ptp(true) > 0.01
    np.testing.assert_allclose(estimates, true, atol=1e-4)


@pytest.mark.parametrize("name", [*ENCODERS, *DECODERS, "prompted"])
def test_it_is_exact_to_first_order(name, trusted):
    """`of` gets nearly the embedding of `film`, so most of its effect is through other tokens."""
    model = build(name, num_hidden_layers=3)
    inner = model.base if name == "prompted" else model
    (old,), (new,) = inner.tokenizer.token_ids(["is", "of"])
    table = inner.network.get_input_embeddings().weight.data
    table[new] = table[old] + 0.003 * torch.randn(table.shape[1])
    estimates, true = estimated_and_true(model, [replaced(1, "of"), replaced(7, "of")])
    assert np.abs(true).max() > 1e-4
    assert np.abs(estimates - true).max() < 0.1 * np.abs(true).max()


def test_it_reads_through_a_threshold_and_a_cleaning_step(trusted):
    options = {
        "threshold": {"": 0.7},
        "positive": ["positive"],
        "preprocess": lambda t: t.strip("#"),
    }
    model = load_model(tiny(num_hidden_layers=1), device="cpu", **options)
    estimates, true = estimated_and_true(model, [replaced(3, "story"), (f"##{TEXT}",)])
    assert (abs(true[0]) > 1e-3, estimates[1]) == (True, 0)
    np.testing.assert_allclose(estimates, true, atol=1e-4)


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_an_estimate_does_not_depend_on_the_other_texts(name, trusted, monkeypatch):
    every = kernels.available(torch.device("cpu"))
    seconds = {kernel: 1.0 if kernel is every[-1] else 9.0 for kernel in every}
    for timed in ("time_layer", "time_product"):
        monkeypatch.setattr(timing, timed, lambda what: dict(seconds))
    monkeypatch.setattr(fast, "_RANKING_ERROR", 9)
    patched = build(name, hidden_size=128).scorer("auto", SAMPLES).patched()
    edited = [replaced(at, "unheard") for at in range(len(WORDS))]
    (alone,) = patched([(TEXT,)], [edited], margin)
    _, among = patched([SAMPLES[0], (TEXT,)], [[SAMPLES[1]], edited], margin)
    np.testing.assert_allclose(among, alone, atol=1e-5)


def test_a_pass_that_misleads_is_not_used(monkeypatch):
    model = build("bert", num_hidden_layers=1)
    assert model.scorer("full", SAMPLES).patched()
    true = patching.PatchedNetwork.__call__
    monkeypatch.setattr(patching.PatchedNetwork, "__call__", lambda *a: [-x for x in true(*a)])
    assert model.scorer("full", SAMPLES).patched() is None
