"""Comprehensiveness and sufficiency (DeYoung et al. 2020), as areas over the perturbation curve."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from robustkit.models import Ability
from robustkit.models.logits import softmax
from robustkit.probes.attribution.methods import (
    ALL,
    Explained,
    Methods,
    StepCount,
    explain,
    needs_of,
)
from robustkit.probes.base import UNDEFINED, Findings, RowProbe, each_class
from robustkit.probes.distances import is_constant
from robustkit.probes.inputs import Case, Subject
from robustkit.runs.probe import Figures, Intervals, ProbeRow, ProbeRun
from robustkit.runs.settings import Count
from robustkit.runs.stats import mean
from robustkit.text.words import Fields

_PERCENTS = (1, 5, 10, 20, 50)
_RANDOM = "random"
_MEASURES = ("comprehensiveness", "sufficiency")

Deletions = dict[str, dict[str, list[Fields]]]
"""For each measure and method, the texts with words deleted. The measure is the mean drop in the
predicted class's probability over those texts."""


class FaithfulnessRow(ProbeRow):
    comprehensiveness: dict[str, float | None] = {}
    sufficiency: dict[str, float | None] = {}


@dataclass(frozen=True)
class Faithfulness(RowProbe[FaithfulnessRow]):
    """Deletes each method's top words, or all other words, and compares with a random ranking."""

    methods: Methods = ALL
    steps: StepCount = 50
    draws: Count = 3
    """The number of random rankings in the baseline."""

    name = "faithfulness"
    line = FaithfulnessRow

    @property
    def needs(self) -> frozenset[Ability]:
        return needs_of(self.methods)

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        found = explain(subject, cases, self.methods, steps=self.steps)
        deletions = [self._deletions(subject, each) for each in found]
        queries = [
            t for each in deletions for by in each.values() for texts in by.values() for t in texts
        ]
        logits = subject.logits([*queries, *(case.without(()) for case in cases)])

        def loss(case: Case, texts: list[Fields]) -> float | None:
            whole, *parts = (softmax(logits[t])[case.predicted] for t in (case.without(()), *texts))
            return whole - fmean(parts) if parts else None

        return [
            {name: {m: loss(case, texts) for m, texts in by.items()} for name, by in each.items()}
            for case, each in zip(cases, deletions, strict=True)
        ]

    def _deletions(self, subject: Subject, explained: Explained) -> Deletions:
        case, rng = explained.case, subject.rng(explained.case)
        count = len(case.seen)
        orders = {
            method: [] if is_constant(scores) else [np.argsort(-scores, kind="stable").tolist()]
            for method, scores in explained.scores.items()
        }
        orders[_RANDOM] = [rng.sample(range(count), count) for _ in range(self.draws * (count > 1))]
        tops = [math.ceil(count * percent / 100) for percent in _PERCENTS]
        dropped = ([slice(top) for top in tops], [slice(top, None) for top in tops])
        return {
            measure: {
                method: [case.without(order[part]) for order in each for part in parts]
                for method, each in orders.items()
            }
            for measure, parts in zip(_MEASURES, dropped, strict=True)
        }

    def conclude(self, run: ProbeRun, lines: list[FaithfulnessRow]) -> Findings:
        figures = _table(lines)
        plot = [
            Intervals(
                f"{measure.capitalize()} ({better} is better)",
                "Probability lost",
                {method: row[measure] for method, row in figures.items()},
                _RANDOM,
            )
            for measure, better in zip(_MEASURES, ("higher", "lower"), strict=True)
        ]
        counts = {"undefined": sum(None in row.comprehensiveness.values() for row in lines)}
        return Findings(figures, _verdict(lines, figures), each_class(lines, _table), counts, plot)


def _table(rows: list[FaithfulnessRow]) -> Figures:
    return {
        method: {m: mean((getattr(row, m)[method] for row in rows), -1, 1) for m in _MEASURES}
        for method in rows[0].comprehensiveness
    }


def _verdict(rows: list[FaithfulnessRow], figures: Figures) -> str:
    found = {name: lost for name, row in figures.items() if (lost := row["comprehensiveness"])}
    chance = found.pop(_RANDOM, None)
    if not found or not chance:
        return UNDEFINED
    best = max(found, key=lambda name: found[name].value)
    method = "attention" if "attention" in found else best
    pairs = ((row.comprehensiveness[method], row.comprehensiveness[_RANDOM]) for row in rows)
    gain = mean(a - b for a, b in pairs if a is not None and b is not None)
    assert gain is not None
    than = (
        "more than" if gain.above(0) else "less than" if gain.below(0) else "not clearly more than"
    )
    ahead = "" if best == method else f"; {best} finds the most, {found[best]:.2f}"
    return (
        f"Deleting the top words by {method} costs the prediction {found[method]:.2f} of its "
        f"probability, {than} the {chance:.2f} of random words{ahead}. Deletion makes texts "
        "unlike the training data and favours leave-one-out, which deletes too."
    )
