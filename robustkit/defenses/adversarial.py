"""Training on each text and an edited copy, whose edits are random or an attack's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn

from robustkit.attacks.goals import MaximizeLoss, Predict
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.searches.cascade.stages import estimated_gains
from robustkit.attacks.training import BatchAttacker
from robustkit.defenses.base import Kit, Step
from robustkit.defenses.encoding import word_tokens
from robustkit.models.logits import Array
from robustkit.models.torch_utils import shifted
from robustkit.runs.settings import Amount, Count
from robustkit.text import Edit, Text, Variant
from robustkit.training.splits import Example
from robustkit.training.task import Backward, TrainingTask

Portion = Annotated[float, Field(ge=0, le=1)]

_SEARCH_BUDGET = 8  # queries for each text
_NEGATIVES_NOISE = 0.4  # of a text's editable words


@dataclass
class ConsistentStep(Step):
    """The loss on an edited text is its cross-entropy plus its distance from the clean text."""

    is_consistent = True

    weight: Portion = 0.5
    """The edited text's share of the cross-entropy."""
    consistency: Amount = 1.0
    """The weight of the symmetric KL divergence between the predictions for the two texts."""

    def learn_clean(
        self, task: TrainingTask, logits: Tensor, batch: Sequence[Example], backward: Backward
    ) -> float:
        # With no weight at all, the gradient would not show which words matter.
        loss = task.errors(logits, batch) * max(1 - self.weight, 1e-6)
        backward(task.total(loss))
        return float(loss.detach().mean())

    def learn_edited(
        self,
        task: TrainingTask,
        network: nn.Module,
        batch: Sequence[Example],
        backward: Backward,
        variants: Sequence[Variant],
        clean: Tensor,
    ) -> float:
        """The `clean` texts' logits are a fixed target, so that only the edited texts' move."""
        edited = [Example(v.fields, each.label) for v, each in zip(variants, batch, strict=True)]
        rows, total = {id(each): row for row, each in enumerate(edited)}, 0.0
        for part in task.passes(edited):  # a disguised text may have many times the tokens
            logits, share = task.logits(network, task.inputs(part)), len(part) / len(batch)
            targets = clean.detach()[[rows[id(each)] for each in part]]
            loss = self.weight * task.errors(logits, part)
            loss = loss + self.consistency * task.divergence(targets, logits)
            backward(task.total(loss) * (1 if task.sums_loss else share))
            total += share * float(loss.detach().mean())
        return total


@dataclass
class RandomEdits(ConsistentStep):
    """Trains on each text and on a copy with random edits from --threat, and keeps them alike."""

    name = "noise"

    consistency: Amount = 3.0
    rate: Portion = 0.5
    """The share of the editable words that each copy changes."""

    def prepare(self, kit: Kit) -> None:
        self._sampler = kit.edit_sampler()

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        clean = task.logits(network, task.inputs(batch))
        loss = self.learn_clean(task, clean, batch, backward)
        texts = [self._sampler.text(each.fields) for each in batch]
        noised = self._sampler.noised(texts, self.rate, Random(torch.initial_seed()))
        return loss + self.learn_edited(task, network, batch, backward, noised, clean)


@dataclass
class Adversarial(ConsistentStep):
    """Attacks each batch within --threat, and trains on the clean and the adversarial texts."""

    name = "adversarial"

    candidates: Count = 4
    """The edits that are drawn for each word, among which the gradient chooses."""
    past_repair: Portion = 0.2
    """The share of the texts that take only edits which the repair gets wrong."""
    attack: str | None = None
    """An attack whose search makes the adversarial texts, in place of the gradient."""
    budget: NonNegativeInt | None = None
    """That search's queries for each text: 8 by default, and with 0 the attack's own budget."""
    stop_at_flip: bool = False
    """Whether that search stops at the first flip, or goes on to maximize the loss."""

    def prepare(self, kit: Kit) -> None:
        self._kit, self._sampler, self._attacker = kit, kit.edit_sampler(), None
        # Smoothing's noise, or a tokenizer without offsets, hides which word a token belongs to.
        is_unaligned = kit.is_smoothed or not kit.model.tokenizer.raw.is_fast
        if self.attack or self.budget is not None or self.stop_at_flip or is_unaligned:
            recipe = ATTACKS[self.attack or "standard"]()
            budget = _SEARCH_BUDGET if self.budget is None else self.budget
            recipe = replace(recipe, budget=budget or recipe.budget)
            self._attacker = kit.attacker(recipe, kit.training_threat, kit.task.model)

    def step(
        self, task: TrainingTask, network: nn.Module, batch: Sequence[Example], backward: Backward
    ) -> float:
        """The clean texts' backward pass reaches the embeddings anyway, so the gradient that guides
        the attack costs nothing more."""
        inputs, body = task.inputs(batch), task.model.network
        table = body.get_input_embeddings().weight
        shift = table.new_zeros(*inputs["input_ids"].shape, table.shape[1]).requires_grad_()
        with shifted(body, shift):
            clean = task.logits(network, inputs)
        loss = self.learn_clean(task, clean, batch, backward)

        rng = Random(torch.initial_seed())
        texts = [self._sampler.text(each.fields) for each in batch]
        rows = [row for row, each in enumerate(batch) if not self._kit.task.skip(each.label)]
        if self._attacker:
            found = self._searched(self._attacker, [batch[row] for row in rows])
        else:
            assert shift.grad is not None
            slopes = word_tokens(inputs, list(map(Variant, texts))) @ shift.grad
            by_word = slopes.float().cpu().numpy()
            edits = [self._worst_edits(texts[row], by_word[row], rng) for row in rows]
            found = self._sampler.variants([texts[row] for row in rows], edits)
        # A detector's negative rows get random edits. With none, it would learn that an edit as
        # such makes a text positive.
        attacked = dict(zip(rows, found, strict=True))
        variants = [
            attacked.get(row) or self._sampler.noised([text], _NEGATIVES_NOISE, rng)[0]
            for row, text in enumerate(texts)
        ]
        return loss + self.learn_edited(task, network, batch, backward, variants, clean)

    def _worst_edits(self, text: Text, slopes: Array, rng: Random) -> list[Edit]:
        """As many edits as the cap allows, where the gradient [word, width] expects most harm."""
        if (repair := self._kit.repair) and rng.random() < self.past_repair:
            offered = self._sampler.past(repair, text, self.candidates, rng)
        else:
            offered = self._sampler.draw(text, self.candidates, rng)
        words = [word for edits in offered.values() for e in edits for word in (e.old, e.new)]
        if not words:
            return []
        vectors = self._kit.model.word_embeddings(words)
        ends = np.cumsum([len(edits) for edits in offered.values()])
        moves = np.split(vectors[1::2] - vectors[::2], ends[:-1])
        best = [
            max(zip(estimated_gains(own, slopes[[position]]), edits, strict=True))
            for (position, edits), own in zip(offered.items(), moves, strict=True)
        ]
        return [edit for _, edit in sorted(best, reverse=True)[: self._sampler.cap(text)]]

    def _searched(self, attacker: BatchAttacker, batch: Sequence[Example]) -> list[Variant]:
        goal = Predict if self.stop_at_flip else MaximizeLoss
        goals = [goal(self._kit.task.wanted(each.label)) for each in batch]
        return attacker.perturb([each.fields for each in batch], goals, torch.initial_seed())
