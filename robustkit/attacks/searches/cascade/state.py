"""The state that the cascade's stages share on one row, and how they handle a flip."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustkit.attacks.engine.candidates import count_variants, variants_of_size
from robustkit.attacks.engine.confirmation import Scored, best_of, smallest_of
from robustkit.attacks.engine.referee import MANY_EDITS, Referee
from robustkit.attacks.scheduler import Service, Steps
from robustkit.attacks.searches.steps import best_first, first_flip, shortest_prefix, smaller_flips
from robustkit.attacks.spaces.base import Candidates
from robustkit.models.logits import SMALLEST_PROBABILITY, Array
from robustkit.text import Edit, Variant
from robustkit.text.edits import Key

BUDGET = 1000
"""The default queries per threat and row. With fewer, a search counts as out of budget."""

# The share of the way to a flip from which a network's row gets the costly stages.
_NEAR, _NEAR_IF_PATCHED, _NEAR_IF_LONG = 0.4, 0.7, 0.8
_BANDS = 11  # the number of values that scores rounded to tenths can take
_STRENGTHS = 3  # the lightest forms of a kind that are tried, beside the heaviest
_MORE_WORDS = 20  # that a kind may disguise beside the words of the first flip


# The fewest texts in a request; it grows with the row's queries, so that few are wasted and a
# costly row does not delay the others.
_AT_ONCE = 8
# The share of the remaining budget for trying every text with fewer edits than a flip. That is
# also left out if it would cost more than the flip did.
_SHRINKING = 0.25
_LOG_OF_ZERO = math.log(SMALLEST_PROBABILITY)
_SHIFT = 10  # how far further classes or a threshold may shift the log-odds of a probability of 0


class Guidance(NamedTuple):
    """What the model offers to steer a search, and whether the user wants proofs."""

    has_scores: bool
    embed: Service[tuple[str, ...], Array] | None
    """Its word embeddings, if it offers gradients."""
    is_network: bool
    trial_outputs: Sequence[Array]
    prove: bool


class CascadeState:
    """What the cascade knows about one row.

    `size` is the number of allowed texts, capped at a number that no budget reaches. `enumerable`
    says whether the budget covers them all. `gains` holds each swap's change to the objective when
    it was last tried. `weights` holds each position's importance. `best` is the text that has come
    closest without flipping.

    `disguises` says that the candidates are those of a space of disguises alone, and `partial`
    that more may follow. `is_long` says that swaps are screened on windows. With a patched pass,
    most of the `gains` are estimates.

    A new state starts from what the `earlier` searches of the same row have learnt.
    """

    def __init__(
        self,
        referee: Referee,
        guidance: Guidance,
        earlier: Sequence["CascadeState"] = (),
        disguises: bool = False,
        partial: bool = False,
    ) -> None:
        self.guidance, self.has_gradients = guidance, guidance.embed is not None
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

    def renewed(self, partial: bool = False) -> "CascadeState":
        """The state that follows this one, for the candidates that the referee offers now."""
        return CascadeState(self.referee, self.guidance, [self], self.disguises, partial)

    @cached_property
    def reading_order(self) -> dict[Edit, int]:
        edits = (edit for position in sorted(self.candidates) for edit in self.candidates[position])
        return {edit: number for number, edit in enumerate(edits)}

    @property
    def scores_vary(self) -> bool:
        """Whether edits change the scores at all. A model may round or hide its scores."""
        start = self.referee.start
        return any(r.beats(start) or start.beats(r) for r in self.seen.values() if not r.flipped)

    @property
    def lacks_signal(self) -> bool:
        """Whether the scores may fail to show that an edit brings the text closer to a flip.

        A probability of exactly 0 hides any progress. So do coarse scores, just as labels do. Their
        values are counted over the row's scored texts, its masked texts, and the trial texts.
        """
        if not self.guidance.has_scores or abs(self.referee.start.value - _LOG_OF_ZERO) < _SHIFT:
            return True
        if self.has_gradients:
            return False
        values = [*(result.value for result in self.seen.values()), *self.weights.values()]
        if trial_outputs := self.guidance.trial_outputs:
            values += self.referee.goal.objective(np.array(trial_outputs)).tolist()
        return len({round(value, 4) for value in values}) <= _BANDS

    @property
    def progress(self) -> float:
        """The share of the way from the original to a flip that the best text has come."""
        start = self.referee.start.value
        return 1 - self.best.value / start if start < 0 else 1.0

    @property
    def is_thorough(self) -> bool:
        """Only a network's scores are known to tell how far a flip is. A budget above the default
        asks for every stage."""
        referee = self.referee
        return not self.guidance.is_network or referee.budget > BUDGET * len(referee.members)

    @property
    def is_worth_more(self) -> bool:
        """Whether the row gets the costly stages. One that a network keeps far from a flip does
        not."""
        near = _NEAR_IF_PATCHED if self.is_patched else _NEAR_IF_LONG if self.is_long else _NEAR
        return self.is_thorough or self.progress >= near

    @property
    def is_patched(self) -> bool:
        """Whether a patched pass ranks the edits. A thorough search relies on no estimate."""
        return not self.is_thorough and self.referee.can_patch

    def by_gain(self, edits: Sequence[Edit]) -> list[Edit]:
        """The edits by their gain when they were last tried. An untried one has gained 0."""
        return [edits[index] for index in best_first(self.gains.get(e, 0.0) for e in edits)]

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
        for flip in reversed(flips) if self.disguises and self.referee.by_kind else ():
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


def by_kind(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    kinds = defaultdict(list)
    for edit in edits:
        kinds[edit.kind].append(edit)
    return dict(kinds)


def one_of_each_kind(edits: Iterable[Edit], examples: Mapping[str, Edit]) -> list[Edit]:
    """For each kind, the heaviest form in the style of that kind's example, or else the heaviest.

    A filter may undo `p.r.i.z.e` but not `pr*ize`, and then does the same for other words.
    """
    chosen = []
    for kind, forms in by_kind(edits).items():
        style = _style(examples[kind]) if kind in examples else None
        chosen.append(next((e for e in reversed(forms) if _style(e) == style), forms[-1]))
    return chosen


def _style(edit: Edit) -> tuple[frozenset[str], bool]:
    """The characters that an edit brings in, and whether it lengthens the word by several."""
    return frozenset(edit.new) - frozenset(edit.old), len(edit.new) - len(edit.old) > 1


def restyle(referee: Referee, flip: Variant, weights: Mapping[int, float]) -> Steps[None]:
    """Look for a flip by each kind alone, and then disguise each word as lightly as possible.

    The first gives the results by kind. The referee saves the least conspicuous of all the flips.
    `weights` gives the words' importance, as far as it is known.
    """
    needed, words = sorted(flip.positions), referee.text.words
    others = referee.candidates.keys() - flip.positions
    order = sorted(others, key=lambda p: (-weights.get(p, -math.inf), -len(words[p].text), p))
    room = int(min(referee.max_edits - len(needed), _MORE_WORDS))
    forms = {p: by_kind(referee.candidates[p]) for p in (*needed, *order[:room])}
    for kind in dict.fromkeys(kind for kinds in forms.values() for kind in kinds):
        of_kind = {p: kinds[kind] for p, kinds in forms.items() if kind in kinds}
        for other in _of_one_kind(referee, of_kind, needed):
            if referee.left <= len(forms):  # those are for checking that the flip is minimal
                return
            yield from referee.score([other], stop=False)
            if (yield from referee.submit([other], stop=False)):
                flip = min(flip, other, key=lambda each: referee.conspicuousness(each.edits))
                break
    if len(flip.edits) <= MANY_EDITS:
        yield from _lighten(referee, flip, forms)


def _of_one_kind(referee: Referee, forms: Candidates, needed: list[int]) -> Iterator[Variant]:
    """Disguise the `needed` words in forms of rising strength, and then all the words."""
    for strength in (*range(_STRENGTHS), -1):
        chosen = (forms[p][min(strength, len(forms[p]) - 1)] for p in needed if p in forms)
        yield referee.start.variant.edit(*chosen)
    for strength in (0, -1):
        chosen = (each[strength] for each in forms.values())
        yield referee.start.variant.edit(*referee.within_added(chosen))


def _lighten(
    referee: Referee, flip: Variant, forms: Mapping[int, Mapping[str, list[Edit]]]
) -> Steps[None]:
    for position, edit in zip(sorted(flip.positions), flip.edits, strict=True):
        now = referee.conspicuousness([edit])
        lighter = [e[0] for e in forms[position].values() if referee.conspicuousness(e[:1]) < now]
        if referee.left <= len(flip.edits) + len(lighter):
            break
        lighter.sort(key=lambda each: referee.conspicuousness([each]))
        found = yield from first_flip(referee, map(flip.edit, lighter))
        if found and (yield from referee.submit([found], stop=False)):
            flip = found
