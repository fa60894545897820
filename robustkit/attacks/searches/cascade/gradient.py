"""The first stage: score only the swaps that the gradient favours."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from robustkit.attacks.engine.budget import GRADIENT_COST
from robustkit.attacks.engine.scored import Scored, best_of
from robustkit.attacks.model_requests import Service, Steps
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import rank_by_weight, scaled
from robustkit.models.logits import Array
from robustkit.text import Edit, Variant

_SWAPS, _PER_WORD = 6, 2  # scored in a round
_FIRST = 2  # of those are scored before the others, since they often flip
_EXTRA_ROUNDS = 4  # rounds beyond the edit cap, to revise early choices
_PATIENCE = 3  # rounds without a gain
# A bonus for a large change to a sensitive word, whose effect a first-order estimate misses.
_REACH = 0.1


def follow_gradient(state: CascadeState, embed: Service[tuple[str, ...], Array]) -> Steps[None]:
    """Rank all swaps by their first-order gain at the best text so far, and score the top few."""
    referee, candidates = state.referee, state.referee.candidates
    tables = yield from embed.ask(
        [(e[0].old, *(edit.new for edit in e)) for e in candidates.values()]
    )
    moves = {p: table[1:] - table[0] for p, table in zip(candidates, tables, strict=True)}
    useless: set[Edit] = set()
    for _ in range(state.cap + _EXTRA_ROUNDS):
        if not state.reserve_queries(GRADIENT_COST):
            return
        referee.enter("gradient")
        current = state.best
        by_word = yield from referee.gradient(current.variant)
        weights = {position: float(np.abs(by_word[position]).sum()) for position in candidates}
        if not any(weights.values()):
            return
        state.weights = state.weights or scaled(weights)
        gains = {
            edit: gain
            for position, edits in candidates.items()
            for edit, gain in zip(
                edits, estimated_gains(moves[position], by_word[position]), strict=True
            )
        }
        for _ in range(_PATIENCE):
            chosen = dict(_favoured(state, current.variant, gains, useless))
            useless |= yield from _round(state, current, chosen)
            if state.best is not current:
                break
        else:
            return


def estimated_gains(moves: Array, token_gradients: Array) -> list[float]:
    """Estimate each swap's gain.

    A word's embedding is the mean of its tokens' embeddings, so their gradients are summed.
    """
    word_gradient = token_gradients.sum(axis=0)
    return list(
        moves @ word_gradient
        + _REACH * np.linalg.norm(moves, axis=1) * np.linalg.norm(word_gradient)
    )


def _favoured(
    state: CascadeState, current: Variant, gains: dict[Edit, float], useless: set[Edit]
) -> Iterator[tuple[Variant, Edit]]:
    """Yield untried texts that are one swap away, best estimated gain first.

    At the edit cap, a swap of another word replaces the weakest existing swap.
    """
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
    """Score the chosen texts, then combine the swaps that helped. Return the swaps that did not."""
    results = yield from state.score(list(chosen)[:_FIRST])
    results += yield from state.score(list(chosen)[_FIRST:])
    helped = [result for result in results if result.beats(current)]
    together, combined = best_of([current, *helped]).variant, []
    for index in rank_by_weight(dict(enumerate(result.value for result in helped))):
        edit = chosen[helped[index].variant]
        if state.places[edit] not in together.positions and together.size < state.cap:
            combined.append(together := together.edit(edit))
    yield from state.score(combined)
    return set(chosen.values()) - {chosen[result.variant] for result in helped}
