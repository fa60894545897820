"""What the two probes that move a given model's attention report in common."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from robustkit.probes.base import by_prediction
from robustkit.probes.inputs import Subject
from robustkit.runs.probe import Figures, ProbeRow
from robustkit.runs.stats import mean


class MovedRow(ProbeRow):
    peak: float | None = None
    """The largest weight on a word."""
    outside: float | None = None


Row = TypeVar("Row", bound=MovedRow)


def against_peak(
    rows: Iterable[Row], value: Callable[[Row], float | None]
) -> dict[str, list[tuple[float, float]]]:
    return {
        name: [(row.peak or 0, found) for row in group if (found := value(row)) is not None]
        for name, group in by_prediction(rows).items()
    }


def outside_figures(rows: Iterable[MovedRow]) -> Figures:
    """Nothing for a model that attends to words alone."""
    found = mean((row.outside for row in rows), 0, 1)
    return {"attention": {"outside": found}} if found and found.value else {}


def what_moves(subject: Subject) -> list[str]:
    if not subject.model.traits.has_residual_paths:
        return []
    return [
        "Only the last layer's attention from the pooled position is replaced. Residual paths and "
        "earlier layers go round it, so a small change is weak evidence."
    ]
