"""The fast passes of networks that are not packed: token trees, and twins in reduced precision."""

import random

import numpy as np
import pytest
import torch
import transformers

from robustkit.models import load_model
from robustkit.models.fast import kernels, timing
from robustkit.models.fast.prefix_tree import PrefixSharingDecoder, TokenTree
from robustkit.models.hf.prompted import Prompted
from robustkit.models.hf.transformer import TransformerModel
from tests.toys import SENTENCES, tiny

TEXTS = [(text + end,) for text in [*SENTENCES, "a", "film " * 30] for end in ("", " film", " a")]
KERNELS = kernels.available(torch.device("cpu"))
REDUCED = [kernel for kernel in KERNELS if not kernel.exact]
DECODERS = {
    "gpt2": {},
    "llama": {"num_key_value_heads": 2},
    "qwen2": {"num_key_value_heads": 2},
    "mistral": {"num_key_value_heads": 1, "sliding_window": 5},
}


@pytest.fixture
def fastest(monkeypatch):
    """Let a kernel win the timing."""

    def choose(kernel):
        seconds = {each: 1.0 if each is kernel else 9.0 for each in KERNELS}
        monkeypatch.setattr(timing, "time_product", lambda weight: dict(seconds))

    return choose


def prompted(name, kind=transformers.AutoModelForCausalLM, **options):
    network, tokenizer = tiny(name, kind=kind, **DECODERS.get(name, {}) | options)
    inner = TransformerModel(network, tokenizer, name, headless="It is a language model.")
    return Prompted(inner, ["good", "bad film", "bad story"], "Review: {text} It was")


def test_a_tree_has_each_distinct_prefix_once_and_knows_its_ancestors():
    rng = random.Random(0)
    sequences = sorted((9, *rng.choices(range(3), k=rng.randint(1, 5))) for _ in range(40))
    tree = TokenTree((9,))
    paths = [tree.add(sequence) for sequence in sequences]
    assert len(tree.tokens) == len({s[:n] for s in sequences for n in range(1, len(s) + 1)})
    ends = tree.ends()
    for sequence, path in zip(sequences, paths, strict=True):
        assert tuple(tree.tokens[index] for index in path) == sequence
        assert [tree.positions[index] for index in path] == list(range(len(path)))
        assert [i for i in range(path[-1] + 1) if path[-1] < ends[i]] == path


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("form", ["classifier", "prompted"])
def test_shared_prefixes_give_each_text_its_own_scores(name, form):
    model = prompted(name) if form == "prompted" else load_model(tiny(name, **DECODERS[name]))
    scorer = model.scorer("full", TEXTS[:4])
    assert scorer.name.endswith("float32 on shared prefixes"), scorer.note
    alone = np.stack([model.own_answer(text) for text in TEXTS])
    np.testing.assert_allclose(scorer.logits(TEXTS), alone, atol=2e-4)


def test_only_the_tokens_from_the_first_edit_on_are_computed():
    network, _ = tiny("llama", kind=transformers.AutoModelForCausalLM)
    prompt, text = tuple(range(5, 25)), tuple(range(30, 62))
    decoder, counts = PrefixSharingDecoder(network, KERNELS[0], prompt), []
    edited = [(*prompt, *text[:28], 100 + turn, *text[29:]) for turn in range(8)]
    with network.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: counts.append(x[0].numel())
    ):
        decoder.outputs([prompt + text, *edited], [1] * 9)
    assert counts == [32 + 8 * 4]


@pytest.mark.parametrize("kernel", REDUCED, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: load_model(tiny("electra")), "linear layers"),
        (lambda: load_model(tiny(hidden_act="relu")), "linear layers"),
        (lambda: load_model(tiny("gpt2")), "on shared prefixes"),
        (lambda: prompted("llama"), "on shared prefixes"),
        (lambda: prompted("bloom"), "linear layers"),
    ],
)
def test_any_architecture_runs_in_reduced_precision_whatever_the_batch(
    fastest, kernel, build, name
):
    fastest(kernel)
    model = build()
    before = model.logits(TEXTS)
    label = kernel.name if "prefixes" in name else kernel.number_format
    together, apart = (model.scorer("auto", TEXTS, f"{label} {name}") for _ in range(2))
    assert (together.name, together.exact) == (f"{label} {name}", False)
    found = together.logits(TEXTS)
    assert 0 < np.ptp(found - before, axis=1).mean() < 2 * kernel.slack
    np.testing.assert_allclose(found[:9], [apart.logits([t])[0] for t in TEXTS[:9]], atol=1e-4)
    assert np.array_equal(model.logits(TEXTS), before)


def test_a_twin_is_checked_against_the_ordinary_pass(monkeypatch):
    exact, model = KERNELS[0], load_model(tiny("electra"))
    for scale, expected in [(1, "float8 linear layers"), (2, "float32")]:
        kernel = kernels.Kernel("float8", exact.dtype, lambda w, b, s=scale: exact.linear(w * s, b))
        monkeypatch.setattr(timing, "time_product", lambda _, k=kernel: {exact: 9.0, k: 1.0})
        scorer = model.scorer("auto", TEXTS)
        assert scorer.name == expected
    assert "its scores differ" in scorer.note


def test_a_decoder_that_a_tree_would_misread_runs_on_its_own_pass():
    model = load_model(tiny("gemma2", num_key_value_heads=2, head_dim=8))
    scorer = model.scorer("full", TEXTS[:4])
    assert scorer.ordinary
    assert "caps its scores" in scorer.note
