"""Code shared by the two kinds of contrastive adversarial pretraining (Meng et al., 2022)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from robustkit.attacks.constraints import KeepStopWords
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.goals import InfoNCEGoal
from robustkit.attacks.parts import MASKED_LM
from robustkit.attacks.searches.greedy import LabelFreeGeometry
from robustkit.attacks.spaces.context import MaskedWords
from robustkit.attacks.threats import Threat
from robustkit.core.errors import InputError
from robustkit.defenses.base import Kit, Pretraining, Step
from robustkit.defenses.noise import Portion, RandomEdits
from robustkit.defenses.projection import Projected, Projector
from robustkit.defenses.word_states import word_distance, word_states, word_tokens
from robustkit.models.base import Ability, Pooling
from robustkit.models.torch_utils import seeded_torch
from robustkit.runs.settings import Amount, Count
from robustkit.runs.train import Schedule
from robustkit.text import Text, Variant
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.fast_training import fast_training
from robustkit.training.splits import Example, Splits
from robustkit.training.task import TrainingTask

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_MIN_TEXTS = 4


@dataclass
class Contrastive(Pretraining):
    """Pretrains the encoder to give a text and its edited copy similar vectors."""

    needs = frozenset({Ability.TRAINING, Ability.HIDDEN_STATES})

    epochs: Count = 3
    learning_rate: Positive = 2e-4
    temperature: Positive = 0.07
    width: Count = 128
    """The size of the projected vectors."""
    pooling: Pooling | None = None
    """How a text's states become one vector. The default is what a classifier's own head reads,
    and for a bare encoder the mean."""
    attacked: Portion = 1 / 32
    """The share of the copies that the Geometry Attack edits."""
    noise: Portion = 0.4
    """The share of the editable words that get a random edit, after the attack's own edits."""
    word_weight: Amount = 1.0
    """The weight of the word-level InfoNCE loss, by which an edited word must find its original."""
    alignment: Amount = 10.0
    """The weight of the cosine distance between each word's states in the two texts."""
    consistency: Amount = 3.0
    """Fine-tuning takes the step of `noise`, with this weight on its consistency. With 0 it is
    plain."""
    rounds: Count = 2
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
        pooling = self.pooling or (kit.model.pooling() if kit.had_head else "mean")
        with seeded_torch("projection", kit.seed):
            projector = Projector(kit.model.network.base_model, pooling, self.width)
        self.model = Projected(kit.model, projector)
        masked = MaskedWords(self.candidates, mask=False, model=self.masked_lm)
        threat = kit.training_threat
        if self.space == "masked":
            threat = Threat("masked", masked, [KeepStopWords()], threat.cap)
        search = LabelFreeGeometry(self.rounds, self.candidates)
        self.attacker = kit.attacker(Recipe(self.name, None, search), threat, self.model)
        self.sampler = kit.edit_sampler() if self.noise else None
        self._step = RandomEdits(consistency=self.consistency)
        if self.consistency:
            self._step.prepare(kit)

    def schedule(self, usual: Schedule) -> Schedule:
        return replace(
            usual,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            select="last",
            patience=None,
        )

    def consistency_step(self) -> Step | None:
        return self._step if self.consistency else None


