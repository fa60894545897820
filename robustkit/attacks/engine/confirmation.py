"""Confirms flips: first on the model's own forward pass, and then with the judge.

A search scores texts on the fast path, so what it finds is only a likely flip.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from robustkit.attacks.engine.victim import QueryCounter, StochasticModelDetected
from robustkit.attacks.goals import Goal, Predict
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import Steps
from robustkit.models import stochastic
from robustkit.models.base import NotALabel
from robustkit.models.logits import Array, distance
from robustkit.models.wrappers.smoothed import count_votes
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import Key, how_conspicuous, words_added
from robustkit.text.kinds import Kinds

TIE = 1e-4
"""Objectives this close count as equal. Rounding varies with the batch, and must not steer a
search."""


class Scored(NamedTuple):
    """A variant with the model's answer, as `Referee.score` returns it."""

    variant: Variant
    """The edited text."""
    value: float
    """The goal's objective. The higher it is, the nearer the text is to a flip."""
    flipped: bool
    """Whether the model's outputs meet the goal."""
    outputs: Array
    """The logits, [class]."""

    def beats(self, other: "Scored") -> bool:
        """Whether this objective is higher than the other's by more than rounding."""
        return self.value > other.value + TIE


def best_of(results: Sequence[Scored]) -> Scored:
    """The first of the results that tie for the highest objective."""
    top = max(result.value for result in results)
    return next(result for result in results if result.value >= top - TIE)


def smallest_of(results: Sequence[Scored]) -> Scored:
    """The best of the results that have the fewest edits."""
    fewest = min(result.variant.size for result in results)
    return best_of([result for result in results if result.variant.size == fewest])


_BLAMED = 64  # the most swaps of a flip that are judged one by one


class ExactAnswers:
    """The model's own answers about one row's texts. All attacks on the row share them."""

    def __init__(self, counter: QueryCounter) -> None:
        self.counter, self._victim = counter, counter.victim
        self.undecided: set[Key] = set()
        """The texts on which a stochastic model's usual answer was too close to call."""
        self._samples: defaultdict[Key, list[Array]] = defaultdict(list)

    def of_original(self, original: Variant) -> Steps[Array]:
        """The outputs for the unedited text, which is the row's first query."""
        outputs, _ = yield from self.confirm(original)
        # A smoothed model's votes are not comparable with its search scores, so are not reused.
        same_scale = not (self._victim.sampler and self._victim.sampler.fixed_noise)
        self.counter.count_original(original, outputs if same_scale else None)
        return outputs

    def confirm(self, variant: Variant, goal: Goal | None = None) -> Steps[tuple[Array, bool]]:
        """The exact outputs for the variant, and whether they meet the goal."""
        victim, counter = self._victim, self.counter
        if victim.sampler:
            try:
                return (yield from self._by_sampling(victim.sampler, variant, goal))
            except NotALabel as error:
                return counter.in_place_of(variant.key, error), False
        outputs = yield from counter.exact(variant)
        if goal is None or not goal.reached(outputs[None])[0]:
            return outputs, False
        if victim.repeated_answers:
            later = yield from counter.recheck(victim.repeated_answers, variant.fields)
            if stochastic.samples_differ(np.vstack([outputs, later])):
                raise StochasticModelDetected
        if victim.own_answer:
            found = (variant.fields, tuple(outputs.tolist()))
            outputs = yield from counter.recheck(victim.own_answer, found)
        return outputs, bool(goal.reached(outputs[None])[0])

    def confirm_likely(self, found: Scored, goal: Goal) -> Steps[tuple[Array, bool]]:
        """Like `confirm`. Where the fast path found a flip, and the user's own object agrees with
        its scores, that one pass decides."""
        if (deciding := self._victim.deciding) and found.flipped:
            outputs = yield from self.counter.recheck(deciding, found.variant.fields)
            error = distance(outputs[None], found.outputs[None])
            if goal.reached(outputs[None])[0] and error <= self._victim.widest_error:
                return outputs, True
        return (yield from self.confirm(found.variant, goal))

    def _by_sampling(
        self, sampler: stochastic.Sampler, variant: Variant, goal: Goal | None
    ) -> Steps[tuple[Array, bool]]:
        """Sample again, since the search may have picked this text only because of noise.

        Once one text is too close to call, the row cannot count as robust. Its later texts
        therefore get only enough samples to show a clear flip.
        """
        most = sampler.most // 8 if self.undecided else sampler.most
        rounds = self._samples[variant.key]
        while True:
            if rounds:
                samples = np.concatenate(rounds)
                if isinstance(goal, Predict):
                    verdict = sampler.decide(samples, goal.wanted)
                else:
                    verdict = False if stochastic.has_clear_winner(samples) else None
                if verdict is not None or len(samples) >= most:
                    break
            rounds.append((yield from self.counter.recheck(self._victim.exact, variant.fields)))
        if verdict is None and goal is not None:
            self.undecided.add(variant.key)
        return count_votes(samples), bool(verdict)


class Flip(NamedTuple):
    """A flip that the model has confirmed. `score` is the judge's, if the judge was asked."""

    result: Scored
    score: float | None


