"""The second stage, a greedy search. It comes first if the model offers no gradients."""

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import best_of
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import ByUnknown, rank_by_weight
from robustkit.text import Edit, Variant

# With more words, one query each would leave none of the default budget for swaps.
_MANY_WORDS = 900
_MOST = 0.9  # the share of the remaining budget that ranking may take
_PASSAGES, _KEPT = 40, 8
_RANKED = 100  # words


def greedy(state: CascadeState) -> Steps[None]:
    """Try each word's swaps, most important word first, and keep the best swap if it helps.

    At the edit cap, the swap that gained least is removed to make room.
    """
    referee = state.referee
    referee.enter("greedy")
    words = len(referee.candidates)
    # Measuring a word's importance is worth a query only if it saves trying several candidates.
    if not state.weights and len(state.places) > 2 * words and state.reserve_queries(words):
        too_many = words >= max(_MOST * referee.left, _MANY_WORDS)
        state.weights = yield from (_by_passage if too_many else ByUnknown().weigh)(referee)
    current = referee.start
    kept: dict[Edit, float] = {}
    for position in rank_by_weight(state.weights or dict.fromkeys(referee.candidates, 0.0)):
        base = current
        if current.variant.size == state.cap:
            weakest = min(current.variant.edits, key=kept.__getitem__)
            base = best_of((yield from state.score([current.variant.without(weakest)])) or [base])
        results = yield from state.swap(base, referee.candidates[position])
        if results and (best := best_of(results)).beats(current):
            (edit,) = set(best.variant.edits) - set(base.variant.edits)
            current, kept[edit] = best, best.value - base.value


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
