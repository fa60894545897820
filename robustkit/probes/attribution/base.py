"""What the probes that run attribution methods share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from robustkit.core.errors import IncompatibleError, describe, listing
from robustkit.models import Ability, Model
from robustkit.probes.attribution.methods import (
    DEFAULT_METHODS,
    METHODS,
    Explained,
    MethodOptions,
    Methods,
    explain,
    needs_of,
)
from robustkit.probes.base import Row, RowProbe
from robustkit.probes.contrast import Target
from robustkit.probes.inputs import Case, Subject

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
