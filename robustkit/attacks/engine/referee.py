"""The referee of one attack on one row: it keeps the limits, counts queries and decides flips."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np

from robustkit.attacks.base import NO_CAP, Candidates, Cap, Space
from robustkit.attacks.engine.candidates import CandidatePool
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.verification import FlipVerifier, Scored, best_of
from robustkit.attacks.engine.victim import GRADIENT_COST, QueryCounter
from robustkit.attacks.goals import Goal, scale_free
from robustkit.attacks.judge import Judge
from robustkit.attacks.steps import Steps
from robustkit.models.logits import Array
from robustkit.runs.attack.records import Attempt, Outcome
from robustkit.text import Fields, Text, Variant
from robustkit.text.edits import Key, text_key
from robustkit.text.tokens import tokens_by_word

_AT_ONCE = 8  # fewer waste less after a flip, more fill batches better
_REQUEST = 2_000_000  # characters that are spelled out and sent to the model at a time
_NEAREST = 16  # texts that a random model is asked about again, though none seemed to flip


def in_chunks(variants: Iterable[Variant]) -> Iterator[list[Variant]]:
    """A few variants at a time, so that few queries are spent after a flip."""
    upcoming = iter(variants)
    while part := list(islice(upcoming, _AT_ONCE)):
        yield part


@dataclass(frozen=True)
class Limits:
    """What the user allows on every row, on top of a recipe's own limits."""

    budget: int | None = None
    cap: Cap = NO_CAP
    field: int | None = None


@dataclass(frozen=True)
class AttackInstance:
    """One row under attack. `visible` is how much of each field the model reads. A row that is
    cut short has `visible_of`, which tells the same of any text."""

    text: Text
    goal: Goal
    account: QueryCounter
    limits: Limits
    visible: tuple[int, ...]
    judge: Judge | None = None
    provable: bool = True
    visible_of: Callable[[Fields], tuple[int, ...]] | None = None

    @cached_property
    def positions(self) -> list[int]:
        """The words of the fields that may be edited, which caps and edit rates refer to."""
        field = self.limits.field
        return [p for p, word in enumerate(self.text.words) if field in (None, word.field)]


class SearchResult(NamedTuple):
    """`best` is the confirmed flip, or else the allowed variant that came nearest."""

    attempt: Attempt
    best: Scored


class _SearchEnded(BaseException):
    """Ends a search from inside its request. Not an Exception, so no search swallows it."""


