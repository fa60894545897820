"""The search of `standard`: stages of rising cost, each run only if the row has not flipped yet."""

import math
from collections.abc import Sequence

from robustkit.attacks.engine.recipe import Search
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.parts import Resources
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.cascade.stages import (
    beams,
    enumerate_all,
    follow_gradient,
    greedy,
    has_graded_scores,
    narrow_beam,
    sample_at_random,
    spot_check,
)
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.cascade.windows import by_windows, is_long
from robustkit.attacks.searches.rankings import rank_by_weight
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.models.base import Ability
from robustkit.text import Edit

BUDGET = 1000
"""The default queries per threat and row. With fewer, a search counts as out of budget."""

_FEW = 16  # texts; trying a set this small costs less than ranking it
# The share of the way to a flip from which a network's row gets the costly stages.
_NEAR, _NEAR_IF_LONG = 0.4, 0.8
_BEST_OF_EACH = 2  # edits per word that each member of a union contributes to the mixed search


class Cascade(Search):
    """A search that uses whatever the model offers: gradients, scores, or only labels.

    Each member of a union of threats gets exactly the search that it would get alone, so that a
    model never looks more robust under the union than under one member. Edits from different
    members are mixed only on rows that have not flipped by then.
    """

    by_member = by_margin = minimal = merges = True
    IDENTITY = "Cascade(revision=2)"

    def __init__(self, prove: bool = True) -> None:
        self._prove = prove

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def prepare(self, resources: Resources) -> None:
        abilities = resources.model.abilities
        self._scores = Ability.SCORES in abilities
        self._embed = resources.word_embeddings() if Ability.GRADIENTS in abilities else None
        self._is_network = bool(self._embed) or resources.model.traits.is_prompted
        self._trial_outputs = resources.trial_outputs

    def run(self, referee: Referee) -> Steps[None]:
        members, budget = referee.members, referee.left + 1
        share = budget if budget == math.inf else max(BUDGET, budget // len(members))
        states: list[CascadeState] = []
        for member in members:
            yield from referee.within(share, self._alone(referee, member, states))
        if not states:
            return
        usual_budget = BUDGET * len(states)
        if len(states) > 1:
            yield from referee.offer(*members, only=())
            yield from self._mixed(referee, states)
        while states[-1].enumerable and referee.uncover():
            yield from referee.offer(*members)
            yield from self._search(CascadeState(referee, states), states)
        if budget < usual_budget and not states[-1].enumerable:
            referee.cut_short()

    def _alone(self, referee: Referee, member: Space, states: list[CascadeState]) -> Steps[None]:
        """Search one member. The state is created here, after `within` has set the budget."""
        long_row = self._is_network and is_long(referee)
        yield from referee.offer(member, only=() if long_row else None)
        state = CascadeState(referee, disguises=member.disguises)
        if long_row and (referee.costly(member) or not state.enumerable):
            screened = yield from by_windows(referee, member, bool(self._embed))
            yield from referee.offer(member)
            state = CascadeState(referee, [screened], member.disguises)
            state.weights = {p: screened.weights[p] for p in state.candidates}
            state.is_long = True
        if state.candidates:
            yield from self._search(state, states)

    def _search(self, state: CascadeState, states: list[CascadeState]) -> Steps[None]:
        states.append(state)
        state.referee.aim_for_proof(state.enumerable and self._prove)
        if state.size > _FEW or not state.enumerable:
            if self._embed and not state.is_long:
                yield from follow_gradient(state, self._embed)
                yield from state.check_best()
            if self._scores:
                yield from greedy(
                    state,
                    state.best if state.is_long or not state.disguises else state.referee.start,
                )
                yield from state.check_best()
            if state.scores_vary:
                if not (self._embed or state.enumerable or self._is_network):
                    yield from spot_check(state)
                yield from self._widen(state)
            if not state.scores_vary or self._lacks_signal(state):
                yield from self._sample(state)
        if self._is_enumerated(state):
            yield from enumerate_all(state)

    def _widen(self, state: CascadeState) -> Steps[None]:
        """Run the costly stages, except on a row that a network keeps far from a flip."""
        if self._is_network:
            if state.is_long:
                yield from greedy(state, state.best)
            else:
                yield from narrow_beam(state, refine=False)
        if self._is_worth_more(state):
            if self._embed and not (state.is_long or state.disguises):
                yield from greedy(state, state.referee.start)
            yield from beams(state, self._is_thorough(state))

    def _is_thorough(self, state: CascadeState) -> bool:
        """Only a network's scores are known to tell how far a flip is. A budget above the default
        asks for every stage."""
        referee = state.referee
        return not self._is_network or referee.budget > BUDGET * len(referee.members)

    def _is_worth_more(self, state: CascadeState) -> bool:
        return self._is_thorough(state) or state.progress >= (
            _NEAR_IF_LONG if state.is_long else _NEAR
        )

    def _is_enumerated(self, state: CascadeState) -> bool:
        return state.enumerable and (
            self._prove or state.size <= _FEW or self._is_worth_more(state)
        )

    def _mixed(self, referee: Referee, alone: list[CascadeState]) -> Steps[None]:
        """Search texts that mix several members' edits, guided by each edit's earlier gain."""
        state = CascadeState(referee, alone)
        referee.aim_for_proof(state.enumerable and self._prove)
        if state.cap > 1 and any(each.scores_vary for each in alone):
            referee.candidates = _shortlist(alone)
            mixed = CascadeState(referee, alone)
            if any(each.is_long for each in alone):
                mixed.is_long, mixed.weights = True, _weights(alone)
                yield from greedy(mixed, mixed.best)
            if not mixed.is_long or self._is_worth_more(mixed):
                yield from narrow_beam(mixed)
            referee.candidates = state.candidates
        elif state.cap > 1 and not state.enumerable:
            state.weights = alone[0].weights
            yield from self._sample(state)
        alone.append(state)
        if self._is_enumerated(state):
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


def _weights(states: Sequence[CascadeState]) -> dict[int, float]:
    return {p: state.weights.get(p, 0.0) for state in reversed(states) for p in state.candidates}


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
