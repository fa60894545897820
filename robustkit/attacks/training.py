"""Attacks for a training loop. They take whole batches, write no record and keep no score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import starmap

import numpy as np
import torch

from robustkit.attacks.engine.recipe import Recipe, Search, SearchResult
from robustkit.attacks.engine.referee import AttackInstance, Limits, Referee
from robustkit.attacks.engine.victim import Answers, Victim
from robustkit.attacks.goals import Goal, untargeted
from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Scheduler, Service, Steps
from robustkit.attacks.searches.steps import random_variants
from robustkit.attacks.threats import Threat
from robustkit.core.hashing import seeded
from robustkit.models.base import Model, Precision
from robustkit.text import Text, Variant
from robustkit.text.words import Fields


@dataclass
class _SamplingSearch(Search):
    count: int
    found: list[Fields] = field(default_factory=list, repr=False)

    IDENTITY = "SamplingSearch(count={count})"

    def run(self, referee: Referee) -> Steps[None]:
        sampled = yield from referee.allowed(random_variants(referee, self.count))
        self.found += [variant.fields for variant in sampled]


class ThreatSampler:
    def __init__(self, threat: Threat, resources: Resources) -> None:
        (self._recipe,) = threat.impose([Recipe("sampling", None, _SamplingSearch(0))])
        self._recipe.prepare(resources)
        self.edit_set = self._recipe.edit_set()
        self._model = resources.model
        self._victim = Victim(self._model, Service(lambda texts: np.zeros((len(texts), 2))))

    def of(self, texts: Sequence[Fields], count: int, seed: object) -> list[list[Fields]]:
        """`count` variants of each text, with as many edits as the cap allows. Where the threat
        allows too few, the text itself fills the rest."""
        return list(Scheduler(32).run(self._sample(text, count, seed) for text in texts))

    def _sample(self, text: Fields, count: int, seed: object) -> Steps[list[Fields]]:
        search, visible = _SamplingSearch(count), self._model.visible(text)
        answers = Answers(self._victim)
        instance = AttackInstance(Text(text), untargeted(0, 2), answers, Limits(), visible)
        yield from replace(self._recipe, search=search).run(instance, seeded(seed, text))
        return search.found + [text] * (count - len(search.found))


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
            victim = Victim(model, Service(scorer.logits), scorer)

            def attack(text: Fields, goal: Goal) -> Steps[SearchResult]:
                answers, visible = Answers(victim), model.visible(text)
                instance = AttackInstance(self._text(text), goal, answers, Limits(), visible)
                return self._recipe.run(instance, seeded(seed, instance.text.fields))

            attacks = starmap(attack, zip(texts, goals, strict=True))
            return [result.best.variant for result in Scheduler(_BATCH).run(attacks)]
