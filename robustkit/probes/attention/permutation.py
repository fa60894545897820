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
from robustkit.probes.base import Findings, each_class, no_verdict
from robustkit.probes.contrast import SMALL_SHARE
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
    margin_change: float | None = None
    """The median share of itself by which the margin moves, up to 1."""
    margin_removed: float | None = None
    """That share when no word gets any attention."""
    flips: float | None = None
    """The share of the shuffles that change the answer."""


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
        shuffled = intervention.logits_by_order(torch.from_numpy(orders))
        removed = intervention.logits(intervention.fixed)
        each_sample = {
            "change": intervention.change(shuffled),
            "removed": intervention.change(removed),
            "margin_change": intervention.margin_change(shuffled).clamp_max(1),
            "margin_removed": intervention.margin_change(removed).clamp_max(1),
        }
        # torch 2.14 ranks in float64, which only a CPU is sure to have.
        found = {name: v.cpu().quantile(0.5, dim=1).tolist() for name, v in each_sample.items()}
        found["flips"] = (intervention.margin_kept(shuffled) < 0).float().mean(dim=1).tolist()
        records = []
        for row, (peak, outside) in enumerate(
            zip(intervention.peaks(), intervention.outside(), strict=True)
        ):
            attention = intervention.attention[row, 0, : intervention.words[row]].cpu().numpy()
            moved = {name: values[row] for name, values in found.items()}
            records.append(
                {"peak": peak, "outside": outside} | ({} if is_constant(attention) else moved)
            )
        return records

    def conclude(self, run: ProbeRun, lines: list[PermutationRow]) -> Findings:
        figures = _table(lines)
        shuffled, verdict = figures["shuffled"], no_verdict(run)
        if unchanged := shuffled["margin_kept"]:
            flips = mean((row.flips for row in lines), 0, 1)
            verdict = (
                f"Shuffling {whose_attention(run)} among the words barely changes the answer on "
                f"{unchanged.value:.0%} of the texts. On those, the answer's margin moves by under "
                f"{SMALL_SHARE:.0%}. On average it moves by {shuffled['margin_change']:.0%}, where "
                f"removing the attention moves it by {figures['removed']['margin_change']:.0%}, "
                f"and {flips:.1%} of the shuffles change the answer. A small change shows that "
                "other weights give the same output, not that the model could have learned them."
            )
        figures |= outside_figures(lines)
        changes = against_peak(lines, lambda row: row.change)
        plot = [Violins("Shuffled attention", "Median change of the output (TVD)", (0, 1), changes)]
        counts = {"undefined": sum(row.change is None for row in lines)}
        return Findings(figures, verdict, each_class(lines, _table), counts, plot)


def _table(rows: list[PermutationRow]) -> Figures:
    changes = {
        "shuffled": ([row.change for row in rows], [row.margin_change for row in rows]),
        "removed": ([row.removed for row in rows], [row.margin_removed for row in rows]),
    }
    return {
        name: {
            "tvd": mean(tvds, 0, 1),
            "unnoticed": share(value < _UNNOTICED for value in tvds if value is not None),
            "margin_change": mean(shares, 0, 1),
            "margin_kept": share(value < SMALL_SHARE for value in shares if value is not None),
        }
        for name, (tvds, shares) in changes.items()
    }
