"""Searches that draw their swaps: genetic (Alzantot et al., 2018), and by labels alone."""

import math
from dataclasses import dataclass

from robustkit.attacks.engine import Scored, Search, Steps, best_of
from robustkit.attacks.engine.referee import Referee, in_chunks
from robustkit.attacks.searches.steps import first_flip, minimize_flip, random_variants
from robustkit.models.base import Ability
from robustkit.models.logits import log_sigmoid
from robustkit.text import Variant
from robustkit.text.edits import Key


@dataclass(frozen=True)
class Genetic(Search):
    """A genetic search.

    The fittest member survives each generation, and the others are replaced by children of parents
    that are sampled by fitness.
    """

    population: int
    generations: int
    temperature: float = 0.3

    IDENTITY = (
        "Genetic(population={population}, generations={generations}, temperature={temperature})"
    )

    def run(self, referee: Referee) -> Steps[None]:
        members = yield from _mutate(referee, [referee.start.variant] * self.population)
        for _ in range(self.generations - 1):
            if not members:
                return
            fitness = [math.exp(math.exp(log_sigmoid(m.value)) / self.temperature) for m in members]
            children = [
                _cross(referee, *referee.rng.choices(members, fitness, k=2))
                for _ in range(self.population - 1)
            ]
            members = [best_of(members), *(yield from _mutate(referee, children))]


def _cross(referee: Referee, mother: Scored, father: Scored) -> Variant:
    """Take each word from either parent. If the child exceeds the cap, drop edits at random."""
    parents = [{edit.span: edit for edit in parent.variant.edits} for parent in (mother, father)]
    sampled = (referee.rng.choice(parents).get(span) for span in sorted(parents[0] | parents[1]))
    edits = [edit for edit in sampled if edit]
    return referee.start.variant.edit(
        *referee.rng.sample(edits, int(min(len(edits), referee.max_edits)))
    )


def _mutate(referee: Referee, variants: list[Variant]) -> Steps[list[Scored]]:
    """Give each variant the best candidate for a random unedited word, if the cap allows it."""
    options = []
    for variant in variants:
        free = [position for position in referee.candidates if position not in variant.positions]
        room = free and variant.size < referee.max_edits
        edits = referee.candidates[referee.rng.choice(free)] if room else []
        options.append([variant.edit(edit) for edit in edits] or [variant])
    scored: dict[Key, Scored] = {}
    for part in in_chunks(variant for each in options for variant in each):
        scored |= {result.variant.key: result for result in (yield from referee.score(part))}
    kept = ([scored[v.key] for v in each if v.key in scored] for each in options)
    return [best_of(each) for each in kept if each]


@dataclass(frozen=True)
class HardLabel(Search):
    """Swaps words at random until the label flips, then restores every word that it can.

    It reads only whether a text flips and never a score, so hiding the scores does not weaken it.
    """

    draws: int
    redraws: int

    IDENTITY = "HardLabel(draws={draws}, redraws={redraws})"
    needs = frozenset({Ability.LABELS})

    def run(self, referee: Referee) -> Steps[None]:
        flip = yield from first_flip(referee, random_variants(referee, self.draws))
        if flip is None:
            referee.cut_short()
        while flip is not None and (flip := (yield from minimize_flip(referee, flip))).size > 1:
            flip = yield from first_flip(referee, self._trades(referee, flip))

    def _trades(self, referee: Referee, flip: Variant) -> list[Variant]:
        """Restore one word and resample another, in the hope that one swap can replace two."""
        trades = []
        for _ in range(self.redraws):
            rest = flip.without(referee.rng.choice(flip.edits))
            position = referee.rng.choice(sorted(rest.positions))
            trades.append(rest.edit(referee.rng.choice(referee.candidates[position])))
        return trades
