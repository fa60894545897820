"""The model under attack as services that the scheduler calls, and one row's answers from it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from robustkit.attacks.goals import Goal
from robustkit.attacks.scheduler import Service, Steps, at_once
from robustkit.core.metering import count_sent
from robustkit.models.base import (
    Gradients,
    Model,
    NotALabel,
    Objective,
    Patched,
    Scorer,
    TokenValues,
    WordReader,
)
from robustkit.models.batching import batch_scale, characters, similar_lengths
from robustkit.models.logits import Array
from robustkit.text import Variant
from robustkit.text.edits import Key
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from torch import Tensor


_GRADIENT_CHARACTERS = 3000
_PRECISE_SLACK = 0.01  # ten times the error that the trial allows a float32 pass
_WIDEST = 2  # times the slack

GRADIENT_COST = 3
"""What a gradient costs in queries: a forward pass, and a backward pass of twice its cost."""

_REQUEST_CHARACTERS = 2_000_000  # a long row's variants are built and sent a few at a time
_SMALLEST_REQUEST = 8  # texts
_LEAST_DISTANCE = 0.2  # a row may stay just short of a flip, so no smaller distance is believed

Scores = Service[Fields, Array]
Verdict = tuple[Array, bool]
"""A text's final outputs, and whether they meet the goal."""


class Victim:
    """The services through which the engine asks the model, and how it confirms their answers.

    This one takes the search's scores as final, which is enough for training. Runs keep verdicts,
    and use one of the two strategies in `confirmation.py`.
    """

    slack = 0.0
    """How far the `search` scores may be off."""
    is_exact = True
    """Whether one pass settles a text. Only then may a proof rest on it."""
    shares_scale = True
    """Whether confirmed outputs are on the scale of the search's scores, and may replace them."""
    misses_to_recheck = 0
    """How many of the nearest misses are confirmed too, when a search has found no flip."""

    def __init__(self, model: Model, search: Scores, scorer: Scorer | None = None) -> None:
        """The `scorer` of the search may have faster gradients, and a patched pass."""
        self.model, self.search = model, search
        self.precise = search
        """Scores in full precision."""
        packed = scorer.gradients if scorer else None
        self.gradients = Service(partial(_gradients, model, packed), remember=False)
        self.patched = cache(scorer.patched if scorer else lambda: None)
        self.estimates = Service(partial(_estimates, self.patched), remember=False)
        self.word_reader: Callable[[], WordReader | None] = lambda: None

    @property
    def widest_error(self) -> float:
        """How far a gap between logits is off in the `search` scores, in all but freak cases."""
        return max(_PRECISE_SLACK, _WIDEST * self.slack)

    def error(self, precise: bool) -> float:
        """How far a gap between logits may be off in the `search` or the `precise` scores."""
        return min(self.slack, _PRECISE_SLACK) if precise else self.slack

    def confirm(
        self, answers: "Answers", variant: Variant, goal: Goal | None, seen: Array | None
    ) -> Steps[Verdict]:
        """The final outputs for a variant. `seen` are the search's, if it has scored the text."""
        (outputs,) = yield from answers.known_or_asked(self.precise, [variant])
        return outputs, goal is not None and goal.met_by(outputs)

    def settle(self, answers: "Answers", variant: Variant, goal: Goal, seen: Array) -> Steps[Array]:
        """The final outputs for a text that was confirmed as `seen`, before its goal was known."""
        return at_once(seen)

    def as_served(self, answers: "Answers", original: Variant) -> Steps[Array]:
        """The answer that a user would get for a row that is not attacked."""
        return answers.of_original(original)

    def slips(self, variant: Variant, goal: Goal) -> Steps[bool]:
        """Whether one more answer goes wrong by chance, on a text that was found to hold."""
        return at_once(False)

    def scores(self, outputs: Array) -> Array:
        """The scores that a record shows for confirmed outputs."""
        return self.model.scores(outputs)


def _gradients(
    model: Model, packed: Gradients | None, requests: Sequence[tuple[Fields, Goal]]
) -> list[TokenValues]:
    """A backward pass holds much memory, so it takes small groups of similar length."""
    take, texts = packed or model.gradients, [text for text, _ in requests]
    found: dict[int, TokenValues] = {}
    scale = batch_scale(model.device)
    for group in similar_lengths(texts, _GRADIENT_CHARACTERS, not packed, scale):
        values = _group_gradients(take, [requests[row] for row in group])
        found.update(zip(group, values, strict=True))
    return [found[row] for row in range(len(requests))]


