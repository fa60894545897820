"""Greedy search with word ranking."""

from dataclasses import dataclass

from robustkit.attacks.parts import Search
from robustkit.attacks.referee import Referee, best_of
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.rankings import Ranking, heaviest_first
from robustkit.models.base import Ability


@dataclass(frozen=True)
class Greedy(Search):
    """Rank the words once; at each in turn, keep its best candidate if that helps.

    In each of the further `passes`, a word may change again, now that its neighbours have.
    """

    ranking: Ranking
    passes: int = 1

    @property
    def needs(self) -> frozenset[Ability]:
        return self.ranking.needs

    def run(self, referee: Referee) -> Steps[None]:
        current = referee.start
        for position in heaviest_first((yield from self.ranking.weigh(referee))) * self.passes:
            swaps = map(current.variant.edit, referee.candidates[position])
            results = yield from referee.score(swaps)
            if results and (best := best_of(results)).beats(current):
                current = best
