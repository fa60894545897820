"""Attribution methods, which score each word of a text.

A signed score is positive where the word supports the predicted class.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from robustkit.core.errors import IncompatibleError, describe, listing
from robustkit.models import Ability, Model
from robustkit.models.logits import Array
from robustkit.probes.base import Row, RowProbe
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import Target, shares
from robustkit.runs.probe import Explanation, WordSpan
from robustkit.runs.settings import split_names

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
"""The kinds of method that the papers on faithfulness and plausibility compare."""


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
    convergence_error: float | None = None
    converged: bool | None = None
    sampling_error: float | None = None

    def record(self) -> Explanation:
        return Explanation(
            words=[WordSpan(**word._asdict()) for word in self.case.text.words],
            scores={method: self.case.spread(each) for method, each in self.scores.items()},
            outside=self.outside,
            convergence_error=self.convergence_error,
            converged=self.converged,
            bias=self.bias,
            sampling_error=self.sampling_error,
        )


def explain(
    subject: Subject, cases: Sequence[Case], methods: Sequence[str], options: MethodOptions
) -> list[Explained]:
    """Score the words of each case by each method."""
    found, seconds = [Explained(case) for case in cases], {}
    for run in dict.fromkeys(METHODS[method].run for method in methods):
        add_scores, started = resolve_name(run), time.perf_counter()
        add_scores(subject, found, options)
        seconds[run] = (time.perf_counter() - started) / len(cases)
    for each in found:
        each.scores = {method: each.scores[method] for method in methods}
        each.outside = {name: share for name, share in each.outside.items() if name in methods}
        each.seconds = {method: seconds[METHODS[method].run] for method in methods}
    return found


def needs_of(methods: Iterable[str]) -> frozenset[Ability]:
    return frozenset({Ability.SCORES}).union(*(METHODS[method].needs for method in methods))


def rollout(layers: Array, rows: slice = slice(None)) -> Array:
    """Compute some rows of attention rollout (Abnar & Zuidema, 2020).

    `layers` is [layer, token, token]. Each is averaged with the identity, to account for its
    residual connection.
    """
    return through(layers, rows) * 0.5 ** len(layers)


def through(layers: Array, rows: slice) -> Array:
    """Return some rows of the product of the layers, each with the identity added."""
    reach = np.eye(layers.shape[-1])[rows]
    for layer in layers[::-1]:
        reach = reach + reach @ layer
    return reach


def pooled_positions(subject: Subject) -> slice:
    by_pooling = {"first": slice(1), "last": slice(-1, None), "mean": slice(None)}
    return by_pooling[subject.model.pooling()]


def attend(subject: Subject, found: Sequence[Explained], options: MethodOptions) -> None:
    model, readers = subject.model, pooled_positions(subject)
    maps = model.attention([each.case.text.fields for each in found])
    for each, (spans, weights) in zip(found, maps, strict=True):
        layers, grid = weights.double().mean(dim=1).numpy(), each.case.grid(spans)
        read = {"attention": layers[-1, readers], "rollout": rollout(layers, readers)}
        for method, rows in read.items():
            on_words = rows.mean(axis=0) @ grid
            each.scores[method] = shares(on_words)
            if not model.traits.is_additive:
                each.outside[method] = max(1 - float(on_words.sum()), 0)


class _MethodEntry(NamedTuple):
    run: str
    """A function like `attend`, which adds the method's scores to each of a batch. It is named and
    not imported, since those with gradients load torch."""
    needs: tuple[Ability, ...] = ()
    """What the model must offer beside scores."""


_ATTENTION, _GRADIENTS = (Ability.ATTENTION,), (Ability.GRADIENTS,)
METHODS = {
    "attention": _MethodEntry(f"{__name__}:attend", _ATTENTION),
    "rollout": _MethodEntry(f"{__name__}:attend", _ATTENTION),
    "gradient": _MethodEntry(f"{__package__}.gradients:times_input", _GRADIENTS),
    "integrated-gradients": _MethodEntry(f"{__package__}.gradients:integrate", _GRADIENTS),
    "leave-one-out": _MethodEntry(f"{__package__}.deletions:leave_one_out"),
    "decomposition": _MethodEntry(f"{__package__}.gradients:decompose", _GRADIENTS),
    "attention-gradient": _MethodEntry(f"{__package__}.gradients:weigh", _ATTENTION + _GRADIENTS),
    "shapley": _MethodEntry(f"{__package__}.deletions:shapley"),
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
        return 1 + self.permutations if "shapley" in self.methods else 1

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
