"""Making a flip smaller, which needs labels alone."""

from collections.abc import Iterable

from robustkit.attacks.referee import Referee, parts_of
from robustkit.attacks.scheduler import Steps
from robustkit.text import Variant


def first_flip(referee: Referee, variants: Iterable[Variant]) -> Steps[Variant | None]:
    """The first that flips, without ending the search."""
    for part in parts_of(variants):
        for result in (yield from referee.score(part, stop=False)):
            if result.flipped:
                return result.variant
    return None


def restore(referee: Referee, flip: Variant) -> Steps[Variant]:
    """Give words back, one at a time, until each edit that is left is needed."""
    while True:
        smaller = flip
        for edit in flip.edits:
            smaller = (yield from first_flip(referee, [smaller.without(edit)])) or smaller
        if smaller is flip:
            return flip
        flip = smaller
