"""Attacks for a training loop: whole batches, no record, and no score that outlives the call."""

from collections.abc import Sequence
from functools import lru_cache

import torch

from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.referee import AttackInstance, Limits, Referee
from robustkit.attacks.engine.scheduler import Scheduler
from robustkit.attacks.engine.victim import QueryCounter, Victim
from robustkit.attacks.goals import Goal
from robustkit.core.hashing import seeded
from robustkit.models.base import Model, Precision
from robustkit.text import Fields, Text, Variant

_REMEMBERED = 50_000  # texts
_BATCH = 256


class BatchAttacker:
    """A prepared recipe against a model whose weights keep changing. `samples` pick the
    arithmetic, once."""

    def __init__(
        self, model: Model, recipe: Recipe, samples: Sequence[Fields], precision: Precision = "auto"
    ) -> None:
        model.require(recipe.search.needs, by=recipe.name)
        self._model, self._recipe, self._precision = model, recipe, precision
        self._samples, self._arithmetic = samples[:1], model.scorer(precision, samples).name
        self._text = lru_cache(_REMEMBERED)(Text)  # a threat keeps a living text's candidates

    def perturb(self, texts: Sequence[Fields], goals: Sequence[Goal], seed: int) -> list[Variant]:
        """For each text, the allowed variant that meets its goal or else comes nearest to it."""
        model = self._model
        with torch.autocast(torch.device(model.device).type, enabled=False):
            scorer = model.scorer(self._precision, self._samples, self._arithmetic)
            victim = Victim.for_training(model, scorer)
            cases = (
                AttackInstance(
                    self._text(text), goal, QueryCounter(victim), Limits(), model.visible(text)
                )
                for text, goal in zip(texts, goals, strict=True)
            )
            tasks = (Referee(c, self._recipe, seeded(seed, c.text.fields)).conduct() for c in cases)
            return [verdict.best.variant for verdict in Scheduler(_BATCH).run(tasks)]