class Encoded(NamedTuple):
    """An encoder's unit vectors for some texts."""

    texts: Tensor
    """The projected vectors, [text, width]. The authors' MoCo does not normalize them, so its
    logits reach 1,800."""
    words: Tensor
    """The states in each original word's place, [layer, text, word, width]."""

    @property
    def lexical(self) -> Tensor:
        """The words' vectors halfway up, [text, word, width]. Later ones are mostly context."""
        return self.words[(len(self.words) - 1) // 2]


class ContrastiveTask(TrainingTask):
    """The pretraining task. An example's `label` holds the index of its text, not a class."""

    def __init__(self, defense: Contrastive) -> None:
        examples = [Example(text, number) for number, text in enumerate(defense.texts)]
        super().__init__(defense.model, Splits((), examples, []))
        self.network = defense.model.projector
        self._defense = defense

    def originals(self, batch: Sequence[Example]) -> list[Variant]:
        return [Variant(Text(each.fields)) for each in batch]

    def positives(
        self, originals: Sequence[Variant], keys: Tensor, negatives: Sequence[Tensor]
    ) -> list[Variant]:
        """Make each text's edited copy.

        The attack moves a text's vector away from its key and toward its negatives, all of which
        are unit vectors. Noise then edits more words, since a few edits are too easy to match.
        """
        defense, rng = self._defense, Random(torch.initial_seed())
        texts = [variant.text for variant in originals]
        rows = rng.sample(range(len(texts)), math.ceil(defense.attacked * len(texts)))
        goals = [
            InfoNCEGoal(
                keys[row].detach().cpu().numpy(), negatives[row].cpu().numpy(), defense.temperature
            )
            for row in rows
        ]
        fields = [texts[row].fields for row in rows]
        found = defense.attacker.perturb(fields, goals, torch.initial_seed()) if rows else []
        hard = {row: variant.edits for row, variant in zip(rows, found, strict=True)}
        if defense.sampler is None:
            return [Variant(text, hard.get(row, ())) for row, text in enumerate(texts)]
        noised = defense.sampler.noised(texts, defense.noise, rng)
        edits = [[*hard.get(row, ()), *variant.edits] for row, variant in enumerate(noised)]
        return defense.sampler.variants(texts, edits)

    def encode(self, projector: Projector, variants: Sequence[Variant]) -> Encoded:
        inputs = self.model.inputs([variant.fields for variant in variants])
        with fast_training(self.model.network, every_position=True):
            output = projector.body(**inputs, output_hidden_states=True)
        vectors = projector.project(output[0], inputs["attention_mask"])
        states = word_states(output, word_tokens(inputs, variants))
        return Encoded(nn.functional.normalize(vectors), states)

    def word_loss(self, queries: Encoded, keys: Encoded, variants: Sequence[Variant]) -> Tensor:
        """Return the word-level terms, [text].

        An edited word's positive is the clean word in its place. Its negatives are the clean
        texts' words that are spelled otherwise.
        """
        defense, device = self._defense, keys.texts.device
        loss = defense.alignment * word_distance(queries.words, keys.words)
        is_read = (queries.lexical.any(dim=-1) & keys.lexical.any(dim=-1)).tolist()
        spellings: dict[str, int] = {}
        words = [
            (row, at, spellings.setdefault(word.text.lower(), len(spellings)), at in v.positions)
            for row, v in enumerate(variants)
            for at, word in enumerate(v.text.words)
            if is_read[row][at]
        ]
        rows, places, ids, is_edited = torch.tensor(words, device=device).long().view(-1, 4).T
        edited = is_edited.bool()
        own, every = queries.lexical[rows, places][edited], keys.lexical[rows, places]
        others = ids[edited, None] != ids
        each = info_nce(own, every[edited], every, others, defense.temperature)
        counts = torch.bincount(rows[edited], minlength=len(variants)).clamp(min=1)
        total = torch.zeros_like(loss).index_add(0, rows[edited], each)
        return loss + defense.word_weight * total / counts

    def evaluate(self) -> None:
        return None

    def save(self, folder: Path) -> list[str]:
        return save_checkpoint(self.model.body(), folder)


def info_nce(
    queries: Tensor, keys: Tensor, queue: Tensor, counted: Tensor, temperature: float
) -> Tensor:
    """Return the InfoNCE loss, [text].

    `counted` is a mask [text, slot] of each text's negatives.
    """
    others = (queries @ queue.T).float().masked_fill(~counted, -torch.inf)
    logits = torch.column_stack([(queries * keys).sum(dim=1), others]) / temperature
    return -logits.log_softmax(dim=1)[:, 0]
