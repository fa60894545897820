"""The `accuracy` probe: a model's answers on unedited rows, and its time for a text."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from robustkit.models import Ability
from robustkit.probes.base import Findings, RowProbe
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, ProbeRow, ProbeRun
from robustkit.runs.stats import exact, share


class AccuracyRow(ProbeRow):
    logits: list[float] = []
    """The logits that decide the prediction, for each class."""
    seconds: float | None = None
    """How long the model took for this text alone. One row of each batch is timed."""


@dataclass(frozen=True)
class Accuracy(RowProbe[AccuracyRow]):
    """Scores the rows as they stand, and times the model on single texts."""

    name = "accuracy"
    line = AccuracyRow
    needs = frozenset({Ability.LABELS})
    compared_measures = frozenset()

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = [{"logits": case.logits.tolist()} for case in cases]
        middle, started = len(cases) // 2, time.perf_counter()
        subject.model.logits([cases[middle].text.fields])
        records[middle]["seconds"] = time.perf_counter() - started
        return records

    def conclude(self, run: ProbeRun, lines: list[AccuracyRow]) -> Findings:
        groups = {name: [r for r in lines if r.label == name] for name in run.model.classes}
        groups = {"all rows": [row for rows in groups.values() for row in rows]} | groups
        figures: Figures = {
            name: {"accuracy": share(row.prediction == row.label for row in rows)}
            for name, rows in groups.items()
            if rows
        }
        overall = figures["all rows"]["accuracy"] if figures else None
        verdict = f"The model is right on {overall:.1%} of the rows." if overall else _NO_LABELS
        if (seconds := time_for_a_text(lines)) is not None:
            figures["one text"] = {"milliseconds": exact(1000 * seconds)}
        return Findings(figures, verdict)


_NO_LABELS = "No row has a label, so the accuracy is unknown."


def time_for_a_text(lines: Sequence[AccuracyRow]) -> float | None:
    """The median, in seconds. A batch holds texts of one length, so all lengths are timed."""
    timed = [row.seconds for row in lines if row.seconds is not None]
    return median(timed) if timed else None
