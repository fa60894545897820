"""Jain & Wallace (2019): for each row, the most different attention that keeps the output."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robustkit.models.logits import Array
from robustkit.probes.attention.figures import MovedRow, against_peak, outside_figures, what_moves
from robustkit.probes.base import UNDEFINED, Findings, RowProbe, each_class
from robustkit.probes.distances import MOST_JSD, jsd
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, Histogram, ProbeRun, Violins
from robustkit.runs.settings import Count, Share
from robustkit.runs.stats import mean

if TYPE_CHECKING:
    from robustkit.probes.attention.intervention import AttentionIntervention

_PENALTY, _RATE, _SPREAD = 500, 0.01, 3


class AdversarialRow(MovedRow):
    jsd: float | None = None
    change: float | None = None
    flat_jsd: float | None = None
    attention: list[float | None] = []
    adversary: list[float | None] = []


class Adversary(NamedTuple):
    jsd: float
    change: float
    weights: Array


@dataclass(frozen=True)
class AdversarialAttention(RowProbe[AdversarialRow]):
    """Searches each row for the most different attention that keeps the output."""

    candidates: Count = 5
    steps: Count = 500
    epsilon: Share = 0.01
    tolerance: Share = 0.05

    name = "adversarial-attention"
    line = AdversarialRow

    def notes(self, subject: Subject) -> list[str]:
        return what_moves(subject)

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        from robustkit.probes.attention.intervention import AttentionIntervention

        handle = AttentionIntervention.of(subject, cases)
        found = self.search(handle, [subject.rng(case) for case in cases])
        peaks, outside, flat = handle.peaks(), handle.outside(), handle.flat_distances()
        lines: list[dict[str, Any]] = []
        for row, (case, best) in enumerate(zip(cases, found, strict=True)):
            own = handle.attention[row, 0, : len(case.seen)].cpu().numpy()
            lines.append(
                {"peak": peaks[row], "outside": outside[row], "attention": case.spread(own)}
            )
            if best:
                lines[-1] |= {"jsd": best.jsd, "change": best.change, "flat_jsd": flat[row]}
                lines[-1]["adversary"] = case.spread(best.weights)
        return lines

    def search(
        self, handle: "AttentionIntervention", rngs: Sequence[Random]
    ) -> list[Adversary | None]:
        """None for a text of one word. If no candidate keeps the output, the model's own weights.

        Adam treats each number alone, so the texts of a batch do not touch each other.
        """
        import torch

        texts, _, heads, _, pieces = handle.own.shape
        start = np.zeros((texts, self.candidates, heads, pieces), dtype=np.float32)
        for each, rng, movable in zip(start, rngs, handle.movable.cpu().numpy(), strict=True):
            draw = np.random.default_rng(rng.getrandbits(64))
            each[..., movable] = draw.normal(0, _SPREAD, each[..., movable].shape)
        scores = torch.from_numpy(start).to(handle.own).requires_grad_()
        optimizer = torch.optim.Adam([scores], _RATE, amsgrad=True)
        for _ in range(self.steps):
            with torch.enable_grad():
                weights = handle.spread(scores)
                shown, excess = handle.shown(weights), handle.change(weights) - self.epsilon
                apart = jsd(shown[:, :, None], shown[:, None]).mean(dim=(1, 2))
                loss = (_PENALTY * excess.relu() - jsd(shown, handle.attention)).sum() - apart.sum()
                (scores.grad,) = torch.autograd.grad(loss, scores)
            optimizer.step()
        with torch.no_grad():
            weights = torch.cat([handle.own, handle.spread(scores)], dim=1)
            shown, change = handle.shown(weights), handle.change(weights)
            distance = jsd(shown, handle.attention) * (change <= self.tolerance)
        return [
            Adversary(
                float(distance[row, i]), float(change[row, i]), shown[row, i, :n].cpu().numpy()
            )
            if n > 1
            else None
            for row, (i, n) in enumerate(zip(distance.argmax(dim=1), handle.words, strict=True))
        ]

    def conclude(self, run: ProbeRun, lines: list[AdversarialRow]) -> Findings:
        figures, verdict = _table(lines), UNDEFINED
        if found := figures["adversary"]["jsd"]:
            verdict = (
                f"Attention can move by a JSD of {found}, of at most {MOST_JSD:.3f}, while the "
                f"output stays within {run.parameters['tolerance']}; uniform attention lies "
                f"{figures['uniform']['jsd']} away. These weights were fitted to each row alone, "
                "so they do not show that a model could learn them: trained-adversary tests that."
            )
        figures |= outside_figures(lines)
        rows, span = against_peak(lines, lambda row: row.jsd), (0, MOST_JSD)
        values = {name: [value for _, value in each] for name, each in rows.items()}
        axis = "Largest JSD that keeps the output"
        plot = (
            Histogram("Adversarial attention", axis, span, values),
            Violins("By the largest weight", axis, span, rows),
        )
        counts = {"undefined": sum(row.jsd is None for row in lines)}
        return Findings(figures, verdict, each_class(lines, _table), counts, plot)


def _table(rows: list[AdversarialRow]) -> Figures:
    return {
        "adversary": {
            "jsd": mean((row.jsd for row in rows), 0, MOST_JSD),
            "tvd": mean((row.change for row in rows), 0, 1),
        },
        "uniform": {"jsd": mean((row.flat_jsd for row in rows), 0, MOST_JSD)},
    }
