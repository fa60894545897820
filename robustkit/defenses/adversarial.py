"""Adversarial training: an attack generates new examples against the current weights."""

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
    """Attacks each batch within --threat, and trains on the clean and the adversarial texts."""

    name = "adversarial"

    attack: str = "standard"
    """The attack whose search generates the adversarial texts."""
    budget: NonNegativeInt = 8
    """The queries allowed for each text. 0 uses the attack's own budget."""
    stop_at_flip: bool = False
    """Whether the search stops at the first flip, or goes on to maximize the loss."""
    weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The adversarial text's share of the cross-entropy."""
    consistency: Amount = 1.0
    """The weight of the symmetric KL divergence between the predictions for the two texts."""

    def prepare(self, kit: Kit) -> None:
        recipe = ATTACKS[self.attack]()
        recipe = replace(recipe, budget=self.budget or recipe.budget)
        self._attacker = kit.attacker(recipe, kit.training_threat, kit.model)

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        flip_goals = [untargeted(each.label, len(task.model.classes)) for each in batch]
        goals = (
            flip_goals if self.stop_at_flip else [MaximizeLoss(goal.wanted) for goal in flip_goals]
        )
        found = self._attacker.perturb([each.fields for each in batch], goals, torch.initial_seed())
        attacked = [Example(v.fields, each.label) for v, each in zip(found, batch, strict=True)]
        clean, edited = (task.logits(network, task.inputs(part)) for part in (batch, attacked))
        loss = torch.lerp(task.errors(clean, batch), task.errors(edited, batch), self.weight)
        loss = loss + self.consistency * _divergence(clean, edited)
        backward(task.total(loss))
        return float(loss.detach().mean())


def _divergence(one: Tensor, other: Tensor) -> Tensor:
    """Return the mean of the KL divergence and its reverse, [text], from two sets of logits."""
    one, other = one.log_softmax(dim=1), other.log_softmax(dim=1)
    return ((one.exp() - other.exp()) * (one - other)).sum(dim=1) / 2
