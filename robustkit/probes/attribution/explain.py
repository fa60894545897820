"""The `explain` probe, which saves each attribution method's score for every word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from robustkit.models import Ability
from robustkit.probes.attribution import shifts
from robustkit.probes.attribution.methods import (
    ALL,
    Explained,
    Methods,
    StepCount,
    Target,
    explain,
    needs_of,
)
from robustkit.probes.base import Findings, RowProbe
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Edited, ExplainRow, Figures, ProbeRun
from robustkit.runs.stats import mean


@dataclass(frozen=True)
class Explain(RowProbe[ExplainRow]):
    """Scores each word by five attribution methods. Also available as `robustkit explain`."""

    methods: Methods = ALL
    target: Target = "log-odds"
    steps: StepCount = 50

    name = "explain"
    line = ExplainRow
    follows_attacks = True

    @property
    def needs(self) -> frozenset[Ability]:
        return needs_of(self.methods)

    def notes(self, subject: Subject) -> list[str]:
        notes = [f"Signed scores explain the {self.target} of the predicted class."]
        if "integrated-gradients" in self.methods:
            notes.append(
                f"Integrated gradients take {self.steps} steps from a text of "
                f"{subject.model.traits.baseline_token}."
            )
        if "rollout" in self.methods and not subject.model.traits.has_residual_paths:
            notes.append("With one layer of attention, rollout is attention.")
        return notes

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        def score(cases: Sequence[Case]) -> list[Explained]:
            return explain(subject, cases, self.methods, self.target, self.steps)

        found = score(cases)
        records = [dict(each.record()) for each in found]
        for record, moved in zip(records, shifts.follow(subject, found, score), strict=True):
            if moved:
                after, record["shift"] = moved
                record["adversarial"] = Edited(
                    text=list(after.case.text.fields),
                    prediction=subject.model.classes[after.case.predicted],
                    probability=after.case.probabilities[after.case.predicted],
                    **dict(after.record()),
                )
        return records

    def conclude(self, run: ProbeRun, lines: list[ExplainRow]) -> Findings:
        figures: Figures = {
            method: {"outside": mean((row.outside[method] for row in lines), 0, 1)}
            for method in lines[0].outside
        }
        counts = {}
        if "integrated-gradients" in lines[0].scores:
            texts = [*lines, *(row.adversarial for row in lines if row.adversarial)]
            errors = mean((each.convergence_error for each in texts), 0)
            figures["integrated-gradients"] = {"convergence_error": errors}
            counts["unconverged"] = sum(
                not (row.converged and (row.adversarial or row).converged) for row in lines
            )
        verdict = (
            "Scores say what each method points at, not what the model relies on: "
            "the faithfulness probe tests that."
        )
        if run.attack:
            figures |= shifts.shift_figures([row.shift for row in lines])
            verdict = shifts.shift_verdict(figures) or verdict
        return Findings(figures, verdict, counts=counts, plot=shifts.shift_panels(figures))
