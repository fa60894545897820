"""Gradients at the word embeddings through the packed pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robustkit.models.fast.kernels import Kernel, Linear, finish
from robustkit.models.fast.layouts import Layout
from robustkit.models.fast.packed import PackedEncoder
from robustkit.models.hf.tokenizer import Tokenizer, batch_token_spans, batch_tokens
from robustkit.models.outputs import TokenValues
from robustkit.models.torch_utils import reading
from robustkit.text.words import Fields


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, forth: Linear, back: Linear) -> Tensor:
        context.back = back
        return forth(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradient.contiguous()), None, None


class _DifferentiableLinear:
    """A differentiable linear layer.

    A kernel has no derivative of its own, so a second kernel with the transposed weights computes
    the backward pass.
    """

    def __init__(self, kernel: Callable[..., Linear], weight: Tensor, bias: Tensor) -> None:
        self._forth = kernel(weight, bias)
        self._back = kernel(weight.T.contiguous(), bias.new_zeros(weight.shape[1]))

    def __call__(self, x: Tensor, *, gelu: bool = False, plus: Tensor | None = None) -> Tensor:
        y = _Product.apply(x, self._forth, self._back)  # type: ignore[no-untyped-call]
        return finish(y, gelu, plus)


class PackedGradients(PackedEncoder):
    """A packed encoder that also supports a backward pass to the word embeddings."""

    def __init__(self, layout: Layout, tokenizer: Tokenizer, kernel: Kernel) -> None:
        if not kernel.differentiable:
            kernel = replace(kernel, linear=partial(_DifferentiableLinear, kernel.linear))
        super().__init__(layout, tokenizer, kernel)

    def gradients(
        self, texts: Sequence[Fields], objective: Callable[[Tensor], Tensor]
    ) -> list[TokenValues]:
        """Compute the same gradients as `Model.gradients`."""
        batch = self._tokenizer(texts)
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
            logits = self._decide(self._pooled(x, groups)[: samples * texts]).float()
            return logits.view(texts, samples, -1).transpose(0, 1)
