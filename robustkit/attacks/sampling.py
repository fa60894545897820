"""Samples random texts that a threat allows, for data augmentation. No model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from robustkit.attacks.engine.budget import QueryCounter
from robustkit.attacks.engine.flip_confirmation import ExactAnswers
from robustkit.attacks.engine.instance import AttackInstance, Limits
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scheduler import Scheduler
from robustkit.attacks.engine.victim import Victim
from robustkit.attacks.goals import untargeted
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.recipes import Recipe
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.hard_label import random_variants
from robustkit.attacks.threats import Threat
from robustkit.core.hashing import seeded
from robustkit.models.outputs import Scorer
from robustkit.text import Text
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
        undecided = Scorer("none", lambda texts: np.zeros((len(texts), 2)))
        self._victim = Victim.for_training(self._model, undecided)

    def of(self, texts: Sequence[Fields], count: int, seed: object) -> list[list[Fields]]:
        """`count` variants of each text, with as many edits as the cap allows. Where the threat
        allows too few, the text itself fills the rest."""
        return list(Scheduler(32).run(self._sample(text, count, seed) for text in texts))

    def _sample(self, text: Fields, count: int, seed: object) -> Steps[list[Fields]]:
        search, visible = _SamplingSearch(count), self._model.visible(text)
        answers = ExactAnswers(QueryCounter(self._victim))
        instance = AttackInstance(Text(text), untargeted(0, 2), answers, Limits(), visible)
        yield from replace(self._recipe, search=search).run(instance, seeded(seed, text))
        return search.found + [text] * (count - len(search.found))
