"""Jain & Wallace (2019), second experiment: does the output change under other attention?

`permutation` shuffles the weights. `adversarial-attention` searches each row for the most different
weights that keep the output.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import numpy as np
from pydantic import PlainValidator

from robustkit.core.errors import InputError, count
from robustkit.models.logits import Array
from robustkit.probes.base import Findings, RowProbe, by_prediction, each_class, no_verdict
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import (
    MOST_JSD,
    SMALL_SHARE,
    VERY_DIFFERENT,
    contenders,
    is_constant,
    jsd,
)
from robustkit.runs.probe import Figures, Histogram, ProbeRow, ProbeRun, Violins
from robustkit.runs.settings import Count, Share
from robustkit.runs.stats import mean, share

if TYPE_CHECKING:
    from robustkit.probes.attention.intervention import AttentionIntervention


_UNNOTICED = 0.05
_PENALTY, _RATE, _SPREAD = 500, 0.01, 3


class InterventionRow(ProbeRow):
    """The record of a probe that replaces the model's attention."""

    peak: float | None = None
    """The largest weight on a word."""
    outside: float | None = None
    """The share of attention on special tokens and punctuation."""


Row = TypeVar("Row", bound=InterventionRow)


def _layer(value: object) -> int | str:
    name = str(value).strip().lower()
    if name in ("last", "all"):
        return name
    if not (name.isdecimal() and int(name)):
        raise ValueError("give last, all, or a layer's number from 1")
    return int(name)


@dataclass(frozen=True)
class InterventionProbe(RowProbe[Row]):
    """A probe that replaces the model's attention, in one layer or in all."""

    layer: Annotated[int | str, PlainValidator(_layer)] = "last"
    """`last`, `all`, or a layer's number from 1."""

    def check(self, subject: Subject) -> None:
        if isinstance(self.layer, int) and self.layer > subject.layers:
            raise InputError(
                f"--set {self.name}.layer cannot be {self.layer}: {subject.model.name} has "
                f"{count(subject.layers, 'layer')} of attention."
            )
        if subject.trial_texts:
            self.intervention(subject, subject.cases(subject.trial_texts[:1]))

    def notes(self, subject: Subject) -> list[str]:
        if subject.model.traits.is_additive:
            return []
        if (layers := self._layers(subject)) is None:
            return [
                "Only the last layer's attention from the pooled position is replaced. Residual "
                "paths and earlier layers go round it, so a small change is weak evidence. "
                f"--set {self.name}.layer=all replaces all of it."
            ]
        where = f"layer {self.layer} of {subject.layers}" if len(layers) == 1 else "every layer"
        return [f"The attention of every position is replaced, in {where}."]

    def intervention(self, subject: Subject, cases: Sequence[Case]) -> "AttentionIntervention":
        from robustkit.probes.attention.intervention import AttentionIntervention

        model, texts = subject.model, [case.text.fields for case in cases]
        layers = self._layers(subject)
        focus = model.focus(texts, layers)
        grids = [case.grid(spans) for case, spans in zip(cases, focus.spans, strict=True)]
        rivals = np.stack([contenders(case) for case in cases])
        return AttentionIntervention(focus, grids, layers is not None, rivals)

    def _layers(self, subject: Subject) -> Sequence[int] | None:
        """Return the layers from 0, or None for the last alone."""
        if self.layer == "last":
            return None
        layers = [self.layer - 1] if isinstance(self.layer, int) else list(range(subject.layers))
        return None if layers == [subject.layers - 1] else layers


def _whose_attention(run: ProbeRun) -> str:
    """Name the attention that a run replaced, for its verdict."""
    layer = run.parameters.get("layer", "last")
    names = {"last": "the model's final attention", "all": "all of the model's attention"}
    return names.get(layer, f"the attention of layer {layer}")


def _against_peak(
    rows: Iterable[Row], value: Callable[[Row], float | None]
) -> dict[str, list[tuple[float, float]]]:
    """Pair each row's largest attention weight with its `value`, grouped by predicted class."""
    return {
        name: [(row.peak or 0, found) for row in group if (found := value(row)) is not None]
        for name, group in by_prediction(rows).items()
    }


