"""Wiegreffe & Pinter (2019), test 4: can a whole model learn other attention for the same
outputs?"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from robustkit.core.hashing import seeded
from robustkit.core.progress import log_progress
from robustkit.models.batching import similar_lengths
from robustkit.probes.attention.adversarial import AdversarialAttention
from robustkit.probes.base import UNDEFINED, Findings
from robustkit.probes.retraining import base
from robustkit.probes.retraining.base import (
    BASE,
    ModelRecord,
    RetrainingProbe,
    TrainingPlan,
    measured,
)
from robustkit.probes.retraining.seed_variance import rerun_plan
from robustkit.runs.probe import Curve, Figures, ProbeRun
from robustkit.runs.settings import Amount, Count, split_names

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache

_LAMBDA, _RERUN, _RERUNS, _ALONE = "lambda ", "rerun ", "mean of reruns", "per-instance"
_SEARCHED_TOGETHER = 20_000  # characters

Strengths = Annotated[tuple[Amount, ...], BeforeValidator(split_names), Field(min_length=1)]


@dataclass(frozen=True)
class TrainedAdversary(RetrainingProbe):
    """Trains models to give the base's outputs by other attention, over a sweep of lambda."""

    strengths: Strengths = (0, 2e-4, 1e-3, 2e-3, 2e-2, 0.2)
    epochs: Count = 80
    patience: Count = 10
    reruns: Count = 8

    name = "trained-adversary"

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        from robustkit.probes.retraining.adversary_task import adversary

        train = partial(adversary, cache, epochs=self.epochs, patience=self.patience)
        return {
            BASE: measured(cache, lambda: cache.base),
            **{
                f"{_LAMBDA}{s:g}": measured(cache, partial(train, s))
                for s in sorted(self.strengths)
            },
            "uniform": measured(cache, cache.uniform),
            _ALONE: partial(_each_row_alone, cache),
            **rerun_plan(cache, self.reruns),
        }

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        reruns = [trial for trial in lines if trial.name.startswith(_RERUN)]
        floor = base.pool(_RERUNS, reruns)
        shown = [trial for trial in lines if trial not in reruns]
        figures = base.table(run, shown) | {_RERUNS: base.moved(floor)}
        figures[_ALONE].pop("f1")  # it keeps the base's answers by construction
        views = {"All rows": {trial.name: base.moved(trial) for trial in lines[1:]}}
        views |= {f"Class {c}": each for c, each in base.moved_by_class(run, lines).items()}
        plot = [_curve(title, table) for title, table in views.items()]
        by_class = base.moved_by_class(run, [*shown, floor])
        return Findings(figures, _verdict(figures), by_class, plot=plot)


def _each_row_alone(cache: "ModelCache") -> dict[str, Any]:
    """Jain & Wallace's adversary on the base, token by token."""
    from robustkit.probes.attention.intervention import AttentionIntervention

    log_progress("Searching each test row for adversarial attention.", cache.shown)
    texts, line = cache.test_texts, base.compare(cache, cache.base)
    for group in similar_lengths(texts, _SEARCHED_TOGETHER, padded=False):
        focus = cache.base.model.focus([texts[row] for row in group])
        grids = [np.eye(len(spans))[:, [s is not None for s in spans]] for spans in focus.spans]
        rngs = [seeded(cache.seed, texts[row]) for row in group]
        found = AdversarialAttention().search(AttentionIntervention(focus, grids), rngs)
        for row, best in zip(group, found, strict=True):
            line["jsd"][row], line["tvd"][row] = (best.jsd, best.change) if best else (None, 0)
    return line


def _points(figures: Figures) -> dict[str, tuple[float, float]]:
    return {
        name: (jsd.value, tvd.value)
        for name, row in figures.items()
        if (jsd := row.get("jsd")) and (tvd := row.get("tvd"))
    }


def _curve(title: str, figures: Figures) -> Curve:
    points = _points(figures)
    line = {n.removeprefix(_LAMBDA): p for n, p in points.items() if n.startswith(_LAMBDA)}
    markers = {
        name.strip(): [point for own, point in points.items() if own.startswith(name)]
        for name in (_RERUN, "uniform", _ALONE)
    }
    axes = ("JSD from the base's attention", "TVD from the base's output")
    return Curve(title, axes, "adversary, by lambda", line, markers)


def _verdict(figures: Figures) -> str:
    """Another seed sets the bar for what counts as the same output."""
    points = _points(figures)
    if _RERUNS not in points:
        return UNDEFINED
    rivals = [name for name in points if name.startswith(_LAMBDA)]
    close = [name for name in rivals if points[name][1] <= points[_RERUNS][1]]
    best = max(close, key=points.__getitem__) if close else min(rivals, key=lambda n: points[n][1])
    lead = (
        "Of the adversaries whose outputs are as near the base's as another seed's, the farthest"
        if close
        else "No adversary's outputs are as near the base's as another seed's; the nearest"
    )
    found, floor = figures[best], figures[_RERUNS]
    return (
        f"{lead} ({best}) moves attention by a JSD of {found['jsd']} at a TVD of "
        f"{points[best][1]:.3f}, where another seed moves it {floor['jsd']} at "
        f"{points[_RERUNS][1]:.3f}. That other weights give the same answers does not show that "
        "they are as meaningful: guided-mlp tests that."
    )
