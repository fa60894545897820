"""Self-training: a teacher labels the unlabeled texts, and the model trains on them too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, count, listing
from robustkit.core.hashing import seeded
from robustkit.defenses.base import Data, Kit
from robustkit.models import Model
from robustkit.runs.settings import Amount, Count
from robustkit.runs.train import Schedule
from robustkit.training.splits import Example
from robustkit.training.task import logits_of


@dataclass
class SelfTraining(Data):
    """Adds the texts of --unlabeled, with the labels that a plainly trained teacher gives them."""

    name = "self-training"

    keep: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of each class's texts that is kept, those of which the teacher is surest."""
    passes: Annotated[Amount, Field(gt=0)] = 2.0
    """How often training sees each kept text, over all its epochs."""
    teacher_steps: Count = 100
    """The teacher gets more epochs, if it would otherwise train for fewer steps than this."""

    def prepare(self, kit: Kit) -> None:
        labelled = {each.fields for each in (*kit.material.train, *kit.material.dev)}
        self._texts = [text for text in dict.fromkeys(kit.unlabeled) if text not in labelled]
        self._kit = kit
        if not self._texts:
            raise InputError(
                f"{self.name} needs texts that have no label yet. Give --unlabeled FILE, with "
                "texts that DATA lacks."
            )
        if len(self._texts[0]) != len(kit.material.train[0].fields):
            raise InputError(
                "One of DATA and --unlabeled holds pairs, and the other single texts. Name the "
                "columns with --text-column."
            )

    def teacher_schedule(self, usual: Schedule) -> Schedule:
        steps = math.ceil(len(self._kit.material.train) / usual.batch_size)
        return replace(usual, epochs=max(usual.epochs, math.ceil(self.teacher_steps / steps)))

    def learn_from(self, teacher: Model, epochs: int) -> str:
        """Label the texts and spread them over the epochs. Return a note on what was kept.

        Texts are kept by class, since a teacher is surest of the commonest one.
        """
        logits = logits_of(teacher, self._texts)
        labels, margins = logits.argmax(axis=1), np.diff(np.sort(logits)[:, -2:])[:, 0]
        chosen = []
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            surest = rows[np.argsort(-margins[rows], kind="stable")]
            chosen += [(int(row), int(label)) for row in surest[: math.ceil(self.keep * len(rows))]]
        chosen = process_group().broadcast(sorted(chosen))
        classes = self._kit.material.classes
        counts = np.bincount([label for _, label in chosen], minlength=len(classes))
        kept = [Example(self._texts[row], label) for row, label in chosen]
        self._each = math.ceil(self.passes * len(kept) / epochs)
        self._stream = [
            example
            for turn in range(math.ceil(self._each * epochs / len(kept)))
            for example in seeded(self._kit.seed, turn).sample(kept, len(kept))
        ]
        shares = listing(f"{n:,} as {name}" for name, n in zip(classes, counts, strict=True))
        return (
            f"Self-training added {len(kept):,} of {count(len(self._texts), 'unlabeled text')}, "
            f"which its teacher labelled: {shares}."
        )

    def more(self, epoch: int) -> Sequence[Example]:
        return self._stream[epoch * self._each : (epoch + 1) * self._each]
