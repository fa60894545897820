"""The first stage on a long row: screen each swap on a few words around it, and confirm on all.

A pass over a window costs a small share of one over the row, and ranks a word's swaps much as the
row would. The gradient at the embeddings ranks words well, and their swaps hardly at all.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustkit.attacks.engine import Referee, Steps
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.steps import best_first, rank_by_weight, scaled
from robustkit.attacks.spaces.base import Space
from robustkit.text import Edit, Text, Variant
from robustkit.text.words import Fields

LONG_ROW = 60
"""From so many words in a field, windows cost less than whole texts."""

_REACH = 6  # words on each side
_MOST_CHARACTERS = 200  # on each side, whatever lies between the words
_FIRST_WORDS = 4  # screened in the first round; each later round takes half as many again
_SWAPS = 10  # screened for each word
_CONFIRMED = 1  # of a word's swaps, in the greedy stage
_PATIENCE = 2  # rounds without a gain


class _Screened(NamedTuple):
    """A word's best swap, and its gain on the window times the word's weight."""

    edit: Edit
    promise: float


def is_long(referee: Referee) -> bool:
    words = referee.text.words[: max(referee.editable, default=0) + 1]
    return (
        referee.max_edits > 2
        and max(Counter(w.field for w in words).values(), default=0) >= LONG_ROW
    )


def by_windows(state: CascadeState, member: Space) -> Steps[CascadeState]:
    """Take the most important words a few at a time, and make all their helpful swaps at once.

    Only those words get candidates. Returns the state if no flip ends the search.
    """
    referee, has_gradients, state = state.referee, state.has_gradients, state.renewed(partial=True)
    referee.enter("windows")
    waiting = {*referee.candidates, *referee.costly(member)}
    swaps: dict[int, _Screened] = {}
    weights: dict[int, float] = {}
    count, failures = _FIRST_WORDS, 0
    while waiting and failures < _PATIENCE:
        if not weights or (has_gradients and not failures):
            weights = yield from (_by_gradient if has_gradients else _by_masking)(state, waiting)
        words = yield from _next_words(referee, member, waiting, weights, count)
        known = weights | state.weights
        state = state.renewed(partial=True)
        state.weights, before = known, state.best
        swaps |= yield from _screen(state, {p: weights[p] if has_gradients else 1 for p in words})
        order = rank_by_weight(scaled({p: swap.promise for p, swap in swaps.items()}))
        yield from state.make([swaps[position].edit for position in order[: state.cap]])
        failures = failures + 1 if state.best is before else 0
        count += count // 2
    return state


def _by_gradient(state: CascadeState, positions: Iterable[int]) -> Steps[dict[int, float]]:
    by_word = yield from state.referee.gradient(state.best.variant)
    return scaled({p: float(np.linalg.norm(by_word[p].sum(axis=0))) for p in sorted(positions)})


def _by_masking(state: CascadeState, positions: Iterable[int]) -> Steps[dict[int, float]]:
    referee = state.referee
    words = {position: referee.text.words[position] for position in sorted(positions)}
    masks = {p: [Edit.of(word, referee.unknown_token, "probe")] for p, word in words.items()}
    return {p: gain for p, (gain,) in (yield from _gains(state, state.best.variant, masks)).items()}


def _next_words(
    referee: Referee, member: Space, waiting: set[int], weights: dict[int, float], count: int
) -> Steps[list[int]]:
    """Take the most important words out of `waiting`, until `count` of them have candidates."""
    order = iter(rank_by_weight({p: weights[p] for p in sorted(waiting)}))
    found: list[int] = []
    while part := list(islice(order, count - len(found))):
        waiting.difference_update(part)
        yield from referee.offer(member, only=part)
        found += [position for position in part if position in referee.candidates]
    return found


def _screen(state: CascadeState, weights: dict[int, float]) -> Steps[dict[int, _Screened]]:
    """The best swap of each of these words, if it helps on its window."""
    start = state.referee.start.variant
    tried = {
        p: _spread([e for e in state.candidates[p] if not state.referee.doubts(start.edit(e))])
        for p in weights
    }
    found = {}
    for position, gains in (yield from _gains(state, state.best.variant, tried)).items():
        if gains and gains[best := best_first(gains)[0]] > 0:
            found[position] = _Screened(tried[position][best], gains[best] * weights[position])
    return found


def _spread(edits: Sequence[Edit]) -> list[Edit]:
    count = min(len(edits), _SWAPS)
    return [edits[(2 * turn + 1) * len(edits) // (2 * count)] for turn in range(count)]


def best_on_window(state: CascadeState, base: Variant, swaps: list[Edit]) -> Steps[list[Edit]]:
    """The few of one word's swaps that are worth a query on the whole text."""
    if len(swaps) <= _CONFIRMED:
        return swaps
    (gains,) = (yield from _gains(state, base, {state.places[swaps[0]]: swaps})).values()
    return [swaps[index] for index in best_first(gains)[:_CONFIRMED]]


def _gains(
    state: CascadeState, base: Variant, edits: dict[int, list[Edit]]
) -> Steps[dict[int, list[float]]]:
    """How far each edit raises the objective of its word's window in the `base` text."""
    text, made = base.text, base.edits
    passages = [
        window(text, position, [*made, *new])
        for position, each in edits.items()
        for new in ([], *([edit] for edit in each))
    ]
    values = iter((yield from state.referee.screen(passages)))
    gains = {}
    for position, each in edits.items():
        before = next(values)
        gains[position] = [value - before for value in islice(values, len(each))]
    return gains


def window(text: Text, position: int, edits: Iterable[Edit]) -> Fields:
    """The words around a position, with the edits among them. A pair's other text stays whole."""
    field, start, end, _ = text.words[position]
    around = text.words[max(position - _REACH, 0) : position + _REACH + 1]
    near = [
        w
        for w in around
        if w.field == field
        and start - _MOST_CHARACTERS <= w.start
        and w.end <= end + _MOST_CHARACTERS
    ]
    first, last = near[0].start, near[-1].end
    fields = list(text.fields)
    fields[field] = fields[field][first:last]
    inside = {e.span: e for e in edits if e.field == field and first <= e.start and e.end <= last}
    for edit in sorted(inside.values(), reverse=True):
        string = fields[field]
        fields[field] = string[: edit.start - first] + edit.new + string[edit.end - first :]
    return tuple(fields)
