"""Code shared by the two kinds of contrastive adversarial pretraining (Meng et al., 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from robustkit.attacks.constraints import KeepStopWords
from robustkit.attacks.goals import InfoNCEGoal
from robustkit.attacks.recipes import Recipe
from robustkit.attacks.resources import MASKED_LM
from robustkit.attacks.searches.geometry import LabelFreeGeometry
from robustkit.attacks.spaces.masked_lm import MaskedWords
from robustkit.attacks.threats import Threat
from robustkit.core.errors import InputError
from robustkit.defenses.base import Kit, Pretraining
from robustkit.defenses.projection import Projected, Projector
from robustkit.models.base import Ability
from robustkit.models.torch_utils import seeded_torch
from robustkit.runs.settings import Count
from robustkit.runs.train import Schedule
from robustkit.text.words import Fields
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.fast_training import fast_training
from robustkit.training.splits import Example, Splits
from robustkit.training.task import TrainingTask

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_MIN_TEXTS = 4


@dataclass
class Contrastive(Pretraining):
    """Pretrains the encoder to give a text and its adversarial copy similar vectors."""

    needs = frozenset({Ability.TRAINING, Ability.HIDDEN_STATES})

    epochs: Count = 1
    learning_rate: Positive = 5e-5
    temperature: Positive = 0.07
    width: Count = 128
    """The size of the projected vectors."""
    rounds: Count = 3
    """The attack's rounds. Each round may substitute one word."""
    candidates: Count = 4
    """The substitutes that the attack tries in each round."""
    space: Literal["threat", "masked"] = "threat"
    """Whether substitutes come from the threat or from the masked language model `masked_lm`."""
    masked_lm: str = MASKED_LM

    def prepare(self, kit: Kit) -> None:
        self.texts = list(dict.fromkeys(kit.unlabeled))
        if len(self.texts) < _MIN_TEXTS:
            raise InputError(
                f"{self.name} learns by contrasting texts, so it needs at least {_MIN_TEXTS} "
                "different ones. Give more texts."
            )
        with seeded_torch("projection", kit.seed):
            projector = Projector(kit.model.network.base_model, kit.model.pooling(), self.width)
        self.model = Projected(kit.model, projector)
        masked = MaskedWords(self.candidates, mask=False, model=self.masked_lm)
        threat = kit.training_threat
        if self.space == "masked":
            threat = Threat("masked", masked, [KeepStopWords()], threat.cap)
        search = LabelFreeGeometry(self.rounds, self.candidates)
        self.attacker = kit.attacker(Recipe(self.name, None, search), threat, self.model)

    def schedule(self, usual: Schedule) -> Schedule:
        return replace(
            usual,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            select="last",
            patience=None,
        )


class ContrastiveTask(TrainingTask):
    """The pretraining task. An example's `label` holds the index of its text, not a class."""

    def __init__(self, defense: Contrastive) -> None:
        examples = [Example(text, number) for number, text in enumerate(defense.texts)]
        super().__init__(defense.model, Splits((), examples, []))
        self.network = defense.model.projector
        self._defense = defense

    def attacked(
        self, batch: Sequence[Example], keys: Tensor, negatives: Sequence[Tensor]
    ) -> list[Fields]:
        """Edit each text so that its vector moves away from its key and toward its negatives.

        The keys and the negatives are unit vectors.
        """
        goals = [
            InfoNCEGoal(key.cpu().numpy(), others.cpu().numpy(), self._defense.temperature)
            for key, others in zip(keys.detach(), negatives, strict=True)
        ]
        texts = [each.fields for each in batch]
        found = self._defense.attacker.perturb(texts, goals, torch.initial_seed())
        return [variant.fields for variant in found]

    def vectors(self, network: nn.Module, texts: Sequence[Fields]) -> Tensor:
        """Return the texts' unit vectors, [text, width].

        The authors' MoCo does not normalize them, so its logits reach 1,800.
        """
        with fast_training(self.model.network):
            return nn.functional.normalize(network(**self.model.inputs(texts)))

    def evaluate(self) -> None:
        return None

    def save(self, folder: Path) -> list[str]:
        return save_checkpoint(self.model.body(), folder)
