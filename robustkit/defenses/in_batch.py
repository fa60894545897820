"""Contrastive adversarial pretraining within a batch (Chen et al., 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from robustkit.defenses.contrastive import Contrastive, ContrastiveTask, Positive
from robustkit.training.splits import Example
from robustkit.training.task import TrainingTask


@dataclass
class InBatch(Contrastive):
    """Like moco, but the negatives are the batch's other texts and not a queue."""

    name = "in-batch"

    temperature: Positive = 0.5

    def task(self) -> TrainingTask:
        return _InBatchTask(self)


def nt_xent(clean: Tensor, attacked: Tensor, temperature: float) -> Tensor:
    """Return the NT-Xent loss of each clean and each attacked vector, [2 * text].

    A vector's positive is the other version of its text, and all other vectors are its negatives.
    Gradients flow through both the clean and the attacked vectors.
    """
    vectors = torch.cat([clean, attacked])
    logits = (vectors @ vectors.T).float().fill_diagonal_(-torch.inf) / temperature
    partners = torch.arange(len(vectors), device=vectors.device).roll(len(clean))
    return nn.functional.cross_entropy(logits, partners, reduction="none")


class _InBatchTask(ContrastiveTask):
    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        clean = self.vectors(network, [each.fields for each in batch])
        keys = clean.detach()
        others = [torch.cat([keys[:row], keys[row + 1 :]]) for row in range(len(batch))]
        attacked = self.vectors(network, self.attacked(batch, keys, others))
        return nt_xent(clean, attacked, self._defense.temperature)
