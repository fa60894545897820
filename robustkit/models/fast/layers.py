"""Encoder layers on packed texts, with their attention. Each maps [token, width] to the same.

With `last`, a layer computes only the first token of each text, which is all that a head reads.
"""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from robustkit.models.fast.kernels import Kernel, Linear, filled
from robustkit.models.torch_utils import without_cudnn_attention


class Attention(Protocol):
    def __call__(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        """Takes tensors [text, head, token, width], and a bias on their scores. There is a query
        for every token, or for the first alone."""

    def scores(
        self, query: Tensor, key: Tensor, query_places: Tensor, key_places: Tensor
    ) -> Tensor:
        """What the softmax gets for queries and keys [head, token, width] at these positions."""


class Group(NamedTuple):
    """Adjacent texts of equal length, whose attention runs in one call."""

    texts: int
    length: int
    padding: Tensor | None = None
    """Minus infinity at each padded token and 0 elsewhere, [text, 1, 1, token]."""
    starts: Sequence[int] = (0,)
    """The tokens of a text that the head reads. A patch lays several texts out as one."""
    attention: Callable[[Attention, Tensor, Tensor, Tensor], Tensor] | None = None
    """Runs in place of a layer's attention, which it is given."""


def attend(
    attention: Attention, heads: int, parts: Sequence[Tensor], groups: Sequence[Group], first: bool
) -> Tensor:
    """Run attention on the queries, keys and values [token, width] of one group after another.

    With `first`, the queries are those of each text's first token.
    """

    def by_head(x: Tensor, start: int, texts: int, length: int) -> Tensor:
        rows = x[start : start + texts * length]
        return rows.view(texts, length, heads, -1).transpose(1, 2)

    query, key, value = parts
    mixed, query_start, key_start = [], 0, 0
    for texts, length, padding, starts, own in groups:
        queries = len(starts) if first else length
        q = by_head(query, query_start, texts, queries)
        k, v = by_head(key, key_start, texts, length), by_head(value, key_start, texts, length)
        output = own(attention, q, k, v) if own else attention(q, k, v, padding)
        mixed.append(output.transpose(1, 2).reshape(texts * queries, -1))
        query_start, key_start = query_start + texts * queries, key_start + texts * length
    if query_start < len(query):
        mixed.append(torch.zeros_like(query[query_start:]))
    return torch.cat(mixed) if len(mixed) > 1 else mixed[0]


def dot_product(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float | None = None
) -> Tensor:
    queries = query.shape[2]
    if queries == 1 and query.is_cpu:  # with fewer than four, the rounding depends on the batch
        query = query.expand(-1, -1, 4, -1)
    with without_cudnn_attention() if query.is_cuda else nullcontext():
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, scale=scale)
    return mixed if mixed.shape[2] == queries else mixed[:, :, :queries]


class DotProduct:
    """BERT's attention, whose positions are in the embeddings."""

    __call__ = staticmethod(dot_product)

    def scores(
        self, query: Tensor, key: Tensor, query_places: Tensor, key_places: Tensor
    ) -> Tensor:
        return (query @ key.mT).mul_(query.shape[-1] ** -0.5)


