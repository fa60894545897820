"""Wiegreffe & Pinter (2019), test 1: does the task need attention at all?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from robustkit.probes.base import Findings
from robustkit.probes.trials import BASE, Plan, Study, Trial, f1_of, measured, moved_by_class, table
from robustkit.runs.probing import Intervals, ProbeRun

if TYPE_CHECKING:
    from robustkit.probes.lab import Lab


@dataclass(frozen=True)
class Uniform(Study):
    """Trains the model again with its attention fixed at equal weights."""

    name = "uniform"

    def plan(self, lab: "Lab") -> Plan:
        return {BASE: measured(lab, lambda: lab.base), "uniform": measured(lab, lab.uniform)}

    def conclude(self, run: ProbeRun, lines: list[Trial]) -> Findings:
        base, uniform = lines
        figures, cost = table(run, lines), f1_of(run, base, less=uniform)
        plot = [
            Intervals("With and without attention", "F1", {n: figures[n]["f1"] for n in figures})
        ]
        figures["base less uniform"] = {"f1": cost}
        meaning = (
            "the task gains from attention, though that does not make it an explanation"
            if cost.above(0)
            else "the task does as well without attention, which makes it a poor place to ask "
            "whether attention explains"
        )
        verdict = (
            f"Uniform attention costs {cost} of the base's F1 of {f1_of(run, base).value:.3f}: "
            f"{meaning}. The interval covers the choice of test rows, not of the seed."
        )
        return Findings(figures, verdict, moved_by_class(run, lines), plot=plot)
