"""Attacks for a training loop: whole batches, no record, and no cache that outlives the call."""

from collections.abc import Sequence

from robustkit.attacks.goals import Goal
from robustkit.attacks.parts import Recipe
from robustkit.attacks.referee import Case, Limits, Referee
from robustkit.attacks.scheduler import Scheduler
from robustkit.attacks.victim import Account, Victim
from robustkit.core.hashing import seeded
from robustkit.models.base import Model, Scorer
from robustkit.text import Fields, Text, Variant


def perturb(
    model: Model,
    recipe: Recipe,
    texts: Sequence[Fields],
    goals: Sequence[Goal],
    *,
    seed: int = 0,
    batch_size: int = 32,
) -> list[Variant]:
    """For each text, the allowed variant that meets its goal or else comes nearest to it.

    The model's current weights are used, on its own forward pass. `recipe` must be prepared.
    """
    model.require(recipe.search.needs, by=recipe.name)
    victim = Victim.of(model, Scorer(model.arithmetic, model.logits))
    cases = (
        Case(Text(text), goal, Account(victim), Limits(), model.visible(text))
        for text, goal in zip(texts, goals, strict=True)
    )
    tasks = (Referee(case, recipe, seeded(seed, case.text.fields)).conduct() for case in cases)
    return [verdict.best.variant for verdict in Scheduler(batch_size).run(tasks)]
