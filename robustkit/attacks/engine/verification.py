"""What a search has turned up on a row, and which of it holds."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from robustkit.attacks.engine.victim import QueryCounter
from robustkit.attacks.goals import Goal
from robustkit.attacks.judge import Judge
from robustkit.attacks.steps import Steps
from robustkit.models.logits import Array
from robustkit.text import Edit, Variant
from robustkit.text.edits import Key

TIE = 1e-4
"""Objectives this close are equal: rounding, which moves with the batch, must steer nothing."""


class Scored(NamedTuple):
    """A variant with the goal's objective, and whether the model's outputs meet the goal."""

    variant: Variant
    value: float
    flipped: bool
    outputs: Array

    def beats(self, other: "Scored") -> bool:
        return self.value > other.value + TIE


def best_of(results: Sequence[Scored]) -> Scored:
    """The first of the results that tie for the highest objective."""
    top = max(result.value for result in results)
    return next(result for result in results if result.value >= top - TIE)


def smallest_of(results: Sequence[Scored]) -> Scored:
    """The best of those with fewest edits."""
    fewest = min(result.variant.size for result in results)
    return best_of([result for result in results if result.variant.size == fewest])


class Flip(NamedTuple):
    """Confirmed by the model's ordinary forward pass. `score` is the judge's, if it was asked."""

    result: Scored
    score: float | None


class FlipVerifier:
    """`swaps` are the kinds of edit that the judge reads. Other kinds are valid by rule."""

    def __init__(
        self, account: QueryCounter, goal: Goal, judge: Judge | None, swaps: Collection[str]
    ) -> None:
        self._account, self._goal, self._judge, self._swaps = account, goal, judge, swaps
        self.tried: dict[Key, Scored] = {}
        self.pending: dict[Key, Scored] = {}
        """The likely flips that wait for a verdict."""
        self.accepted: list[Flip] = []
        self.doubted: list[Flip] = []
        self._refuted: dict[Key, Scored] = {}
        self._doubts: list[frozenset[Edit]] = []
        self._decided: set[Key] = set()

    def add(self, results: list[Scored], likely: list[Scored]) -> None:
        self.tried |= {r.variant.key: self._refuted.get(r.variant.key, r) for r in results}
        self.pending |= {r.variant.key: r for r in likely if r.variant.key not in self._decided}

    def doubts(self, variant: Variant) -> bool:
        """Whether it has every swap of a flip that the judge doubted."""
        edits = frozenset(variant.edits if self._doubts else ())
        return any(doubt <= edits for doubt in self._doubts)

    def settle(self, variants: Iterable[Variant]) -> Steps[bool]:
        """Decide the likely flips among the variants, smallest first, until one is accepted."""
        left = {v.key: self.pending[v.key] for v in variants if v.key in self.pending}
        while left:
            variant = smallest_of(list(left.values())).variant
            del left[variant.key], self.pending[variant.key]
            self._decided.add(variant.key)
            if not self.doubts(variant) and (yield from self._decide(variant)):
                return True
        return False

    def settle_nearest(self, count: int) -> Steps[bool]:
        """Decide the texts that came nearest to a flip without seeming to be one."""
        left = (result for key, result in self.tried.items() if key not in self._decided)
        nearest = heapq.nlargest(count, left, key=lambda result: result.value)
        self.add([], nearest)
        return (yield from self.settle(result.variant for result in nearest))

    def flip(self) -> Flip | None:
        """The smallest that the judge accepts, or else the one that it doubts least."""
        if self.accepted:
            return min(self.accepted, key=lambda flip: flip.result.variant.size)
        return max(self.doubted, key=lambda flip: flip.score or 0.0, default=None)

    def kinds(self) -> dict[str, bool]:
        """Each kind of edit that was tried, and whether it is in a flip that counts."""
        flips = self.accepted or filter(None, [self.flip()])
        used = {edit.kind for flip in flips for edit in flip.result.variant.edits}
        tried = {edit.kind for result in self.tried.values() for edit in result.variant.edits}
        return {kind: kind in used for kind in sorted(tried)}

    def _decide(self, variant: Variant) -> Steps[bool]:
        outputs, holds = yield from self._account.confirm(variant.fields, self._goal)
        exact = Scored(variant, float(self._goal.objective(outputs[None])[0]), holds, outputs)
        if not holds:
            sampler = self._account.victim.sampler
            if (
                sampler and sampler.steady
            ):  # a vote is on another scale than what the search follows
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
                self._doubts.append(frozenset(swaps))
                return False
        self.accepted.append(Flip(exact, score))
        return True
