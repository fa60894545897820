"""Search on labels alone, after Maheshwary et al. (2021)."""

from dataclasses import dataclass

from robustkit.attacks.parts import Search
from robustkit.attacks.referee import Referee
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.shrinking import first_flip, restore
from robustkit.models.base import Ability
from robustkit.text import Variant


@dataclass(frozen=True)
class HardLabel(Search):
    """Swap words at random until the label flips, then restore every word that can be restored.

    It reads whether a text flips and never a score, so masking the scores does not blunt it.
    """

    draws: int
    redraws: int

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def run(self, referee: Referee) -> Steps[None]:
        flip = yield from first_flip(referee, (random_variant(referee) for _ in range(self.draws)))
        if flip is None:
            referee.cut_short()
        while flip is not None and (flip := (yield from restore(referee, flip))).size > 1:
            flip = yield from first_flip(referee, self._trades(referee, flip))

    def _trades(self, referee: Referee, flip: Variant) -> list[Variant]:
        """One word restored and another drawn again, in the hope that it does the work of both."""
        trades = []
        for _ in range(self.redraws):
            rest = flip.without(referee.rng.choice(flip.edits))
            position = referee.rng.choice(sorted(rest.positions))
            trades.append(rest.edit(referee.rng.choice(referee.candidates[position])))
        return trades


def random_variant(referee: Referee) -> Variant:
    """With as many swaps as the cap allows."""
    count = int(min(len(referee.candidates), referee.max_edits))
    positions = referee.rng.sample(list(referee.candidates), count)
    return referee.start.variant.edit(
        *(referee.rng.choice(referee.candidates[p]) for p in positions)
    )
