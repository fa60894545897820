"""Jain & Wallace (2019): does the output notice when the attention weights are shuffled?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustkit.probes.attention.figures import MovedRow, against_peak, outside_figures, what_moves
from robustkit.probes.base import UNDEFINED, Findings, RowProbe, each_class
from robustkit.probes.distances import is_constant
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, ProbeRun, Violins
from robustkit.runs.settings import Count
from robustkit.runs.stats import mean, share

_UNNOTICED = 0.05


class PermutationRow(MovedRow):
    change: float | None = None
    """The median TVD of the output over the shuffles."""
    removed: float | None = None
    """The TVD with no attention on any word."""


@dataclass(frozen=True)
class Permutation(RowProbe[PermutationRow]):
    """Shuffles the attention weights inside the forward pass."""

    shuffles: Count = 100

    name = "permutation"
    line = PermutationRow

    def notes(self, subject: Subject) -> list[str]:
        return what_moves(subject)

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        import torch

        from robustkit.probes.attention.intervention import AttentionIntervention

        handle = AttentionIntervention.of(subject, cases)
        movable = handle.movable.cpu().numpy()
        orders = np.tile(np.arange(movable.shape[1]), (len(cases), self.shuffles, 1))
        for case, order, pieces in zip(cases, orders, movable, strict=True):
            rng = np.random.default_rng(subject.rng(case).getrandbits(64))
            order[:, pieces] = rng.permuted(order[:, pieces], axis=1)
        shuffled = handle.change_by_order(torch.from_numpy(orders))
        changes = shuffled.cpu().quantile(0.5, dim=1).tolist()  # torch 2.14 ranks in float64
        removed = handle.change(handle.fixed)[:, 0].tolist()
        lines = []
        for row, (peak, outside) in enumerate(zip(handle.peaks(), handle.outside(), strict=True)):
            attention = handle.attention[row, 0, : handle.words[row]].cpu().numpy()
            moved = {"change": changes[row], "removed": removed[row]}
            lines.append(
                {"peak": peak, "outside": outside} | ({} if is_constant(attention) else moved)
            )
        return lines

    def conclude(self, run: ProbeRun, lines: list[PermutationRow]) -> Findings:
        figures = _table(lines)
        shuffled, verdict = figures["shuffled"], UNDEFINED
        if (still := shuffled["unnoticed"]) is not None:
            verdict = (
                f"Shuffling attention moves the output by a TVD of {shuffled['tvd']}, where "
                f"removing it moves {figures['removed']['tvd']}; on {still:.0%} of the rows a "
                f"shuffle moves it by under {_UNNOTICED}. A small change shows that other weights "
                "would do for these states, not that the model could have learned them."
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
