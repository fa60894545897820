"""The second stage, and the first for a model with scores alone."""

from robustkit.attacks.cascade.pursuit import Pursuit
from robustkit.attacks.findings import best_of
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.searches.rankings import ByUnknown, heaviest_first
from robustkit.text import Edit


def greedy(pursuit: Pursuit) -> Steps[None]:
    """Try all of each word's swaps, the most important word first, and keep the best if it helps.
    At the cap, the swap that gained least makes room."""
    referee = pursuit.referee
    referee.enter("greedy")
    words = len(referee.candidates)
    # A probe is worth its query only where it saves trying several candidates.
    if not pursuit.weights and len(pursuit.places) > 2 * words and pursuit.affords(words):
        pursuit.weights = yield from ByUnknown().weigh(referee)
    current = referee.start
    kept: dict[Edit, float] = {}
    for position in heaviest_first(pursuit.weights or dict.fromkeys(referee.candidates, 0.0)):
        base = current
        if current.variant.size == pursuit.cap:
            weakest = min(current.variant.edits, key=kept.__getitem__)
            base = best_of((yield from pursuit.score([current.variant.without(weakest)])) or [base])
        results = yield from pursuit.swap(base, referee.candidates[position])
        if results and (best := best_of(results)).beats(current):
            (edit,) = set(best.variant.edits) - set(base.variant.edits)
            current, kept[edit] = best, best.value - base.value
