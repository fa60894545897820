"""Fine-tuning with a lineup's defenses in their places."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from robustkit.core.hashing import seeded
from robustkit.defenses.compose import Lineup
from robustkit.models.wrappers.smoothing.model import Smoothed
from robustkit.runs.train import Metrics
from robustkit.text import Text
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.splits import Example
from robustkit.training.task import Backward, Lesson, assess

_DEV_COPIES = 9


class Hardening(Lesson):
    def __init__(self, plain: Lesson, lineup: Lineup, seed: int) -> None:
        super().__init__(plain.model, plain.material)
        self._plain, self._lineup, self._seed, self._epoch = plain, lineup, seed, 0
        self._noise = lineup.smoothing.noise if lineup.smoothing else None
        self.size += sum(len(defense.more(0)) for defense in lineup.data)

    def examples(self, epoch: int) -> Sequence[Example]:
        self._epoch = epoch
        more = (example for defense in self._lineup.data for example in defense.more(epoch))
        return [*self.material.train, *more]

    def step(self, network: nn.Module, batch: Sequence[Example], backward: Backward) -> float:
        if self._lineup.step:
            return self._lineup.step.step(self, network, batch, backward)
        return super().step(network, batch, backward)

    def inputs(self, batch: Sequence[Example]) -> Any:
        """Noise comes last, so that attacks and augmentation see whole texts."""
        return super().inputs([self._noised(each) for each in batch])

    def errors(self, logits: Tensor, batch: Sequence[Example]) -> Tensor:
        return self._plain.errors(logits, batch)

    def assess(self) -> Metrics | None:
        if self._noise is None:
            return super().assess()
        few = self._noise.model_copy(update={"draws": _DEV_COPIES})
        return assess(Smoothed(self.model, few, self._seed), self.material.dev)

    def save(self, folder: Path) -> list[str]:
        return save_checkpoint(self.model, folder, self._noise)

    def _noised(self, example: Example) -> Example:
        if self._noise is None:
            return example
        text, rng = Text(example.fields), seeded(self._seed, self._epoch, example.fields)
        chances = np.array([rng.random() for _ in self._noise.words(text)])
        return example._replace(fields=self._noise.apply(text, chances).fields)
