"""Training on texts that an attack makes afresh against the current weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn

from robustkit.attacks.goals import MaximizeLoss, untargeted
from robustkit.attacks.recipes import ATTACKS
from robustkit.defenses.base import Kit, Step
from robustkit.runs.settings import Amount
from robustkit.training.splits import Example
from robustkit.training.task import Backward, TrainingTask


@dataclass
class Adversarial(Step):
    """Attacks each batch within the --threat, and learns from both texts and from their gap."""

    name = "adversarial"

    attack: str = "standard"
    budget: NonNegativeInt = 8
    """Queries for each text; 0 for the attack's own."""
    stop_at_flip: bool = False
    weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The attacked text's share of the cross-entropy."""
    consistency: Amount = 1.0
    """The weight of the divergence between the two answers."""

    def prepare(self, kit: Kit) -> None:
        recipe = ATTACKS[self.attack]()
        recipe = replace(recipe, budget=self.budget or recipe.budget)
        self._attacker = kit.attacker(recipe, kit.training_threat, kit.model)

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        ends = [untargeted(each.label, len(task.model.classes)) for each in batch]
        goals = ends if self.stop_at_flip else [MaximizeLoss(goal.wanted) for goal in ends]
        found = self._attacker.perturb([each.fields for each in batch], goals, torch.initial_seed())
        attacked = [Example(v.fields, each.label) for v, each in zip(found, batch, strict=True)]
        clean, edited = (task.logits(network, task.inputs(part)) for part in (batch, attacked))
        loss = torch.lerp(task.errors(clean, batch), task.errors(edited, batch), self.weight)
        loss = loss + self.consistency * _divergence(clean, edited)
        backward(task.total(loss))
        return float(loss.detach().mean())


def _divergence(one: Tensor, other: Tensor) -> Tensor:
    """[text]: the mean of the KL divergence and its reverse."""
    one, other = one.log_softmax(dim=1), other.log_softmax(dim=1)
    return ((one.exp() - other.exp()) * (one - other)).sum(dim=1) / 2