def _outside(rows: Iterable[InterventionRow]) -> Figures:
    """Report the mean share of attention outside words, unless the model attends only to words."""
    found = mean((row.outside for row in rows), 0, 1)
    return {"attention": {"outside": found}} if found and found.value else {}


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
    compared_measures = frozenset({"shuffled: margin_change"})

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
        records = intervention.records()
        for row, record in enumerate(records):
            if not is_constant(intervention.own_on_words(row)):
                record |= {name: values[row] for name, values in found.items()}
        return records

    def conclude(self, run: ProbeRun, lines: list[PermutationRow]) -> Findings:
        figures = _permutation_table(lines)
        shuffled, verdict = figures["shuffled"], no_verdict(run)
        if unchanged := shuffled["margin_kept"]:
            flips = mean((row.flips for row in lines), 0, 1)
            verdict = (
                f"Shuffling {_whose_attention(run)} among the words barely changes the answer on "
                f"{unchanged.value:.0%} of the texts. On those, the answer's margin moves by under "
                f"{SMALL_SHARE:.0%}. On average it moves by {shuffled['margin_change']:.0%}, where "
                f"removing the attention moves it by {figures['removed']['margin_change']:.0%}, "
                f"and {flips:.1%} of the shuffles change the answer. A small change shows that "
                "other weights give the same output, not that the model could have learned them."
            )
        figures |= _outside(lines)
        changes = _against_peak(lines, lambda row: row.change)
        plot = [Violins("Shuffled attention", "Median change of the output (TVD)", (0, 1), changes)]
        counts = {"undefined": sum(row.change is None for row in lines)}
        return Findings(figures, verdict, each_class(lines, _permutation_table), counts, plot)


def _permutation_table(rows: list[PermutationRow]) -> Figures:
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
    compared_measures = frozenset({"adversary by margin: jsd"})

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        intervention = self.intervention(subject, cases)
        found = self.search(intervention, [subject.rng(case) for case in cases])
        by_margin = self.search(intervention, [subject.rng(case) for case in cases], True)
        records, flat = intervention.records(), intervention.uniform_distances()
        for row, (case, record) in enumerate(zip(cases, records, strict=True)):
            record["attention"] = case.spread(intervention.own_on_words(row))
            if second := by_margin[row]:
                record["margin_jsd"] = second.jsd
            if best := found[row]:
                record |= {"jsd": best.jsd, "change": best.change, "flat_jsd": flat[row]}
                record["adversary"] = case.spread(best.weights)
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
                on_words = intervention.on_words(weights)
                excess = measure(intervention.logits(weights)) - epsilon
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
        found: list[Adversary | None] = []
        for row, words in enumerate(intervention.words):
            best = row, int(distance[row].argmax())
            own = on_words[best][:words].cpu().numpy()
            adversary = Adversary(float(distance[best]), float(change[best]), own, outputs[best])
            found.append(adversary if words > 1 else None)
        return found

    def conclude(self, run: ProbeRun, lines: list[AdversarialRow]) -> Findings:
        figures, verdict = _adversary_table(lines), no_verdict(run)
        if found := figures["adversary by margin"]["jsd"]:
            finding = (
                f"Very different weights in place of {_whose_attention(run)} give nearly the same "
                "answers, so its heat map is only one of many"
                if found.value > VERY_DIFFERENT
                else f"The search found no very different weights that could replace "
                f"{_whose_attention(run)} and give the same answers"
            )
            verdict = (
                f"{finding}. Attention can move by a JSD of {found}, of at most "
                f"{MOST_JSD:.3f}, while the answer's margin stays within {SMALL_SHARE:.0%}; "
                "uniform attention lies "
                f"{figures['uniform']['jsd']} away. These weights were fitted to each row alone, "
                "so they do not show that a model could learn them: trained-adversary tests that."
            )
        figures |= _outside(lines)
        rows, span = _against_peak(lines, lambda row: row.jsd), (0, MOST_JSD)
        values = {name: [value for _, value in each] for name, each in rows.items()}
        axis = "Largest JSD that keeps the output"
        plot = (
            Histogram("Adversarial attention", axis, span, values),
            Violins("By the largest weight", axis, span, rows),
        )
        counts = {"undefined": sum(row.jsd is None for row in lines)}
        return Findings(figures, verdict, each_class(lines, _adversary_table), counts, plot)


def _adversary_table(rows: list[AdversarialRow]) -> Figures:
    return {
        "adversary": {
            "jsd": mean((row.jsd for row in rows), 0, MOST_JSD),
            "tvd": mean((row.change for row in rows), 0, 1),
        },
        "adversary by margin": {"jsd": mean((row.margin_jsd for row in rows), 0, MOST_JSD)},
        "uniform": {"jsd": mean((row.flat_jsd for row in rows), 0, MOST_JSD)},
    }
