"""Wiegreffe & Pinter (2019), test 2: how much does attention vary by chance?"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from robustkit.probes.base import UNDEFINED, Findings
from robustkit.probes.distances import MOST_JSD
from robustkit.probes.retraining.base import (
    BASE,
    ModelRecord,
    RetrainingProbe,
    TrainingPlan,
    distances_by_class,
    mean_distances,
    measured,
    pool,
    table,
)
from robustkit.runs.probe import ProbeRun, Violins
from robustkit.runs.settings import Count
from robustkit.runs.stats import mean

if TYPE_CHECKING:
    from robustkit.probes.retraining.model_cache import ModelCache


def rerun_plan(cache: "ModelCache", count: int) -> TrainingPlan:
    """Plan `count` models that differ from the base only in their seed."""
    return {f"rerun {n}": measured(cache, partial(cache.rerun, n)) for n in range(1, count + 1)}


@dataclass(frozen=True)
class SeedVariance(RetrainingProbe):
    """Retrains the model from other seeds, to show how much attention varies by chance."""

    reruns: Count = 8

    name = "seed-variance"

    def plan(self, cache: "ModelCache") -> TrainingPlan:
        return {BASE: measured(cache, lambda: cache.base), **rerun_plan(cache, self.reruns)}

    def conclude(self, run: ProbeRun, lines: list[ModelRecord]) -> Findings:
        base, *reruns = lines
        # The paper's figure takes each row's largest distance; its code takes the median.
        pooled = [pool("mean of reruns", reruns), pool("farthest rerun", reruns, max)]
        figures = table(run, lines) | {each.name: mean_distances(each) for each in pooled}
        figures["uniform weights"] = {"jsd": (flat := mean(base.flat_jsd, 0, MOST_JSD))}
        typical, farthest = (figures[each.name]["jsd"] for each in pooled)
        verdict = UNDEFINED
        if flat and typical:
            words = "similar" if typical.value < flat.value / 2 else "noticeably different"
            verdict = (
                f"When the same model is trained again, it looks at {words} words. Another seed "
                f"moves attention by a JSD of {typical}, and the farthest of {len(reruns)} by "
                f"{farthest}, where uniform weights lie {flat} away. An adversary must go beyond "
                "this floor to show anything; stable attention need not be faithful."
            )
        rows = {
            name: [
                (peak, distance)
                for peak, distance, own in zip(base.peak, pooled[1].jsd, base.labels, strict=True)
                if own == label and distance is not None
            ]
            for label, name in enumerate(run.model.classes)
        }
        plot = [Violins("Other seeds", "Largest JSD from the base", (0, MOST_JSD), rows)]
        return Findings(figures, verdict, distances_by_class(run, pooled), plot=plot)
