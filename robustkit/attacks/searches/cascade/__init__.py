"""The search of `standard`: stages of rising cost, each run only if the row has not flipped yet."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from robustkit.attacks.engine import Referee, Resources, Search, Steps
from robustkit.attacks.searches.cascade import patched, stages
from robustkit.attacks.searches.cascade.state import BUDGET, CascadeState, Guidance
from robustkit.attacks.searches.cascade.windows import by_windows, is_long
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.models.base import Ability
from robustkit.text import Edit

_FEW = 16  # texts; trying a set this small costs less than ranking it
_BEST_OF_EACH = 2  # edits per word that each member of a union contributes to the mixed search


class _CascadeStage(NamedTuple):
    """A stage, and when it applies. That is asked just before its turn."""

    run: Callable[[CascadeState], Steps[None]]
    applies: Callable[[CascadeState], bool]


_GUIDED = (
    _CascadeStage(stages.follow_gradient, lambda row: row.has_gradients and not row.is_long),
    _CascadeStage(stages.first_greedy, lambda row: row.guidance.has_scores),
    _CascadeStage(
        stages.spot_check,
        lambda row: not (row.guidance.is_network or row.enumerable) and row.scores_vary,
    ),
    # A network's row gets one cheap stage more, which tells whether it is worth the costly ones.
    _CascadeStage(stages.greedy, lambda row: row.is_long and row.scores_vary),
    _CascadeStage(
        partial(stages.narrow_beam, refine=False),
        lambda row: row.guidance.is_network and not row.is_long and row.scores_vary,
    ),
    _CascadeStage(
        partial(stages.greedy, from_original=True),
        lambda row: (
            row.has_gradients
            and not (row.is_long or row.disguises)
            and row.scores_vary
            and row.is_worth_more
        ),
    ),
    _CascadeStage(stages.beams, lambda row: row.scores_vary and row.is_worth_more),
    _CascadeStage(stages.sample_at_random, lambda row: not row.scores_vary or row.lacks_signal),
)
"""For the edits of one threat, unless they are so few that all are simply tried."""

_PATCHED = (
    _CascadeStage(
        partial(stages.follow_gradient, patience=1),
        lambda row: row.has_gradients and not row.is_long,
    ),
    _CascadeStage(patched.greedy, lambda row: True),
    _CascadeStage(patched.beam, lambda row: row.is_worth_more and row.cap > 1 and not row.is_long),
    _CascadeStage(stages.first_greedy, lambda row: row.is_worth_more),
    _CascadeStage(stages.beams, lambda row: row.is_worth_more and not row.is_long),
    _CascadeStage(stages.sample_at_random, lambda row: not row.scores_vary or row.lacks_signal),
)
"""In their place, where a patched pass ranks the edits."""

_MIXED = (
    _CascadeStage(stages.greedy, lambda row: row.is_long),
    _CascadeStage(stages.narrow_beam, lambda row: not row.is_long or row.is_worth_more),
)
"""For the best edits of several threats together."""

_PATCHED_MIXED = (
    _CascadeStage(patched.greedy, lambda row: True),
    _CascadeStage(stages.narrow_beam, lambda row: row.is_worth_more),
)

_EXHAUSTIVE = _CascadeStage(
    stages.enumerate_all,
    lambda row: row.enumerable and (row.guidance.prove or row.size <= _FEW or row.is_worth_more),
)


class Cascade(Search):
    """A search that uses whatever the model offers: gradients, scores, or only labels.

    Each member of a union of threats gets exactly the search that it would get alone, so that a
    model never looks more robust under the union than under one member. Edits from different
    members are mixed only on rows that have not flipped by then.
    """

    needs = frozenset({Ability.LABELS})
    by_member = by_margin = minimal = merges = True
    IDENTITY = "Cascade(revision=2)"

    def __init__(self, prove: bool = True) -> None:
        self._prove = prove

    def prepare(self, resources: Resources) -> None:
        abilities = resources.model.abilities
        embed = resources.word_embeddings() if Ability.GRADIENTS in abilities else None
        is_network = bool(embed) or resources.model.traits.is_prompted
        self._guidance = Guidance(
            Ability.SCORES in abilities, embed, is_network, resources.trial_outputs, self._prove
        )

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
            yield from _mix(states)
        while states[-1].enumerable and referee.uncover():
            yield from referee.offer(*members)
            yield from _search(CascadeState(referee, self._guidance, states), states)
        if budget < usual_budget and not states[-1].enumerable:
            referee.cut_short()

    def _alone(self, referee: Referee, member: Space, states: list[CascadeState]) -> Steps[None]:
        """Search one member. The state is created here, after `within` has set the budget."""
        long_row = self._guidance.is_network and is_long(referee)
        yield from referee.offer(member, only=() if long_row else None)
        state = CascadeState(referee, self._guidance, disguises=member.disguises)
        if long_row and (referee.costly(member) or not state.enumerable):
            screened = yield from by_windows(state, member)
            yield from referee.offer(member)
            state = screened.renewed()
            state.weights = {p: screened.weights[p] for p in state.candidates}
            state.is_long = True
        if state.candidates:
            yield from _search(state, states)


def _run(state: CascadeState, *in_turn: _CascadeStage) -> Steps[None]:
    for stage in in_turn:
        if stage.applies(state):
            yield from stage.run(state)


def _search(state: CascadeState, states: list[CascadeState]) -> Steps[None]:
    states.append(state)
    state.referee.aim_for_proof(state.enumerable and state.guidance.prove)
    if state.size > _FEW or not state.enumerable:
        yield from _run(state, *(_PATCHED if state.is_patched else _GUIDED))
    yield from _run(state, _EXHAUSTIVE)


def _mix(alone: list[CascadeState]) -> Steps[None]:
    """Search texts that mix several members' edits, guided by each edit's earlier gain."""
    referee, guidance = alone[0].referee, alone[0].guidance
    state = CascadeState(referee, guidance, alone)
    referee.aim_for_proof(state.enumerable and guidance.prove)
    if state.cap > 1 and any(each.scores_vary for each in alone):
        referee.candidates = _shortlist(alone)
        mixed = CascadeState(referee, guidance, alone)
        if any(each.is_long for each in alone):
            mixed.is_long, mixed.weights = True, _weights(alone)
        yield from _run(mixed, *(_PATCHED_MIXED if mixed.is_patched else _MIXED))
        referee.candidates = state.candidates
    elif state.cap > 1 and not state.enumerable:
        state.weights = alone[0].weights
        yield from stages.sample_at_random(state)
    alone.append(state)
    yield from _run(state, _EXHAUSTIVE)


def _weights(states: Sequence[CascadeState]) -> dict[int, float]:
    return {p: state.weights.get(p, 0.0) for state in reversed(states) for p in state.candidates}


def _shortlist(states: Sequence[CascadeState]) -> Candidates:
    """Select each member's best edits for each word, and the edits of its best text."""
    chosen: dict[int, dict[Edit, None]] = {}
    for state in states:
        for position, edits in state.candidates.items():
            best = state.by_gain(edits)[:_BEST_OF_EACH]
            chosen.setdefault(position, {}).update(dict.fromkeys(best))
        for edit in state.best.variant.edits:
            chosen[state.places[edit]][edit] = None
    return {position: list(chosen[position]) for position in sorted(chosen)}
