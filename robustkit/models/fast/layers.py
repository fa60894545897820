"""Encoder layers on packed texts. Each maps [token, width] to [token, width].

With `last`, a layer computes only the first token of each text, which is all that a head reads.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from robustkit.models.fast.attention import Attention, Group, attend, dot_product
from robustkit.models.fast.kernels import Kernel, Linear

Layer = Callable[[Tensor, Sequence[Group]], Tensor]

# OneDNN compiles and caches a kernel for each shape, so row counts are rounded up to this step.
_ROW_STEP = 16


class Block(NamedTuple):
    """The parts of one post-norm layer.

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


class PostNormLayer:
    """A layer of BERT, or of DeBERTa with its own `attention`."""

    def __init__(
        self,
        block: Block,
        heads: int,
        kernel: Kernel,
        last: bool,
        attention: Attention = dot_product,
    ) -> None:
        self._heads, self._attention, self._dtype = heads, attention, kernel.dtype
        self._first_query = _joined(kernel, block.query) if last else None
        self._project = _joined(kernel, block.key, block.value, *([] if last else [block.query]))
        self._mix, self._widen, self._narrow = (
            _joined(kernel, part) for part in (block.mix, block.widen, block.narrow)
        )
        self._mix_norm = copy.deepcopy(block.mix_norm).to(kernel.dtype)
        self._narrow_norm = copy.deepcopy(block.narrow_norm).to(kernel.dtype)

    def __call__(self, x: Tensor, groups: Sequence[Group]) -> Tensor:
        x = x.to(self._dtype)
        key, value, *query = self._project(x).split(x.shape[1], dim=1)
        if self._first_query is not None:
            x = first_tokens(x, groups)
            query = [self._first_query(x)]
        last = self._first_query is not None
        mixed = attend(self._attention, self._heads, (query[0], key, value), groups, last)
        x = self._mix_norm(self._mix(mixed, plus=x))
        out: Tensor = self._narrow_norm(self._narrow(self._widen(x, gelu=True), plus=x))
        return out


class Convolved:
    """The first layer of DeBERTa-v2, to whose output a convolution over its input is added."""

    def __init__(self, layer: Layer, convolution: nn.Module) -> None:
        self._layer, self._convolution = layer, copy.deepcopy(convolution).eval()

    def __call__(self, x: Tensor, groups: Sequence[Group]) -> Tensor:
        after, parts, start = self._layer(x, groups).float(), [], 0
        for texts, length, padding in groups:
            given, own = (
                y[start : start + texts * length].view(texts, length, -1) for y in (x, after)
            )
            real = real_tokens(Group(texts, length, padding), x)
            parts.append(self._convolution(given * real[..., None], own, real).flatten(0, 1))
            start += texts * length
        return torch.cat([*parts, after[start:]])


class PreNormLayer:
    """A layer of ModernBERT. Its residual stream grows large, so that stays in float32."""

    def __init__(
        self, own: Any, heads: int, kernel: Kernel, last: bool, attention: Attention
    ) -> None:
        self._heads, self._attention, self._last, self._dtype = heads, attention, last, kernel.dtype
        self._attention_norm, self._mlp_norm = copy.deepcopy((own.attn_norm, own.mlp_norm))
        self._project, self._mix, self._widen, self._narrow = (
            _joined(kernel, part) for part in (own.attn.Wqkv, own.attn.Wo, own.mlp.Wi, own.mlp.Wo)
        )

    def __call__(self, x: Tensor, groups: Sequence[Group]) -> Tensor:
        query, key, value = self._project(self._attention_norm(x).to(self._dtype)).chunk(3, dim=1)
        if self._last:
            x, query = first_tokens(x, groups), first_tokens(query, groups)
        x = x + self._mix(
            attend(self._attention, self._heads, (query, key, value), groups, self._last)
        )
        inner, gate = self._widen(self._mlp_norm(x).to(self._dtype)).chunk(2, dim=1)
        return x + self._narrow(functional.gelu(inner) * gate)


def filled(x: Tensor) -> Tensor:
    """Add rows of zeros, so that a CPU's kernels see few shapes."""
    spare = -len(x) % _ROW_STEP if x.is_cpu else 0
    return functional.pad(x, (0, 0, 0, spare)) if spare else x


def first_tokens(x: Tensor, groups: Sequence[Group]) -> Tensor:
    if len(groups) == 1:
        return filled(x[: groups[0].texts * groups[0].length : groups[0].length].contiguous())
    lengths = [group.length for group in groups for _ in range(group.texts)]
    return filled(x[np.cumsum([0, *lengths[:-1]]).tolist()])


def real_tokens(group: Group, like: Tensor) -> Tensor:
    """Return 1 for each real token and 0 for padding, [text, token]."""
    if group.padding is None:
        return like.new_ones(group.texts, group.length)
    return (group.padding[:, 0, 0] == 0).to(like.dtype)


def _joined(kernel: Kernel, *parts: nn.Linear) -> Linear:
    weights = [part.weight.detach() for part in parts]
    biases = [
        weight.new_zeros(len(weight)) if part.bias is None else part.bias.detach()
        for part, weight in zip(parts, weights, strict=True)
    ]
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]  # which saves a copy
    return kernel.linear(weight, torch.cat(biases))
