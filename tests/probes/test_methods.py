"""Decomposition, gradient-weighted attention and Shapley values, against their definitions."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import logit

from robustkit import InputError
from robustkit.models import load_model
from robustkit.probes.inputs import Subject
from tests import toys
from tests.models.test_additive import untrained
from tests.models.test_attention_override import NETWORKS
from tests.probes.test_attention import TEXTS
from tests.toys import only

THREE = {"id2label": {0: "a", 1: "b", 2: "c"}}


def on_words(model, text, by_token):
    (case,) = Subject(model, []).cases([(text,)])
    return by_token.detach().numpy() @ case.grid(model.tokenizer.token_spans([(text,)])[0])


def carried_forward(network, ids):
    """DecompX on BERT as its authors compute it. Parts are [source, token, width], and the last
    source holds the biases. Returns each token's part of the logits."""

    def linear(layer, parts):
        out = parts @ layer.weight.T
        return torch.cat([out[:-1], out[-1:] + layer.bias])

    def norm(layer, parts):
        scale = (parts.sum(0).var(-1, correction=0, keepdim=True) + layer.eps).rsqrt()
        out = (parts - parts.mean(-1, keepdim=True)) * scale * layer.weight
        return torch.cat([out[:-1], out[-1:] + layer.bias])

    def activate(function, parts):
        return parts * function(parts.sum(0)) / parts.sum(0)

    network.config._attn_implementation = "eager"
    maps, n = network(ids[None], output_attentions=True).attentions, len(ids)
    table = network.bert.embeddings
    rest = table.position_embeddings.weight[:n] + table.token_type_embeddings.weight[0]
    parts = torch.cat([torch.eye(n)[..., None] * table.word_embeddings(ids), rest[None]])
    parts = norm(table.LayerNorm, parts)
    for layer, weights in zip(network.bert.encoder.layer, maps, strict=True):
        values = linear(layer.attention.self.value, parts).unflatten(-1, (weights.shape[1], -1))
        mixed = torch.einsum("hqk,skhw->sqhw", weights[0], values).flatten(2)
        out = layer.attention.output
        parts = norm(out.LayerNorm, linear(out.dense, mixed) + parts)
        inner = activate(torch.nn.functional.gelu, linear(layer.intermediate.dense, parts))
        parts = norm(layer.output.LayerNorm, linear(layer.output.dense, inner) + parts)
    pooled = activate(torch.tanh, linear(network.bert.pooler.dense, parts[:, :1]))
    return linear(network.classifier, pooled)[:-1, 0]


def with_biases(pair):
    generator = torch.Generator().manual_seed(0)
    for name, weights in pair[0].named_parameters():
        if name.endswith("bias"):
            weights.data = 0.1 * torch.randn(weights.shape, generator=generator)
    return pair