def _group_gradients(take: Gradients, requests: Sequence[tuple[Fields, Goal]]) -> list[TokenValues]:
    found = take([text for text, _ in requests], _linear([goal for _, goal in requests]))
    return [TokenValues(spans, values.nan_to_num(0, 0, 0)) for spans, values in found]


def _estimates(
    patched: Callable[[], Patched | None], requests: Sequence[tuple[Fields, Goal, "_Edited"]]
) -> list[Array]:
    estimate, found = patched(), dict[int, Array]()
    assert estimate is not None
    for group in similar_lengths([text for text, *_ in requests], _GRADIENT_CHARACTERS, False):
        texts, goals, edited = zip(*(requests[row] for row in group), strict=True)
        count_sent(len(texts))
        gains = estimate(texts, [each.texts() for each in edited], _linear(goals))
        found.update(zip(group, gains, strict=True))
    return [found[row] for row in range(len(requests))]


@dataclass(frozen=True, eq=False)
class _Edited:
    """Variants in a request. Their strings are built only when it is answered."""

    variants: Sequence[Variant]

    def texts(self) -> list[Fields]:
        return [variant.fields for variant in self.variants]


def _linear(goals: Sequence[Goal]) -> Objective:
    """A linear stand-in with each goal's slope, so that goals can be written without torch."""

    def objective(outputs: "Tensor") -> "Tensor":
        now = outputs.detach().cpu().double().numpy()
        slopes = [goal.gradient(row[None])[0] for goal, row in zip(goals, now, strict=True)]
        return (outputs * outputs.new_tensor(np.array(slopes))).sum(dim=1)

    return objective


