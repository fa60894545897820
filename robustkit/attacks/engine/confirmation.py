"""Confirms flips: first on the model's own forward pass, and then with the judge.

A search scores texts on the fast path, so what it finds is only a likely flip.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from robustkit.attacks.engine.victim import Answers, Scores, Verdict, Victim
from robustkit.attacks.goals import Goal, Predict
from robustkit.attacks.judge import Judge
from robustkit.attacks.scheduler import Service, Steps
from robustkit.core.errors import RobustkitError
from robustkit.models import stochastic
from robustkit.models.base import Ability, Model, NotALabel, Scorer
from robustkit.models.black_box import answers_alone
from robustkit.models.logits import Array, agree, distance, softmax
from robustkit.models.wrappers.smoothed import count_votes
from robustkit.text import Edit, Text, Variant
from robustkit.text.edits import Key, how_conspicuous, words_added
from robustkit.text.kinds import KindTable
from robustkit.text.words import Fields

TIE = 1e-4
"""Objectives this close count as equal. Rounding varies with the batch, and must not steer a
search."""

_RECHECKS = 3
_RESAMPLES = 32  # enough to tell a stochastic model from a misread one
_SERVED_BATCH = 4096  # texts
_BLAMED = 64  # the most swaps of a flip that are judged one by one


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


class StochasticModelDetected(BaseException):
    """The model changed its answer for a text. This ends every row and not just one, so it is not
    an Exception."""


class ExactVictim(Victim):
    """Confirms a flip by one pass of the user's own model, which must be deterministic.

    `full` makes a scorer in full precision, when a proof first needs one.
    """

    def __init__(self, model: Model, scorer: Scorer, full: Callable[[], Scorer]) -> None:
        order, size = tuple if scorer.shares_prefixes else None, _batch_size(model)
        search: Scores = Service(scorer.logits, True, order, size, scorer.prefetch)
        super().__init__(model, search, scorer)
        self.slack, self.word_reader = scorer.slack, cache(model.word_reader)
        if not scorer.exact:
            made = cache(full)
            self.precise = Service(lambda texts: made().logits(texts), order=order)
        self._is_fast = not (scorer.ordinary or scorer.logits == model.logits)
        self._ordinary: Scores = Service(model.logits) if self._is_fast else search
        alone: Scores = Service(partial(map, model.own_answer))
        self._deciding = self._ordinary if scorer.confirms_in_batches else alone
        recheck = partial(stochastic.Sampler(model).sample, count=_RECHECKS)
        self._repeated: Scores = Service(recheck, remember=False, batch_size=size)
        self._own = Service(partial(_own_answers, model), remember=False)

    def confirm(
        self, answers: Answers, variant: Variant, goal: Goal | None, seen: Array | None
    ) -> Steps[Verdict]:
        if self._is_fast and goal and seen is not None and goal.met_by(seen):
            # If the user's own object agrees with the fast path's flip, that one pass decides.
            outputs = yield from self._deciding.ask_one(variant.fields)
            if goal.met_by(outputs) and distance(outputs[None], seen[None]) <= self.widest_error:
                return outputs, True
        elif self.precise is not self.search and goal and seen is not None:
            # Most near misses are misses in full precision too, which is quicker to ask.
            (outputs,) = yield from answers.known_or_asked(self.precise, [variant])
            if not goal.reached(outputs[None], self.error(precise=True))[0]:
                return outputs, False
        (outputs,) = yield from answers.known_or_asked(self._ordinary, [variant])
        if goal is None or not goal.met_by(outputs):
            return outputs, False
        if not self._is_fast and Ability.GRADIENTS not in self.model.abilities:
            # The noise of a black box that seemed deterministic may show only near the boundary.
            later = yield from self._repeated.ask_one(variant.fields)
            if stochastic.samples_differ(np.vstack([outputs, later])):
                raise StochasticModelDetected
        outputs = yield from self._own.ask_one((variant.fields, tuple(outputs.tolist())))
        return outputs, goal.met_by(outputs)


def _own_answers(model: Model, flips: Sequence[tuple[Fields, tuple[float, ...]]]) -> list[Array]:
    """If the user's object answers otherwise than the adapter did, no verdict on the row can be
    trusted, so the row ends in error."""
    answers = answers_alone(model, [text for text, _ in flips])
    for (text, found), theirs in zip(flips, answers, strict=True):
        if not agree(ours := np.array(found), theirs, model.traits.tolerance):
            if stochastic.samples_differ(
                np.stack([theirs, *answers_alone(model, [text] * _RESAMPLES)])
            ):
                raise StochasticModelDetected
            raise RobustkitError(stochastic.disagreement(model, text, ours, theirs))
    return answers


def _batch_size(model: Model) -> int | None:
    """A server gets all that is waiting at once, so that no connection stands idle."""
    return _SERVED_BATCH if model.traits.is_served else None


class SampledVictim(Victim):
    """Confirms a stochastic model's flip by the vote of as many fresh samples as that takes."""

    is_exact = False
    # The search's few samples may all have been right on a text that usually flips.
    misses_to_recheck = 16

    def __init__(self, model: Model) -> None:
        sampler, size = stochastic.sampler_for(model), _batch_size(model)
        super().__init__(model, Service(sampler.search, remember=False, batch_size=size))
        self._sampler, self.shares_scale = sampler, not sampler.fixed_noise
        self._round: Scores = Service(partial(sampler.sample, count=sampler.round), remember=False)
        # Users get one fresh answer. A smoothed model gives them its vote instead.
        self._once = None if sampler.fixed_noise else Service(model.logits, False, batch_size=size)

    def confirm(
        self, answers: Answers, variant: Variant, goal: Goal | None, seen: Array | None
    ) -> Steps[Verdict]:
        """Sample again, since the search may have picked this text only because of noise.

        Once one text is too close to call, the row cannot count as robust. Its later texts
        therefore get only enough samples to show a clear flip.
        """
        most = self._sampler.most // 8 if answers.undecided else self._sampler.most
        rounds = answers.samples[variant.key]
        while True:
            if rounds:
                samples = np.concatenate(rounds)
                if isinstance(goal, Predict):
                    verdict = self._sampler.decide(samples, goal.wanted)
                else:
                    verdict = False if stochastic.has_clear_winner(samples) else None
                if verdict is not None or len(samples) >= most:
                    break
            try:
                rounds.append((yield from self._round.ask_one(variant.fields)))
            except NotALabel as error:
                return answers.in_place_of(variant.key, error), False
        if verdict is None and goal is not None:
            answers.undecided.add(variant.key)
        return count_votes(samples), bool(verdict)

    def settle(self, answers: Answers, variant: Variant, goal: Goal, seen: Array) -> Steps[Array]:
        return (yield from answers.confirm(variant, goal))[0]

    def as_served(self, answers: Answers, original: Variant) -> Steps[Array]:
        """A vote would hide a detector that blocks every third harmless text by chance."""
        if self._once is None:
            return (yield from answers.of_original(original))
        outputs: Array = yield from self._once.ask_one(original.fields)
        answers.count_original(original, outputs)
        return outputs

    def slips(self, variant: Variant, goal: Goal) -> Steps[bool]:
        if self._once is None:
            return False
        (answer,) = yield from self._once.ask_tolerating(NotALabel, [variant.fields])
        return isinstance(answer, NotALabel) or goal.met_by(answer)

    def scores(self, outputs: Array) -> Array:
        """The shares of the samples."""
        return softmax(outputs)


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
        answers: Answers,
        goal: Goal,
        judge: Judge | None,
        swaps: Collection[str],
        kinds: KindTable,
    ) -> None:
        self._answers, self.goal, self._judge, self._swaps = answers, goal, judge, swaps
        self.conspicuousness = partial(how_conspicuous, kinds=kinds)
        self.tried: dict[Key, Scored] = {}
        self.pending: dict[Key, Scored] = {}
        """The likely flips that wait for a verdict."""
        self.accepted: list[Flip] = []
        self.doubted: list[Flip] = []
        self._refuted: set[Key] = set()
        self._doubts: list[frozenset[Edit]] = []
        self._decided: set[Key] = set()

    def add(self, results: list[Scored], likely: list[Scored]) -> None:
        """Note scored texts, of which the `likely` ones seem to flip."""
        self.tried |= {r.variant.key: r for r in results if r.variant.key not in self._refuted}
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
        seen = self.tried[variant.key]
        outputs, holds = yield from self._answers.confirm(variant, self.goal, seen.outputs)
        exact = Scored(variant, float(self.goal.objective(outputs[None])[0]), holds, outputs)
        if not holds:
            if not self._answers.victim.shares_scale:
                exact = seen._replace(flipped=False)
            self.tried[variant.key] = exact
            self._refuted.add(variant.key)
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
