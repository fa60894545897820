"""Counts the queries that a row's attacks make, and enforces each attack's query budget.

Every request about a row reaches the victim through that row's `QueryCounter`.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from robustkit.attacks.engine.scheduler import characters
from robustkit.attacks.engine.victim import Scores, Victim
from robustkit.attacks.goals import Goal
from robustkit.attacks.model_requests import Answer, Item, Service, Steps
from robustkit.models.base import NotALabel
from robustkit.models.logits import Array
from robustkit.models.outputs import TokenValues
from robustkit.text import Variant
from robustkit.text.edits import Key
from robustkit.text.words import Fields

GRADIENT_COST = 3
"""What a gradient costs in queries: a forward pass, and a backward pass of twice its cost."""

_REQUEST_CHARACTERS = 2_000_000  # a long row's variants are built and sent a few at a time
_SMALLEST_REQUEST = 8  # texts
_NEAREST = 0.2  # a row may stay just short of a flip, so no smaller distance is believed


class QueryCounter:
    """One row's requests to the victim.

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
            outputs += yield from self._ask_once(service, chunk)
            self._paid_scores.update((variant.key, self._attack) for variant in chunk)
        return outputs

    def screen(self, passages: Sequence[Fields], whole: int) -> Steps[list[Array] | None]:
        """The outputs for passages of a text, or None if the budget does not cover them.

        They cost a query for every `whole` characters, the length of the text that the model reads.
        """
        cost = math.ceil(sum(map(characters, set(passages))) / whole)
        if cost > self.left:
            self.is_exhausted = True
            return None
        self.spent += cost
        self._screened += cost
        return (yield from self._ask(self.victim.search, passages, passages))

    def gradient(self, variant: Variant, goal: Goal) -> Steps[TokenValues | None]:
        """The goal's gradient at the variant's tokens, or None if the budget does not cover it."""
        if self._paid_gradients.get(variant.key) != self._attack:
            if self.left < GRADIENT_COST:
                self.is_exhausted = True
                return None
            self._paid_gradients[variant.key] = self._attack
            self.spent += GRADIENT_COST
        if (key := (variant.key, type(goal))) not in self._gradients:
            (self._gradients[key],) = yield from self.victim.gradients.ask([(variant.fields, goal)])
        return self._gradients[key]

    def exact(self, variant: Variant) -> Steps[Array]:
        """The outputs of the ordinary forward pass. This costs no query."""
        (outputs,) = yield from self._ask_once(self.victim.exact, [variant])
        return outputs

    def recheck(self, service: Service[Item, Answer], item: Item) -> Steps[Answer]:
        """A fresh answer from one of the victim's services, to confirm a verdict. This costs no
        query."""
        (answer,) = yield from service.ask([item])
        return answer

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
        return self.spent * max(self.distance, _NEAREST)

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

    def _ask_once(self, service: Scores, variants: Sequence[Variant]) -> Steps[list[Array]]:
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
