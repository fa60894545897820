"""The first stage: score only the swaps that the gradient favours."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from robustkit.attacks.engine.budget import GRADIENT_COST
from robustkit.attacks.engine.scored import Scored, best_of
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import rank_by_weight, scaled
from robustkit.attacks.steps import Service, Steps
from robustkit.models.logits import Array
from robustkit.text import Edit, Variant

_SWAPS, _PER_WORD = 6, 2  # scored in a round
_EXTRA_ROUNDS = 4  # past the cap, to mend early choices
_PATIENCE = 3  # rounds without a gain
_REACH = 0.1  # credit for a long move at a sensitive word, whose effect the first order misses


def follow_gradient(state: CascadeState, embed: Service[tuple[str, ...], Array]) -> Steps[None]:
    """Rank all swaps by their first-order gain at the best text so far, and score the first few."""
    referee, offers = state.referee, state.referee.candidates
    tables = yield from embed.ask([(e[0].old, *(edit.new for edit in e)) for e in offers.values()])
    moves = {p: table[1:] - table[0] for p, table in zip(offers, tables, strict=True)}
    useless: set[Edit] = set()
    for _ in range(state.cap + _EXTRA_ROUNDS):
        if not state.affords(GRADIENT_COST):
            return
        referee.enter("gradient")
        current = state.best
        by_word = yield from referee.gradient(current.variant)
        weights = {position: float(np.abs(by_word[position]).sum()) for position in offers}
        if not any(weights.values()):
            return
        state.weights = state.weights or scaled(weights)
        gains = {
            edit: gain
            for position, edits in offers.items()
            for edit, gain in zip(edits, _gains(moves[position], by_word[position]), strict=True)
        }
        for _ in range(_PATIENCE):
            chosen = dict(_favoured(state, current.variant, gains, useless))
            useless |= yield from _round(state, current, chosen)
            if state.best is not current:
                break
        else:
            return


def _gains(moves: Array, pieces: Array) -> list[float]:
    """A word's embedding is the mean of its pieces', so their gradients add."""
    pull = pieces.sum(axis=0)
    return list(moves @ pull + _REACH * np.linalg.norm(moves, axis=1) * np.linalg.norm(pull))


def _favoured(
    state: CascadeState, current: Variant, gains: dict[Edit, float], useless: set[Edit]
) -> Iterator[tuple[Variant, Edit]]:
    """New texts one swap away. At the cap, a swap elsewhere takes the place of the weakest."""
    made = {state.places[edit]: edit for edit in current.edits}
    weakest = min(current.edits, key=gains.__getitem__) if current.size == state.cap else None
    options = [(e, made.get(state.places[e], weakest)) for e in gains if e not in useless]
    net = (gains[edit] - (gains[old] if old else 0) for edit, old in options)
    taken: Counter[int] = Counter()
    for edit, old in (options[index] for index in rank_by_weight(scaled(dict(enumerate(net))))):
        if taken.total() == _SWAPS:
            return
        if taken[state.places[edit]] < _PER_WORD:
            variant = (current.without(old) if old else current).edit(edit)
            if variant.key not in state.seen and not state.referee.doubts(variant):
                taken[state.places[edit]] += 1
                yield variant, edit


def _round(state: CascadeState, current: Scored, chosen: dict[Variant, Edit]) -> Steps[set[Edit]]:
    """Score the chosen texts, then the swaps that helped together. Returns those that did not."""
    helped = [result for result in (yield from state.score(chosen)) if result.beats(current)]
    together, leaps = best_of([current, *helped]).variant, []
    for index in rank_by_weight(dict(enumerate(result.value for result in helped))):
        edit = chosen[helped[index].variant]
        if state.places[edit] not in together.positions and together.size < state.cap:
            leaps.append(together := together.edit(edit))
    yield from state.score(leaps)
    return set(chosen.values()) - {chosen[result.variant] for result in helped}
