"""The referee stands between a search and the model, for one attack on one row.

It drops the variants that break a cap or a constraint. It leaves the query budget to `victim.py`,
the confirmation of flips to `confirmation.py`, and the attack's outcome to `recipe.py`.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from random import Random
from typing import NoReturn

import numpy as np

from robustkit.attacks.constraints import NO_CAP, Cap, most_added
from robustkit.attacks.engine.candidates import CandidatePool
from robustkit.attacks.engine.confirmation import FlipVerifier, Scored
from robustkit.attacks.engine.victim import GRADIENT_COST, Answers
from robustkit.attacks.goals import Goal
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import Steps
from robustkit.attacks.spaces.base import Candidates, Space
from robustkit.models.logits import Array
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import characters_added
from robustkit.text.kinds import KINDS, KindTable
from robustkit.text.tokens import tokens_by_word
from robustkit.text.words import Fields


@dataclass(frozen=True)
class Limits:
    """What the user allows on every row, on top of a recipe's own limits."""

    budget: int | None = None
    cap: Cap = NO_CAP
    field: int | None = None
    """The one field of a pair that may be edited."""


@dataclass(frozen=True)
class AttackInstance:
    """One row under attack. All recipes of a run share it."""

    text: Text
    goal: Goal
    answers: Answers
    limits: Limits
    visible: tuple[int, ...]
    """How many characters of each field the model reads."""
    judge: Judge | None = None
    provable: bool = True
    visible_of: Callable[[Fields], tuple[int, ...]] | None = None
    """For a truncated row, gives `visible` for any edited text."""
    kinds: KindTable = KINDS
    by_kind: bool = True

    @cached_property
    def positions(self) -> list[int]:
        """The words of the fields that may be edited. Caps and edit rates refer to these."""
        field = self.limits.field
        return [p for p, word in enumerate(self.text.words) if field in (None, word.field)]

    @cached_property
    def words_read(self) -> int:
        return sum(word.start < self.visible[word.field] for word in self.text.words)


_CHUNK = 8  # variants; fewer waste less after a flip, and more fill batches better
MANY_EDITS = 200
"""A flip with more edits than this is too large to try undoing each of them."""


def in_chunks(variants: Iterable[Variant]) -> Iterator[list[Variant]]:
    """A few variants at a time, so that few queries are spent after a flip."""
    upcoming = iter(variants)
    while chunk := list(islice(upcoming, _CHUNK)):
        yield chunk


class _SearchEnded(BaseException):
    """Ends a search from inside its request. It is not an Exception, so no search swallows it."""


