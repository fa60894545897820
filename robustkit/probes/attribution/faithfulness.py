"""Comprehensiveness and sufficiency (DeYoung et al. 2020), as areas over the perturbation curve,
and the ranking of attribution methods by such a measure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from robustkit.core.errors import listing
from robustkit.models.logits import Array, log_sigmoid
from robustkit.probes.attribution.methods import METHODS, AttributionProbe, Explained, fits
from robustkit.probes.base import Findings, each_class, no_verdict
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import is_constant, margins, odds
from robustkit.runs.probe import (
    FaithfulnessSummary,
    Figures,
    Intervals,
    ProbeRow,
    ProbeRun,
    RankedMethod,
)
from robustkit.runs.settings import Count
from robustkit.runs.stats import Estimate, mean
from robustkit.text.words import Fields

RANDOM = "random"

_MARGIN = 0.1  # the share of the best method's lead over random that a faster one may give up
_PERCENTS = (1, 5, 10, 20, 50)
_MEASURES = ("comprehensiveness", "sufficiency")

Deletions = dict[str, dict[str, list[Fields]]]
"""For each measure and method, the texts with words deleted. The measure is the mean drop in the
predicted class's probability over those texts."""
_Reading = Callable[[Case, Array], Array]


class FaithfulnessRow(ProbeRow):
    comprehensiveness: dict[str, float | None] = {}
    sufficiency: dict[str, float | None] = {}
    margin: float | None = None
    margin_lost: dict[str, float | None] = {}
    """Comprehensiveness, as the drop in the margin and not in the probability."""
    seconds: dict[str, float] = {}


@dataclass(frozen=True)
class Faithfulness(AttributionProbe[FaithfulnessRow]):
    """Deletes each method's top words, and says which method to trust for this model."""

    draws: Count = 3
    """The number of random rankings in the baseline."""

    name = "faithfulness"
    line = FaithfulnessRow
    compared_measures = frozenset({"margin_lost"})
    summary = FaithfulnessSummary

    def notes(self, subject: Subject) -> list[str]:
        if able := [name for name in METHODS if name not in self.methods and fits(subject, name)]:
            return [f"Not ranked: {listing(able)}. --set faithfulness.methods picks the methods."]
        return []

    def check(self, subject: Subject) -> None:
        super().check(subject)
        _ = subject.scorer  # so that no method's time includes choosing it

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        found = self.explained(subject, cases)
        deletions = [self._deletions(subject, each) for each in found]
        queries = [
            t for each in deletions for by in each.values() for texts in by.values() for t in texts
        ]
        logits = subject.logits([*queries, *(case.without(()) for case in cases)])

        def loss(case: Case, texts: list[Fields], read: _Reading) -> float | None:
            whole, *parts = read(case, np.stack([logits[t] for t in (case.without(()), *texts)]))
            return whole - fmean(parts) if parts else None

        def losses(case: Case, by: dict[str, list[Fields]], read: _Reading) -> dict[str, Any]:
            return {method: loss(case, texts, read) for method, texts in by.items()}

        return [
            {name: losses(case, by, _probabilities) for name, by in each.items()}
            | {
                "margin": float(margins(case, logits[case.without(())])),
                "margin_lost": losses(case, each["comprehensiveness"], margins),
                "seconds": explained.seconds,
            }
            for case, explained, each in zip(cases, found, deletions, strict=True)
        ]

    def _deletions(self, subject: Subject, explained: Explained) -> Deletions:
        case, rng = explained.case, subject.rng(explained.case)
        count = len(case.seen)
        orders = {
            method: [] if is_constant(scores) else [np.argsort(-scores, kind="stable").tolist()]
            for method, scores in explained.scores.items()
        }
        draws = self.draws if count > 1 else 0
        orders[RANDOM] = [rng.sample(range(count), count) for _ in range(draws)]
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
                RANDOM,
            )
            for measure, better in zip(_MEASURES, ("higher", "lower"), strict=True)
        ]
        counts = {"undefined": sum(None in row.comprehensiveness.values() for row in lines)}
        ranked = rank(_shares_of_margin(lines), [r.seconds for r in lines])
        chosen = recommend(ranked)
        more = {"ranking": ranked, "recommended": chosen and chosen.method}
        verdict = _verdict(ranked, chosen) if ranked else no_verdict(run)
        return Findings(figures, verdict, each_class(lines, _table), counts, plot, more=more)


