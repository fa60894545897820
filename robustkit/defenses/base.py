"""What a defense is: a dataclass of parameters that fills a place in the training loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.resources import Resources
from robustkit.attacks.threats import Threat
from robustkit.models.base import Ability, Precision
from robustkit.text import Fields
from robustkit.training.splits import Example, Splits

if TYPE_CHECKING:
    from torch import nn

    from robustkit.attacks.batch import BatchAttacker
    from robustkit.models.hf.transformer import TransformerModel
    from robustkit.models.wrappers.smoothing.noise import Noise
    from robustkit.runs.train import Schedule
    from robustkit.training.task import Backward, TrainingTask

_TRIAL_TEXTS = 16


@dataclass(frozen=True)
class Kit:
    """What a defense may draw on. It adds to `notes` what the user should know, and to `sources`
    whatever else it learns from, so that a run does not resume on other material."""

    model: TransformerModel
    material: Splits
    unlabeled: Sequence[Fields]
    threat: Threat
    resources: Resources
    seed: int = 0
    precision: Precision = "auto"
    notes: list[str] = field(default_factory=list)
    sources: list[object] = field(default_factory=list)

    @property
    def training_threat(self) -> Threat:
        return replace(self.threat, space=self.threat.space.widened())

    def attacker(self, recipe: Recipe, threat: Threat, model: TransformerModel) -> BatchAttacker:
        """The recipe's search on the threat, ready for the model's changing weights."""
        from robustkit.attacks.batch import BatchAttacker

        (recipe,) = threat.impose([recipe])
        recipe.prepare(self.resources)
        self.sources.append(recipe.edit_set())
        return BatchAttacker(model, recipe, self.unlabeled[:_TRIAL_TEXTS], self.precision)


class Defense:
    """The first line of its docstring stands in `robustkit list`."""

    name: ClassVar[str]
    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.TRAINING})

    def prepare(self, kit: Kit) -> None:
        """Load and check what the defense needs, before anything is written."""


@dataclass
class Plain(Defense):
    """Ordinary fine-tuning, as `robustkit train` does it."""

    name = "none"


class Pretraining(Defense, ABC):
    """A stage without labels, which comes before fine-tuning."""

    @abstractmethod
    def task(self) -> TrainingTask:
        """It trains the body of the kit's model, and saves that."""

    def schedule(self, usual: Schedule) -> Schedule:
        """From that of fine-tuning."""
        return usual


class Data(Defense, ABC):
    @abstractmethod
    def more(self, epoch: int) -> Sequence[Example]:
        """Examples to add to an epoch: as many in each, and the same whenever it is resumed."""


class Step(Defense, ABC):
    @abstractmethod
    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        """As `TrainingTask.step`. torch's generators are seeded for the step."""


class Smoothing(Defense):
    """Noise that the model is trained on, and is saved with. `prepare` sets it."""

    noise: Noise
