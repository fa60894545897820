"""Where each architecture of the packed pass keeps its parts."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import nn

from robustkit.models.fast.kernels import Kernel
from robustkit.models.fast.layers import (
    Block,
    Convolved,
    Disentangled,
    Layer,
    PostNormLayer,
    PreNormLayer,
    RelativePositions,
    Rotary,
)
from robustkit.models.torch_utils import has_hooks


class NoLayout(Exception):
    """A fast pass does not support this network. The message says why."""


class Layout(NamedTuple):
    embeddings: nn.Module
    words: nn.Module
    """The table of word embeddings inside `embeddings`."""
    layers: list[Callable[[Kernel, bool], Layer]]
    """Each builds one layer, for all tokens or for each text's first."""
    widest: nn.Linear
    """The first feed-forward layer, whose shape stands for the network's size."""
    head: nn.Module | None = None
    """A classifier's head, which maps the pooled state [text, 1, width] to logits."""
    final_norm: nn.Module | None = None
    pools_mean: bool = False
    """Whether the head reads the mean of all tokens, in place of the first token."""
    last_mix_norm: nn.Module | None = None
    """In a post-norm encoder, the last module after which tokens no longer interact."""


_DISTILBERT_BLOCK = attrgetter(
    *(f"attention.{name}_lin" for name in ("q", "k", "v", "out")),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_MODERN_LINEARS = attrgetter("attn.Wqkv", "attn.Wo", "mlp.Wi", "mlp.Wo")


def _bert_block(layer: nn.Module, suffix: str = "") -> Block:
    """DeBERTa's layers are laid out as BERT's, with a `suffix` on their projections' names."""
    parts = attrgetter(
        *(f"attention.self.{name}{suffix}" for name in ("query", "key", "value")),
        *("attention.output.dense", "attention.output.LayerNorm"),
        *("intermediate.dense", "output.dense", "output.LayerNorm"),
    )
    return Block(*parts(layer))


def _check_plain(parts: Iterable[nn.Module], activation: str) -> None:
    if activation != "gelu":
        raise NoLayout("its activation is not GELU")
    if any(type(part) not in (nn.Linear, nn.LayerNorm) for part in parts):
        raise NoLayout("it has adapted or quantised layers")


def _post_norm(body: Any, blocks: list[Block], head: nn.Module | None) -> Layout:
    config = body.config
    activation = getattr(config, "hidden_act", None) or config.activation
    _check_plain((part for block in blocks for part in block), activation)
    return Layout(
        body.embeddings,
        body.embeddings.word_embeddings,
        [partial(PostNormLayer, block, config.num_attention_heads) for block in blocks],
        blocks[0].widen,
        head,
        last_mix_norm=blocks[-1].mix_norm,
    )


def _bert_like(network: Any, head: nn.Module | None = None) -> Layout:
    body, config = network.base_model, network.config
    if getattr(config, "position_embedding_type", "absolute") != "absolute":
        raise NoLayout("it has relative positions")
    if getattr(config, "is_decoder", False):
        raise NoLayout("it is a decoder")
    return _post_norm(body, list(map(_bert_block, body.encoder.layer)), head)


def _bert(network: Any) -> Layout:
    return _bert_like(network, nn.Sequential(network.bert.pooler, network.classifier))


def _roberta(network: Any) -> Layout:
    return _bert_like(network, network.classifier)


def _bare_distilbert(body: Any) -> Layout:
    blocks = [Block(*_DISTILBERT_BLOCK(layer)) for layer in body.transformer.layer]
    return _post_norm(body, blocks, None)


def _distilbert(network: Any) -> Layout:
    head = nn.Sequential(nn.Flatten(), network.pre_classifier, nn.ReLU(), network.classifier)
    return _bare_distilbert(network.distilbert)._replace(head=head)


def _deberta(network: Any) -> Layout:
    encoder, config = network.deberta.encoder, network.config
    if not encoder.relative_attention or {*(config.pos_att_type or ())} != {"c2p", "p2c"}:
        raise NoLayout("its attention is not that of DeBERTa-v2 or v3")
    if encoder.conv is not None and len(encoder.layer) == 1:
        raise NoLayout("its last layer has a convolution")
    blocks = [_bert_block(layer, "_proj") for layer in encoder.layer]
    layout = _post_norm(network.deberta, blocks, nn.Sequential(network.pooler, network.classifier))
    positions = RelativePositions(encoder)

    def layer(index: int, kernel: Kernel, last: bool) -> Layer:
        own, table = encoder.layer[index].attention.self, encoder.get_rel_embedding()
        attention = Disentangled(own, table, positions, kernel.dtype)
        built = PostNormLayer(blocks[index], config.num_attention_heads, kernel, last, attention)
        return Convolved(built, encoder.conv) if index == 0 and encoder.conv is not None else built

    return layout._replace(layers=[partial(layer, index) for index in range(len(blocks))])


def _modernbert(network: Any) -> Layout:
    body, config = network.model, network.config
    _check_plain((p for own in body.layers for p in _MODERN_LINEARS(own)), config.hidden_activation)

    def layer(own: Any, kernel: Kernel, last: bool) -> Layer:
        return PreNormLayer(own, config.num_attention_heads, kernel, last, _rotary(body, own))

    return Layout(
        body.embeddings,
        body.embeddings.tok_embeddings,
        [partial(layer, own) for own in body.layers],
        body.layers[0].mlp.Wi,
        nn.Sequential(network.head, network.classifier, nn.Flatten()),
        body.final_norm,
        config.classifier_pooling == "mean",
    )


def _rotary(body: Any, layer: Any) -> Rotary:
    """transformers 4 keeps the frequencies in each layer, and transformers 5 in the body."""
    if hasattr(layer.attn, "rotary_emb"):
        frequencies, is_local = layer.attn.rotary_emb.inv_freq, layer.attn.local_attention[0] >= 0
    else:
        frequencies = getattr(body.rotary_emb, f"{layer.attention_type}_inv_freq")
        is_local = layer.attention_type == "sliding_attention"
    return Rotary(frequencies, body.config.local_attention // 2 if is_local else None)


_LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "BertForSequenceClassification": _bert,
    "BertModel": _bert_like,
    "CamembertForSequenceClassification": _roberta,
    "DebertaV2ForSequenceClassification": _deberta,
    "DistilBertForSequenceClassification": _distilbert,
    "DistilBertModel": _bare_distilbert,
    "ModernBertForSequenceClassification": _modernbert,
    "RobertaForSequenceClassification": _roberta,
    "XLMRobertaForSequenceClassification": _roberta,
}


def find_layout(network: Any) -> Layout:
    """Find the network's parts. Raise `NoLayout` if it differs from the stock architecture."""
    kind = type(network)
    if kind.__name__ not in _LAYOUTS or not kind.__module__.startswith("transformers.models."):
        raise NoLayout(f"it has no layout for {kind.__name__}")
    if network.dtype != torch.float32:
        raise NoLayout(f"its weights are {network.dtype}")
    if any(map(has_hooks, network.modules())):
        raise NoLayout("it has hooks")
    return _LAYOUTS[kind.__name__](network)
