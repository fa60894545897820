"""Attribution methods, which score each word of a text.

A signed score is positive where the word supports the predicted class.
"""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from robustkit.models import Ability
from robustkit.models.logits import Array, log_odds, log_sigmoid
from robustkit.probes.distances import shares
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Explanation, WordSpan
from robustkit.runs.settings import split_names

if TYPE_CHECKING:
    from robustkit.probes.attribution.gradients import Integral

Method = Literal["attention", "rollout", "gradient", "integrated-gradients", "leave-one-out"]
Methods = Annotated[tuple[Method, ...], BeforeValidator(split_names), Field(min_length=1)]
Target = Literal["log-odds", "probability"]
StepCount = Annotated[int, Field(ge=2)]

ALL: tuple[Method, ...] = get_args(Method)
_NEEDS = {
    "attention": Ability.ATTENTION,
    "rollout": Ability.ATTENTION,
    "gradient": Ability.GRADIENTS,
    "integrated-gradients": Ability.GRADIENTS,
    "leave-one-out": Ability.SCORES,
}


def needs_of(methods: Iterable[str]) -> frozenset[Ability]:
    """Return the abilities that a model must have for these methods."""
    return frozenset({Ability.SCORES, *(_NEEDS[method] for method in methods)})


@dataclass
class Explained:
    """One case with each method's scores for the words that the model reads."""

    case: Case
    scores: dict[str, Array] = field(default_factory=dict)
    outside: dict[str, float] = field(default_factory=dict)
    integral: "Integral | None" = None

    def record(self) -> Explanation:
        return Explanation(
            words=[WordSpan(**word._asdict()) for word in self.case.text.words],
            scores={method: self.case.spread(each) for method, each in self.scores.items()},
            outside=self.outside,
            convergence_error=self.integral.error if self.integral else None,
            converged=self.integral.converged if self.integral else None,
        )


def explain(
    subject: Subject,
    cases: Sequence[Case],
    methods: Sequence[str],
    target: Target = "log-odds",
    steps: int = 50,
    hold: bool = False,
) -> list[Explained]:
    """Score the words of each case by each method.

    With `hold`, the `gradient` method treats attention as constant, if the model allows that.
    """
    found = [Explained(case) for case in cases]
    if {"attention", "rollout"} & {*methods}:
        _attend(subject, found, methods)
    if "gradient" in methods:
        from robustkit.probes.attribution.gradients import times_input

        holding = subject.model.traits.hold_attention if hold else None
        with (holding or nullcontext)():
            products = times_input(subject, cases, target)
        for each, scores in zip(found, products, strict=True):
            each.scores["gradient"] = scores
    if "integrated-gradients" in methods:
        from robustkit.probes.attribution.gradients import integrate

        for each, integral in zip(found, integrate(subject, cases, target, steps), strict=True):
            each.scores["integrated-gradients"], each.integral = integral.scores, integral
    if "leave-one-out" in methods:
        _leave_out(subject, found, target)
    for each in found:
        each.scores = {method: each.scores[method] for method in methods}
    return found


def rollout(layers: Array) -> Array:
    """Compute attention rollout (Abnar & Zuidema, 2020) from weights [layer, token, token].

    Each layer is averaged with the identity, to account for its residual connection.
    """
    reach = eye = np.eye(layers.shape[-1])
    for layer in layers:
        reach = (layer + eye) / 2 @ reach
    return reach


def _attend(subject: Subject, found: Sequence[Explained], methods: Sequence[str]) -> None:
    model = subject.model
    readers = {"first": slice(1), "last": slice(-1, None), "mean": slice(None)}[model.pooling()]
    maps = model.attention([each.case.text.fields for each in found])
    for each, (spans, weights) in zip(found, maps, strict=True):
        layers, grid = weights.double().mean(dim=1).numpy(), each.case.grid(spans)
        for method in (name for name in ("attention", "rollout") if name in methods):
            square = layers[-1] if method == "attention" else rollout(layers)
            on_words = square[readers].mean(axis=0) @ grid
            each.scores[method] = shares(on_words)
            if not model.traits.attends_to_words_only:
                each.outside[method] = max(1 - float(on_words.sum()), 0)


def _leave_out(subject: Subject, found: Sequence[Explained], target: Target) -> None:
    variants = [
        [each.case.without(()), *(each.case.without([i]) for i in range(len(each.case.seen)))]
        for each in found
    ]
    logits = subject.logits(text for texts in variants for text in texts)
    for each, texts in zip(found, variants, strict=True):
        outputs, own = np.stack([logits[text] for text in texts]), each.case.predicted
        odds = np.nan_to_num(log_odds(outputs, np.arange(outputs.shape[1]) == own))
        # Use the probability minus 1, because small changes near 1 would be lost to rounding.
        values = odds if target == "log-odds" else -np.exp(log_sigmoid(-odds))
        each.scores["leave-one-out"] = values[0] - values[1:]
