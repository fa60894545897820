"""A search that needs only labels, after Maheshwary et al. (2021)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.minimize import first_flip, minimize_flip
from robustkit.models.base import Ability
from robustkit.text import Variant

_MANY_EDITS = 1000  # in one text; above this numpy samples the edits, as Python would be too slow


@dataclass(frozen=True)
class HardLabel(Search):
    """Swaps words at random until the label flips, then restores every word that it can.

    It reads only whether a text flips and never a score, so hiding the scores does not weaken it.
    """

    draws: int
    redraws: int

    IDENTITY = "HardLabel(draws={draws}, redraws={redraws})"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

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


def random_variants(referee: Referee, count: int) -> Iterator[Variant]:
    """Yield `count` random variants, each with as many swaps as the cap allows."""
    candidates, rng = referee.candidates, referee.rng
    positions, size = list(candidates), int(min(len(candidates), referee.max_edits))
    if size <= _MANY_EDITS:
        for _ in range(count):
            chosen = rng.sample(positions, size)
            drawn = [rng.choice(candidates[position]) for position in chosen]
            yield referee.start.variant.edit(*referee.within_added(drawn))
        return
    generator = np.random.default_rng(rng.getrandbits(64))
    edits = np.fromiter(chain.from_iterable(candidates.values()), dtype=object)
    lengths = np.array([len(each) for each in candidates.values()])
    firsts = lengths.cumsum() - lengths
    for _ in range(count):
        words = np.sort(generator.choice(len(positions), size, replace=False, shuffle=False))
        picked = edits[firsts[words] + generator.integers(lengths[words])]
        yield Variant(referee.text, tuple(sorted(referee.within_added(picked.tolist()))))
