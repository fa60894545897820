"""Adversarial training on the word embeddings: FreeLB (Zhu et al., 2020), FreeLB++ and PGD."""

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
    """Perturbs the embeddings by gradient ascent, and trains on every step of the ascent."""

    name = "freelb"
    accumulates_gradients: ClassVar[bool] = True
    """Whether every ascent step adds to the weights' gradient, or only the final perturbation."""

    steps: Count = 3
    """The number of ascent steps."""
    rate: Amount = 0.05
    """The step size: the L2 norm of one step, over all of a text's embeddings together."""
    start: Amount = 0.05
    """The scale of the random initial perturbation."""
    radius: Amount = 0.3
    """The largest L2 norm of the perturbation. 0 means no limit."""

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        inputs, body = task.inputs(batch), task.model.network
        mask = inputs["attention_mask"][..., None]
        shift, losses = self.first_shift(mask, body.get_input_embeddings().weight.shape[1]), []
        passes = self.steps if self.accumulates_gradients else self.steps + 1
        for left in reversed(range(passes)):
            # Forking the generator gives every pass the same dropout mask.
            with forked_torch(), shifted(body, shift.requires_grad_()):
                loss = task.errors(task.logits(network, inputs), batch)
            if self.accumulates_gradients or not left:
                backward(task.total(loss) / (passes if self.accumulates_gradients else 1))
                losses.append(float(loss.detach().mean()))
            else:
                loss.sum().backward(inputs=[shift])
            assert shift.grad is not None
            shift = self.ascend(shift.detach(), shift.grad * mask)
        return sum(losses) / len(losses)

    def first_shift(self, mask: Tensor, width: int) -> Tensor:
        """Sample the initial perturbation, [text, token, width].

        `mask` is [text, token, 1]. The perturbation is zero on padding.
        """
        with seeded_torch("shift", torch.initial_seed()):
            uniform = 2 * torch.rand(*mask.shape[:2], width, device=mask.device) - 1
        return uniform * mask * self.start / (width * mask.sum(dim=1, keepdim=True)).sqrt()

    def ascend(self, shift: Tensor, gradient: Tensor) -> Tensor:
        """Take one normalized ascent step, and project the result back within `radius`."""
        shift = shift + self.rate * gradient / _norms(gradient)
        return shift * (self.radius / _norms(shift)).clamp(max=1) if self.radius else shift


@dataclass
class FreeLBPlusPlus(FreeLB):
    """FreeLB with more steps and no limit on the perturbation (Li et al., 2021)."""

    name = "freelb++"

    steps: Count = 10
    rate: Amount = 0.02
    radius: Amount = 0.0


@dataclass
class PGD(FreeLB):
    """Like FreeLB, but trains only on the final perturbation (Madry et al., 2018)."""

    name = "pgd"
    accumulates_gradients = False

    rate: Amount = 0.02
    """Lower than FreeLB's rate, at which a model trained only on the final perturbation learns
    nothing."""


def _norms(values: Tensor) -> Tensor:
    """Return each text's L2 norm, [text, 1, 1].

    The authors' floor of 1e-8 would stall the ascent on a text that the model is very confident
    about, so ours is lower.
    """
    norms: Tensor = torch.linalg.vector_norm(values, dim=(1, 2), keepdim=True)
    return norms.clamp_min(1e-20)
