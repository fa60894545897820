"""The base classes of defenses. A defense is a dataclass that changes one part of training."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.parts import Resources
from robustkit.attacks.threats import Threat
from robustkit.inputs.task import BoundTask
from robustkit.models.base import Ability, Model, Precision
from robustkit.text.words import Fields
from robustkit.training.splits import Example, Splits

if TYPE_CHECKING:
    from torch import nn

    from robustkit.attacks.training import BatchAttacker
    from robustkit.defenses.edit_sampler import EditSampler
    from robustkit.models.hf.transformer import TransformerModel
    from robustkit.models.wrappers.smoothed import Noise
    from robustkit.runs.train import Schedule
    from robustkit.training.task import Backward, TrainingTask

_CALIBRATION_TEXTS = 16  # the texts on which a training attack chooses its precision


@dataclass(frozen=True)
class Kit:
    """The model, the data and the settings that `Defense.prepare` receives."""

    model: TransformerModel
    """The model that will be trained."""
    material: Splits
    """The class names and the labelled train and dev examples."""
    unlabeled: Sequence[Fields]
    """The texts of `--unlabeled`, or else the training texts."""
    threat: Threat
    """The edits that the model is being hardened against."""
    resources: Resources
    """Loads the helper models and word lists that the run's attacks share."""
    task: BoundTask
    """Says which rows are attacked, and what counts as a flip. Its `model` has the thresholds."""
    seed: int = 0
    """The run's seed. Derive all randomness from it, so that a resumed run gives the same model."""
    precision: Precision = "auto"
    """The run's `--precision`, which attacks during training use."""
    notes: list[str] = field(default_factory=list)
    """A defense appends here whatever the user should be told. The notes are saved with the run."""
    sources: list[object] = field(default_factory=list)
    """A defense appends here whatever else it learns from. The entries are fingerprinted, so that a
    run refuses to resume after they have changed."""
    repair: Callable[[str], str] | None = None
    """The repair that is deployed in front of the model."""
    had_head: bool = False
    """Whether the model was a classifier already, and not a bare encoder."""
    is_smoothed: bool = False
    """Whether a smoothing defense noises each text before the model reads it."""

    def sides(self) -> tuple[list[Example], list[Example]]:
        """A detector's positive training rows, and its harmless ones."""
        train, is_clean = self.material.train, self.task.is_clean
        return [e for e in train if not is_clean(e.label)], [e for e in train if is_clean(e.label)]

    def edit_sampler(self) -> EditSampler:
        """Build a sampler of the training threat's edits."""
        from robustkit.defenses.edit_sampler import EditSampler

        sampler = EditSampler(self.threat, self.resources)
        self.sources.append(sampler.edit_set)
        return sampler

    @property
    def training_threat(self) -> Threat:
        """The threat with a wider set of edits, which skips filters too costly for training."""
        return replace(self.threat, space=self.threat.space.widened())

    def attacker(self, recipe: Recipe, threat: Threat, model: Model) -> BatchAttacker:
        """Build an attacker that runs a recipe's search on whole batches, against the current
        weights of `model`."""
        from robustkit.attacks.training import BatchAttacker

        (recipe,) = threat.impose([recipe])
        recipe.prepare(self.resources)
        self.sources.append(recipe.edit_set())
        return BatchAttacker(model, recipe, self.unlabeled[:_CALIBRATION_TEXTS], self.precision)


class Defense:
    """The base class of all defenses.

    Write a defense as a dataclass that subclasses `Data` or `Step`. Its fields are the parameters
    that `--set` changes. `robustkit list` shows the first line of its docstring.
    """

    name: ClassVar[str]
    """The name that `--defense` and `--set` use, and that the run folder records."""
    needs: ClassVar[frozenset[Ability]] = frozenset({Ability.TRAINING})
    """The abilities that the model must have."""

    def prepare(self, kit: Kit) -> None:
        """Load and check what the defense needs.

        This runs once, before anything is written.

        Args:
            kit: The model, the training data, the threat and the seed.
        """


@dataclass
class Plain(Defense):
    """Ordinary fine-tuning, as `robustkit train` does it."""

    name = "none"


class Pretraining(Defense, ABC):
    """A defense that adds a training stage without labels before fine-tuning."""

    @abstractmethod
    def task(self) -> TrainingTask:
        """Return the task that trains the encoder of the kit's model and saves it."""

    def schedule(self, usual: Schedule) -> Schedule:
        """Return the pretraining schedule, given the `usual` one for fine-tuning."""
        return usual

    def identity(self) -> object:
        """Return all that decides the pretraining, beside the model, the data and the schedule.

        The runs of a comparison share one pretraining if this is equal, and not None.
        """
        return None

    def consistency_step(self) -> Step | None:
        """Return the step that keeps fine-tuning from erasing what pretraining has taught."""
        return None


class Data(Defense, ABC):
    """A defense that adds training examples to each epoch."""

    @abstractmethod
    def more(self, epoch: int) -> Sequence[Example]:
        """Return the examples to add to one epoch.

        Args:
            epoch: The epoch's number, counted from 0.

        Returns:
            The added examples. Every epoch must get the same number of them. The same epoch must
            always get the same examples, so that a run can resume.
        """


class Step(Defense, ABC):
    """A defense that replaces the training step."""

    is_consistent: ClassVar[bool] = False
    """Whether its loss already ties an edited text to the clean one. After contrastive pretraining,
    any other step is followed by one that does."""

    @abstractmethod
    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        """Compute the gradient for one batch, in place of `TrainingTask.step`.

        The training loop seeds torch's generators before the call, and updates the weights after
        it.

        Args:
            task: The task being trained, whose methods compute inputs, logits and losses.
            network: The network to run, in training mode.
            batch: The examples of this step.
            backward: Call this on a scalar loss in place of `loss.backward()`. It scales the loss
                when a batch is split into parts. It may be called several times.

        Returns:
            The mean loss per example, which the loop records.
        """


class Smoothing(Defense):
    """A defense by randomized smoothing: the model is trained on noised texts."""

    noise: Noise
    """The noise, which is saved with the model. `prepare` must set it."""
