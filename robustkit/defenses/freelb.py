"""Adversarial training at the word embeddings: FreeLB (Zhu et al., 2020) and its relatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from robustkit.defenses.base import Step
from robustkit.models.torch_utils import forked_torch, seeded_torch, shifted
from robustkit.runs.settings import Amount, Count
from robustkit.training.splits import Example
from robustkit.training.task import Backward, TrainingTask


@dataclass
class FreeLB(Step):
    """Ascends the loss at the embeddings, and learns from every step of the way."""

    name = "freelb"
    learns_on_the_way: ClassVar[bool] = True

    steps: Count = 3
    rate: Amount = 0.05
    """How far a step moves a text's embeddings, all together."""
    start: Amount = 0.05
    """The size of the random first shift."""
    radius: Amount = 0.3
    """The largest shift; 0 for no limit."""

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        inputs, body = task.inputs(batch), task.model.network
        real = inputs["attention_mask"][..., None]
        shift, losses = self.first_shift(real, body.get_input_embeddings().weight.shape[1]), []
        passes = self.steps if self.learns_on_the_way else self.steps + 1
        for left in reversed(range(passes)):
            with forked_torch(), shifted(body, shift.requires_grad_()):  # one dropout for all
                loss = task.errors(task.logits(network, inputs), batch)
            if self.learns_on_the_way or not left:
                backward(task.total(loss) / (passes if self.learns_on_the_way else 1))
                losses.append(float(loss.detach().mean()))
            else:
                loss.sum().backward(inputs=[shift])
            assert shift.grad is not None
            shift = self.ascend(shift.detach(), shift.grad * real)
        return sum(losses) / len(losses)

    def first_shift(self, real: Tensor, width: int) -> Tensor:
        """[text, piece, width], zero on padding. `real` is [text, piece, 1]."""
        with seeded_torch("shift", torch.initial_seed()):
            uniform = 2 * torch.rand(*real.shape[:2], width, device=real.device) - 1
        return uniform * real * self.start / (width * real.sum(dim=1, keepdim=True)).sqrt()

    def ascend(self, shift: Tensor, gradient: Tensor) -> Tensor:
        shift = shift + self.rate * gradient / _norms(gradient)
        return shift * (self.radius / _norms(shift)).clamp(max=1) if self.radius else shift


@dataclass
class FreeLBPlusPlus(FreeLB):
    """FreeLB with more steps and no limit on the shift (Li et al., 2021)."""

    name = "freelb++"

    steps: Count = 10
    rate: Amount = 0.02
    radius: Amount = 0.0


@dataclass
class PGD(FreeLB):
    """The same ascent, learning from its end alone (Madry et al., 2018)."""

    name = "pgd"
    learns_on_the_way = False

    rate: Amount = 0.02
    """Under FreeLB's, at which a model that meets only the last shift learns nothing."""


def _norms(values: Tensor) -> Tensor:
    """Each text's own. The authors' floor of 1e-8 would stall the ascent on a sure text."""
    norms: Tensor = torch.linalg.vector_norm(values, dim=(1, 2), keepdim=True)
    return norms.clamp_min(1e-20)
