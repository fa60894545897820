"""Where each supported architecture keeps the parts of a post-norm encoder."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import nn

from robustkit.models.torch_utils import has_hooks


class NoLayout(Exception):
    """The fast path does not support this network. The message says why."""


class Block(NamedTuple):
    """The parts of one encoder layer.

    `mix` is the attention's output projection, and `widen` and `narrow` are the two feed-forward
    layers.
    """

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    mix: nn.Linear
    mix_norm: nn.LayerNorm
    widen: nn.Linear
    narrow: nn.Linear
    narrow_norm: nn.LayerNorm


class Layout(NamedTuple):
    embeddings: nn.Module
    blocks: list[Block]
    heads: int
    head: nn.Module | None
    """A classifier's head, which maps the first token's last state [text, 1, width] to logits."""


_BERT_BLOCK = attrgetter(
    *(f"attention.self.{name}" for name in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT_BLOCK = attrgetter(
    *(f"attention.{name}_lin" for name in ("q", "k", "v", "out")),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)


def _bert_like(network: Any, head: nn.Module | None) -> Layout:
    body, config = network.base_model, network.config
    if getattr(config, "position_embedding_type", "absolute") != "absolute":
        raise NoLayout("it has relative positions")
    if getattr(config, "is_decoder", False):
        raise NoLayout("it is a decoder")
    blocks = [Block(*_BERT_BLOCK(layer)) for layer in body.encoder.layer]
    return Layout(body.embeddings, blocks, config.num_attention_heads, head)


def _bert(network: Any) -> Layout:
    return _bert_like(network, nn.Sequential(network.bert.pooler, network.classifier))


def _roberta(network: Any) -> Layout:
    return _bert_like(network, network.classifier)


def _bare_distilbert(body: Any) -> Layout:
    blocks = [Block(*_DISTILBERT_BLOCK(layer)) for layer in body.transformer.layer]
    return Layout(body.embeddings, blocks, body.config.n_heads, None)


def _distilbert(network: Any) -> Layout:
    head = nn.Sequential(nn.Flatten(), network.pre_classifier, nn.ReLU(), network.classifier)
    return _bare_distilbert(network.distilbert)._replace(head=head)


def _bare(network: Any) -> Layout:
    return _bert_like(network, None)


_LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "BertForSequenceClassification": _bert,
    "BertModel": _bare,
    "CamembertForSequenceClassification": _roberta,
    "DistilBertForSequenceClassification": _distilbert,
    "DistilBertModel": _bare_distilbert,
    "RobertaForSequenceClassification": _roberta,
    "XLMRobertaForSequenceClassification": _roberta,
}


def find_layout(network: Any) -> Layout:
    """Find the network's parts. Raise `NoLayout` if it differs from the stock architecture."""
    kind, config = type(network), network.config
    if kind.__name__ not in _LAYOUTS or not kind.__module__.startswith("transformers.models."):
        raise NoLayout(f"it has no layout for {kind.__name__}")
    if network.dtype != torch.float32:
        raise NoLayout(f"its weights are {network.dtype}")
    if (getattr(config, "hidden_act", None) or config.activation) != "gelu":
        raise NoLayout("its activation is not GELU")
    if any(map(has_hooks, network.modules())):
        raise NoLayout("it has hooks")
    layout = _LAYOUTS[kind.__name__](network)
    if any(type(part) not in (nn.Linear, nn.LayerNorm) for b in layout.blocks for part in b):
        raise NoLayout("it has adapted or quantised layers")
    return layout