class RelativePositions:
    """For each pair of tokens, the row of DeBERTa's position table that their distance selects."""

    def __init__(self, encoder: Any) -> None:
        table = encoder.rel_embeddings.weight
        self._size, self._device = len(table), table.device
        self._buckets = encoder.position_buckets, encoder.max_relative_positions
        self._rows = self._on_device = torch.empty(0, 0)

    def __call__(self, length: int) -> tuple[Tensor, slice]:
        """Return the rows [query, key] within the part of the table that is read, and that part."""
        if length > len(self._rows):
            from transformers.models.deberta_v2.modeling_deberta_v2 import build_relative_position

            tokens = torch.empty(1 << (length - 1).bit_length(), 1)
            distances = build_relative_position(tokens, tokens, *self._buckets)[0]
            self._rows = (distances + self._size // 2).clamp(0, self._size - 1)
            self._on_device = self._rows.to(self._device)
        low, high = int(self._rows[0, length - 1]), int(self._rows[length - 1, 0])
        return self._on_device[:length, :length] - low, slice(low, high + 1)


class Disentangled:
    """DeBERTa's attention (He et al., 2021), which adds scores between content and position.

    The ordinary pass projects the whole position table in every call. Here that happens once.
    """

    @torch.no_grad()
    def __init__(
        self, own: Any, table: Tensor, positions: RelativePositions, dtype: torch.dtype
    ) -> None:
        heads, self._positions = own.num_attention_heads, positions
        self._scale = (3 * own.attention_head_size) ** -0.5
        # In double precision, a CPU's rounding of these products does not depend on the batch.
        dtype = torch.float64 if table.is_cpu else dtype
        shared = own.share_att_key
        layers = (
            (own.key_proj, own.query_proj) if shared else (own.pos_key_proj, own.pos_query_proj)
        )
        self._keys, self._queries = (
            (self._scale * layer(table)).view(len(table), heads, -1).permute(1, 2, 0).to(dtype)
            for layer in layers
        )

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        rows, part = self._positions(key.shape[2])
        scores = self._by_position(query, key, rows[: query.shape[2]], part)
        return dot_product(
            query, key, value, scores if bias is None else scores + bias, self._scale
        )

    def scores(
        self, query: Tensor, key: Tensor, query_places: Tensor, key_places: Tensor
    ) -> Tensor:
        rows, part = self._positions(1 + int(max(query_places.max(), key_places.max())))
        own = self._by_position(query[None], key[None], rows[query_places][:, key_places], part)
        return own[0].add_(query @ key.mT, alpha=self._scale)

    def _by_position(self, query: Tensor, key: Tensor, rows: Tensor, part: slice) -> Tensor:
        rows = rows.expand(*query.shape[:2], -1, -1)
        scores = _by_head(query, self._keys[..., part]).gather(3, rows)
        return scores + _by_head(key, self._queries[..., part]).gather(3, rows.mT).mT


def _by_head(x: Tensor, table: Tensor) -> Tensor:
    """Multiply x [text, head, token, width] by a table [head, width, position]."""
    texts, heads, tokens, _ = x.shape
    rows = x.transpose(0, 1).to(table.dtype, memory_format=torch.contiguous_format).flatten(1, 2)
    return (rows @ table).to(x.dtype).view(heads, texts, tokens, -1).transpose(0, 1)


class Rotary:
    """ModernBERT's attention (Warner et al., 2024): rotary positions, within `reach` tokens."""

    def __init__(self, frequencies: Tensor, reach: int | None) -> None:
        self._frequencies, self._reach = frequencies.float(), reach
        self._cos = self._sin = torch.empty(0)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
        queries, length = query.shape[2], key.shape[2]
        self._cover(length, key.device)
        if self._reach is not None and length > self._reach + 1:
            places = torch.arange(length, device=key.device)
            window = self._window(places[:queries], places, key.dtype)
            bias = window if bias is None else window + bias
        rotated = self._rotated(query, slice(queries)), self._rotated(key, slice(length))
        return dot_product(*rotated, value, bias)

    def scores(
        self, query: Tensor, key: Tensor, query_places: Tensor, key_places: Tensor
    ) -> Tensor:
        self._cover(1 + int(max(query_places.max(), key_places.max())), key.device)
        scores = self._rotated(query, query_places) @ self._rotated(key, key_places).mT
        scores *= query.shape[-1] ** -0.5
        return scores + self._window(query_places, key_places, key.dtype) if self._reach else scores

    def _cover(self, length: int, device: torch.device) -> None:
        if length > len(self._cos):
            places = torch.arange(1 << (length - 1).bit_length(), device=device)
            angles = places[:, None] * self._frequencies
            self._cos = angles.cos().repeat(1, 2)
            self._sin = torch.cat([-angles.sin(), angles.sin()], dim=1)

    def _window(self, queries: Tensor, keys: Tensor, dtype: torch.dtype) -> Tensor:
        """A padded query may reach padding alone, and with infinity its output would be NaN."""
        far = (queries[:, None] - keys).abs() > (self._reach or 0)
        return far.to(dtype) * (torch.finfo(dtype).min / 2)

    def _rotated(self, x: Tensor, places: Tensor | slice) -> Tensor:
        turned = x.roll(x.shape[-1] // 2, dims=-1)
        return (x * self._cos[places] + turned * self._sin[places]).to(x.dtype)


Layer = Callable[[Tensor, Sequence[Group]], Tensor]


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
        attention: Attention | None = None,
    ) -> None:
        self._heads, self._attention, self._dtype = heads, attention or DotProduct(), kernel.dtype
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
        for group in groups:
            end, real = start + group.texts * group.length, real_tokens(group, x)
            given, own = (y[start:end].view(*real.shape, -1) for y in (x, after))
            parts.append(self._convolution(given * real[..., None], own, real).flatten(0, 1))
            start = end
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


def first_tokens(x: Tensor, groups: Sequence[Group]) -> Tensor:
    if len(groups) == 1 and len(groups[0].starts) == 1:
        return filled(x[: groups[0].texts * groups[0].length : groups[0].length].contiguous())
    texts = [group for group in groups for _ in range(group.texts)]
    offsets = accumulate((text.length for text in texts), initial=0)
    return filled(
        x[[at + s for text, at in zip(texts, offsets, strict=False) for s in text.starts]]
    )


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
