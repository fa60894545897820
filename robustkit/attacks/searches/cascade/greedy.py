"""The second stage, a greedy search. It comes first if the model offers no gradients."""

from collections.abc import Iterable, Iterator
from itertools import chain

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import Scored, best_of
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.cascade.styles import by_kind, one_of_each_kind
from robustkit.attacks.searches.cascade.windows import best_on_window
from robustkit.attacks.searches.rankings import ByUnknown, rank_by_weight
from robustkit.text import Edit, Variant

# With more words, one query each would leave none of the default budget for swaps.
_MANY_WORDS = 900
_MOST = 0.9  # the share of the remaining budget that ranking may take
_PASSAGES, _KEPT = 40, 8
_RANKED = 100  # words
_IN_FULL = 3  # words whose disguises are all tried, to learn which styles get through


def greedy(state: CascadeState, start: Scored) -> Steps[None]:
    """Try each word's swaps, most important word first, and keep the best swap if it helps.

    It builds on `start`. At the edit cap, the swap that gained least is removed to make room.
    """
    referee = state.referee
    referee.enter("greedy")
    words = len(referee.candidates)
    # Measuring a word's importance is worth a query only if it saves trying several candidates.
    if not state.weights and len(state.places) > 2 * words and state.reserve_queries(words):
        too_many = words >= max(_MOST * referee.left, _MANY_WORDS)
        state.weights = yield from (_by_passage if too_many else ByUnknown().weigh)(referee)
    order = rank_by_weight(state.weights or dict.fromkeys(referee.candidates, 0.0))
    if state.disguises:
        yield from _visit(state, start, _by_style(state, order))
        yield from _visit(state, start, _while_affordable(state, order))
    else:
        yield from _visit(state, start, (referee.candidates[position] for position in order))


def _visit(state: CascadeState, current: Scored, words: Iterable[list[Edit]]) -> Steps[None]:
    """Improve a text, given the swaps to try for one word after another."""
    kept: dict[Edit, float] = {}
    for swaps in filter(None, words):
        base, variant = current, current.variant
        own = [edit for edit in variant.edits if state.places[edit] == state.places[swaps[0]]]
        if own or variant.size == state.cap:
            for edit in own or variant.edits:
                if edit not in kept:
                    kept[edit] = current.value - (yield from _without(state, current, edit)).value
            base = yield from _without(
                state, current, min(own or variant.edits, key=kept.__getitem__)
            )
        if state.is_long:
            swaps = yield from best_on_window(state, base.variant, swaps)
        results = yield from state.swap(base, swaps)
        if (best := best_of([base, *results])).beats(current):
            kept |= dict.fromkeys(
                {*best.variant.edits} - {*base.variant.edits}, best.value - base.value
            )
            current = best


def _without(state: CascadeState, current: Scored, edit: Edit) -> Steps[Scored]:
    return best_of((yield from state.score([current.variant.without(edit)])) or [current])


def _by_style(state: CascadeState, order: list[int]) -> Iterator[list[Edit]]:
    """All disguises of the first words, then for each kind the style that did best on those."""
    first = [state.candidates[position] for position in order[:_IN_FULL]]
    yield from first
    examples = {}
    for kind, edits in by_kind(chain.from_iterable(first)).items():
        gains = {index: state.gains.get(edit, 0.0) for index, edit in enumerate(reversed(edits))}
        examples[kind] = edits[-1 - rank_by_weight(gains)[0]]
    for position in order[_IN_FULL:]:
        yield one_of_each_kind(state.candidates[position], examples)


def _while_affordable(state: CascadeState, order: list[int]) -> Iterator[list[Edit]]:
    """All disguises of each word, for as many words as half of the remaining budget covers."""
    spare = min(state.referee.left, state.size) / 2
    for position in order:
        if state.referee.left - len(state.candidates[position]) < spare:
            return
        yield state.candidates[position]


def _by_passage(referee: Referee) -> Steps[dict[int, float]]:
    """Find the most important words of a long row, and return their weights.

    This masks one passage at a time, keeps the passages that matter most, and splits those again.
    The other words are never tried, so the search counts as cut short.
    """
    referee.cut_short()
    positions = list(referee.candidates)
    while True:
        size = 1 if len(positions) <= _RANKED else -(-len(positions) // _PASSAGES)
        passages = [positions[at : at + size] for at in range(0, len(positions), size)]
        values = yield from referee.probe([_masked(referee, each) for each in passages])
        if size == 1:
            return dict(zip(positions, values, strict=True))
        kept = rank_by_weight(dict(enumerate(values)))[:_KEPT]
        positions = [position for index in sorted(kept) for position in passages[index]]


def _masked(referee: Referee, positions: list[int]) -> Variant:
    words = (referee.text.words[position] for position in positions)
    return referee.start.variant.edit(*(Edit.of(w, referee.unknown_token, "probe") for w in words))
