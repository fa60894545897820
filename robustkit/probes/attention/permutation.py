"""Jain & Wallace (2019): does the output change when the attention weights are shuffled?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustkit.probes.attention.base import (
    InterventionProbe,
    InterventionRow,
    against_peak,
    outside_figures,
    whose_attention,
)
from robustkit.probes.base import UNDEFINED, Findings, each_class
from robustkit.probes.distances import is_constant
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, ProbeRun, Violins
from robustkit.runs.settings import Count
from robustkit.runs.stats import mean, share

_UNNOTICED = 0.05


class PermutationRow(InterventionRow):
    change: float | None = None
    """The median TVD of the output over the shuffles."""
    removed: float | None = None
    """The TVD of the output when no word gets any attention."""


@dataclass(frozen=True)
class Permutation(InterventionProbe[PermutationRow]):
    """Shuffles the attention weights inside the forward pass."""

    shuffles: Count = 100

    name = "permutation"
    line = PermutationRow

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        import torch

        intervention = self.intervention(subject, cases)
        movable = intervention.movable.cpu().numpy()
        orders = np.tile(np.arange(movable.shape[1]), (len(cases), self.shuffles, 1))
        for case, order, tokens in zip(cases, orders, movable, strict=True):
            rng = np.random.default_rng(subject.rng(case).getrandbits(64))
            order[:, tokens] = rng.permuted(order[:, tokens], axis=1)
        shuffled = intervention.change_by_order(torch.from_numpy(orders))
        changes = shuffled.cpu().quantile(0.5, dim=1).tolist()  # torch 2.14 ranks in float64
        removed = intervention.change(intervention.fixed)[:, 0].tolist()
        records = []
        for row, (peak, outside) in enumerate(
            zip(intervention.peaks(), intervention.outside(), strict=True)
        ):
            attention = intervention.attention[row, 0, : intervention.words[row]].cpu().numpy()
            moved = {"change": changes[row], "removed": removed[row]}
            records.append(
                {"peak": peak, "outside": outside} | ({} if is_constant(attention) else moved)
            )
        return records

    def conclude(self, run: ProbeRun, lines: list[PermutationRow]) -> Findings:
        figures = _table(lines)
        shuffled, verdict = figures["shuffled"], UNDEFINED
        if (unchanged := shuffled["unnoticed"]) is not None:
            verdict = (
                f"Shuffling {whose_attention(run)} among the words barely changes the answer on "
                f"{unchanged.value:.0%} of the texts. It moves the output by a TVD of "
                f"{shuffled['tvd']}, where removing it moves {figures['removed']['tvd']}; the "
                f"share of rows under {_UNNOTICED} is {unchanged:.0%}. A small change shows that "
                "other weights give the same output, not that the model could have learned them."
            )
        figures |= outside_figures(lines)
        changes = against_peak(lines, lambda row: row.change)
        plot = [Violins("Shuffled attention", "Median change of the output (TVD)", (0, 1), changes)]
        counts = {"undefined": sum(row.change is None for row in lines)}
        return Findings(figures, verdict, each_class(lines, _table), counts, plot)


def _table(rows: list[PermutationRow]) -> Figures:
    changes = {"shuffled": [row.change for row in rows], "removed": [row.removed for row in rows]}
    return {
        name: {
            "tvd": mean(values, 0, 1),
            "unnoticed": share(value < _UNNOTICED for value in values if value is not None),
        }
        for name, values in changes.items()
    }
