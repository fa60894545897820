"""Forward and backward passes over concatenated ("packed") texts.

A CPU spends nothing on padding, and makes one attention call for each distinct length. An
accelerator pays for each call, so there a pass is padded to one of a few shapes, with one call.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from robustkit.models.base import Objective, TokenValues
from robustkit.models.batching import batch_scale, grouped
from robustkit.models.fast.kernels import Kernel, filled
from robustkit.models.fast.layers import Group, real_tokens
from robustkit.models.fast.layouts import Layout
from robustkit.models.logits import Array
from robustkit.models.tokenizer import Tokenizer, Tokens, batch_token_spans, batch_tokens
from robustkit.models.torch_utils import mode, reading, two_or_more
from robustkit.text.words import Fields

CPU_TOKENS = 1024
"""A pass of this size stays in a CPU's cache, and larger ones are no faster."""

_DEVICE_TOKENS = 4096  # for each unit of `batch_scale`


class PackedEncoder:
    """An encoder built from the network's current weights.

    It computes logits if the layout has a head, and hidden states otherwise.
    """

    def __init__(self, layout: Layout, tokenizer: Tokenizer, kernel: Kernel) -> None:
        # The layout is not kept, so that a helper model's own layers can be freed.
        self.tokenizer, self._embeddings, self._words = tokenizer, layout.embeddings, layout.words
        self._final_norm, self.pools_mean = layout.final_norm, layout.pools_mean
        self._dtype, self._device = kernel.dtype, layout.widest.weight.device
        self._on_cpu = self._device.type == "cpu"
        reads_first = layout.head is not None and not layout.pools_mean
        self._layers = [
            build(kernel, reads_first and build is layout.layers[-1]) for build in layout.layers
        ]
        # In double precision, the head's rounding does not depend on the batch's shape.
        self._head_dtype = torch.float64 if self._on_cpu else torch.float32
        self._head = copy.deepcopy(layout.head or nn.Identity()).to(self._head_dtype).eval()
        self._typed = getattr(layout.embeddings, "token_type_embeddings", None) is not None

    def logits(self, texts: Sequence[Fields]) -> Array:
        return self.from_tokens(self.tokenizer.tokens(texts))

    @torch.no_grad()
    def from_tokens(self, tokens: Sequence[Tokens]) -> Array:
        order, logits = self._classify(tokens)
        return np.asarray(logits.float().cpu().double().numpy()[np.argsort(order)])

    @torch.no_grad()
    def states(self, texts: Sequence[Fields]) -> list[TokenValues]:
        """Return the last layer's hidden states for each text, [token, width]."""
        batch = self.tokenizer(texts)
        spans = batch_token_spans(batch)
        found: dict[int, Tensor] = {}
        for rows, groups, x in self._run(batch_tokens(batch)):
            sizes = [group.length for group in groups for _ in range(group.texts)]
            found |= dict(zip(rows, x[: sum(sizes)].float().cpu().split(sizes), strict=False))
        return [TokenValues(each, found[row][: len(each)]) for row, each in enumerate(spans)]

    def _classify(self, tokens: Sequence[Tokens]) -> tuple[list[int], Tensor]:
        """Return the order in which the texts ran, and their logits in that order."""
        order, pooled = [], []
        for rows, groups, x in self._run(tokens):
            order += rows
            pooled.append(self.pooled(x, groups)[: len(rows)])
        return order, self.decide(torch.cat(pooled))

    def pooled(self, x: Tensor, groups: Sequence[Group]) -> Tensor:
        if not self.pools_mean:
            return x
        sizes = [group.texts * group.length for group in groups]
        means = []
        for group, part in zip(groups, x[: sum(sizes)].split(sizes), strict=True):
            real = real_tokens(group, part)[..., None].to(self._head_dtype)
            means.append((part.view(group.texts, group.length, -1) * real).sum(1) / real.sum(1))
        return torch.cat(means)

    def decide(self, pooled: Tensor) -> Tensor:
        return two_or_more(self._head(pooled.to(self._head_dtype)[:, None]))

    def _run(self, tokens: Sequence[Tokens]) -> Iterator[tuple[list[int], list[Group], Tensor]]:
        """Yield the indices of the texts that ran together, how they lay, and their states."""
        lengths = [len(ids) for ids, _ in tokens]
        for rows in self._passes(lengths):
            same = groupby(rows, key=lengths.__getitem__ if self._on_cpu else lambda row: 0)
            parts = [[tokens[row] for row in members] for _, members in same]
            embedded = list(map(self.embedded, parts))
            if self._on_cpu:
                yield rows, *self._unpadded(embedded)
            else:
                yield rows, *self._padded(embedded[0], [lengths[row] for row in rows])

    def embedded(self, tokens: Sequence[Tokens]) -> Tensor:
        """The input of the first layer, [text, token, width], padded on the right."""
        with mode(self._embeddings):
            found: Tensor = self._embeddings(**self._inputs(tokens))
        return found

    def embedded_at(self, single: Sequence[Tokens], positions: Sequence[int]) -> Tensor:
        """The same for texts of a single token, each as if it stood at its position."""

        def moved(table: Any, given: Sequence[Tensor], own: Tensor) -> Tensor:
            first = given[0].min()  # architectures number their positions from 0 or from 2
            rows: Tensor = table.weight[first + torch.tensor(positions)]
            return rows[:, None]

        table = getattr(self._embeddings, "position_embeddings", None)
        with table.register_forward_hook(moved) if table else nullcontext():
            return self.embedded(single)[:, 0]

    def _passes(self, lengths: list[int]) -> list[list[int]]:
        """Split the batch into parts that fit the device's memory, or the CPU's cache."""
        if not self._on_cpu:
            most = _DEVICE_TOKENS * batch_scale(str(self._device))
            return grouped(lengths, waste=_DEVICE_TOKENS, most=most)
        order, total = sorted(range(len(lengths)), key=lengths.__getitem__), sum(lengths)
        parts = -(-total // CPU_TOKENS)
        starts = dict(zip(order, np.cumsum([0, *(lengths[i] for i in order)]), strict=False))
        return [list(part) for _, part in groupby(order, key=lambda i: starts[i] * parts // total)]

    def _inputs(self, tokens: Sequence[Tokens]) -> Mapping[str, Tensor]:
        """Pad on the right with any token, since that moves no position and is never attended."""
        typed = self._typed and bool(tokens[0][1])
        table = np.zeros((1 + typed, len(tokens), max(len(ids) for ids, _ in tokens)), np.int64)
        for row, each in enumerate(tokens):
            table[:, row, : len(each[0])] = each[: 1 + typed]
        columns = torch.from_numpy(table).to(self._device, non_blocking=self._device.type == "cuda")
        return dict(zip(("input_ids", "token_type_ids"), columns, strict=False))

    def _unpadded(self, embedded: Sequence[Tensor]) -> tuple[list[Group], Tensor]:
        """Run the layers on batches [text, token, width] that have no padding."""
        groups = [Group(len(part), part.shape[1]) for part in embedded]
        return groups, self.through(torch.cat([part.flatten(0, 1) for part in embedded]), groups)

    def _padded(self, embedded: Tensor, lengths: Sequence[int]) -> tuple[list[Group], Tensor]:
        """Run the layers on one batch [text, token, width] of texts with these lengths."""
        texts, length = (rounded_up(size) for size in embedded.shape[:2])
        x = functional.pad(
            embedded, (0, 0, 0, length - embedded.shape[1], 0, texts - len(embedded))
        )
        ends = torch.tensor([*lengths, *[1] * (texts - len(lengths))])
        padding = torch.where(torch.arange(length) < ends[:, None], 0, -torch.inf).to(self._dtype)
        padding = padding.to(self._device, non_blocking=self._device.type == "cuda")
        groups = [Group(texts, length, padding[:, None, None])]
        return groups, self.through(x.flatten(0, 1), groups)

    def through(self, embedded: Tensor, groups: Sequence[Group]) -> Tensor:
        x = filled(embedded)
        for layer in self._layers:
            x = layer(x, groups)
        return self._final_norm(x) if self._final_norm else x


def rounded_up(size: int) -> int:
    """Round up to a multiple of 8, and to one of four sizes in each doubling."""
    step = max(8, 1 << max((size - 1).bit_length() - 3, 0))
    return size + -size % step


class PackedGradients(PackedEncoder):
    """A packed encoder that also supports a backward pass to the word embeddings."""

    def __init__(self, layout: Layout, tokenizer: Tokenizer, kernel: Kernel) -> None:
        super().__init__(layout, tokenizer, kernel.with_derivative())

    def gradients(self, texts: Sequence[Fields], objective: Objective) -> list[TokenValues]:
        """Compute the same gradients as `Model.gradients`."""
        batch = self.tokenizer(texts)
        looked_up: list[Tensor] = []

        def tap(module: nn.Module, ids: object, embeddings: Tensor) -> Tensor:
            looked_up.append(embeddings.detach().requires_grad_())
            return looked_up[-1].clone()

        with torch.enable_grad(), self._words.register_forward_hook(tap):
            order, logits = self._classify(batch_tokens(batch))
            value = objective(logits[np.argsort(order).tolist()]).sum()
            groups = torch.autograd.grad(value, looked_up)
        found = dict(zip(order, (each for group in groups for each in group.cpu()), strict=True))
        spans = batch_token_spans(batch)
        return [TokenValues(each, found[row][: len(each)]) for row, each in enumerate(spans)]

    def from_embeddings(self, batch: Mapping[str, Tensor], vectors: Tensor) -> Tensor:
        """Compute the same logits as `Embedded.logits`."""
        samples, texts = vectors.shape[:2]
        names = ("input_ids", "token_type_ids") if self._typed else ("input_ids",)
        inputs = {name: batch[name].repeat(samples, 1) for name in names if name in batch}
        with reading(self._embeddings, self._words, vectors.flatten(0, 1)):
            by_text = (
                self._embeddings(**inputs)
                .view(samples, texts, vectors.shape[2], -1)
                .transpose(0, 1)
            )
            lengths = batch["attention_mask"].sum(dim=1).tolist()
            groups, x = (
                self._unpadded([each[:, :n] for each, n in zip(by_text, lengths, strict=True)])
                if self._on_cpu
                else self._padded(by_text.flatten(0, 1), np.repeat(lengths, samples).tolist())
            )
            logits = self.decide(self.pooled(x, groups)[: samples * texts]).float()
            return logits.view(texts, samples, -1).transpose(0, 1)
