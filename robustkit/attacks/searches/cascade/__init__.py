"""The search of `standard`: stages of rising cost, each run only if the row has not flipped yet."""

import math
from collections.abc import Sequence

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.resources import Resources
from robustkit.attacks.searches.base import Search
from robustkit.attacks.searches.cascade.beam import beams, narrow_beam
from robustkit.attacks.searches.cascade.gradient import follow_gradient
from robustkit.attacks.searches.cascade.greedy import greedy
from robustkit.attacks.searches.cascade.label_only import (
    enumerate_all,
    has_graded_scores,
    sample_at_random,
    spot_check,
)
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import rank_by_weight
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.models.base import Ability
from robustkit.text import Edit

BUDGET = 1000
"""The default queries per threat and row. With fewer, a search counts as out of budget."""

_FEW = 16  # texts; trying a set this small costs less than ranking it
_BEST_OF_EACH = 2  # edits per word that each member of a union contributes to the mixed search


class Cascade(Search):
    """A search that uses whatever the model offers: gradients, scores, or only labels.

    Each member of a union of threats gets exactly the search that it would get alone, so that a
    model never looks more robust under the union than under one member. Edits from different
    members are mixed only on rows that have not flipped by then.
    """

    by_member = by_margin = minimal = True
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
        states: list[CascadeState] = []
        for member in members:
            yield from referee.offer(member)
            if referee.candidates:
                yield from referee.within(share, self._alone(referee, member, states))
        if not states:
            return
        usual_budget = BUDGET * len(states)
        if len(states) > 1:
            yield from referee.offer(*members)
            yield from self._mixed(referee, states)
        while states[-1].enumerable and referee.uncover():
            yield from referee.offer(*members)
            yield from self._search(CascadeState(referee, states), states)
        if budget < usual_budget and not states[-1].enumerable:
            referee.cut_short()

    def _alone(self, referee: Referee, member: Space, states: list[CascadeState]) -> Steps[None]:
        """Search one member. The state is created here, after `within` has set the budget."""
        yield from self._search(CascadeState(referee, disguises=member.disguises), states)

    def _search(self, state: CascadeState, states: list[CascadeState]) -> Steps[None]:
        states.append(state)
        state.referee.aim_for_proof(state.enumerable and self._prove)
        if state.size > _FEW or not state.enumerable:
            if self._embed:
                yield from follow_gradient(state, self._embed)
            if self._scores:
                yield from greedy(state)
            if state.scores_vary:
                if not (self._embed or state.enumerable):
                    yield from spot_check(state)
                yield from beams(state)
            if not state.scores_vary or self._lacks_signal(state):
                yield from self._sample(state)
        if state.enumerable:
            yield from enumerate_all(state)

    def _mixed(self, referee: Referee, alone: list[CascadeState]) -> Steps[None]:
        """Search texts that mix several members' edits, guided by each edit's earlier gain."""
        state = CascadeState(referee, alone)
        referee.aim_for_proof(state.enumerable and self._prove)
        if state.cap > 1 and any(each.scores_vary for each in alone):
            referee.candidates = _shortlist(alone)
            yield from narrow_beam(CascadeState(referee, alone))
            referee.candidates = state.candidates
        elif state.cap > 1 and not state.enumerable:
            state.weights = alone[0].weights
            yield from self._sample(state)
        alone.append(state)
        if state.enumerable:
            yield from enumerate_all(state)

    def _sample(self, state: CascadeState) -> Steps[None]:
        yield from sample_at_random(state)
        if not state.enumerable and self._lacks_signal(state):
            state.referee.cut_short()

    def _lacks_signal(self, state: CascadeState) -> bool:
        """Whether the scores may fail to show that an edit brings the text closer to a flip."""
        if not self._scores or state.is_saturated:
            return True
        return not (self._embed or has_graded_scores(state, self._trial_outputs))


def _shortlist(states: Sequence[CascadeState]) -> Candidates:
    """Select each member's best edits for each word, and the edits of its best text."""
    chosen: dict[int, dict[Edit, None]] = {}
    for state in states:
        for position, edits in state.candidates.items():
            gains = {index: state.gains.get(edit, 0.0) for index, edit in enumerate(edits)}
            best = [edits[index] for index in rank_by_weight(gains)[:_BEST_OF_EACH]]
            chosen.setdefault(position, {}).update(dict.fromkeys(best))
        for edit in state.best.variant.edits:
            chosen[state.places[edit]][edit] = None
    return {position: list(chosen[position]) for position in sorted(chosen)}
