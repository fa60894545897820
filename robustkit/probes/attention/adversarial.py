"""Jain & Wallace (2019): for each row, the most different attention that keeps the output."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robustkit.models.logits import Array
from robustkit.probes.attention.base import (
    InterventionProbe,
    InterventionRow,
    against_peak,
    outside_figures,
    whose_attention,
)
from robustkit.probes.base import Findings, each_class, no_verdict
from robustkit.probes.contrast import SMALL_SHARE
from robustkit.probes.distances import MOST_JSD, VERY_DIFFERENT, jsd
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, Histogram, ProbeRun, Violins
from robustkit.runs.settings import Count, Share
from robustkit.runs.stats import mean

if TYPE_CHECKING:
    from robustkit.probes.attention.intervention import AttentionIntervention

_PENALTY, _RATE, _SPREAD = 500, 0.01, 3


class AdversarialRow(InterventionRow):
    jsd: float | None = None
    """The JSD between the adversarial attention and the model's own."""
    change: float | None = None
    """The TVD of the output under the adversarial attention."""
    margin_jsd: float | None = None
    """The JSD of a second adversary, which keeps the margin and not the probabilities."""
    flat_jsd: float | None = None
    """The JSD between the model's attention and uniform attention."""
    attention: list[float | None] = []
    adversary: list[float | None] = []


class Adversary(NamedTuple):
    """The best adversarial attention found for one text, with its JSD and the output's TVD."""

    jsd: float
    change: float
    weights: Array
    output: Array
    """The probability of each class under those weights."""


@dataclass(frozen=True)
class AdversarialAttention(InterventionProbe[AdversarialRow]):
    """Searches each row for the most different attention that gives nearly the same output."""

    candidates: Count = 5
    """The number of attention distributions that are optimized together for each row."""
    steps: Count = 500
    epsilon: Share = 0.01
    """The optimization penalizes a change of the output (TVD) beyond this."""
    tolerance: Share = 0.05
    """A candidate is discarded if it changes the output (TVD) by more than this."""

    name = "adversarial-attention"
    line = AdversarialRow

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        intervention = self.intervention(subject, cases)
        found = self.search(intervention, [subject.rng(case) for case in cases])
        by_margin = self.search(intervention, [subject.rng(case) for case in cases], True)
        peaks, outside, flat = (
            intervention.peaks(),
            intervention.outside(),
            intervention.uniform_distances(),
        )
        records: list[dict[str, Any]] = []
        for row, (case, best) in enumerate(zip(cases, found, strict=True)):
            own = intervention.attention[row, 0, : len(case.seen)].cpu().numpy()
            records.append(
                {"peak": peaks[row], "outside": outside[row], "attention": case.spread(own)}
            )
            if second := by_margin[row]:
                records[-1]["margin_jsd"] = second.jsd
            if best:
                records[-1] |= {"jsd": best.jsd, "change": best.change, "flat_jsd": flat[row]}
                records[-1]["adversary"] = case.spread(best.weights)
        return records

    def search(
        self, intervention: "AttentionIntervention", rngs: Sequence[Random], by_margin: bool = False
    ) -> list[Adversary | None]:
        """Optimize adversarial attention for each text of a batch.

        A text of one word gets None. If no candidate keeps the output within `tolerance`, the text
        gets the model's own weights. Adam updates each parameter independently, so the texts of a
        batch do not affect each other.

        `by_margin` limits the change of the margin in place of the paper's TVD. A model that is
        very sure, or not sure at all, keeps its probabilities under almost any weights.
        """
        import torch

        measure = intervention.margin_change if by_margin else intervention.change
        epsilon, tolerance = (
            (SMALL_SHARE / 2, SMALL_SHARE) if by_margin else (self.epsilon, self.tolerance)
        )
        texts, _, heads, _, tokens = intervention.own.shape
        start = np.zeros((texts, self.candidates, heads, tokens), dtype=np.float32)
        for each, rng, movable in zip(start, rngs, intervention.movable.cpu().numpy(), strict=True):
            generator = np.random.default_rng(rng.getrandbits(64))
            each[..., movable] = generator.normal(0, _SPREAD, each[..., movable].shape)
        scores = torch.from_numpy(start).to(intervention.own).requires_grad_()
        optimizer = torch.optim.Adam([scores], _RATE, amsgrad=True)
        for _ in range(self.steps):
            with torch.enable_grad():
                weights = intervention.weights_from(scores)
                on_words, excess = (
                    intervention.on_words(weights),
                    measure(intervention.logits(weights)) - epsilon,
                )
                diversity = jsd(on_words[:, :, None], on_words[:, None]).mean(dim=(1, 2))
                loss = (
                    _PENALTY * excess.relu() - jsd(on_words, intervention.attention)
                ).sum() - diversity.sum()
                (scores.grad,) = torch.autograd.grad(loss, scores)
            optimizer.step()
        with torch.no_grad():
            weights = torch.cat([intervention.own, intervention.weights_from(scores)], dim=1)
            on_words, logits = intervention.on_words(weights), intervention.logits(weights)
            change, outputs = measure(logits), logits.softmax(dim=-1).cpu().numpy()
            distance = jsd(on_words, intervention.attention) * (change <= tolerance)
        return [
            Adversary(
                float(distance[row, i]),
                float(change[row, i]),
                on_words[row, i, :n].cpu().numpy(),
                outputs[row, int(i)],
            )
            if n > 1
            else None
            for row, (i, n) in enumerate(
                zip(distance.argmax(dim=1), intervention.words, strict=True)
            )
        ]

    def conclude(self, run: ProbeRun, lines: list[AdversarialRow]) -> Findings:
        figures, verdict = _table(lines), no_verdict(run)
        if found := figures["adversary by margin"]["jsd"]:
            finding = (
                f"Very different weights in place of {whose_attention(run)} give nearly the same "
                "answers, so its heat map is only one of many"
                if found.value > VERY_DIFFERENT
                else f"The search found no very different weights that could replace "
                f"{whose_attention(run)} and give the same answers"
            )
            verdict = (
                f"{finding}. Attention can move by a JSD of {found}, of at most "
                f"{MOST_JSD:.3f}, while the answer's margin stays within {SMALL_SHARE:.0%}; "
                "uniform attention lies "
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
        "adversary by margin": {"jsd": mean((row.margin_jsd for row in rows), 0, MOST_JSD)},
        "uniform": {"jsd": mean((row.flat_jsd for row in rows), 0, MOST_JSD)},
    }