def _probabilities(case: Case, logits: Array) -> Array:
    return np.asarray(np.exp(log_sigmoid(odds([case], logits[:, None])[:, 0])))


def _shares_of_margin(rows: list[FaithfulnessRow]) -> list[dict[str, float | None]]:
    """The unit is the mean margin, since a row's own may be near zero."""
    usual = fmean(row.margin or 0 for row in rows) or 1
    return [{m: lost and lost / usual for m, lost in row.margin_lost.items()} for row in rows]


def _table(rows: list[FaithfulnessRow]) -> Figures:
    shares = _shares_of_margin(rows)
    return {
        method: {m: mean((getattr(row, m)[method] for row in rows), -1, 1) for m in _MEASURES}
        | {"margin_lost": mean(row.get(method) for row in shares)}
        for method in rows[0].comprehensiveness
    }


def _verdict(ranked: list[RankedMethod], chosen: RankedMethod | None) -> str:
    best, *others = ranked
    if chosen is None:
        advice = "No method clearly finds the words that the model relies on, in these rows"
    elif chosen is not best:
        advice = (
            f"To explain this model, use {chosen.method}: it finds the words that the model relies "
            f"on about as well as {best.method}, the best here, and is faster"
        )
    else:
        how = "the best" if others else "better than chance"
        advice = (
            f"To explain this model, use {best.method}: it is {how} at finding the words that "
            f"the model relies on{close_methods_clause(ranked)}"
        )
    found = (
        f"Deleting the top words by {best.method} costs the prediction {best.over_random:.2f} more "
        "of its mean margin than deleting random words does"
    )
    for each in (each for each in others if each is chosen or each.method == "attention"):
        found += f"; by {each.method}, {each.over_random:.2f}"
    return (
        f"{advice}. {found}. Deletion makes texts unlike the training data, and favours "
        "leave-one-out and shapley, which delete too."
    )


def rank(
    rows: Sequence[Mapping[str, float | None]], seconds: Sequence[Mapping[str, float]] = ()
) -> list[RankedMethod]:
    """Rank the methods by a measure of which more is better. Each row also has it for `RANDOM`.

    Only the rows on which every method is defined count, so that all differences are paired. A
    method that no row defines is left out.
    """
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    whole = [row for row in rows if all(row[name] is not None for name in names)]
    if not whole or RANDOM not in names:
        return []

    def lead(ahead: str, behind: str) -> Estimate:
        found = mean((row[ahead] or 0) - (row[behind] or 0) for row in whole)
        assert found is not None
        return found

    gains = {name: lead(name, RANDOM) for name in names if name != RANDOM}
    order = sorted(gains, key=lambda name: -gains[name].value)
    timed = [row for row in seconds if row]
    return [
        RankedMethod(
            method=name,
            over_random=gains[name],
            behind_best=lead(order[0], name),
            seconds=fmean(row[name] for row in timed) if timed else None,
        )
        for name in order
    ]


def recommend(ranked: Sequence[RankedMethod]) -> RankedMethod | None:
    """Choose the fastest method that is shown to be nearly as good as the best.

    The whole interval of its gap must be within the margin. A gap that is merely not significant
    would let a few rows recommend a poor method.
    """
    if not ranked or not ranked[0].over_random.above(0):
        return None
    allowed = _MARGIN * ranked[0].over_random.value
    close = [each for each in ranked if each.behind_best.below(allowed)]
    return min(close, key=lambda each: each.seconds or 0)


def close_methods_clause(ranked: Sequence[RankedMethod]) -> str:
    """Return a clause that names the methods not clearly behind the best, if there are any."""
    close = [each.method for each in ranked[1:] if not each.behind_best.above(0)]
    return f", though more rows are needed to tell it from {listing(close)}" if close else ""
