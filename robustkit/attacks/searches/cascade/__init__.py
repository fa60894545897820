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
    enumerate_all,
    has_graded_scores,
    sample_at_random,
    spot_check,
)
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import rank_by_weight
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
        states: list[CascadeState] = []
        for member in members:
            yield from referee.offer(member)
            if referee.candidates:
                yield from referee.within(share, self._alone(referee, states))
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

    def _alone(self, referee: Referee, states: list[CascadeState]) -> Steps[None]:
        """The pursuit is made once the referee has set its budget."""
        yield from self._search(CascadeState(referee), states)

    def _search(self, state: CascadeState, states: list[CascadeState]) -> Steps[None]:
        states.append(state)
        state.referee.aim_for_proof(state.enumerable and self._prove)
        if state.size > _FEW or not state.enumerable:
            if self._embed:
                yield from follow_gradient(state, self._embed)
            if self._scores:
                yield from greedy(state)
            if state.has_slope:
                if not (self._embed or state.enumerable):
                    yield from spot_check(state)
                yield from beams(state)
            if not state.has_slope or self._is_blind(state):
                yield from self._draw(state)
        if state.enumerable:
            yield from enumerate_all(state)

    def _mixed(self, referee: Referee, alone: list[CascadeState]) -> Steps[None]:
        """Texts with edits from several members, led by what each edit did in its own search."""
        state = CascadeState(referee, alone)
        referee.aim_for_proof(state.enumerable and self._prove)
        if state.cap > 1 and any(each.has_slope for each in alone):
            referee.candidates = _shortlist(alone)
            yield from narrow_beam(CascadeState(referee, alone))
            referee.candidates = state.candidates
        elif state.cap > 1 and not state.enumerable:
            state.weights = alone[0].weights
            yield from self._draw(state)
        alone.append(state)
        if state.enumerable:
            yield from enumerate_all(state)

    def _draw(self, state: CascadeState) -> Steps[None]:
        yield from sample_at_random(state)
        if not state.enumerable and self._is_blind(state):
            state.referee.cut_short()

    def _is_blind(self, state: CascadeState) -> bool:
        """Whether the scores may hide that an edit brings the text nearer to a flip."""
        if not self._scores or state.is_saturated:
            return True
        return not (self._embed or has_graded_scores(state, self._trial_outputs))


def _shortlist(states: Sequence[CascadeState]) -> Candidates:
    """For each word, the edits of each member that gained most, and those of its best text."""
    chosen: dict[int, dict[Edit, None]] = {}
    for state in states:
        for position, edits in state.candidates.items():
            gains = {index: state.gains.get(edit, 0.0) for index, edit in enumerate(edits)}
            best = [edits[index] for index in rank_by_weight(gains)[:_BEST_OF_EACH]]
            chosen.setdefault(position, {}).update(dict.fromkeys(best))
        for edit in state.best.variant.edits:
            chosen[state.places[edit]][edit] = None
    return {position: list(chosen[position]) for position in sorted(chosen)}
