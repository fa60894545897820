"""The `explain` probe, which saves each attribution method's score for every word."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from robustkit.probes.attribution import shifts
from robustkit.probes.attribution.base import AttributionProbe
from robustkit.probes.base import Findings
from robustkit.probes.contrast import Target, contenders
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Edited, ExplainRow, Figures, ProbeRun
from robustkit.runs.stats import mean


@dataclass(frozen=True)
class Explain(AttributionProbe[ExplainRow]):
    """Scores each word by several attribution methods. Also available as `robustkit explain`."""

    target: Target = "log-odds"

    name = "explain"
    line = ExplainRow
    follows_attacks = True

    def notes(self, subject: Subject) -> list[str]:
        notes = [f"Signed scores explain the {self.target} of the predicted class."]
        if subject.model.multilabel_classes:
            notes.append(
                "A label is explained by its own logit. Where none fires, a positive score holds "
                "back the label that is nearest to firing."
            )
        if "integrated-gradients" in self.methods:
            notes.append(
                f"Integrated gradients take {self.steps} steps from a text of "
                f"{subject.model.traits.baseline_token}."
            )
        if "rollout" in self.methods and subject.model.traits.is_additive:
            notes.append("With one layer of attention, rollout is attention.")
        return notes

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        score = partial(self.explained, subject, target=self.target)
        found = score(cases)
        records = [dict(each.record()) for each in found]
        followed = steady = shifts.follow(subject, found, score)
        is_margin = self.target == "margin" or (
            self.target == "log-odds" and all(contenders(case).sum() == 2 for case in cases)
        )
        if any(followed) and not is_margin:  # the verdict must not depend on the logits' scale
            by_margin = partial(self.explained, subject)
            steady = shifts.follow(subject, by_margin(cases), by_margin)
        for record, shown, moved in zip(records, followed, steady, strict=True):
            if shown and moved:
                after = shown.after
                record["shift"], record["flipped"] = moved.shift, moved.flipped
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
        if "shapley" in lines[0].scores:
            figures["shapley"] = {"sampling_error": mean((r.sampling_error for r in lines), 0)}
        verdict = (
            "Each method points at the words that it credits for the answer. That need not be "
            "what the model relies on: the faithfulness probe says which method to trust."
        )
        if run.attack:
            figures |= shifts.shift_figures(lines)
            verdict = shifts.shift_verdict(lines, figures) or verdict
        return Findings(figures, verdict, counts=counts, plot=shifts.shift_panels(figures))
