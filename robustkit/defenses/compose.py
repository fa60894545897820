"""Combining several defenses, and the training task that applies them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor, nn

from robustkit.core.errors import InputError, RobustkitError, count
from robustkit.core.hashing import seeded
from robustkit.core.redaction import quoted
from robustkit.defenses.base import Data, Defense, Plain, Pretraining, Smoothing, Step
from robustkit.defenses.self_training import SelfTraining
from robustkit.models.wrappers.smoothed import Smoothed
from robustkit.runs.train import Metrics
from robustkit.text import Text
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.splits import Example
from robustkit.training.task import Backward, TrainingTask, evaluate

D = TypeVar("D", bound=Defense)
_DEV_COPIES = 9


class DefenseStack(NamedTuple):
    """A run's defenses, sorted by the part of training that each one changes."""

    defenses: Sequence[Defense]
    pretraining: Pretraining | None
    data: Sequence[Data]
    step: Step | None
    smoothing: Smoothing | None

    @property
    def is_plain(self) -> bool:
        return isinstance(self.defenses[0], Plain)

    @property
    def self_training(self) -> SelfTraining | None:
        return next((each for each in self.data if isinstance(each, SelfTraining)), None)

    @property
    def reads_unlabeled(self) -> bool:
        return bool(self.pretraining or self.self_training)

    @property
    def only_pretrains(self) -> bool:
        return list(self.defenses) == [self.pretraining]


def stack_defenses(defenses: Sequence[Defense]) -> DefenseStack:
    """Sort defenses by the part of training that they change, and refuse any that conflict."""
    if len(defenses) > 1 and any(isinstance(each, Plain) for each in defenses):
        raise InputError("--defense none cannot be combined with other defenses. Leave it out.")
    return DefenseStack(
        defenses,
        _only([each for each in defenses if isinstance(each, Pretraining)], "pretrain"),
        [each for each in defenses if isinstance(each, Data)],
        _only([each for each in defenses if isinstance(each, Step)], "replace the training step"),
        _only([each for each in defenses if isinstance(each, Smoothing)], "smooth the model"),
    )


def _only(defenses: list[D], role: str) -> D | None:
    if len(defenses) > 1:
        first, second, *_ = (each.name for each in defenses)
        raise InputError(f"{first} and {second} both {role}. Choose one of them.")
    return next(iter(defenses), None)


class HardeningTask(TrainingTask):
    """A training task with the added examples, the step and the noise of a run's defenses."""

    def __init__(self, plain: TrainingTask, stack: DefenseStack, seed: int) -> None:
        super().__init__(plain.model, plain.splits)
        self._plain, self._stack, self._seed, self._epoch = plain, stack, seed, 0
        self.sums_loss = plain.sums_loss
        self._noise = stack.smoothing.noise if stack.smoothing else None
        self.size += sum(len(self._more(defense, 0)) for defense in stack.data)
        self._has_gradient = False
        self._steps = [stack.step] if stack.step else []
        if stack.pretraining and not (stack.step and stack.step.is_consistent):
            self._steps += filter(None, [stack.pretraining.consistency_step()])

    def examples(self, epoch: int) -> Sequence[Example]:
        self._epoch = epoch
        more = (example for defense in self._stack.data for example in self._more(defense, epoch))
        return [*self.splits.train, *more]

    def step(self, network: nn.Module, batch: Sequence[Example], backward: Backward) -> float:
        if not self._steps:
            return super().step(network, batch, backward)
        losses = [self._step_of(defense, network, batch, backward) for defense in self._steps]
        return sum(losses) / len(losses)

    def _step_of(
        self, defense: Step, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        def noted(loss: Tensor) -> None:
            self._has_gradient = True
            backward(loss / len(self._steps))

        loss = defense.step(self, network, batch, noted)
        if not self._has_gradient:  # or the starting model would be saved as a hardened one
            raise RobustkitError(f"The step of {defense.name} must pass its loss to `backward`.")
        if not isinstance(loss, int | float | np.floating):
            raise RobustkitError(
                f"The step of {defense.name} must return a number, such as `loss.mean().item()`."
            )
        return float(loss)

    def inputs(self, batch: Sequence[Example]) -> Any:
        """Add the smoothing noise last, so that attacks and augmentation see texts without it."""
        return super().inputs([self._noised(each) for each in batch])

    def errors(self, logits: Tensor, batch: Sequence[Example]) -> Tensor:
        return self._plain.errors(logits, batch)

    def divergence(self, one: Tensor, other: Tensor) -> Tensor:
        return self._plain.divergence(one, other)

    def evaluate(self) -> Metrics | None:
        if self._noise is None:
            return self._plain.evaluate()
        few = self._noise.model_copy(update={"draws": _DEV_COPIES})
        return evaluate(Smoothed(self.model, few, self._seed), self.splits.dev)

    def save(self, folder: Path) -> list[str]:
        return save_checkpoint(self.model, folder, self._noise)

    def _more(self, defense: Data, epoch: int) -> Sequence[Example]:
        examples, fields = defense.more(epoch), len(self.splits.train[0].fields)
        for each in examples:
            if isinstance(each.fields, str) or len(each.fields) != fields:
                wanted = f"a tuple of {count(fields, 'string')}"
                raise RobustkitError(
                    f"Each example of {defense.name} must have {wanted} as its fields, and not "
                    f"{quoted(each.fields)}."
                )
        return examples

    def _noised(self, example: Example) -> Example:
        if self._noise is None:
            return example
        text, rng = Text(example.fields), seeded(self._seed, self._epoch, example.fields)
        chances = np.array([rng.random() for _ in self._noise.words(text)])
        return example._replace(fields=self._noise.apply(text, chances).fields)
