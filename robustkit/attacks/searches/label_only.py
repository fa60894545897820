"""Minimising the number of edits in a flip, which needs only labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from robustkit.attacks.engine.recipe import Search
from robustkit.attacks.engine.referee import MANY_EDITS, Referee, in_chunks
from robustkit.attacks.scheduler import Steps
from robustkit.models.base import Ability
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


_DRAWN_BY_NUMPY = (
    1000  # in one text; above this numpy samples the edits, as Python would be too slow
)


@dataclass(frozen=True)
class HardLabel(Search):
    """Swaps words at random until the label flips, then restores every word that it can.

    It reads only whether a text flips and never a score, so hiding the scores does not weaken it.
    """

    draws: int
    redraws: int

    IDENTITY = "HardLabel(draws={draws}, redraws={redraws})"

    @property
    def needs(self) -> frozenset[Ability]:
        return frozenset({Ability.LABELS})

    def run(self, referee: Referee) -> Steps[None]:
        flip = yield from first_flip(referee, random_variants(referee, self.draws))
        if flip is None:
            referee.cut_short()
        while flip is not None and (flip := (yield from minimize_flip(referee, flip))).size > 1:
            flip = yield from first_flip(referee, self._trades(referee, flip))

    def _trades(self, referee: Referee, flip: Variant) -> list[Variant]:
        """Restore one word and resample another, in the hope that one swap can replace two."""
        trades = []
        for _ in range(self.redraws):
            rest = flip.without(referee.rng.choice(flip.edits))
            position = referee.rng.choice(sorted(rest.positions))
            trades.append(rest.edit(referee.rng.choice(referee.candidates[position])))
        return trades


def random_variants(referee: Referee, count: int) -> Iterator[Variant]:
    """Yield `count` random variants, each with as many swaps as the cap allows."""
    candidates, rng = referee.candidates, referee.rng
    positions, size = list(candidates), int(min(len(candidates), referee.max_edits))
    if size <= _DRAWN_BY_NUMPY:
        for _ in range(count):
            chosen = rng.sample(positions, size)
            drawn = [rng.choice(candidates[position]) for position in chosen]
            yield referee.start.variant.edit(*referee.within_added(drawn))
        return
    generator = np.random.default_rng(rng.getrandbits(64))
    edits = np.fromiter(chain.from_iterable(candidates.values()), dtype=object)
    lengths = np.array([len(each) for each in candidates.values()])
    firsts = lengths.cumsum() - lengths
    for _ in range(count):
        words = np.sort(generator.choice(len(positions), size, replace=False, shuffle=False))
        picked = edits[firsts[words] + generator.integers(lengths[words])]
        yield Variant(referee.text, tuple(sorted(referee.within_added(picked.tolist()))))
