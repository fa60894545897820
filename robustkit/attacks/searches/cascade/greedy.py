"""The second stage, and the first for a model with scores alone."""

from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import best_of
from robustkit.attacks.searches.cascade.state import CascadeState
from robustkit.attacks.searches.rankings import ByUnknown, rank_by_weight
from robustkit.attacks.steps import Steps
from robustkit.text import Edit, Variant

_MANY_WORDS = 900  # with more, a query for each would leave the usual budget no room for swaps
_MOST = 0.9  # of the budget that is left
_PASSAGES, _KEPT = 40, 8
_RANKED = 100  # words


def greedy(state: CascadeState) -> Steps[None]:
    """Try all of each word's swaps, the most important word first, and keep the best if it helps.
    At the cap, the swap that gained least makes room."""
    referee = state.referee
    referee.enter("greedy")
    words = len(referee.candidates)
    # A probe is worth its query only where it saves trying several candidates.
    if not state.weights and len(state.places) > 2 * words and state.affords(words):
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
    """Weights for a few words of a long row: hide a passage at a time, keep the passages that
    matter most, and split those again. The other words get no turn, so the search is cut short."""
    referee.cut_short()
    positions = list(referee.candidates)
    while True:
        size = 1 if len(positions) <= _RANKED else -(-len(positions) // _PASSAGES)
        passages = [positions[at : at + size] for at in range(0, len(positions), size)]
        values = yield from referee.probe([_hidden(referee, each) for each in passages])
        if size == 1:
            return dict(zip(positions, values, strict=True))
        kept = rank_by_weight(dict(enumerate(values)))[:_KEPT]
        positions = [position for index in sorted(kept) for position in passages[index]]


def _hidden(referee: Referee, positions: list[int]) -> Variant:
    words = (referee.text.words[position] for position in positions)
    return referee.start.variant.edit(*(Edit.of(w, referee.unknown_token, "probe") for w in words))
