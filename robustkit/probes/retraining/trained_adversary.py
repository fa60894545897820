"""Wiegreffe & Pinter (2019), test 4: can a model learn other attention for the same outputs?"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from robustkit.core.hashing import seeded
from robustkit.core.progress import log_progress
from robustkit.models.batching import similar_lengths
from robustkit.probes.attention.counterfactual import AdversarialAttention
from robustkit.probes.base import UNDEFINED, Findings
from robustkit.probes.measures import VERY_DIFFERENT
from robustkit.probes.retraining import base
from robustkit.probes.retraining.base import BASE, ModelRecord, RetrainingProbe, TrainingPlan
from robustkit.probes.retraining.baselines import rerun_plan
from robustkit.runs.probe import AdversarySummary, Curve, ExplainRow, Figures, ProbeRun
from robustkit.runs.settings import Amount, Count, split_names
from robustkit.runs.stats import Estimate, mean

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache, TrainedModel

_LAMBDA, _RERUN, _RERUNS, _PER_INSTANCE = "lambda ", "rerun ", "mean of reruns", "per-instance"
_SEARCHED_TOGETHER = 20_000  # characters

Strengths = Annotated[tuple[Amount, ...], BeforeValidator(split_names), Field(min_length=1)]


@dataclass(frozen=True)
class TrainedAdversary(RetrainingProbe):
    """Trains models to match the base's outputs with other attention, for several lambdas."""

    strengths: Strengths = (0, 2e-4, 1e-3, 2e-3, 2e-2, 0.2)
    epochs: Count = 80
    patience: Count = 10
    reruns: Count = 8

    name = "trained-adversary"
    summary = AdversarySummary

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        from robustkit.probes.retraining.model_cache import adversary

        train = partial(adversary, cache, epochs=self.epochs, patience=self.patience)
        return {
            BASE: lambda: cache.base,
            **{f"{_LAMBDA}{s:g}": partial(train, s) for s in sorted(self.strengths)},
            "uniform": cache.uniform,
            _PER_INSTANCE: lambda: cache.base,
            **rerun_plan(cache, self.reruns),
        }

    def measure(self, cache: "ModelCache", name: str, trained: "TrainedModel") -> dict[str, Any]:
        record = super().measure(cache, name, trained)
        return _per_instance_adversary(cache, record) if name == _PER_INSTANCE else record

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        reruns = [record for record in lines if record.name.startswith(_RERUN)]
        floor = base.pool(_RERUNS, reruns)
        shown = [record for record in lines if record not in reruns]
        figures = base.table(run, shown) | {_RERUNS: base.mean_distances(floor)}
        figures[_PER_INSTANCE].pop("f1")  # It keeps the base's outputs by construction.
        for name, group in ({each.name: [each] for each in shown[1:]} | {_RERUNS: reruns}).items():
            if name != _PER_INSTANCE:
                figures[name]["other_answers"] = _other_answers(lines[0], group)
        views = {"All rows": {record.name: base.mean_distances(record) for record in lines[1:]}}
        views |= {f"Class {c}": each for c, each in base.distances_by_class(run, lines).items()}
        plot = [_curve(title, table) for title, table in views.items()]
        by_class = base.distances_by_class(run, [*shown, floor])
        best = best_adversary(figures)
        more = {"best_adversary": best, "example": _example(run, lines, best or _farthest(figures))}
        gap = next((base.f1_of(run, each, lines[0]) for each in lines if each.name == best), None)
        return Findings(figures, _verdict(figures, best, gap), by_class, plot=plot, more=more)


def _other_answers(own: ModelRecord, others: list[ModelRecord]) -> Estimate | None:
    """The share of the rows that the other models answer differently from the base."""
    differs = np.array([each.predicted for each in others]) != own.predicted
    return mean(differs.mean(axis=0).tolist(), 0, 1)


def best_adversary(figures: Figures) -> str | None:
    """Apply the rule of the paper's table 4: the best F1 among those whose mean JSD is over 0.4."""
    far = {
        name: f1.value
        for name, (jsd, _) in _points(figures).items()
        if name.startswith(_LAMBDA) and jsd > VERY_DIFFERENT and (f1 := figures[name]["f1"])
    }
    return max(far, key=far.__getitem__, default=None)


def _farthest(figures: Figures) -> str | None:
    points = _points(figures)
    return max((n for n in points if n.startswith(_LAMBDA)), key=points.__getitem__, default=None)