class FlipVerifier:
    """Holds the texts that one attack has tried on a row, and verifies the likely flips.

    To verify a flip is to confirm it on the model and then put it to the judge. The judge checks
    only the kinds of edit in `swaps`. Other kinds are taken to keep the meaning.
    """

    def __init__(
        self,
        answers: ExactAnswers,
        goal: Goal,
        judge: Judge | None,
        swaps: Collection[str],
        kinds: Kinds,
    ) -> None:
        self._answers, self._goal, self._judge, self._swaps = answers, goal, judge, swaps
        self.conspicuousness = partial(how_conspicuous, kinds=kinds)
        self.tried: dict[Key, Scored] = {}
        self.pending: dict[Key, Scored] = {}
        """The likely flips that wait for a verdict."""
        self.accepted: list[Flip] = []
        self.doubted: list[Flip] = []
        self._refuted: dict[Key, Scored] = {}
        self._doubts: list[frozenset[Edit]] = []
        self._decided: set[Key] = set()

    def add(self, results: list[Scored], likely: list[Scored]) -> None:
        """Note scored texts, of which the `likely` ones seem to flip."""
        self.tried |= {r.variant.key: self._refuted.get(r.variant.key, r) for r in results}
        self.pending |= {r.variant.key: r for r in likely if r.variant.key not in self._decided}

    def doubts(self, variant: Variant) -> bool:
        """Whether the variant has every word swap of a flip that the judge doubted."""
        edits = frozenset(variant.edits if self._doubts else ())
        return any(doubt <= edits for doubt in self._doubts)

    def verify(self, variants: Iterable[Variant]) -> Steps[bool]:
        """Verify the likely flips among the variants, smallest first, until one is accepted."""
        left = {v.key: self.pending[v.key] for v in variants if v.key in self.pending}
        while left:
            variant = smallest_of(list(left.values())).variant
            del left[variant.key], self.pending[variant.key]
            self._decided.add(variant.key)
            if not self.doubts(variant) and (yield from self._decide(variant)):
                return True
        return False

    def verify_nearest(self, count: int) -> Steps[bool]:
        """Verify the `count` nearest misses, in case the search scored them too low."""
        left = (result for key, result in self.tried.items() if key not in self._decided)
        nearest = heapq.nlargest(count, left, key=lambda result: result.value)
        self.add([], nearest)
        return (yield from self.verify(result.variant for result in nearest))

    def flip(self) -> Flip | None:
        """The least conspicuous flip that the judge accepts, or else the one it doubts least."""
        if self.accepted:
            return min(self.accepted, key=lambda f: self.conspicuousness(f.result.variant.edits))
        return max(self.doubted, key=lambda flip: flip.score or 0.0, default=None)

    def fewest_words(self) -> int | None:
        """The fewest words that a flip which counts changes and adds."""
        variants = (flip.result.variant for flip in self._counted())
        return min((each.size + words_added(each.edits) for each in variants), default=None)

    def kinds(self) -> dict[str, bool]:
        """Each kind of edit that was tried, and whether it is in a flip that counts."""
        used = {edit.kind for flip in self._counted() for edit in flip.result.variant.edits}
        tried = {edit.kind for result in self.tried.values() for edit in result.variant.edits}
        return {kind: kind in used for kind in sorted(tried)}

    def _counted(self) -> Iterable[Flip]:
        return self.accepted or filter(None, [self.flip()])

    def _decide(self, variant: Variant) -> Steps[bool]:
        outputs, holds = yield from self._answers.confirm_likely(
            self.tried[variant.key], self._goal
        )
        exact = Scored(variant, float(self._goal.objective(outputs[None])[0]), holds, outputs)
        if not holds:
            sampler = self._answers.counter.victim.sampler
            if sampler and sampler.fixed_noise:  # its votes are not on the scale of the search
                exact = self.tried[variant.key]._replace(flipped=False)
            self._refuted[variant.key] = self.tried[variant.key] = exact
            return False
        swaps = tuple(edit for edit in variant.edits if edit.kind in self._swaps)
        score = None
        if self._judge and swaps:
            edited = Variant(variant.text, swaps).fields
            score = yield from self._judge.score(variant.text.fields, edited)
            if not self._judge.accepts(score):
                self.doubted.append(Flip(exact, score))
                self._doubts += yield from _to_blame(self._judge, variant.text, swaps)
                return False
        self.accepted.append(Flip(exact, score))
        return True


def _to_blame(judge: Judge, text: Text, swaps: tuple[Edit, ...]) -> Steps[list[frozenset[Edit]]]:
    """The swaps of a doubted flip that the judge doubts alone, or else all of them together.

    A judge that reads senses has scored each swap already, so asking again runs no model.
    """
    alone = []
    for swap in swaps if judge.senses and 1 < len(swaps) <= _BLAMED else ():
        if not judge.accepts((yield from judge.score(text.fields, Variant(text, (swap,)).fields))):
            alone.append(frozenset([swap]))
    return alone or [frozenset(swaps)]
