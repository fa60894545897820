"""The state that the cascade's stages share on one row, and how they handle a flip."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from robustkit.attacks.engine.candidates import count_variants, variants_of_size
from robustkit.attacks.engine.referee import Referee
from robustkit.attacks.engine.scored import Scored, best_of, smallest_of
from robustkit.attacks.model_requests import Steps
from robustkit.attacks.searches.cascade.styles import restyle
from robustkit.attacks.searches.minimize import first_flip, shortest_prefix, smaller_flips
from robustkit.models.logits import SMALLEST_PROBABILITY
from robustkit.text import Edit, Variant
from robustkit.text.edits import Key

# The fewest texts in a request; it grows with the row's queries, so that few are wasted and a
# costly row does not delay the others.
_AT_ONCE = 8
# The share of the remaining budget for trying every text with fewer edits than a flip. That is
# also left out if it would cost more than the flip did.
_SHRINKING = 0.25
_LOG_OF_ZERO = math.log(SMALLEST_PROBABILITY)
_SHIFT = 10  # how far further classes or a threshold may shift the log-odds of a probability of 0


class CascadeState:
    """What the cascade knows about one row.

    `size` is the number of allowed texts, capped at a number that no budget reaches. `enumerable`
    says whether the budget covers them all. `gains` holds each swap's change to the objective when
    it was last tried. `weights` holds each position's importance. `best` is the text that has come
    closest without flipping.

    `disguises` says that the candidates are those of a space of disguises alone, and `partial`
    that more may follow. `is_long` says that swaps are screened on windows.

    A new state starts from what the `earlier` searches of the same row have learnt.
    """

    def __init__(
        self,
        referee: Referee,
        earlier: Sequence["CascadeState"] = (),
        disguises: bool = False,
        partial: bool = False,
    ) -> None:
        self.disguises, self.is_long = disguises, False
        self.referee, self.candidates = referee, referee.candidates
        self.places = {edit: p for p, edits in referee.candidates.items() for edit in edits}
        self.seen: dict[Key, Scored] = {referee.start.variant.key: referee.start}
        self.gains: dict[Edit, float] = {}
        for each in earlier:
            self.seen |= {t: r for t, r in each.seen.items() if self._offers(r.variant)}
            self.gains |= each.gains
        self.best = best_of([referee.start, *(r for r in self.seen.values() if not r.flipped)])
        self.weights: dict[int, float] = {}
        self._weakest_first: Sequence[Edit] = ()
        self._counts = count_variants(referee.candidates, referee.max_edits)
        self.size = sum(self._counts)
        self.cap = int(min(referee.max_edits, len(referee.candidates)))
        self._spare = referee.left - (self.size - (len(self.seen) - 1))
        self.enumerable = self._spare >= 0 and not partial

    @property
    def scores_vary(self) -> bool:
        """Whether edits change the scores at all. A model may round or hide its scores."""
        return any(map(self._moved, self._unflipped()))

    @property
    def is_saturated(self) -> bool:
        """Whether the model gives the goal a probability of exactly 0, which hides any progress."""
        return abs(self.referee.start.value - _LOG_OF_ZERO) < _SHIFT

    @property
    def progress(self) -> float:
        """The share of the way from the original to a flip that the best text has come."""
        start = self.referee.start.value
        return 1 - self.best.value / start if start < 0 else 1.0

    def _unflipped(self) -> Iterator[Scored]:
        return (result for result in self.seen.values() if not result.flipped)

    def _moved(self, result: Scored) -> bool:
        return result.beats(self.referee.start) or self.referee.start.beats(result)

    def _offers(self, variant: Variant) -> bool:
        return all(edit in self.places for edit in variant.edits)

    def reserve_queries(self, queries: int) -> bool:
        """Reserve queries for ranking or gradients, and return whether that was possible.

        It is refused if an exhaustive search fits the budget now and would then no longer fit.
        """
        if self.enumerable and queries > self._spare:
            return False
        self._spare -= queries
        return True

    def score(self, variants: Iterable[Variant]) -> Steps[list[Scored]]:
        """Score variants, and return the results that do not flip.

        A flip is minimised and submitted to the referee, which usually ends the search.
        """
        unflipped = []
        upcoming = (variant for variant in variants if not self.referee.doubts(variant))
        while part := list(islice(upcoming, max(_AT_ONCE, min(self.referee.queries // 8, 64)))):
            # Two sets of edits may spell the same text, so a cached result gets the caller's edits.
            known = [self.seen[v.key]._replace(variant=v) for v in part if v.key in self.seen]
            fresh = (variant for variant in part if variant.key not in self.seen)
            results = yield from self.referee.score(fresh, stop=False)
            self.seen |= {result.variant.key: result for result in results}
            flips = {result.variant.key: result for result in results if result.flipped}
            while flips:
                flip = flips.pop(smallest_of(list(flips.values())).variant.key).variant
                if not self.referee.doubts(flip):
                    yield from self._submit((yield from self._shrink(flip)))
            if any(result.flipped for result in results):
                # A flip that the model's own pass refuted is the best text to build on.
                results = yield from self.referee.score((r.variant for r in results), stop=False)
                self.seen |= {result.variant.key: result for result in results}
            unflipped += [result for result in known + results if not result.flipped]
        self.best = best_of([self.best, *unflipped])
        return unflipped

    def check_best(self) -> Steps[None]:
        """Put the best text to the model's own pass, if it misses by less than the fast path's
        error. Otherwise that would wait until every stage has run."""
        if not self.enumerable:
            yield from self.referee.submit([self.best.variant])

    def make(self, edits: Sequence[Edit]) -> Steps[None]:
        """Score the text with all these edits, which come most promising first.

        If it flips, bisection finds how many of them are needed before the rest is minimised.
        """
        referee, variant = self.referee, self.referee.start.variant
        for edit in referee.within_added(edits):
            if not referee.doubts(larger := variant.edit(edit)):
                variant = larger
        if variant.key not in self.seen and (yield from first_flip(referee, [variant])):
            kept = [edit for edit in edits if edit in variant.edits]
            variant = yield from shortest_prefix(referee, kept)
        self._weakest_first = edits[::-1]
        yield from self.score([variant])

    def swap(self, base: Scored, edits: Iterable[Edit]) -> Steps[list[Scored]]:
        """Score `base` with each of the edits in turn, and record each edit's gain."""
        options = {(variant := base.variant.edit(e)).key: (variant, e) for e in edits}
        results = yield from self.score(variant for variant, _ in options.values())
        for result in results:
            variant, edit = options[result.variant.key]
            if variant.size > base.variant.size:
                self.gains[edit] = result.value - base.value
        return results

    def _submit(self, flips: list[Variant]) -> Steps[None]:
        for flip in reversed(flips) if self.disguises else ():
            if (yield from self.referee.submit([flip], stop=False)):
                yield from restyle(self.referee, flip, self.weights)
                self.referee.end()
        yield from self.referee.submit(flips)

    def _shrink(self, flip: Variant) -> Steps[list[Variant]]:
        """Return the flip and smaller flips. The referee uses a larger one if a smaller fails."""
        found = yield from smaller_flips(self.referee, flip, self._weakest_first)
        left, spent = self.referee.left, self.referee.queries
        allowance = left if self.enumerable else min(_SHRINKING * left, spent)
        for size in range(1, found[-1].size):
            allowance -= 0 if self.enumerable else self._counts[size - 1]
            if allowance < 0:
                break
            if smaller := (yield from first_flip(self.referee, self._untried(size))):
                return [*found, smaller]
        return found

    def _untried(self, size: int) -> Iterator[Variant]:
        every = variants_of_size(self.referee.text, self.referee.candidates, size)
        return (v for v in every if v.key not in self.seen and not self.referee.doubts(v))
