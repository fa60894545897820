"""A forward pass over concatenated ("packed") texts, which spends no computation on padding."""

import copy
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from robustkit.models.fast.kernels import Kernel, Linear
from robustkit.models.fast.layouts import Block, Layout
from robustkit.models.hf.tokenizer import Tokenizer, batch_token_spans
from robustkit.models.logits import Array
from robustkit.models.outputs import TokenValues
from robustkit.models.torch_utils import mode, two_or_more
from robustkit.text.words import Fields

_CPU_TOKENS = 1024  # a pass of this size stays in cache; larger ones are no faster
# OneDNN compiles and caches a kernel for each shape, so row counts are rounded up to this step.
_ROW_STEP = 16


class Group(NamedTuple):
    """Adjacent texts of equal length, whose attention runs as one batch without a mask."""

    texts: int
    length: int


class PackedLayer:
    """One encoder layer, which maps [token, width] to [token, width].

    A classifier's last layer computes only the first token of each text.
    """

    def __init__(self, block: Block, heads: int, kernel: Kernel, last: bool) -> None:
        def linear(*parts: nn.Linear) -> Linear:
            weight = torch.cat([part.weight.detach() for part in parts])
            return kernel.linear(weight, torch.cat([part.bias.detach() for part in parts]))

        self.heads = heads
        self.first_query = linear(block.query) if last else None
        self.project = linear(block.key, block.value, *([] if last else [block.query]))
        self.mix, self.widen, self.narrow = map(linear, (block.mix, block.widen, block.narrow))
        self.mix_norm = copy.deepcopy(block.mix_norm).to(kernel.dtype)
        self.narrow_norm = copy.deepcopy(block.narrow_norm).to(kernel.dtype)

    def __call__(self, x: Tensor, groups: Sequence[Group]) -> Tensor:
        key, value, *query = self.project(x).split(x.shape[1], dim=1)
        if self.first_query is not None:
            lengths = [group.length for group in groups for _ in range(group.texts)]
            x = _fill(x[np.cumsum([0, *lengths[:-1]]).tolist()])
            query = [self.first_query(x)]
        x = self.mix_norm(self.mix(self._attend(query[0], key, value, groups), plus=x))
        out: Tensor = self.narrow_norm(self.narrow(self.widen(x, gelu=True), plus=x))
        return out

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, groups: Sequence[Group]) -> Tensor:
        def by_head(x: Tensor, start: int, texts: int, length: int) -> Tensor:
            rows = x[start : start + texts * length]
            return rows.view(texts, length, self.heads, -1).transpose(1, 2)

        mixed = query.new_empty(query.shape)
        query_start = key_start = 0
        for texts, length in groups:
            queries = length if self.first_query is None else 1
            q = by_head(query, query_start, texts, queries)
            k, v = by_head(key, key_start, texts, length), by_head(value, key_start, texts, length)
            # With fewer than four queries, the kernel's rounding depends on the batch.
            q = q.expand(-1, -1, 4, -1) if queries == 1 else q
            out = functional.scaled_dot_product_attention(q, k, v)
            by_head(mixed, query_start, texts, queries).copy_(out[:, :, :queries])
            query_start, key_start = query_start + texts * queries, key_start + texts * length
        mixed[query_start:] = 0
        return mixed


class PackedEncoder:
    """An encoder built from a copy of the network's current weights.

    It computes logits if the layout has a head, and hidden states otherwise.
    """

    def __init__(self, layout: Layout, tokenizer: Tokenizer, kernel: Kernel) -> None:
        self._tokenizer, self._embeddings = tokenizer, layout.embeddings
        self._dtype, self._device = kernel.dtype, layout.blocks[0].query.weight.device
        pooling = None if layout.head is None else layout.blocks[-1]
        self._layers = [
            PackedLayer(block, layout.heads, kernel, last=block is pooling)
            for block in layout.blocks
        ]
        # In double precision, the head's rounding does not depend on the batch's shape.
        self._head = copy.deepcopy(layout.head or nn.Identity()).cpu().double().eval()
        self._typed = hasattr(layout.embeddings, "token_type_embeddings")

    def logits(self, texts: Sequence[Fields]) -> Array:
        with torch.no_grad():
            _, logits = self._classify(self._tokenizer(texts))
        return np.asarray(logits.float().double().numpy())

    @torch.no_grad()
    def states(self, texts: Sequence[Fields]) -> list[TokenValues]:
        """Return the last layer's hidden states for each text, [token, width]."""
        batch = self._tokenizer(texts)
        spans = batch_token_spans(batch)
        found: dict[int, Tensor] = {}
        for rows, x in self._run(batch):
            lengths = [len(spans[row]) for row in rows]
            found |= dict(zip(rows, x[: sum(lengths)].float().cpu().split(lengths), strict=True))
        return [TokenValues(each, found[row]) for row, each in enumerate(spans)]

    def _classify(self, batch: Any) -> tuple[list[int], Tensor]:
        """Return the order in which the texts ran, and their logits in the batch's own order."""
        passes = self._run(batch)
        order = [row for rows, _ in passes for row in rows]
        pooled = torch.cat([x[: len(rows)] for rows, x in passes])
        return order, self._decide(pooled)[np.argsort(order).tolist()]

    def _decide(self, pooled: Tensor) -> Tensor:
        return two_or_more(self._head(pooled.cpu().double()[:, None]))

    def _run(self, batch: Any) -> list[tuple[list[int], Tensor]]:
        """Run the encoder. For each pass, return the indices of its texts and its output."""
        inputs = {"input_ids": batch["input_ids"]}
        if self._typed and "token_type_ids" in batch:
            inputs["token_type_ids"] = batch["token_type_ids"]
        lengths = [len(ids) for ids in inputs["input_ids"]]
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        with mode(self._embeddings):
            return [(p, self._encode(inputs, p, lengths)) for p in self._passes(order, lengths)]

    def _passes(self, order: list[int], lengths: list[int]) -> Iterator[list[int]]:
        """On a CPU, split the batch into parts of about equal size that fit in the cache."""
        total = sum(lengths)
        parts = -(-total // _CPU_TOKENS) if self._device.type == "cpu" else 1
        starts = dict(zip(order, np.cumsum([0, *(lengths[i] for i in order)]), strict=False))
        return (list(part) for _, part in groupby(order, key=lambda i: starts[i] * parts // total))

    def _encode(
        self, inputs: dict[str, list[list[int]]], order: list[int], lengths: list[int]
    ) -> Tensor:
        groups, embedded = [], []
        for length, members in groupby(order, key=lengths.__getitem__):
            rows = list(members)
            tensors = {
                name: torch.tensor([column[row] for row in rows], device=self._device)
                for name, column in inputs.items()
            }
            embedded.append(self._embeddings(**tensors).flatten(0, 1))
            groups.append(Group(len(rows), length))
        return self._through(torch.cat(embedded), groups)

    def _through(self, embedded: Tensor, groups: Sequence[Group]) -> Tensor:
        x = _fill(embedded.to(self._dtype))
        for layer in self._layers:
            x = layer(x, groups)
        return x


def _fill(x: Tensor) -> Tensor:
    return functional.pad(x, (0, 0, 0, -len(x) % _ROW_STEP))