class Answers:
    """All that the victim has said about one row, and what that cost.

    A query is a distinct text that is scored. Each attack pays for a text once, from its own
    budget. The row's attacks share the answers, so the victim is asked about a text only once, and
    `total` counts it only once. Confirming a flip is free.
    """

    def __init__(self, victim: Victim) -> None:
        self.victim = victim
        self.budget: float = math.inf
        self.spent = 0
        """The queries of the present attack."""
        self.is_exhausted = False
        """Whether the present attack has been refused a query."""
        self.distance = 1.0
        """The share of the way to a flip that the present attack has still to go."""
        self.non_labels: dict[Key, str] = {}
        """A chat model's replies that are none of its labels, by their texts."""
        self.samples: defaultdict[Key, list[Array]] = defaultdict(list)
        """A stochastic model's rounds of samples for each text, [sample, class]."""
        self.undecided: set[Key] = set()
        """The texts on which a stochastic model's usual answer was too close to call."""
        self._original: Array | None = None
        self._attack = self._screened = 0
        # For each text, the number of the last attack that paid for its scores or its gradient.
        self._paid_scores: dict[Key, int] = {}
        self._paid_gradients: dict[Key, int] = {}
        self._outputs: defaultdict[Scores, dict[Key, Array]] = defaultdict(dict)
        self._gradients: dict[tuple[Key, type[Goal]], TokenValues] = {}

    @property
    def total(self) -> int:
        """The queries of all attacks on the row."""
        return len(self._paid_scores) + GRADIENT_COST * len(self._gradients) + self._screened

    @property
    def left(self) -> float:
        """The queries that the present attack may still make."""
        return self.budget - self.spent

    @property
    def saw_flat_gradient(self) -> bool:
        """Whether some gradient was zero, or not finite, at every token."""
        return any(not values.any() for _, values in self._gradients.values())

    def start_attack(self, budget: float) -> None:
        """Charge later queries to a new attack, which has this budget."""
        self._attack += 1
        self.budget, self.spent, self.is_exhausted = budget, 0, False
        self.distance = 1.0

    @contextmanager
    def limited_to(self, queries: float) -> Iterator[None]:
        """Lower the budget for a part of an attack. The `queries` include the original text, so
        one fewer are new."""
        whole = self.budget
        self.budget = min(whole, self.spent - 1 + queries)
        yield
        self.budget, self.is_exhausted = whole, False

    def of_original(self, original: Variant) -> Steps[Array]:
        """The final outputs for the unedited text."""
        outputs, _ = yield from self.confirm(original)
        self.count_original(original, outputs if self.victim.shares_scale else None)
        return outputs

    def confirm(
        self, variant: Variant, goal: Goal | None = None, seen: Array | None = None
    ) -> Steps[Verdict]:
        """The final outputs for a variant, by the victim's strategy. This costs no query."""
        return self.victim.confirm(self, variant, goal, seen)

    def count_original(self, original: Variant, outputs: Array | None) -> None:
        """Count the original text as the row's first query. Searches start from its `outputs`, if
        they are given."""
        self._paid_scores.setdefault(original.key, 0)
        self._original = outputs
        if outputs is not None:
            for service in (self.victim.search, self.victim.precise):
                self._outputs[service][original.key] = outputs

    def score(self, variants: Sequence[Variant], precise: bool = False) -> Steps[list[Array]]:
        """The outputs for as many of the variants, from the first, as the budget covers."""
        if not (variants := self._charge(variants)):
            return []
        service = self.victim.precise if precise else self.victim.search
        length = 1 + sum(map(len, variants[0].text.fields))
        size = max(_REQUEST_CHARACTERS // length, _SMALLEST_REQUEST)
        outputs = []
        for start in range(0, len(variants), size):
            chunk = variants[start : start + size]
            outputs += yield from self.known_or_asked(service, chunk)
            self._paid_scores.update((variant.key, self._attack) for variant in chunk)
        return outputs

    def screen(self, passages: Sequence[Fields], whole: int) -> Steps[list[Array] | None]:
        """The outputs for passages of a text, or None if the budget does not cover them.

        They cost a query for every `whole` characters, the length of the text that the model reads.
        """
        if not self._pay(math.ceil(sum(map(characters, set(passages))) / whole)):
            return None
        return (yield from self._ask(self.victim.search, passages, passages))

    def estimate(
        self, base: Variant, edited: Sequence[Variant], goal: Goal, cost: int
    ) -> Steps[Array | None]:
        """By how much each variant's objective is higher than that of `base`, by a patched pass.
        None if the budget does not cover its `cost`."""
        if not self._pay(cost):
            return None
        request = (base.fields, goal, _Edited(edited))
        return (yield from self.victim.estimates.ask([request], self._rank + cost))[0]

    def _pay(self, cost: int) -> bool:
        if cost > self.left:
            self.is_exhausted = True
            return False
        self.spent += cost
        self._screened += cost
        return True

    def gradient(self, variant: Variant, goal: Goal) -> Steps[TokenValues | None]:
        """The goal's gradient at the variant's tokens, or None if the budget does not cover it."""
        if self._paid_gradients.get(variant.key) != self._attack:
            if self.left < GRADIENT_COST:
                self.is_exhausted = True
                return None
            self._paid_gradients[variant.key] = self._attack
            self.spent += GRADIENT_COST
        if (key := (variant.key, type(goal))) not in self._gradients:
            self._gradients[key] = yield from self.victim.gradients.ask_one((variant.fields, goal))
        return self._gradients[key]

    def in_place_of(self, key: Key, error: NotALabel) -> Array:
        """Note a reply that is no label, and let the original's outputs stand for it. It is then
        neither a flip nor a step toward one, and the search goes on."""
        self.non_labels[key] = error.reply
        if self._original is None:
            raise error
        return self._original

    @property
    def _rank(self) -> float:
        """A row that has cost much and is still far from a flip is likely to cost much more."""
        return self.spent * max(self.distance, _LEAST_DISTANCE)

    def _charge(self, variants: Sequence[Variant]) -> Sequence[Variant]:
        """Pay for the variants in order, and return those that the budget covers."""
        charged: set[Key] = set()
        for index, key in enumerate(variant.key for variant in variants):
            if self._paid_scores.get(key) != self._attack and key not in charged:
                if self.spent >= self.budget:
                    self.is_exhausted = True
                    return variants[:index]
                charged.add(key)
                self.spent += 1
        return variants

    def known_or_asked(self, service: Scores, variants: Sequence[Variant]) -> Steps[list[Array]]:
        """A service's outputs, which it gives only once for each text. This charges nothing."""
        known = self._outputs[service]
        fresh = [variant for variant in variants if variant.key not in known]
        keys = [variant.key for variant in fresh]
        answers = yield from self._ask(service, [variant.fields for variant in fresh], keys)
        known.update(zip(keys, answers, strict=True))
        return [known[variant.key] for variant in variants]

    def _ask(
        self, service: Scores, texts: Sequence[Fields], keys: Sequence[Key]
    ) -> Steps[list[Array]]:
        answers = yield from service.ask_tolerating(NotALabel, texts, self._rank)
        return [
            self.in_place_of(key, answer) if isinstance(answer, NotALabel) else answer
            for key, answer in zip(keys, answers, strict=True)
        ]
