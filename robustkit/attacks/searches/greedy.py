"""Greedy search with word ranking."""

from dataclasses import dataclass, replace

from robustkit.attacks.constraints import SentenceSimilarity
from robustkit.attacks.engine.referee import Referee, in_chunks
from robustkit.attacks.engine.scored import Scored, best_of
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.rankings import Ranking, rank_by_weight
from robustkit.models.base import Ability
from robustkit.text import Edit, Variant


@dataclass(frozen=True)
class Greedy(Search):
    """Ranks the words once, then keeps each word's best candidate in turn if it helps.

    `passes` has one entry for each pass over the words, and a word may change again in a later
    pass. An entry of None tries all of a word's candidates. A number tries only that many: those
    that score best as single edits.

    `closest` is one of the recipe's similarity constraints. If it is set, candidates are tried a
    few at a time, in the space's order. Among the first ones that flip, the most similar is kept.
    """

    ranking: Ranking
    passes: tuple[int | None, ...] = (None,)
    closest: SentenceSimilarity | None = None

    IDENTITY = "Greedy(ranking={ranking}, passes={passes}, closest={closest})"

    @property
    def needs(self) -> frozenset[Ability]:
        return self.ranking.needs

    def on_threat(self, name: str) -> Search:
        return replace(self, closest=None)

    def run(self, referee: Referee) -> Steps[None]:
        current = referee.start
        order = rank_by_weight((yield from self.ranking.weigh(referee)))
        for shortlist in self.passes:
            for position in order:
                edits = yield from _best_alone(referee, referee.candidates[position], shortlist)
                results = yield from self._try(referee, list(map(current.variant.edit, edits)))
                if results and (best := best_of(results)).beats(current):
                    current = best

    def _try(self, referee: Referee, variants: list[Variant]) -> Steps[list[Scored]]:
        if self.closest is None:
            return (yield from referee.score(variants))
        results = []
        for part in in_chunks(variants):
            scored = yield from referee.score(part, stop=False)
            flips = [result.variant for result in scored if result.flipped]
            for index in rank_by_weight(dict(enumerate((yield from self.closest.measure(flips))))):
                yield from referee.score([flips[index]])
            results += yield from referee.score(result.variant for result in scored)
        return results


def _best_alone(referee: Referee, edits: list[Edit], count: int | None) -> Steps[list[Edit]]:
    if count is None:
        return edits
    results = yield from referee.score(map(referee.start.variant.edit, edits))
    ranks = rank_by_weight({index: result.value for index, result in enumerate(results)})
    return [results[index].variant.edits[0] for index in ranks[:count]]
