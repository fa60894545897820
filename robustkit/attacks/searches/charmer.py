"""Charmer's search (Abad Rocamora et al., 2024)."""

from dataclasses import dataclass, replace

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import Scored, best_of
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.rankings import rank_by_weight
from robustkit.attacks.spaces.typos import EveryTypo, Site, splice
from robustkit.text import Edit, Variant
from robustkit.text.words import Word, graphemes


@dataclass(frozen=True)
class Charmer(Search):
    """A greedy search over character edits.

    Each round tests characters and gaps by putting a space there, tries every typo at the `sites`
    where the objective rises most, and keeps the best typo. Only the `words` most important words
    are tested. If they gain nothing, the next ones are. A word may get several typos.

    If `typos` is None, as under `--threat`, all candidates of those words are tried instead.
    """

    typos: EveryTypo | None
    words: int
    sites: int
    rounds: int

    IDENTITY = "Charmer(typos={typos}, words={words}, sites={sites}, rounds={rounds})"

    def on_threat(self, name: str) -> Search:
        return replace(self, typos=None)

    def run(self, referee: Referee) -> Steps[None]:
        current = referee.start
        for _ in range(self.rounds):
            words = yield from _by_importance(referee, current.variant)
            for first in range(0, len(words), self.words):
                results = yield from self._try(
                    referee, current.variant, words[first : first + self.words]
                )
                if results and best_of(results).beats(current):
                    current = best_of(results)
                    break
            else:
                return

    def _try(self, referee: Referee, current: Variant, words: list[Word]) -> Steps[list[Scored]]:
        if (typos := self.typos) is None:
            offered = (edit for edits in referee.candidates.values() for edit in edits)
            return (yield from referee.score(current.edit(e) for e in offered if e[:4] in words))
        now = {edit.span: edit.new for edit in current.edits}
        spelled = {word: now.get(word[:3], word.text) for word in words}

        def typed(word: Word, new: str) -> Variant:
            return current.edit(Edit.of(word, new, typos.kind))

        sites: list[tuple[Word, Site]] = []
        values: list[float] = []
        for word in words:
            units = graphemes(spelled[word])
            # A space at the edge of a word changes no token, so it would reveal nothing.
            inner = [s for s in typos.sites(spelled[word]) if s.removed or 0 < s.at < len(units)]
            probes = [typed(word, splice(units, *site, " ")) for site in inner]
            values += yield from referee.probe(probes)
            sites += [(word, site) for site in inner]
            if " " in typos.alphabet:  # then the probes are valid typos, and cost no new queries
                yield from referee.score(probes)
        results = []
        for index in rank_by_weight(dict(enumerate(values)))[: self.sites]:
            word, site = sites[index]
            results += yield from referee.score(
                typed(word, new) for new in typos.at(spelled[word], site)
            )
        return results


def _by_importance(referee: Referee, current: Variant) -> Steps[list[Word]]:
    """Rank the words that the cap still allows editing, by masking each with the unknown token."""
    full = current.size >= referee.max_edits
    words = [
        referee.text.words[p] for p in referee.candidates if not full or p in current.positions
    ]
    masked = [current.edit(Edit.of(word, referee.unknown_token, "probe")) for word in words]
    values = yield from referee.probe(masked)
    return [words[index] for index in rank_by_weight(dict(enumerate(values)))]
