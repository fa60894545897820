"""Training on a text and an edited copy, with a term that keeps the two consistent."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from robustkit.defenses.base import Kit, Step
from robustkit.runs.settings import Amount
from robustkit.text import Variant
from robustkit.training.splits import Example
from robustkit.training.task import Backward, TrainingTask

Portion = Annotated[float, Field(ge=0, le=1)]


@dataclass
class ConsistentStep(Step):
    """The loss on an edited text is its cross-entropy plus its distance from the clean text."""

    is_consistent = True

    weight: Portion = 0.5
    """The edited text's share of the cross-entropy."""
    consistency: Amount = 1.0
    """The weight of the symmetric KL divergence between the predictions for the two texts."""

    def learn_clean(
        self, task: TrainingTask, logits: Tensor, batch: Sequence[Example], backward: Backward
    ) -> float:
        # With no weight at all, the gradient would not show which words matter.
        loss = task.errors(logits, batch) * max(1 - self.weight, 1e-6)
        backward(task.total(loss))
        return float(loss.detach().mean())

    def learn_edited(
        self,
        task: TrainingTask,
        network: nn.Module,
        batch: Sequence[Example],
        backward: Backward,
        variants: Sequence[Variant],
        clean: Tensor,
    ) -> float:
        """The `clean` texts' logits are a fixed target, so that only the edited texts' move."""
        edited = [Example(v.fields, each.label) for v, each in zip(variants, batch, strict=True)]
        logits = task.logits(network, task.inputs(edited))
        loss = self.weight * task.errors(logits, batch)
        loss = loss + self.consistency * task.divergence(clean.detach(), logits)
        backward(task.total(loss))
        return float(loss.detach().mean())


@dataclass
class RandomEdits(ConsistentStep):
    """Trains on each text and on a copy with random edits from --threat, and keeps them alike."""

    name = "noise"

    consistency: Amount = 3.0
    rate: Portion = 0.5
    """The share of the editable words that each copy changes."""

    def prepare(self, kit: Kit) -> None:
        self._sampler = kit.edit_sampler()

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        clean = task.logits(network, task.inputs(batch))
        loss = self.learn_clean(task, clean, batch, backward)
        texts = [self._sampler.text(each.fields) for each in batch]
        noised = self._sampler.noised(texts, self.rate, Random(torch.initial_seed()))
        return loss + self.learn_edited(task, network, batch, backward, noised, clean)
