"""Minimising the number of edits in a flip, which needs only labels."""

from collections.abc import Iterable, Sequence

from robustkit.attacks.engine.referee import MANY_EDITS, Referee, in_chunks
from robustkit.attacks.model_requests import Steps
from robustkit.text import Edit, Variant


def first_flip(referee: Referee, variants: Iterable[Variant]) -> Steps[Variant | None]:
    """Return the first variant that flips, or None, without ending the search."""
    for part in in_chunks(variants):
        for result in (yield from referee.score(part, stop=False)):
            if result.flipped:
                return result.variant
    return None


def minimize_flip(referee: Referee, flip: Variant) -> Steps[Variant]:
    """Restore words one at a time, until every remaining edit is needed for the flip."""
    return (yield from smaller_flips(referee, flip))[-1]


def smaller_flips(
    referee: Referee, flip: Variant, order: Sequence[Edit] = ()
) -> Steps[list[Variant]]:
    """The flip, and each smaller one on the way to a minimal one. The edits in `order` go first."""
    found = [flip]
    if len(flip.edits) > MANY_EDITS:
        found.append((yield from _restore_runs(referee, flip)))
    while True:
        flip = found[-1]
        for edit in dict.fromkeys([*filter(flip.edits.__contains__, order), *flip.edits]):
            if smaller := (yield from first_flip(referee, [found[-1].without(edit)])):
                found.append(smaller)
        if found[-1] is flip:
            return found


def shortest_prefix(referee: Referee, edits: Sequence[Edit]) -> Steps[Variant]:
    """Bisect for the fewest of the first edits that still flip. All of them together must flip."""
    low, high, start = 0, len(edits), referee.start.variant
    while high - low > 1:
        middle = (low + high) // 2
        flips = yield from first_flip(referee, [start.edit(*edits[:middle])])
        low, high = (low, middle) if flips else (middle, high)
    return start.edit(*edits[:high])


def _restore_runs(referee: Referee, flip: Variant) -> Steps[Variant]:
    """Restore half of the edits at a time, then quarters, and so on, as in delta debugging.

    On a long row, one query for each edit would use up the whole budget.
    """
    size = len(flip.edits)
    while (size := size // 2) > 1:
        edits = flip.edits
        for start in range(0, len(edits), size):
            run = set(edits[start : start + size])
            rest = Variant(flip.text, tuple(edit for edit in flip.edits if edit not in run))
            flip = (yield from first_flip(referee, [rest])) or flip
    return flip