class Referee:
    """All that a search sees of its row. A search never touches the model itself.

    The methods that ask the model are generators: call them with `yield from`.
    """

    text: Text
    """The original text."""
    start: Scored
    """The original text with the model's answer. `start.variant.edit(...)` makes a variant."""
    candidates: Candidates
    """The edits on offer, as a dict from a word's position to a list of `Edit`s."""
    max_edits: float
    """How many words may change. It is infinite if there is no cap."""
    rng: Random
    """This row's own random generator. Using no other keeps a run reproducible."""

    def __init__(
        self,
        instance: AttackInstance,
        rng: Random,
        pool: CandidatePool,
        verifier: FlipVerifier,
        members: Sequence[Space],
        cap: Cap,
    ) -> None:
        self._instance, self._answers = instance, instance.answers
        self._pool, self._verifier, self.members = pool, verifier, members
        self.text, self.rng, self.candidates = instance.text, rng, {}
        self.goal, self.conspicuousness = verifier.goal, verifier.conspicuousness
        self.unknown_token = instance.answers.victim.model.traits.unknown_token
        words = len(instance.positions)
        self.max_edits = min(cap.limit(words), instance.limits.cap.limit(words))
        self.max_added = most_added(pool.constraints)
        self.protected = pool.protected
        """The spans that no edit may touch."""
        self.editable: Collection[int] = pool.editable
        """The positions of the words that may change."""
        self.field = instance.limits.field
        """The one field of a pair that may be edited, if the user named one."""
        self.by_kind = instance.by_kind
        """Whether the row counts in the figures by kind of edit. If not, one flip is enough."""
        self.budget = instance.answers.budget
        """The queries that this attack may make on the row in all."""
        self._unoffered = set(map(id, members))
        self._original = Variant(self.text)
        self._stages: list[str] = []
        self._apart: dict[str, bool] = {}
        self._tricks: dict[str, bool] = {}
        self._unstarted = 0  # calls of `score` whose generator has not been run
        self._cut_short = self._precise = self._any_imprecise = False

    @property
    def queries(self) -> int:
        """The queries that this attack has made on the row."""
        return self._answers.spent

    @property
    def left(self) -> float:
        """The queries that the budget still covers. It is infinite if there is no budget."""
        return self._answers.left

    def score(self, variants: Iterable[Variant], *, stop: bool = True) -> Steps[list[Scored]]:
        """Score the variants that the cap and the constraints allow, and drop the others.

        Each new text costs one query. The search ends here when the budget runs out.

        Args:
            variants: Edited versions of the row's text.
            stop: End the search as soon as a flip is confirmed. If this is false the search goes
                on, and when it ends, the flip with the fewest edits is confirmed.

        Returns:
            A result for each distinct variant that is allowed, in order.
        """
        self._unstarted += 1
        return self._score(variants, stop)

    def _score(self, variants: Iterable[Variant], stop: bool) -> Steps[list[Scored]]:
        self._unstarted -= 1
        allowed = yield from self.allowed(variants)
        outputs = yield from self._answers.score(allowed, self._precise)
        results = self._grade(allowed[: len(outputs)], outputs)
        results, likely = yield from self._screen_flips(results)
        self._verifier.add(results, likely)
        if results and self.start.value < 0:
            nearest = max(result.value for result in results) / self.start.value
            self._answers.distance = min(self._answers.distance, nearest)
        self._any_imprecise |= bool(results) and not self._precise
        if stop:
            yield from self._verifier.verify(result.variant for result in likely)
        if (stop and self._verifier.flip()) or self._answers.is_exhausted:
            raise _SearchEnded
        return [self._verifier.tried[result.variant.key] for result in results]

    def submit(self, variants: Iterable[Variant], *, stop: bool = True) -> Steps[bool]:
        """Confirm and judge the scored variants that seem to flip, smallest first.

        The search ends at one that the judge accepts. With `stop=False` it goes on, and is told
        whether there was one.
        """
        accepted = yield from self._verifier.verify(variants)
        if stop and accepted:
            raise _SearchEnded
        return accepted

    def is_valid(self, variant: Variant) -> Steps[bool]:
        """Whether the judge accepts the variant's meaning. This costs no query."""
        judge = self._instance.judge
        assert judge is not None, "only a search that `needs_judge` may ask"
        return judge.accepts((yield from judge.score(self.text.fields, variant.fields)))

    def end(self) -> NoReturn:
        """End the search, with the flips that it has submitted."""
        raise _SearchEnded

    def try_apart(self, variant: Variant) -> Steps[bool]:
        """Whether an allowed variant flips. The record lists the result under the variant's kind of
        edit, but it never decides the row's outcome."""
        if self.left < 1 or not (yield from self.allowed([variant])):
            return False
        flips = False
        for found in self._likely((yield from self._look([variant]))):
            _, flips = yield from self._answers.confirm(variant, self.goal, found.outputs)
        for kind in {edit.kind for edit in variant.edits}:
            self._apart[kind] = self._apart.get(kind, False) or flips
        return flips

    def try_trick(self, name: str, variant: Variant) -> Steps[bool]:
        """Whether a variant flips that was made without a query, by a rule for all rows. The record
        lists the result under the rule's name. The search goes on."""
        yield from self.score([variant], stop=False)
        yield from self.submit([variant], stop=False)
        self._tricks[name] = any(
            f.result.variant.key == variant.key for f in self._verifier.accepted
        )
        return self._tricks[name]

    def doubts(self, variant: Variant) -> bool:
        """Whether the variant has the swaps of a flip that the judge doubted, and so cannot win."""
        return self._verifier.doubts(variant)

    def aim_for_proof(self, wanted: bool = True) -> None:
        """Score in full precision from here on, so that trying every allowed text is a proof."""
        self._precise = wanted

    def cut_short(self) -> None:
        """Record that the search stopped for lack of queries or samples, before its natural end."""
        self._cut_short = True

    def offer(self, *spaces: Space, only: Collection[int] | None = None) -> Steps[None]:
        """For a search that is `by_member`: take the candidates from these of the `members`.

        With `only`, no helper model runs for the words at other positions.
        """
        for space in spaces:
            self.candidates = yield from self._pool.add(space, self.rng, only)
            self._unoffered.discard(id(space))
        if len(spaces) > 1:
            self.candidates = self._pool.candidates

    def costly(self, space: Space) -> Sequence[int]:
        """The editable words whose candidates from this space take a helper model."""
        return space.costly(self.text, sorted(self.editable))

    def uncover(self) -> bool:
        """Make the words editable that a tried edit pulled inside the model's length limit, by
        saving tokens. Returns whether there are any; `offer` then gives their candidates."""
        if (visible_of := self._instance.visible_of) is None:
            return False
        ends = list(self._instance.visible)
        for variant in (result.variant for result in self._verifier.tried.values()):
            for field, end in enumerate(visible_of(variant.fields)):
                ends[field] = max(ends[field], variant.origin(field, max(end - 1, 0), end)[2])
        return self._pool.reach(ends)

    def within(self, queries: float, search: Steps[None]) -> Steps[None]:
        """Run a part of the search as if it stood alone, with a budget of `queries`. Running out
        of those ends only that part."""
        with self._answers.limited_to(queries):
            yield from self._to_its_end(search)
            self._cut_short |= self._answers.is_exhausted
        if self._verifier.accepted:
            raise _SearchEnded

    def enter(self, stage: str) -> None:
        """Record that the search has reached a stage, unless an earlier stage found a flip."""
        if not self._verifier.flip() and stage not in self._stages:
            self._stages.append(stage)

    def probe(self, variants: Sequence[Variant]) -> Steps[list[float]]:
        """The objective of texts that only guide the search, such as those with a word deleted.
        They cost queries, need not be allowed, and never count as flips."""
        return [result.value for result in (yield from self._look(variants))]

    def screen(self, passages: Sequence[Fields]) -> Steps[list[float]]:
        """The objective of short passages of the row, each read as a text of its own. A passage
        costs the share of a query that it has of the row's length, and never counts as a flip."""
        outputs = yield from self._answers.screen(passages, max(sum(self._instance.visible), 1))
        if outputs is None:
            raise _SearchEnded
        return list(self.goal.objective(np.array(outputs)).tolist()) if outputs else []

    @property
    def can_patch(self) -> bool:
        """Whether the model has a patched pass, and so allows `estimate`."""
        return self._answers.victim.patched() is not None

    def estimate(self, base: Variant, edited: Sequence[Variant]) -> Steps[list[float]]:
        """Estimate by how much each variant's objective is higher than that of `base`, from which
        it differs in a word or two."""
        cost = self.cost_to_estimate(len(edited))
        if (gains := (yield from self._answers.estimate(base, edited, self.goal, cost))) is None:
            raise _SearchEnded
        return list(gains.tolist())

    def cost_to_estimate(self, variants: int) -> int:
        """The queries for a gradient, and for each variant those of three words of the row."""
        return GRADIENT_COST + math.ceil(3 * variants / (self._instance.words_read + 3))

    def consult(self, variants: Sequence[Variant]) -> Steps[list[Array]]:
        """Like `probe`, but gives the outputs, which are exact wherever they seem to flip. This is
        for a search that decides by itself when to stop."""
        results = yield from self._look(variants)
        outputs = {result.variant.key: result.outputs for result in results}
        for near in (result.variant for result in self._likely(results)):
            outputs[near.key], _ = yield from self._answers.confirm(near, self.goal)
        return [outputs[variant.key] for variant in variants]

    def gradient(self, variant: Variant) -> Steps[list[Array]]:
        """For each word of the original, the objective's gradient at its tokens, [token, width]."""
        if (found := (yield from self._answers.gradient(variant, self.goal))) is None:
            raise _SearchEnded
        spans, values = found
        tokens = tokens_by_word(self.text, [span and variant.origin(*span) for span in spans])
        rows = values.double().numpy()
        by_word = [rows[:0]] * len(self.text.words)
        for position, indices in tokens.items():
            by_word[position] = rows[indices]
        return by_word

    def allowed(self, variants: Iterable[Variant]) -> Steps[list[Variant]]:
        """The distinct variants that keep the cap and every constraint. This costs no query."""
        kept = list({v.key: v for v in variants if self._within_limits(v)}.values())
        return (yield from self._screen(kept, flips_only=False))

    def within_added(self, edits: Iterable[Edit]) -> list[Edit]:
        """The edits, without each one that would take the added characters past `max_added`."""
        if (room := self.max_added) == math.inf:
            return list(edits)
        kept = []
        for edit in edits:
            if (growth := characters_added([edit])) <= room:
                room -= growth
                kept.append(edit)
        return kept

    def _to_its_end(self, search: Steps[None]) -> Steps[None]:
        with suppress(_SearchEnded):
            yield from search
        if not self._verifier.accepted:
            yield from self._verifier.verify([r.variant for r in self._verifier.pending.values()])

    def _screen(self, variants: list[Variant], flips_only: bool) -> Steps[list[Variant]]:
        for constraint in self._pool.constraints:
            if constraint.flips_only == flips_only:
                variants = yield from constraint.screen(variants)
        return variants

    def _screen_flips(self, results: list[Scored]) -> Steps[tuple[list[Scored], list[Scored]]]:
        """Drop the likely flips that a constraint refuses. Returns the remaining results, and the
        likely flips among them."""
        likely = self._likely(results)
        kept = yield from self._screen([result.variant for result in likely], flips_only=True)
        refused = {result.variant.key for result in likely} - {v.key for v in kept}
        return (
            [result for result in results if result.variant.key not in refused],
            [result for result in likely if result.variant.key not in refused],
        )

    def _within_limits(self, variant: Variant) -> bool:
        return (
            variant.text is self.text
            and variant.key != self._original.key
            and variant.size <= self.max_edits
            and variant.positions <= self._pool.editable
            and all(map(self._pool.spares, variant.edits if self._pool.protected else ()))
            and (self.field is None or all(edit.field == self.field for edit in variant.edits))
        )

    def _look(self, variants: Sequence[Variant]) -> Steps[list[Scored]]:
        outputs = yield from self._answers.score(variants, self._precise)
        if self._answers.is_exhausted:
            raise _SearchEnded
        return self._grade(variants, outputs)

    def _grade(self, variants: Sequence[Variant], outputs: Sequence[Array]) -> list[Scored]:
        if not outputs:
            return []
        stacked = np.array(outputs)
        values, flips = self.goal.objective(stacked).tolist(), self.goal.reached(stacked).tolist()
        return list(map(Scored, variants, values, flips, outputs))

    def _likely(self, results: list[Scored]) -> list[Scored]:
        """The results that flip, or that miss by no more than the search's precision may be off."""
        return self._near(results, self._answers.victim.error(self._precise))

    def _near(self, results: list[Scored], error: float) -> list[Scored]:
        if not results:
            return []
        outputs = np.array([result.outputs for result in results])
        near = self.goal.reached(outputs, error)
        return [results[index] for index in np.flatnonzero(near)]
