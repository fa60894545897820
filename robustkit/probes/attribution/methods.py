"""Attribution methods, which score each word of a text.

A signed score is positive where the word supports the predicted class.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from robustkit.core.errors import IncompatibleError, describe, listing
from robustkit.models import Ability, Model
from robustkit.models.logits import Array
from robustkit.probes.attribution import deletions
from robustkit.probes.base import Row, RowProbe
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import Target, shares
from robustkit.runs.probe import Explanation, WordSpan
from robustkit.runs.settings import split_names

if TYPE_CHECKING:
    from robustkit.probes.attribution.gradients import Integral

Method = Literal[
    "attention",
    "rollout",
    "gradient",
    "integrated-gradients",
    "leave-one-out",
    "decomposition",
    "attention-gradient",
    "shapley",
]
Methods = Annotated[tuple[Method, ...], BeforeValidator(split_names), Field(min_length=1)]

DEFAULT_METHODS: tuple[Method, ...] = (
    "attention",
    "rollout",
    "gradient",
    "integrated-gradients",
    "leave-one-out",
)


class MethodOptions(NamedTuple):
    """What the methods explain, and how finely."""

    target: Target = "log-odds"
    steps: int = 50
    permutations: int = 20
    hold: bool = False
    """Whether the `gradient` method treats attention as constant, if the model allows that."""


@dataclass
class Explained:
    """One case with each method's scores for the words that the model reads."""

    case: Case
    scores: dict[str, Array] = field(default_factory=dict)
    outside: dict[str, float] = field(default_factory=dict)
    bias: dict[str, float] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    """This case's equal share of the time that each method took for its batch."""
    integral: "Integral | None" = None
    sampling_error: float | None = None

    def record(self) -> Explanation:
        return Explanation(
            words=[WordSpan(**word._asdict()) for word in self.case.text.words],
            scores={method: self.case.spread(each) for method, each in self.scores.items()},
            outside=self.outside,
            convergence_error=self.integral.error if self.integral else None,
            converged=self.integral.converged if self.integral else None,
            bias=self.bias,
            sampling_error=self.sampling_error,
        )


def explain(
    subject: Subject, cases: Sequence[Case], methods: Sequence[str], options: MethodOptions
) -> list[Explained]:
    """Score the words of each case by each method."""
    found, seconds = [Explained(case) for case in cases], {}
    for run in dict.fromkeys(METHODS[method].run for method in methods):
        started = time.perf_counter()
        run(subject, found, options)
        seconds[run] = (time.perf_counter() - started) / len(cases)
    for each in found:
        each.scores = {method: each.scores[method] for method in methods}
        each.outside = {name: share for name, share in each.outside.items() if name in methods}
        each.seconds = {method: seconds[METHODS[method].run] for method in methods}
    return found


def needs_of(methods: Iterable[str]) -> frozenset[Ability]:
    """Return the abilities that a model must have for these methods."""
    return frozenset({Ability.SCORES}).union(*(METHODS[method].needs for method in methods))


def rollout(layers: Array, rows: slice = slice(None)) -> Array:
    """Compute some rows of attention rollout (Abnar & Zuidema, 2020).

    `layers` is [layer, token, token]. Each is averaged with the identity, to account for its
    residual connection.
    """
    return _through(layers, rows) * 0.5 ** len(layers)


def _through(layers: Array, rows: slice) -> Array:
    """Return some rows of the product of the layers, each with the identity added."""
    reach = np.eye(layers.shape[-1])[rows]
    for layer in layers[::-1]:
        reach = reach + reach @ layer
    return reach


def _readers(subject: Subject) -> slice:
    """Return the positions that the classifier pools."""
    return {"first": slice(1), "last": slice(-1, None), "mean": slice(None)}[
        subject.model.pooling()
    ]


