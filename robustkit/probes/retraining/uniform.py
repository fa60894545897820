"""Wiegreffe & Pinter (2019), test 1: does the task need attention at all?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from robustkit.probes.base import Findings, by_sign
from robustkit.probes.retraining.base import (
    BASE,
    ModelRecord,
    RetrainingProbe,
    TrainingPlan,
    distances_by_class,
    f1_of,
    measured,
    table,
)
from robustkit.runs.probe import Intervals, ProbeRun

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache


@dataclass(frozen=True)
class Uniform(RetrainingProbe):
    """Trains the model again with its attention fixed at equal weights."""

    name = "uniform"

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        return {
            BASE: measured(cache, lambda: cache.base),
            "uniform": measured(cache, cache.uniform),
        }

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        base, uniform = lines
        figures, cost = table(run, lines), f1_of(run, base, less=uniform)
        plot = [
            Intervals("With and without attention", "F1", {n: figures[n]["f1"] for n in figures})
        ]
        figures["base less uniform"] = {"f1": cost}
        meaning = by_sign(
            cost,
            "The model does better with attention than without, though that does not make "
            "attention an explanation",
            "The model does better without attention, so this task is a poor test of it",
            "The model is not clearly worse without attention, so this task is a poor test of it",
        )
        verdict = (
            f"{meaning}. F1 is {f1_of(run, base).value:.3f} with learned attention and "
            f"{f1_of(run, uniform).value:.3f} with uniform, a difference of {cost:+.3f} over test "
            "rows, for this one seed."
        )
        return Findings(figures, verdict, distances_by_class(run, lines), plot=plot)
