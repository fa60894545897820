"""Contrastive adversarial pretraining within a batch (Chen et al., 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from robustkit.defenses.contrastive import Contrastive, ContrastiveTask, Encoded, Positive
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
        projector, originals = self._defense.model.projector, self.originals(batch)
        clean = self.encode(projector, originals)
        keys = Encoded(*(part.detach() for part in clean))
        others = [torch.cat([keys.texts[:row], keys.texts[row + 1 :]]) for row in range(len(batch))]
        copies = self.positives(originals, keys.texts, others)
        edited = self.encode(projector, copies)
        loss = nt_xent(clean.texts, edited.texts, self._defense.temperature)
        return loss.view(2, -1).mean(dim=0) + self.word_loss(edited, keys, copies)