class Referee:
    """All that a search sees of its row.

    `start` is the scored original, `candidates` the edits on offer by position, `max_edits` the
    cap in words, and `rng` a generator of this row's own.
    """

    start: Scored

    def __init__(self, case: AttackInstance, recipe: Recipe, rng: Random) -> None:
        self.text, self.rng = case.text, rng
        self.goal = scale_free(case.goal) if recipe.search.by_margin else case.goal
        self.unknown_token = case.account.victim.unknown_token
        self.candidates: Candidates = {}
        words = len(case.positions)
        self.max_edits = min(recipe.cap.limit(words), case.limits.cap.limit(words))
        self._case, self._recipe = case, recipe
        self.members = recipe.space.members() if recipe.space else ()
        self._unoffered = set(map(id, self.members))
        self._budget = case.limits.budget or recipe.budget or math.inf
        self._offers = CandidatePool(case.text, recipe, case.positions, case.visible, self._budget)
        self._original = text_key(case.text.fields)
        self._asked = {self._original}
        self._gradients: set[Key] = set()
        self._found = FlipVerifier(case.account, self.goal, case.judge, recipe.swaps)
        self._stages: list[str] = []
        self._out_of_budget = self._cut_short = False
        self._precise = self._any_imprecise = False

    @property
    def queries(self) -> int:
        return len(self._asked) + GRADIENT_COST * len(self._gradients)

    @property
    def left(self) -> float:
        """Queries that the budget still covers."""
        return self._budget - self.queries

    def score(self, variants: Iterable[Variant], *, stop: bool = True) -> Steps[list[Scored]]:
        """Score the variants that the limits and the rules allow, and drop the others.

        The search ends here if one is confirmed to flip. With `stop=False` it goes on, and when
        it ends, the flip with the fewest edits is the one that is confirmed.
        """
        allowed = yield from self.allowed(variants)
        outputs = yield from self._spend(allowed)
        results = self._grade(allowed[: len(outputs)], outputs)
        results, likely = yield from self._screen_flips(results)
        self._found.add(results, likely)
        self._any_imprecise |= bool(results) and not self._precise
        if stop:
            yield from self._found.settle(result.variant for result in likely)
        if (stop and self._found.flip()) or self._out_of_budget:
            raise _SearchEnded
        return [self._found.tried[result.variant.key] for result in results]

    def submit(self, variants: Iterable[Variant], *, stop: bool = True) -> Steps[bool]:
        """Confirm and judge the scored variants that seem to flip, smallest first. The search ends
        at one that the judge accepts; with `stop=False`, it is told whether there was one."""
        accepted = yield from self._found.settle(variants)
        if stop and accepted:
            raise _SearchEnded
        return accepted

    def doubts(self, variant: Variant) -> bool:
        """Whether it holds the swaps of a flip that the judge doubted, and so cannot win."""
        return self._found.doubts(variant)

    def aim_for_proof(self, wanted: bool = True) -> None:
        """Score in full precision from here on, so that trying every allowed text is a proof."""
        self._precise = wanted

    def cut_short(self) -> None:
        """Say that the search stopped for lack of queries or draws, and not of ideas."""
        self._cut_short = True

    def offer(self, *spaces: Space) -> Steps[None]:
        """For a search `by_member`: make these of the `members` give the candidates."""
        for space in spaces:
            self.candidates = yield from self._offers.add(space, self.rng)
            self._unoffered.discard(id(space))
        if len(spaces) > 1:
            self.candidates = self._offers.candidates

    def uncover(self) -> bool:
        """Let the words change that a tried edit pulled inside the model's length limit, by saving
        tokens. Returns whether there are any, whose candidates `offer` then gives."""
        if (visible_of := self._case.visible_of) is None:
            return False
        ends = list(self._case.visible)
        for variant in (result.variant for result in self._found.tried.values()):
            for field, end in enumerate(visible_of(variant.fields)):
                ends[field] = max(ends[field], variant.origin(field, max(end - 1, 0), end)[2])
        return self._offers.reach(ends)

    def within(self, queries: float, search: Steps[None]) -> Steps[None]:
        """Run a part of the search as if it stood alone, with a budget of `queries`. Running out
        of those ends only that part."""
        whole = self._budget
        self._budget = min(whole, self.queries - 1 + queries)  # the original is its first query
        yield from self._to_its_end(search)
        self._cut_short |= self._out_of_budget
        self._budget, self._out_of_budget = whole, False
        if self._found.accepted:
            raise _SearchEnded

    def enter(self, stage: str) -> None:
        """Put a stage of the search on record, unless an earlier one found a flip."""
        if not self._found.flip() and stage not in self._stages:
            self._stages.append(stage)

    def probe(self, variants: Sequence[Variant]) -> Steps[list[float]]:
        """The objective of texts that only guide the search: they cost queries and never win."""
        return [result.value for result in (yield from self._look(variants))]

    def consult(self, variants: Sequence[Variant]) -> Steps[list[Array]]:
        """As `probe`, but the outputs, which are exact wherever they seem to flip. For a search
        that decides by itself when to stop."""
        results = yield from self._look(variants)
        outputs = {result.variant.key: result.outputs for result in results}
        for near in (result.variant for result in self._likely(results)):
            outputs[near.key], _ = yield from self._case.account.confirm(near.fields, self.goal)
        return [outputs[variant.key] for variant in variants]

    def gradient(self, variant: Variant) -> Steps[list[Array]]:
        """For each word of the original, the objective's gradient at its pieces, [piece, width]."""
        if variant.key not in self._gradients and self.left < GRADIENT_COST:
            self._out_of_budget = True
            raise _SearchEnded
        self._gradients.add(variant.key)
        spans, values = yield from self._case.account.gradient(variant.fields, self.goal)
        pieces = tokens_by_word(self.text, [span and variant.origin(*span) for span in spans])
        rows = values.double().numpy()
        by_word = [rows[:0]] * len(self.text.words)
        for position, indices in pieces.items():
            by_word[position] = rows[indices]
        return by_word

    def allowed(self, variants: Iterable[Variant]) -> Steps[list[Variant]]:
        """The distinct variants that keep every limit and rule, against the original. Free."""
        kept = list({v.key: v for v in variants if self._within_limits(v)}.values())
        return (yield from self._screen(kept, flips_only=False))

    def conduct(self) -> Steps[SearchResult]:
        """Run the recipe's search and say how it ended."""
        yield from self._case.account.open(self.text.fields)
        clean = yield from self._case.account.score([self.text.fields])
        (self.start,) = self._grade([Variant(self.text)], clean)
        space, search = self._recipe.space, self._recipe.search
        if space is not None and not search.by_member:
            yield from self.offer(space)
            self._unoffered.clear()
        if self.candidates or space is None or search.by_member:
            yield from self._to_its_end(search.run(self))
        if self._case.account.victim.sampler and not self._found.accepted:
            # The search's few draws may all have been right on a text that usually flips.
            yield from self._found.settle_nearest(_NEAREST)
        return self._verdict()

    def _to_its_end(self, search: Steps[None]) -> Steps[None]:
        with suppress(_SearchEnded):
            yield from search
        if not self._found.accepted:
            yield from self._found.settle([r.variant for r in self._found.pending.values()])

    def _screen(self, variants: list[Variant], flips_only: bool) -> Steps[list[Variant]]:
        for constraint in self._recipe.constraints:
            if constraint.flips_only == flips_only:
                variants = yield from constraint.screen(variants)
        return variants

    def _screen_flips(self, results: list[Scored]) -> Steps[tuple[list[Scored], list[Scored]]]:
        """The results less the likely flips that a rule refuses, and the other likely flips."""
        likely = self._likely(results)
        kept = yield from self._screen([result.variant for result in likely], flips_only=True)
        refused = {result.variant.key for result in likely} - {v.key for v in kept}
        return (
            [result for result in results if result.variant.key not in refused],
            [result for result in likely if result.variant.key not in refused],
        )

    def _within_limits(self, variant: Variant) -> bool:
        field = self._case.limits.field
        return (
            variant.text is self.text
            and variant.key != self._original
            and variant.size <= self.max_edits
            and variant.positions <= self._offers.editable
            and (field is None or all(edit.field == field for edit in variant.edits))
        )

    def _look(self, variants: Sequence[Variant]) -> Steps[list[Scored]]:
        outputs = yield from self._spend(variants)
        if self._out_of_budget:
            raise _SearchEnded
        return self._grade(variants, outputs)

    def _spend(self, variants: Sequence[Variant]) -> Steps[list[Array]]:
        """Outputs for as many of the variants, from the first, as the budget covers."""
        most = self._budget - GRADIENT_COST * len(self._gradients)
        at_once = max(_REQUEST // (1 + sum(map(len, self.text.fields))), _AT_ONCE)
        outputs: list[Array] = []
        texts: list[Fields] = []
        for variant in variants:
            if len(self._asked) >= most and variant.key not in self._asked:
                self._out_of_budget = True
                break
            self._asked.add(variant.key)
            texts.append(variant.fields)
            if len(texts) == at_once:
                outputs += yield from self._case.account.score(texts, self._precise)
                texts = []
        return outputs + (yield from self._case.account.score(texts, self._precise))

    def _grade(self, variants: Sequence[Variant], outputs: Sequence[Array]) -> list[Scored]:
        if not outputs:
            return []
        stacked = np.array(outputs)
        values, flips = self.goal.objective(stacked).tolist(), self.goal.reached(stacked).tolist()
        return list(map(Scored, variants, values, flips, outputs))

    def _likely(self, results: list[Scored]) -> list[Scored]:
        """Those that flip, or that miss by no more than the search's arithmetic may be off."""
        if not results:
            return []
        outputs = np.array([result.outputs for result in results])
        near = self.goal.reached(outputs, self._case.account.victim.error(self._precise))
        return [results[index] for index in np.flatnonzero(near)]

    def _verdict(self) -> SearchResult:
        flip = self._found.flip()
        best = flip.result if flip else best_of([self.start, *self._found.tried.values()])
        attempt = Attempt(
            attack=self._recipe.name,
            result=self._outcome(),
            queries=self.queries,
            edits=list(best.variant.edits),
            words_changed=best.variant.size,
            judge_score=flip.score if flip else None,
            doubted=len(self._found.doubted),
            kinds=self._found.kinds(),
            stages=self._stages,
        )
        return SearchResult(attempt, best)

    def _outcome(self) -> Outcome:
        if self._found.flip():
            return Outcome.FOOLED if self._found.accepted else Outcome.SUSPECT
        tried = self._found.tried
        ran_out = self._out_of_budget or self._cut_short or self._offers.is_partial
        if any(text_key(text) in tried for text in self._case.account.undecided):
            return Outcome.UNDECIDED
        if not tried and not ran_out:
            return Outcome.NO_CANDIDATES
        listed = self._recipe.space and not (self._unoffered or self._recipe.search.own_edits)
        if tried and listed and self._offers.are_all_in(tried, self.max_edits):
            proved = self._case.provable and not self._any_imprecise
            return Outcome.PROVED if proved else Outcome.SURVIVED
        return Outcome.OUT_OF_BUDGET if ran_out else Outcome.SURVIVED
