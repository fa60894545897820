"""Figures and notes shared by the permutation and adversarial-attention probes."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from robustkit.probes.base import by_prediction
from robustkit.probes.inputs import Subject
from robustkit.runs.probe import Figures, ProbeRow
from robustkit.runs.stats import mean


class InterventionRow(ProbeRow):
    """The record of a probe that replaces the model's attention."""

    peak: float | None = None
    """The largest weight on a word."""
    outside: float | None = None
    """The share of attention on special tokens and punctuation."""


Row = TypeVar("Row", bound=InterventionRow)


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


def intervention_notes(subject: Subject) -> list[str]:
    """Return a note on the limits of replacing attention, if the model has residual paths."""
    if not subject.model.traits.has_residual_paths:
        return []
    return [
        "Only the last layer's attention from the pooled position is replaced. Residual paths and "
        "earlier layers go round it, so a small change is weak evidence."
    ]
