"""Random texts that a threat allows. No model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from robustkit.attacks.engine.recipe import Recipe, Search
from robustkit.attacks.engine.referee import AttackInstance, Limits, Referee
from robustkit.attacks.engine.scheduler import Scheduler
from robustkit.attacks.engine.victim import QueryCounter, Victim
from robustkit.attacks.goals import untargeted
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.hard_label import random_variants
from robustkit.attacks.steps import Steps
from robustkit.attacks.threats import Threat
from robustkit.core.hashing import seeded
from robustkit.models.base import Scorer
from robustkit.text import Fields, Text


@dataclass
class _SamplingSearch(Search):
    count: int
    found: list[Fields] = field(default_factory=list, repr=False)

    IDENTITY = "_Drawing(count={count})"

    def run(self, referee: Referee) -> Steps[None]:
        drawn = yield from referee.allowed(random_variants(referee, self.count))
        self.found += [variant.fields for variant in drawn]


class ThreatSampler:
    def __init__(self, threat: Threat, resources: Resources) -> None:
        (self._recipe,) = threat.impose([Recipe("draws", None, _SamplingSearch(0))])
        self._recipe.prepare(resources)
        self.edit_set = self._recipe.edit_set()
        self._model = resources.model
        undecided = Scorer("none", lambda texts: np.zeros((len(texts), 2)))
        self._victim = Victim.for_training(self._model, undecided)

    def of(self, texts: Sequence[Fields], count: int, seed: object) -> list[list[Fields]]:
        """`count` for each text, with as many edits as the cap allows. The text itself fills in
        where the threat has too few."""
        return list(Scheduler(32).run(self._draw(text, count, seed) for text in texts))

    def _draw(self, text: Fields, count: int, seed: object) -> Steps[list[Fields]]:
        search, visible = _SamplingSearch(count), self._model.visible(text)
        case = AttackInstance(
            Text(text), untargeted(0, 2), QueryCounter(self._victim), Limits(), visible
        )
        yield from Referee(case, replace(self._recipe, search=search), seeded(seed, text)).conduct()
        return search.found + [text] * (count - len(search.found))