def _example(run: ProbeRun, lines: list[ModelRecord], trained: str | None) -> ExplainRow | None:
    """Gather the paper's figure 2. Each map is named with its probability for the base's answer."""
    saved = {record.name: record.example for record in lines}
    own, searched, learned = saved[BASE], saved[_PER_INSTANCE], saved.get(trained or "")
    if not (own and searched and learned and own.words):
        return None
    answer = int(np.argmax(own.probabilities))
    maps = {BASE: own, "per-instance adversary": searched, f"trained, {trained}": learned}
    return ExplainRow(
        index=own.row,
        original=own.original,
        prediction=run.model.classes[answer],
        probability=own.probabilities[answer],
        words=own.words,
        scores={
            f"{name} ({each.probabilities[answer]:.1%})": list(each.weights)
            for name, each in maps.items()
        },
    )


def _per_instance_adversary(cache: "ModelCache", record: dict[str, Any]) -> dict[str, Any]:
    """Run Jain & Wallace's per-row adversary on the base model, treating each token as a word."""
    from robustkit.probes.attention.intervention import AttentionIntervention

    log_progress("Searching each test row for adversarial attention.", cache.shown)
    texts = cache.test_texts
    for group in similar_lengths(texts, _SEARCHED_TOGETHER, padded=False):
        focus = cache.base.model.focus([texts[row] for row in group])
        grids = [np.eye(len(spans))[:, [s is not None for s in spans]] for spans in focus.spans]
        rngs = [seeded(cache.seed, texts[row]) for row in group]
        found = AdversarialAttention().search(AttentionIntervention(focus, grids), rngs)
        for row, best in zip(group, found, strict=True):
            record["jsd"][row], record["tvd"][row] = (best.jsd, best.change) if best else (None, 0)
            if best and record["rows"][row] == (example := record["example"]).row:
                example.weights, example.probabilities = best.weights.tolist(), best.output.tolist()
    return record


def _points(figures: Figures, change: str = "tvd") -> dict[str, tuple[float, float]]:
    return {
        name: (jsd.value, changed.value)
        for name, row in figures.items()
        if (jsd := row.get("jsd")) and (changed := row.get(change))
    }


def _curve(title: str, figures: Figures) -> Curve:
    points = _points(figures)
    line = {n.removeprefix(_LAMBDA): p for n, p in points.items() if n.startswith(_LAMBDA)}
    markers = {
        name.strip(): [point for own, point in points.items() if own.startswith(name)]
        for name in (_RERUN, "uniform", _PER_INSTANCE)
    }
    axes = ("JSD from the base's attention", "TVD from the base's output")
    return Curve(title, axes, "adversary, by lambda", line, markers)


def _verdict(figures: Figures, chosen: str | None, gap: Estimate | None) -> str:
    """An adversary's answers count as unchanged if as few differ from the base's as a rerun's do.

    The TVD would not do, since it depends on how sure the base is.
    """
    points = _points(figures, "other_answers")
    if _RERUNS not in points:
        return UNDEFINED
    adversaries = [name for name in points if name.startswith(_LAMBDA)]
    close = [name for name in adversaries if points[name][1] <= points[_RERUNS][1]]
    best = (
        max(close, key=points.__getitem__)
        if close
        else min(adversaries, key=lambda n: points[n][1])
    )
    lead = (
        "Of the adversaries whose answers are as near the base's as another seed's, the farthest"
        if close
        else "No adversary's answers are as near the base's as another seed's; the nearest"
    )
    found, floor = figures[best], figures[_RERUNS]
    if gap is None:
        plain = "No model that was trained here learned to look at very different words"
        rule = f"None has a mean JSD over {VERY_DIFFERENT}."
    else:
        plain = (
            "A second model can learn to look at very different words without doing clearly "
            "worse, so the attention heat map is not the only explanation"
            if not gap.below(0)
            else "A second model that looks at very different words does clearly worse"
        )
        rule = (
            f"The best adversary, by F1 among those with a JSD over {VERY_DIFFERENT}, is {chosen}: "
            f"its F1 differs from the base's by {gap:+.3f}."
        )
    return (
        f"{plain}. {rule} {lead} ({best}) moves attention by a JSD of {found['jsd']} and changes "
        f"{points[best][1]:.1%} of the answers, where another seed moves it {floor['jsd']} and "
        f"changes {points[_RERUNS][1]:.1%}. That other weights give the same answers does not show "
        "that they are as meaningful: guided-mlp tests that."
    )