def _attend(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    model, readers = subject.model, _readers(subject)
    maps = model.attention([each.case.text.fields for each in found])
    for each, (spans, weights) in zip(found, maps, strict=True):
        layers, grid = weights.double().mean(dim=1).numpy(), each.case.grid(spans)
        read = {"attention": layers[-1, readers], "rollout": rollout(layers, readers)}
        for method, rows in read.items():
            on_words = rows.mean(axis=0) @ grid
            each.scores[method] = shares(on_words)
            if not model.traits.is_additive:
                each.outside[method] = max(1 - float(on_words.sum()), 0)


def _weigh_attention(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    """Chefer et al. (2021). The identity that they start from says nothing, and is taken out."""
    from robustkit.probes.attribution.gradients import weighted_attention

    readers, maps = _readers(subject), weighted_attention(subject, _cases(found), options.target)
    for each, (spans, products) in zip(found, maps, strict=True):
        layers = products.double().relu().mean(dim=1).numpy()
        relevance = _through(layers, readers) - np.eye(len(spans))[readers]
        each.scores["attention-gradient"] = shares(relevance.mean(axis=0) @ each.case.grid(spans))


def _multiply(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    from robustkit.probes.attribution.gradients import times_input

    holding = subject.model.traits.hold_attention if options.hold else None
    with (holding or nullcontext)():
        products = times_input(subject, _cases(found), options.target)
    for each, scores in zip(found, products, strict=True):
        each.scores["gradient"] = scores


def _integrate(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    from robustkit.probes.attribution.gradients import integrate

    integrals = integrate(subject, _cases(found), options.target, options.steps)
    for each, integral in zip(found, integrals, strict=True):
        each.scores["integrated-gradients"], each.integral = integral.scores, integral


def _decompose(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    from robustkit.probes.attribution.gradients import decompose

    for each, parts in zip(found, decompose(subject, _cases(found), options.target), strict=True):
        each.scores["decomposition"], each.bias["decomposition"] = parts


def _leave_out(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    drops = deletions.leave_one_out(subject, _cases(found), options.target)
    for each, scores in zip(found, drops, strict=True):
        each.scores["leave-one-out"] = scores


def _shapley(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    values = deletions.shapley(subject, _cases(found), options.target, options.permutations)
    for each, own in zip(found, values, strict=True):
        each.scores["shapley"], each.bias["shapley"], each.sampling_error = own


def _cases(found: Sequence[Explained]) -> list[Case]:
    return [each.case for each in found]


class _MethodEntry(NamedTuple):
    run: Callable[[Subject, Sequence[Explained], MethodOptions], None]
    """Adds the method's scores to each of a batch."""
    needs: tuple[Ability, ...] = ()
    """What the model must offer beside scores."""


METHODS = {
    "attention": _MethodEntry(_attend, (Ability.ATTENTION,)),
    "rollout": _MethodEntry(_attend, (Ability.ATTENTION,)),
    "gradient": _MethodEntry(_multiply, (Ability.GRADIENTS,)),
    "integrated-gradients": _MethodEntry(_integrate, (Ability.GRADIENTS,)),
    "leave-one-out": _MethodEntry(_leave_out),
    "decomposition": _MethodEntry(_decompose, (Ability.GRADIENTS,)),
    "attention-gradient": _MethodEntry(_weigh_attention, (Ability.ATTENTION, Ability.GRADIENTS)),
    "shapley": _MethodEntry(_shapley),
}


_USUAL = MethodOptions()


@dataclass(frozen=True)
class AttributionProbe(RowProbe[Row]):
    """A probe that scores words by the methods that the user picks."""

    methods: Methods = DEFAULT_METHODS
    steps: Annotated[int, Field(ge=2)] = _USUAL.steps
    """For integrated gradients."""
    permutations: Annotated[int, Field(ge=4, multiple_of=2)] = _USUAL.permutations
    """For Shapley values."""

    @property
    def needs(self) -> frozenset[Ability]:
        return needs_of(self.methods)

    @property
    def queries_per_word(self) -> int:
        return 1 + self.permutations * ("shapley" in self.methods)

    def advice(self, model: Model) -> str:
        """Name the methods that need more than the model offers, and those that do not."""
        able = [name for name in METHODS if needs_of([name]) <= model.abilities]
        if not able:
            return ""
        unfit = listing(name for name in self.methods if name not in able)
        return f"That rules out {unfit}. --set {self.name}.methods={','.join(able)} would fit."

    def check(self, subject: Subject) -> None:
        """Try each method that looks inside the network. That also keeps set-up out of its time."""
        for method in self.methods:
            if failure := _failure(subject, method):
                raise IncompatibleError(
                    f"{method} does not fit {subject.model.name}. {failure:.200} Leave it out of "
                    f"--set {self.name}.methods."
                )

    def explained(
        self,
        subject: Subject,
        cases: Sequence[Case],
        target: Target = "margin",
        hold: bool = False,
    ) -> list[Explained]:
        options = MethodOptions(target, self.steps, self.permutations, hold)
        return explain(subject, cases, self.methods, options)


def fits(subject: Subject, method: str) -> bool:
    return needs_of([method]) <= subject.model.abilities and not _failure(subject, method)


def _failure(subject: Subject, method: str) -> str | None:
    """One text may fail for a reason of its own, so a method is unfit only if all do."""
    failure = None
    for text in subject.trial_texts if METHODS[method].needs else ():
        try:
            explain(subject, subject.cases([text]), [method], MethodOptions(steps=2))
            return None
        except Exception as error:
            failure = f"{describe(error).rstrip('.')}."
    return failure
