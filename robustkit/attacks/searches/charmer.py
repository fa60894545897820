"""Charmer's search (Abad Rocamora et al., 2024)."""

from dataclasses import dataclass

from robustkit.attacks.parts import Search
from robustkit.attacks.referee import Referee, Scored, best_of
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.rankings import heaviest_first
from robustkit.attacks.spaces.characters import EveryTypo, splice
from robustkit.text import Edit, Variant, graphemes


@dataclass(frozen=True)
class Charmer(Search):
    """Each round probes every character and gap with a space, tries every typo at the `sites` that
    respond most, and keeps the best. A word may take several typos."""

    typos: EveryTypo
    sites: int
    rounds: int

    def run(self, referee: Referee) -> Steps[None]:
        current = referee.start
        for _ in range(self.rounds):
            results = yield from self._round(referee, current.variant)
            if not results or not best_of(results).beats(current):
                return
            current = best_of(results)

    def _round(self, referee: Referee, current: Variant) -> Steps[list[Scored]]:
        now = {edit.span: edit.new for edit in current.edits}
        full = current.size >= referee.max_edits
        words = [
            referee.text.words[p] for p in referee.candidates if not full or p in current.positions
        ]
        spelled = {word: now.get(word[:3], word.text) for word in words}
        sites = [(word, site) for word in words for site in self.typos.sites(spelled[word])]
        # A space at a word's edge changes no token, so it would tell nothing.
        sites = [(w, s) for w, s in sites if s.removed or 0 < s.at < len(graphemes(spelled[w]))]
        probes = [
            current.edit(Edit.of(word, splice(graphemes(spelled[word]), *site, " "), "probe"))
            for word, site in sites
        ]
        results = []
        for index in heaviest_first(dict(enumerate((yield from referee.probe(probes)))))[
            : self.sites
        ]:
            word, site = sites[index]
            typos = (
                Edit.of(word, new, self.typos.kind) for new in self.typos.at(spelled[word], site)
            )
            results += yield from referee.score(map(current.edit, typos))
        return results
