"""The model under attack, as services that the scheduler calls in batches."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from robustkit.attacks.goals import Goal
from robustkit.attacks.scheduler import Answer, Item, Service, Steps, characters
from robustkit.core.errors import RobustkitError
from robustkit.models import stochastic
from robustkit.models.base import (
    Ability,
    Gradients,
    Model,
    NotALabel,
    Scorer,
    TokenValues,
    Traits,
    WordReader,
)
from robustkit.models.batching import batch_scale, similar_lengths
from robustkit.models.black_box import answers_alone
from robustkit.models.logits import Array, agree
from robustkit.models.stochastic import disagreement
from robustkit.text import Variant
from robustkit.text.edits import Key
from robustkit.text.words import Fields

if TYPE_CHECKING:
    from torch import Tensor


_GRADIENT_CHARACTERS = 3000
_PRECISE_SLACK = 0.01  # ten times the error that the trial allows a float32 pass
_WIDEST = 2  # times the slack
_RECHECKS = 3
_SERVED_BATCH = 4096  # texts
_RESAMPLES = 32  # enough to tell a stochastic model from a misread one

Scores = Service[Fields, Array]


class StochasticModelDetected(BaseException):
    """The model changed its answer for a text. This ends every row and not just one, so it is not
    an Exception."""


@dataclass(frozen=True)
class Victim:
    """The services through which the engine asks the model. Several may be the same one."""

    search: Scores
    """Fast scores, which may be off by `slack`."""
    precise: Scores
    """Scores in full precision, on which a proof may rest."""
    exact: Scores
    """The ordinary forward pass. A stochastic model gives fresh samples, [sample, class]."""
    gradients: Service[tuple[Fields, Goal], TokenValues]
    slack: float = 0.0
    sampler: stochastic.Sampler | None = None
    """Set for a stochastic model alone."""
    unknown_token: str = Traits.unknown_token
    repeated_answers: Scores | None = None
    """Repeated answers from a black box that seemed deterministic. Its noise may show only near
    the decision boundary."""
    own_answer: Service[tuple[Fields, tuple[float, ...]], Array] | None = None
    """Puts a flip, with the logits that were found for it, to the user's own object."""
    deciding: Scores | None = None
    """The answers of the user's own object, if the search runs on a fast pass."""
    word_reader: Callable[[], WordReader | None] = lambda: None
    single_answer: Scores | None = None
    """One fresh answer of a stochastic model, which is what its users get. A smoothed model gives
    them its vote instead, and has none."""

    @classmethod
    def of(cls, model: Model, scorer: Scorer, full: Callable[[], Scorer] | None = None) -> "Victim":
        """`full` makes a scorer in full precision, when a proof first needs one."""
        ordinary = scorer.ordinary or scorer.logits == model.logits
        order = tuple if scorer.shares_prefixes else None
        size = _batch_size(model)
        search: Scores = Service(scorer.logits, True, order, size, scorer.prefetch)
        exact: Scores = search if ordinary else Service(model.logits)
        precise = search if scorer.exact else exact
        if full and not scorer.exact:
            made = cache(full)
            precise = Service(lambda texts: made().logits(texts), order=order)
        deciding = exact if scorer.confirms_in_batches else Service(partial(map, model.own_answer))
        again = None
        if ordinary and Ability.GRADIENTS not in model.abilities:
            recheck = partial(stochastic.Sampler(model).sample, count=_RECHECKS)
            again = Service(recheck, remember=False, batch_size=size)
        return cls(
            search,
            precise,
            exact,
            Service(partial(_gradients, model, scorer.gradients), remember=False),
            scorer.slack,
            unknown_token=model.traits.unknown_token,
            repeated_answers=again,
            own_answer=Service(partial(_own_answers, model), remember=False),
            deciding=None if ordinary else deciding,
            word_reader=cache(model.word_reader),
        )

    @classmethod
    def stochastic(cls, model: Model) -> "Victim":
        sampler = stochastic.sampler_for(model)
        search = Service(sampler.search, remember=False, batch_size=_batch_size(model))
        exact = Service(partial(sampler.sample, count=sampler.round), remember=False)
        gradients = Service(partial(_gradients, model, None), remember=False)
        once = Service(model.logits, remember=False, batch_size=_batch_size(model))
        return cls(
            search,
            search,
            exact,
            gradients,
            sampler=sampler,
            unknown_token=model.traits.unknown_token,
            single_answer=None if sampler.fixed_noise else once,
        )

    @classmethod
    def for_training(cls, model: Model, scorer: Scorer) -> "Victim":
        """Training keeps no verdict, so one precision serves every purpose."""
        scores: Scores = Service(scorer.logits)
        gradients = Service(partial(_gradients, model, scorer.gradients), remember=False)
        return cls(scores, scores, scores, gradients, unknown_token=model.traits.unknown_token)

    @property
    def widest_error(self) -> float:
        """How far a gap between logits is off in the `search` scores, in all but freak cases."""
        return max(_PRECISE_SLACK, _WIDEST * self.slack)

    def error(self, precise: bool) -> float:
        """How far a gap between logits may be off in the `search` or the `precise` scores."""
        return min(self.slack, _PRECISE_SLACK) if precise else self.slack


def _batch_size(model: Model) -> int | None:
    """A server gets all that is waiting at once, so that no connection stands idle."""
    return _SERVED_BATCH if model.traits.is_served else None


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
            raise RobustkitError(disagreement(model, text, ours, theirs))
    return answers


def _gradients(
    model: Model, packed: Gradients | None, requests: Sequence[tuple[Fields, Goal]]
) -> list[TokenValues]:
    """A backward pass holds much memory, so it takes small groups of similar length."""
    take, texts = packed or model.gradients, [text for text, _ in requests]
    found: dict[int, TokenValues] = {}
    for group in similar_lengths(
        texts, _GRADIENT_CHARACTERS, not packed, batch_scale(model.device)
    ):
        values = _group_gradients(take, [requests[row] for row in group])
        found.update(zip(group, values, strict=True))
    return [found[row] for row in range(len(requests))]


def _group_gradients(take: Gradients, requests: Sequence[tuple[Fields, Goal]]) -> list[TokenValues]:
    def objective(outputs: "Tensor") -> "Tensor":
        """A linear stand-in with each goal's slope, so that goals can be written without torch."""
        now = outputs.detach().cpu().double().numpy()
        slopes = [goal.gradient(row[None])[0] for (_, goal), row in zip(requests, now, strict=True)]
        return (outputs * outputs.new_tensor(np.array(slopes))).sum(dim=1)

    found = take([text for text, _ in requests], objective)
    return [TokenValues(spans, values.nan_to_num(0, 0, 0)) for spans, values in found]


GRADIENT_COST = 3
"""What a gradient costs in queries: a forward pass, and a backward pass of twice its cost."""

_REQUEST_CHARACTERS = 2_000_000  # a long row's variants are built and sent a few at a time
_SMALLEST_REQUEST = 8  # texts
_LEAST_DISTANCE = 0.2  # a row may stay just short of a flip, so no smaller distance is believed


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
