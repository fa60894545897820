"""Attacks for a training loop. They take whole batches, write no record and keep no score."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap

import torch

from robustkit.attacks.engine.budget import QueryCounter
from robustkit.attacks.engine.flip_confirmation import ExactAnswers
from robustkit.attacks.engine.instance import AttackInstance, Limits, SearchResult
from robustkit.attacks.engine.scheduler import Scheduler
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.goals import Goal
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.recipes import Recipe
from robustkit.core.hashing import seeded
from robustkit.models.base import Model, Precision
from robustkit.text import Text, Variant
from robustkit.text.words import Fields

_REMEMBERED = 50_000  # texts
_BATCH = 256


class BatchAttacker:
    """Runs a prepared recipe against a model whose weights keep changing. The precision is
    chosen once, by a trial on the `samples`."""

    def __init__(
        self, model: Model, recipe: Recipe, samples: Sequence[Fields], precision: Precision = "auto"
    ) -> None:
        model.require(recipe.search.needs, by=recipe.name)
        self._model, self._recipe, self._precision = model, recipe, precision
        self._samples, self._kernel = samples[:1], model.scorer(precision, samples).name
        self._text = lru_cache(_REMEMBERED)(Text)  # a threat keeps candidates while a Text lives

    def perturb(self, texts: Sequence[Fields], goals: Sequence[Goal], seed: int) -> list[Variant]:
        """For each text, the allowed variant that meets its goal or else comes nearest to it."""
        model = self._model
        with torch.autocast(torch.device(model.device).type, enabled=False):
            scorer = model.scorer(self._precision, self._samples, self._kernel)
            victim = Victim.for_training(model, scorer)

            def attack(text: Fields, goal: Goal) -> Steps[SearchResult]:
                answers, visible = ExactAnswers(QueryCounter(victim)), model.visible(text)
                instance = AttackInstance(self._text(text), goal, answers, Limits(), visible)
                return self._recipe.run(instance, seeded(seed, instance.text.fields))

            attacks = starmap(attack, zip(texts, goals, strict=True))
            return [result.best.variant for result in Scheduler(_BATCH).run(attacks)]
