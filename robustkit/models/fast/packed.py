"""A forward pass over texts laid end to end, so that no arithmetic is spent on padding."""

import copy
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from robustkit.models.base import TokenValues
from robustkit.models.fast.kernels import Kernel, Linear
from robustkit.models.fast.layouts import Block, Layout
from robustkit.models.hf.tokenizer import Tokenizer, batch_token_spans
from robustkit.models.logits import Array
from robustkit.models.torch_utils import mode, two_or_more
from robustkit.text import Fields

_CPU_TOKENS = 1024  # a pass of this size stays in cache; larger ones are no faster
_ROW_STEP = 16  # oneDNN compiles and keeps a kernel for each shape, so shapes are kept few


class Group(NamedTuple):
    """Neighbouring texts of one length, which attend as one batch without a mask."""

    texts: int
    length: int


class PackedLayer:
    """Maps [token, width] to the same. The last layer computes each text's first token alone."""

    def __init__(self, block: Block, heads: int, arithmetic: Kernel, last: bool) -> None:
        def linear(*parts: nn.Linear) -> Linear:
            weight = torch.cat([part.weight.detach() for part in parts])
            return arithmetic.linear(weight, torch.cat([part.bias.detach() for part in parts]))

        self.heads = heads
        self.first_query = linear(block.query) if last else None
        self.project = linear(block.key, block.value, *([] if last else [block.query]))
        self.mix, self.widen, self.narrow = map(linear, (block.mix, block.widen, block.narrow))
        self.mix_norm = copy.deepcopy(block.mix_norm).to(arithmetic.dtype)
        self.narrow_norm = copy.deepcopy(block.narrow_norm).to(arithmetic.dtype)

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
        asking = answering = 0
        for texts, length in groups:
            asked = length if self.first_query is None else 1
            q = by_head(query, asking, texts, asked)
            k, v = by_head(key, answering, texts, length), by_head(value, answering, texts, length)
            # With fewer than four queries, the kernel's rounding depends on the batch.
            q = q.expand(-1, -1, 4, -1) if asked == 1 else q
            out = functional.scaled_dot_product_attention(q, k, v)
            by_head(mixed, asking, texts, asked).copy_(out[:, :, :asked])
            asking, answering = asking + texts * asked, answering + texts * length
        mixed[asking:] = 0
        return mixed


class PackedEncoder:
    """From a copy of the weights as they are now: logits if there is a head, else states."""

    def __init__(self, layout: Layout, tokenizer: Tokenizer, arithmetic: Kernel) -> None:
        self._tokenizer, self._embeddings = tokenizer, layout.embeddings
        self._dtype, self._device = arithmetic.dtype, layout.blocks[0].query.weight.device
        pooling = None if layout.head is None else layout.blocks[-1]
        self._layers = [
            PackedLayer(block, layout.heads, arithmetic, last=block is pooling)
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
        """[piece, width] from the last layer."""
        batch = self._tokenizer(texts)
        spans = batch_token_spans(batch)
        found: dict[int, Tensor] = {}
        for rows, x in self._run(batch):
            lengths = [len(spans[row]) for row in rows]
            found |= dict(zip(rows, x[: sum(lengths)].float().cpu().split(lengths), strict=True))
        return [TokenValues(each, found[row]) for row, each in enumerate(spans)]

    def _classify(self, batch: Any) -> tuple[list[int], Tensor]:
        """The order in which the texts ran, and their logits in the batch's own order."""
        passes = self._run(batch)
        order = [row for rows, _ in passes for row in rows]
        pooled = torch.cat([x[: len(rows)] for rows, x in passes])
        return order, self._decide(pooled)[np.argsort(order).tolist()]

    def _decide(self, pooled: Tensor) -> Tensor:
        return two_or_more(self._head(pooled.cpu().double()[:, None]))

    def _run(self, batch: Any) -> list[tuple[list[int], Tensor]]:
        """Each pass's rows of the batch, and its output."""
        inputs = {"input_ids": batch["input_ids"]}
        if self._typed and "token_type_ids" in batch:
            inputs["token_type_ids"] = batch["token_type_ids"]
        lengths = [len(ids) for ids in inputs["input_ids"]]
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        with mode(self._embeddings):
            return [(p, self._encode(inputs, p, lengths)) for p in self._passes(order, lengths)]

    def _passes(self, order: list[int], lengths: list[int]) -> Iterator[list[int]]:
        """On a CPU, the batch in parts of about equal size that stay in cache."""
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
