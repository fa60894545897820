"""What the permutation and adversarial-attention probes share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeVar

import numpy as np
from pydantic import PlainValidator

from robustkit.core.errors import InputError, count
from robustkit.probes.base import RowProbe, by_prediction
from robustkit.probes.contrast import contenders
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, ProbeRow, ProbeRun
from robustkit.runs.stats import mean

if TYPE_CHECKING:
    from robustkit.probes.attention.intervention import AttentionIntervention


class InterventionRow(ProbeRow):
    """The record of a probe that replaces the model's attention."""

    peak: float | None = None
    """The largest weight on a word."""
    outside: float | None = None
    """The share of attention on special tokens and punctuation."""


Row = TypeVar("Row", bound=InterventionRow)


def _layer(value: object) -> int | str:
    name = str(value).strip().lower()
    if name in ("last", "all"):
        return name
    if not (name.isdecimal() and int(name)):
        raise ValueError("give last, all, or a layer's number from 1")
    return int(name)


@dataclass(frozen=True)
class InterventionProbe(RowProbe[Row]):
    """A probe that replaces the model's attention, in one layer or in all."""

    layer: Annotated[int | str, PlainValidator(_layer)] = "last"
    """`last`, `all`, or a layer's number from 1."""

    def check(self, subject: Subject) -> None:
        if isinstance(self.layer, int) and self.layer > subject.layers:
            raise InputError(
                f"--set {self.name}.layer cannot be {self.layer}: {subject.model.name} has "
                f"{count(subject.layers, 'layer')} of attention."
            )
        for case in subject.cases(subject.trial_texts[:1]) if subject.trial_texts else ():
            self.intervention(subject, [case])

    def notes(self, subject: Subject) -> list[str]:
        if subject.model.traits.is_additive:
            return []
        if (layers := self._layers(subject)) is None:
            return [
                "Only the last layer's attention from the pooled position is replaced. Residual "
                "paths and earlier layers go round it, so a small change is weak evidence. "
                f"--set {self.name}.layer=all replaces all of it."
            ]
        where = f"layer {self.layer} of {subject.layers}" if len(layers) == 1 else "every layer"
        return [f"The attention of every position is replaced, in {where}."]

    def intervention(self, subject: Subject, cases: Sequence[Case]) -> "AttentionIntervention":
        from robustkit.probes.attention.intervention import AttentionIntervention

        model, texts = subject.model, [case.text.fields for case in cases]
        layers = self._layers(subject)
        focus = model.focus(texts, layers)
        grids = [case.grid(spans) for case, spans in zip(cases, focus.spans, strict=True)]
        rivals = np.stack([contenders(case) for case in cases])
        return AttentionIntervention(focus, grids, layers is not None, rivals)

    def _layers(self, subject: Subject) -> Sequence[int] | None:
        """Return the layers from 0, or None for the last alone."""
        if self.layer == "last":
            return None
        layers = [self.layer - 1] if isinstance(self.layer, int) else list(range(subject.layers))
        return None if layers == [subject.layers - 1] else layers


def whose_attention(run: ProbeRun) -> str:
    """Name the attention that a run replaced, for its verdict."""
    layer = run.parameters.get("layer", "last")
    names = {"last": "the model's final attention", "all": "all of the model's attention"}
    return names.get(layer, f"the attention of layer {layer}")


def against_peak(
    rows: Iterable[Row], value: Callable[[Row], float | None]
) -> dict[str, list[tuple[float, float]]]:
    """Pair each row's largest attention weight with its `value`, grouped by predicted class."""
    return {
        name: [(row.peak or 0, found) for row in group if (found := value(row)) is not None]
        for name, group in by_prediction(rows).items()
    }


def outside_figures(rows: Iterable[InterventionRow]) -> Figures:
    """Report the mean share of attention outside words, unless the model attends only to words."""
    found = mean((row.outside for row in rows), 0, 1)
    return {"attention": {"outside": found}} if found and found.value else {}
