"""Contrastive adversarial pretraining (Meng et al., 2022).

A text's negatives are its batch's other texts (Chen et al., 2020), or a queue of past keys (He et
al., 2020).
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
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
from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError
from robustkit.core.hashing import fingerprint
from robustkit.defenses.adversarial import Portion, RandomEdits
from robustkit.defenses.base import Kit, Pretraining, Step
from robustkit.defenses.encoding import (
    Projected,
    Projector,
    word_distance,
    word_states,
    word_tokens,
)
from robustkit.models.base import Ability, Pooling
from robustkit.models.torch_utils import mode, seeded_torch
from robustkit.runs.settings import Amount, Count
from robustkit.runs.train import Schedule
from robustkit.text import Text, Variant
from robustkit.training.checkpoint import save_checkpoint
from robustkit.training.fast_training import fast_training
from robustkit.training.splits import Example, Splits
from robustkit.training.task import TrainingTask

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_MIN_TEXTS = 4
_ENOUGH_STEPS, _MOST_EPOCHS = 200, 3
_EMPTY = -1  # the owner of a slot in MoCo's queue that holds no key yet


@dataclass
class Contrastive(Pretraining):
    """Pretrains the encoder to give a text and its edited copy similar vectors."""

    needs = frozenset({Ability.TRAINING, Ability.HIDDEN_STATES})

    epochs: Count | None = None
    """The default is as many as give 200 steps, and at most 3."""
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
        known = len(kit.sources)
        self.attacker = kit.attacker(Recipe(self.name, None, search), threat, self.model)
        self.sampler = kit.edit_sampler() if self.noise else None
        own = asdict(self) | {"consistency": None}  # which only the fine-tuning uses
        edit_sets = kit.sources[known:]
        self._identity = self.name, own, fingerprint(self.texts, edit_sets), kit.is_smoothed
        self._step = RandomEdits(consistency=self.consistency)
        if self.consistency:
            self._step.prepare(kit)

    def schedule(self, usual: Schedule) -> Schedule:
        steps = math.ceil(len(self.texts) / usual.batch_size)
        return replace(
            usual,
            epochs=self.epochs or min(math.ceil(_ENOUGH_STEPS / steps), _MOST_EPOCHS),
            learning_rate=self.learning_rate,
            select="last",
            patience=None,
        )

    def identity(self) -> object:
        return self._identity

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

    def passes(self, batch: Sequence[Example]) -> Sequence[Sequence[Example]]:
        """The loss draws negatives from the whole batch."""
        return [batch]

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


@dataclass
class InBatch(Contrastive):
    """Like moco, but the negatives are the batch's other texts and not a queue."""

    name = "in-batch"

    temperature: Positive = 0.5

    def task(self) -> TrainingTask:
        return _InBatchTask(self)


def nt_xent(clean: Tensor, attacked: Tensor, temperature: float) -> Tensor:
    """Return the NT-Xent loss of each clean and each attacked vector, [2 * text].

    A vector's positive is the other version of its text, and all other vectors are its negatives.
    Gradients flow through both the clean and the attacked vectors.
    """
    vectors = torch.cat([clean, attacked])
    logits = (vectors @ vectors.T).float().fill_diagonal_(-torch.inf) / temperature
    partners = torch.arange(len(vectors), device=vectors.device).roll(len(clean))
    return nn.functional.cross_entropy(logits, partners, reduction="none")


class _InBatchTask(ContrastiveTask):
    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        projector, originals = self._defense.model.projector, self.originals(batch)
        clean = self.encode(projector, originals)
        keys = Encoded(*(part.detach() for part in clean))
        others = [torch.cat([keys.texts[:row], keys.texts[row + 1 :]]) for row in range(len(batch))]
        copies = self.positives(originals, keys.texts, others)
        edited = self.encode(projector, copies)
        loss = nt_xent(clean.texts, edited.texts, self._defense.temperature)
        return loss.view(2, -1).mean(dim=0) + self.word_loss(edited, keys, copies)


@dataclass
class MoCo(Contrastive):
    """Pretrains without labels to match each text to its attacked copy among queued negatives."""

    name = "moco"

    momentum: Annotated[float, Field(ge=0, le=1)] = 0.999
    """The key encoder's momentum. It lags by a thousand steps, and so holds the encoder near what
    it knew at the start."""
    queue: Count = 65_536
    """The queue's size. It is capped at half of the texts, so that few texts find an old key of
    their own in the queue."""

    def task(self) -> TrainingTask:
        return _MoCoTask(self)


class Momentum(nn.Module):
    """MoCo's state: the query encoder, the key encoder (its moving average) and the queue."""

    keys: Tensor
    """The queue, [slot, width], with the newest key last."""
    owners: Tensor
    """For each slot, the index of the text that its key came from."""

    def __init__(self, query: Projector, size: int, width: int) -> None:
        super().__init__()
        self.query, self.key = query, copy.deepcopy(query).requires_grad_(False)
        device = next(query.parameters()).device
        self.register_buffer("keys", torch.zeros(size, width, device=device))
        self.register_buffer("owners", torch.full((size,), _EMPTY, device=device))

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        """Move the key encoder's weights toward the query encoder's."""
        for key, query in zip(self.key.parameters(), self.query.parameters(), strict=True):
            key.lerp_(query, 1 - momentum)

    def negatives(self, owners: Tensor) -> Tensor:
        """Return a mask [text, slot] of the slots that hold the key of a different text."""
        return (self.owners != _EMPTY) & (self.owners != owners[:, None])

    def enqueue(self, keys: Tensor, owners: Tensor) -> None:
        self.keys = torch.cat([self.keys, keys])[len(keys) :]
        self.owners = torch.cat([self.owners, owners])[len(keys) :]


class _MoCoTask(ContrastiveTask):
    network: Momentum

    def __init__(self, defense: MoCo) -> None:
        super().__init__(defense)
        self._moco, self._new_keys = defense, dict[int, Tensor]()
        size = min(defense.queue, len(defense.texts) // 2)
        self.network = Momentum(defense.model.projector, size, defense.width)

    def loss(self, network: nn.Module, batch: Sequence[Example]) -> Tensor:
        """Compute the keys once, before the attack. The authors compute them again after it."""
        state = self.network
        originals = self.originals(batch)
        with torch.no_grad(), mode(state.key):
            keys = self.encode(state.key, originals)
        owners = torch.tensor([each.label for each in batch], device=keys.texts.device)
        counted = state.negatives(owners)
        shared = state.keys[counted.all(dim=0)].cpu()
        copies = self.positives(originals, keys.texts, [shared] * len(batch))
        queries = self.encode(state.query, copies)
        self._new_keys |= zip(owners.tolist(), keys.texts.float().cpu(), strict=True)
        loss = info_nce(queries.texts, keys.texts, state.keys, counted, self._moco.temperature)
        return loss + self.word_loss(queries, keys, copies)

    def after_step(self) -> None:
        """Add the keys from all processes to this process's queue, and update the key encoder."""
        state = self.network
        owners, keys = zip(*process_group().all_gather(list(self._new_keys.items())), strict=True)
        state.enqueue(torch.stack(keys).to(state.keys), state.owners.new_tensor(owners))
        state.follow(self._moco.momentum)
        self._new_keys = {}
