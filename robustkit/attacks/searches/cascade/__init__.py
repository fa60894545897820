"""The search of `standard`: stages of rising cost, each on the rows that are still standing."""

import math
from collections.abc import Sequence

from robustkit.attacks.base import Candidates
from robustkit.attacks.engine.recipe import Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.cascade.beam import beams, narrow_beam
from robustkit.attacks.searches.cascade.gradient import follow_gradient
from robustkit.attacks.searches.cascade.greedy import greedy
from robustkit.attacks.searches.cascade.label_only import (
    draw,
    has_graded_scores,
    spot_check,
    try_all,
)
from robustkit.attacks.searches.cascade.state import Pursuit
from robustkit.attacks.searches.rankings import heaviest_first
from robustkit.attacks.steps import Steps
from robustkit.models.base import Ability
from robustkit.text import Edit

BUDGET = 1000
"""Queries for each threat on a row. A search that gets fewer has not ended by itself."""

_FEW = 16  # texts: a set so small costs less to try than to rank
_BEST_OF_EACH = 2  # edits that each member brings to a word, when they are mixed


class Cascade(Search):
    """It uses whatever the model offers, down to labels alone.

    Each member of a union gets the very search that it would get alone, so that the union never
    looks more robust than one of its members. Only rows that still stand get the members mixed.
    """

    by_member = by_margin = True
    IDENTITY = "Cascade()"

    def __init__(self, prove: bool = True) -> None:
        self._prove = prove

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        abilities = resources.model.abilities
        self._scores = Ability.SCORES in abilities
        self._embed = resources.word_embeddings() if Ability.GRADIENTS in abilities else None
        self._trial_outputs = resources.trial_outputs

    def run(self, referee: Referee) -> Steps[None]:
        members, budget = referee.members, referee.left + 1
        share = budget if budget == math.inf else max(BUDGET, budget // len(members))
        pursuits: list[Pursuit] = []
        for member in members:
            yield from referee.offer(member)
            if referee.candidates:
                yield from referee.within(share, self._alone(referee, pursuits))
        if not pursuits:
            return
        usual_budget = BUDGET * len(pursuits)
        if len(pursuits) > 1:
            yield from referee.offer(*members)
            yield from self._mixed(referee, pursuits)
        while pursuits[-1].enumerable and referee.uncover():
            yield from referee.offer(*members)
            yield from self._search(Pursuit(referee, pursuits), pursuits)
        if budget < usual_budget and not pursuits[-1].enumerable:
            referee.cut_short()

    def _alone(self, referee: Referee, pursuits: list[Pursuit]) -> Steps[None]:
        """The pursuit is made once the referee has set its budget."""
        yield from self._search(Pursuit(referee), pursuits)

    def _search(self, pursuit: Pursuit, pursuits: list[Pursuit]) -> Steps[None]:
        pursuits.append(pursuit)
        pursuit.referee.aim_for_proof(pursuit.enumerable and self._prove)
        if pursuit.size > _FEW or not pursuit.enumerable:
            if self._embed:
                yield from follow_gradient(pursuit, self._embed)
            if self._scores:
                yield from greedy(pursuit)
            if pursuit.has_slope:
                if not (self._embed or pursuit.enumerable):
                    yield from spot_check(pursuit)
                yield from beams(pursuit)
            if not pursuit.has_slope or self._is_blind(pursuit):
                yield from self._draw(pursuit)
        if pursuit.enumerable:
            yield from try_all(pursuit)

    def _mixed(self, referee: Referee, alone: list[Pursuit]) -> Steps[None]:
        """Texts with edits from several members, led by what each edit did in its own search."""
        pursuit = Pursuit(referee, alone)
        referee.aim_for_proof(pursuit.enumerable and self._prove)
        if pursuit.cap > 1 and any(each.has_slope for each in alone):
            referee.candidates = _shortlist(alone)
            yield from narrow_beam(Pursuit(referee, alone))
            referee.candidates = pursuit.candidates
        elif pursuit.cap > 1 and not pursuit.enumerable:
            pursuit.weights = alone[0].weights
            yield from self._draw(pursuit)
        alone.append(pursuit)
        if pursuit.enumerable:
            yield from try_all(pursuit)

    def _draw(self, pursuit: Pursuit) -> Steps[None]:
        yield from draw(pursuit)
        if not pursuit.enumerable and self._is_blind(pursuit):
            pursuit.referee.cut_short()

    def _is_blind(self, pursuit: Pursuit) -> bool:
        """Whether the scores may hide that an edit brings the text nearer to a flip."""
        if not self._scores or pursuit.is_saturated:
            return True
        return not (self._embed or has_graded_scores(pursuit, self._trial_outputs))


def _shortlist(pursuits: Sequence[Pursuit]) -> Candidates:
    """For each word, the edits of each member that gained most, and those of its best text."""
    chosen: dict[int, dict[Edit, None]] = {}
    for pursuit in pursuits:
        for position, edits in pursuit.candidates.items():
            gains = {index: pursuit.gains.get(edit, 0.0) for index, edit in enumerate(edits)}
            best = [edits[index] for index in heaviest_first(gains)[:_BEST_OF_EACH]]
            chosen.setdefault(position, {}).update(dict.fromkeys(best))
        for edit in pursuit.best.variant.edits:
            chosen[pursuit.places[edit]][edit] = None
    return {position: list(chosen[position]) for position in sorted(chosen)}