def test_decomposition_is_what_carrying_each_tokens_part_forward_gives(probe):
    model = load_model(with_biases(toys.tiny()))
    texts = ["Unwatchably dull, isn't it?", "a good film"]
    for row in probe("explain", model, texts, {"methods": "decomposition"}).rows():
        own, (text,) = model.classes.index(row.prediction), row.original
        parts = carried_forward(model.network, model.inputs([(text,)])["input_ids"][0])
        expected = on_words(model, text, parts[:, own] - parts[:, 1 - own])
        assert row.scores["decomposition"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("target", ["log-odds", "probability"])
@pytest.mark.parametrize("name", [*NETWORKS, "three classes", "cnn", "average"])
def test_scores_and_bias_add_up_to_the_output(name, target, probe):
    architecture, config, _ = NETWORKS.get(name, ("bert", THREE, None))
    small = name in ("cnn", "average")
    model = untrained(name) if small else with_biases(toys.tiny(architecture, **config))
    own = {"methods": "decomposition,shapley,attention-gradient", "target": target}
    for row in probe("explain", model, [*TEXTS, "So, fine!"], own | {"permutations": 4}).rows():
        whole = logit(row.probability) if target == "log-odds" else row.probability
        for method in ("decomposition", "shapley"):
            assert sum(row.scores[method]) + row.bias[method] == pytest.approx(whole, abs=1e-4)


def test_a_detectors_parts_add_up_to_its_margin(probe):
    pair, own = with_biases(toys.tiny(**THREE)), {"methods": "decomposition"}
    row = only(probe("explain", pair, TEXTS[:1], own, positive="c", threshold=1e-4))
    decides = load_model(pair, positive=["c"], threshold={"": 1e-4}).logits([(TEXTS[0],)])[0]
    odds = decides[2] - np.logaddexp(*decides[:2])
    total = sum(row.scores["decomposition"]) + row.bias["decomposition"]
    assert total == pytest.approx(odds, abs=1e-4)


def test_a_method_that_does_not_fit_is_refused_by_name_before_any_work(probe, bilstm):
    with pytest.raises(InputError, match=r"decomposition does not fit .* add up"):
        probe("faithfulness", bilstm, TEXTS, {"methods": "gradient,decomposition"})
    with pytest.raises(InputError, match=r"rules out attention-gradient\. .*leave-one-out,shapley"):
        probe("explain", toys.Keywords({}), TEXTS, {"methods": "shapley,attention-gradient"})
    assert not list(Path().glob("probe*"))


@pytest.mark.parametrize(("architecture", "reader"), [("bert", 0), ("gpt2", -1)])
def test_attention_gradient_follows_chefers_rule(architecture, reader, probe):
    model = load_model(toys.tiny(architecture))
    rows = list(probe("explain", model, TEXTS[:2], {"methods": "attention-gradient"}).rows())
    model.network.config._attn_implementation = "eager"
    for row in rows:
        own, (text,) = model.classes.index(row.prediction), row.original
        output = model.network(**model.inputs([(text,)]), output_attentions=True)
        odds = output.logits[0, own] - output.logits[0, 1 - own]
        reach = eye = torch.eye(output.attentions[0].shape[-1])
        gradients = torch.autograd.grad(odds, output.attentions)
        for weights, gradient in zip(output.attentions, gradients, strict=True):
            reach = reach + (weights * gradient)[0].clamp(min=0).mean(dim=0) @ reach
        expected = on_words(model, text, (reach - eye)[reader])
        assert row.scores["attention-gradient"] == pytest.approx(
            expected / expected.sum(), abs=1e-4
        )


def test_in_one_layer_attention_gradient_is_each_words_positive_part_of_the_logit(probe):
    model, own = untrained("average"), {"methods": "attention-gradient"}
    row = only(probe("explain", model, TEXTS[1:2], own))
    states, weights = model.network.attend(**model.inputs([(TEXTS[1],)]))
    sign = 2 * model.classes.index(row.prediction) - 1
    parts = (sign * weights * (states @ model.network.classifier.weight[0]))[0, 1:-1].relu()
    assert row.scores["attention-gradient"] == pytest.approx(
        (parts / parts.sum()).tolist(), abs=1e-5
    )


def test_shapley_values_of_a_short_text_are_the_mean_over_every_order(probe):
    model, words = load_model(toys.tiny()), ["the", "plot", "is", "dull"]
    row = only(probe("explain", model, [" ".join(words)], {"methods": "shapley"}))
    own, expected = model.classes.index(row.prediction), np.zeros(4)
    for order in itertools.permutations(range(4)):
        texts = [(" ".join(words[i] for i in sorted(order[:n])),) for n in range(5)]
        logits = model.logits(texts)
        expected[list(order)] += np.diff(logits[:, own] - logits[:, 1 - own]) / math.factorial(4)
    assert row.scores["shapley"] == pytest.approx(expected, abs=1e-4)
    assert row.sampling_error == 0


def unanimity_games(seed):
    """A sum of games that pay only if all of some words are there. Those share the pay equally."""
    rng = np.random.default_rng(seed)
    games = [(rng.choice(10, size, replace=False), rng.normal()) for size in (1, 2, 3, 3, 4, 5)]

    def model(texts):
        pay = [sum(w for g, w in games if all(f"w{i}" in t.split() for i in g)) for t in texts]
        return [[0.0, 20 + each] for each in pay]

    return model, [sum(w / len(g) for g, w in games if word in g) for word in range(10)]


def test_sampled_shapley_values_are_within_their_stated_error(probe):
    text, within, errors = " ".join(f"w{i}" for i in range(10)), [], {20: [], 80: []}
    for seed, permutations in itertools.product(range(8), errors):
        model, exact = unanimity_games(seed)
        own = {"methods": "shapley", "permutations": permutations}
        row = only(probe("explain", model, [text], own, seed=seed, outputs="logits"))
        within += list(abs(np.subtract(row.scores["shapley"], exact)) <= row.sampling_error)
        errors[permutations].append(row.sampling_error)
    assert np.mean(within) >= 0.95
    assert 0 < np.mean(errors[80]) < 0.6 * np.mean(errors[20])
