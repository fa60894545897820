"""The greedy and beam stages for a model with a patched pass, which ranks the swaps of a text for
the cost of a few queries. Only the best are then scored."""

from collections.abc import Iterator

from robustkit.attacks.engine import Steps
from robustkit.attacks.searches.cascade import stages
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.steps import best_first
from robustkit.text import Edit, Variant

_FIRST, _AGAIN, _AGAIN_IF_LONG = 600, 32, 150  # the most swaps that a round ranks
_STRIDES = (2, 5, 12)  # words
_SCORED = 5  # swaps in a round
_EXTRA_ROUNDS = 2  # beyond the edit cap, to revise early choices
_WIDTH, _SCORED_IN_BEAM = 3, 9


def greedy(state: CascadeState) -> Steps[None]:
    """Improve the best text until a round brings no gain. The first round ranks all swaps, and each
    later one those that did best."""
    state.referee.enter("patched greedy")
    again = _AGAIN_IF_LONG if state.is_long else _AGAIN
    for rounds in range(state.cap + _EXTRA_ROUNDS):
        current = state.best
        gains = yield from _rank(state, current.variant, again if rounds else _FIRST)
        if state.is_long:
            yield from state.score(_strides(state, current.variant, gains))
        if gains and state.best is current:
            yield from stages.try_favoured(state, current, gains, set(), _SCORED)
        if state.best is current:
            break
    yield from state.check_best()


def _strides(state: CascadeState, base: Variant, gains: dict[Edit, float]) -> Iterator[Variant]:
    """A long row needs many edits, so make the best swaps of several new words at once."""
    best: dict[int, Edit] = {}
    for edit in state.by_gain([edit for edit, gain in gains.items() if gain > 0]):
        best.setdefault(state.places[edit], edit)
    edits = [edit for p, edit in best.items() if p not in base.positions][: state.cap - base.size]
    return (base.edit(*edits[:count]) for count in _STRIDES if edits)


def beam(state: CascadeState) -> Steps[None]:
    """Start again, since the best single swap is often not the best one to build on."""
    state.referee.enter("patched beam")
    members = [state.referee.start]
    for depth in range(state.cap):
        promise: dict[Variant, float] = {}
        for member in members:
            gains = yield from _rank(state, member.variant, _AGAIN if depth else _FIRST)
            for edit, gain in gains.items():
                if state.places[edit] not in member.variant.positions:
                    promise[member.variant.edit(edit)] = member.value + gain
        variants = list(promise)
        best = (variants[index] for index in best_first(promise.values())[:_SCORED_IN_BEAM])
        members = stages.varied((yield from state.score(best)), _WIDTH)
    yield from state.check_best()


def _rank(state: CascadeState, base: Variant, count: int) -> Steps[dict[Edit, float]]:
    """What each edit of `base` adds to the objective, and what each of so many others would.

    Those are the best of the swaps that gained when they were last ranked, and then the swaps of
    the most important words. It is empty if it would leave too few queries to try every text.
    """
    referee, made = state.referee, {state.places[edit]: edit for edit in base.edits}
    by_word = sorted(state.places, key=lambda e: -round(state.weights.get(state.places[e], 0), 3))
    free = [edit for edit in state.by_gain(by_word) if edit not in base.edits]
    while count and referee.cost_to_estimate(min(count, len(free))) > referee.left / 2:
        count //= 2
    edits = [edit for edit in free[:count] if not referee.doubts(base.edit(edit))]
    variants = [*map(base.without, base.edits), *map(base.edit, edits)]
    if not (edits and state.reserve_queries(referee.cost_to_estimate(len(variants)))):
        return {}
    changes = yield from referee.estimate(base, variants)
    gains = {edit: -change for edit, change in zip(base.edits, changes, strict=False)}
    for edit, change in zip(edits, changes[len(base.edits) :], strict=True):
        gains[edit] = change + (gains[old] if (old := made.get(state.places[edit])) else 0.0)
    state.gains |= gains
    return gains
