"""Overridden attention is checked against a whole forward pass with the same weights."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from robustkit import InputError
from robustkit.models import load_model
from tests import toys

TEXTS = [(text,) for text in ("A dull film.", *toys.SENTENCES[:2])]
MODERN = {"bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3}
NETWORKS = {
    "bert": ("bert", {}, "first"),
    "roberta": ("roberta", {}, "first"),
    "distilbert": ("distilbert", {}, "first"),
    "modernbert": ("modernbert", MODERN | {"classifier_pooling": "cls"}, "first"),
    "modernbert-mean": ("modernbert", MODERN | {"classifier_pooling": "mean"}, "mean"),
    "deberta": ("deberta-v2", {"pooler_hidden_size": 32}, "first"),
    "gpt2": ("gpt2", {}, "last"),
    "llama": ("llama", {"num_key_value_heads": 2}, "last"),
}


@pytest.fixture(params=NETWORKS)
def case(request):
    architecture, config, pooling = NETWORKS[request.param]
    return load_model(toys.tiny(architecture, **config)), pooling


class Flatten(TorchFunctionMode):
    """The second layer attends to every token equally."""

    calls = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.calls += func.__name__ == "softmax"
        flatten = func.__name__ == "softmax" and self.calls == 2
        return torch.ones_like(result) / result.shape[-1] if flatten else result


def test_a_models_own_weights_leave_its_output_unchanged(case):
    model, pooling = case
    focus = model.focus(TEXTS)
    assert model.pooling() == pooling
    again = focus.logits(focus.weights[:, None].expand(-1, 2, -1, -1, -1)).detach()
    for sample in range(2):
        np.testing.assert_allclose(again[:, sample], model.logits(TEXTS), atol=1e-5, rtol=0)
    np.testing.assert_allclose(focus.weights[:, :, 0].sum(dim=-1), 1, atol=1e-5)


def test_other_weights_give_what_a_whole_pass_with_them_gives(case):
    model, _ = case
    focus = model.focus(TEXTS[1:2])
    flat = torch.ones_like(focus.weights[:, None]) / focus.weights.shape[-1]
    found = focus.logits(flat)[:, 0]
    model.network.config._attn_implementation = "eager"
    with Flatten():
        expected = model.network(**model.inputs(TEXTS[1:2]), output_attentions=True).logits
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    assert not torch.equal(found, focus.logits(focus.weights[:, None])[:, 0])


def test_the_model_is_left_as_it_was():
    network, tokenizer = toys.tiny()
    model = load_model((network.train(), tokenizer))
    before = (str(network), network.config._attn_implementation, model.fingerprint())
    focus = model.focus(TEXTS)
    with pytest.raises(RuntimeError):
        focus.logits(focus.weights[:, None, :, :, :2])
    focus.logits(focus.weights[:, None])
    assert (str(network), network.config._attn_implementation, model.fingerprint()) == before
    assert network.training
    assert not any(module._forward_pre_hooks for module in network.modules())


def test_a_network_whose_layers_are_shared_is_refused():
    model = load_model(toys.tiny("albert", embedding_size=16))
    with pytest.raises(InputError, match=r"Cannot impose attention.*shared"):
        model.focus(TEXTS)


class FlattenLayers(TorchFunctionMode):
    """In the given layers, a position attends equally to every token that it may attend to."""

    def __init__(self, layers):
        super().__init__()
        self.layers, self.calls = layers, 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.calls += func.__name__ == "softmax"
        return (
            flat(result) if func.__name__ == "softmax" and self.calls - 1 in self.layers else result
        )


def flat(weights):
    return (weights > 0) / (weights > 0).sum(dim=-1, keepdim=True).clamp_min(1)


@pytest.mark.parametrize("layers", [[0], [1], [0, 1, 2]], ids=str)
@pytest.mark.parametrize("name", NETWORKS)
def test_other_weights_in_any_layer_give_what_a_whole_pass_gives(name, layers):
    architecture, config, _ = NETWORKS[name]
    model = load_model(toys.tiny(architecture, **config, num_hidden_layers=3))
    focus = model.focus(TEXTS, layers)
    found = focus.logits(torch.stack([flat(focus.weights), focus.weights], dim=1)).detach()
    np.testing.assert_allclose(found[:, 1], model.logits(TEXTS), atol=1e-4, rtol=0)
    model.network.config._attn_implementation = "eager"
    for text, ours in zip(TEXTS, found[:, 0], strict=True):
        with FlattenLayers(layers):
            expected = model.network(**model.inputs([text]), output_attentions=True).logits
        torch.testing.assert_close(ours, expected[0], atol=1e-4, rtol=0)
