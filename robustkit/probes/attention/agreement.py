"""Jain & Wallace (2019), first experiment: does attention rank words as other measures do?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Annotated, Any

from pydantic import Field

from robustkit.probes.attribution.explain import (
    follow,
    outside_figures,
    shift_figures,
    shift_panels,
    shift_verdict,
)
from robustkit.probes.attribution.methods import AttributionProbe, Explained, Methods
from robustkit.probes.base import Findings, by_prediction, by_sign, each_class, no_verdict
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import Correlation, kendall
from robustkit.runs.probe import Figures, Histogram, Panel, ProbeRun, ShiftedRow
from robustkit.runs.stats import mean, share

_TESTED, _REFERENCE = "attention/gradient", "gradient/leave-one-out"
_MOSTLY = 0.5  # the tau at which three of four pairs of words are in the same order


class AgreementRow(ShiftedRow):
    """One row's Kendall's tau and its p-value, for each pair of methods."""

    tau: dict[str, float | None] = {}
    p: dict[str, float | None] = {}
    margin_tau: dict[str, float | None] = {}
    """Where the methods explain the margin, and not the probability as in the paper."""
    outside: dict[str, float] = {}


@dataclass(frozen=True)
class Agreement(AttributionProbe[AgreementRow]):
    """Compares the word rankings of attention, gradients and leave-one-out by Kendall's tau."""

    methods: Annotated[Methods, Field(min_length=2)] = ("attention", "gradient", "leave-one-out")

    name = "agreement"
    line = AgreementRow
    compared_measures = frozenset({"margin_tau"})
    follows_attacks = True

    @property
    def queries_per_word(self) -> int:
        return 2 * super().queries_per_word

    def notes(self, subject: Subject) -> list[str]:
        if subject.model.traits.hold_attention:
            return ["No gradient passes through attention, as in Jain & Wallace."]
        return ["Gradients pass through attention, so tau is not comparable with Jain & Wallace's."]

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        score = partial(self.explained, subject, hold=True)
        found, papers, records = score(cases), score(cases, "probability"), []
        followed = follow(subject, found, score)
        for each, paper, moved in zip(found, papers, followed, strict=True):
            pairs = _correlations(paper)
            records.append(
                {
                    "tau": {name: pair.tau for name, pair in pairs.items()},
                    "p": {name: pair.p for name, pair in pairs.items()},
                    "margin_tau": {name: pair.tau for name, pair in _correlations(each).items()},
                    "outside": each.outside,
                }
            )
            if moved:
                records[-1] |= {"shift": moved.shift, "flipped": moved.flipped}
        return records

    def conclude(self, run: ProbeRun, lines: list[AgreementRow]) -> Findings:
        figures, classes = _table(lines), by_prediction(lines)
        verdict = _verdict(lines, figures) or no_verdict(run)
        plot: list[Panel] = []
        for pair in figures:
            taus = {
                name: [tau for row in rows if (tau := row.tau[pair]) is not None]
                for name, rows in classes.items()
            }
            plot.append(Histogram(pair.replace("/", " against "), "Kendall's tau", (-1, 1), taus))
        figures |= outside_figures([row.outside for row in lines])
        if run.attack:
            figures |= shift_figures(lines)
            verdict = f"{verdict} {shift_verdict(lines, figures)}".strip()
            plot += shift_panels(figures)
        counts = {"undefined": sum(None in row.tau.values() for row in lines)}
        return Findings(figures, verdict, each_class(lines, _table), counts, plot)


def _correlations(found: Explained) -> dict[str, Correlation]:
    return {
        f"{a}/{b}": kendall(abs(found.scores[a]), abs(found.scores[b]))
        for a, b in combinations(found.scores, 2)
    }


def _table(rows: list[AgreementRow]) -> Figures:
    return {
        pair: {
            "tau": mean((row.tau[pair] for row in rows), -1, 1),
            "significant": share(None if (p := row.p[pair]) is None else p <= 0.05 for row in rows),
            "margin_tau": mean((row.margin_tau.get(pair) for row in rows), -1, 1),
        }
        for pair in rows[0].tau
    }


def _verdict(rows: list[AgreementRow], figures: Figures) -> str:
    defined = {pair: tau for pair, row in figures.items() if (tau := row["margin_tau"])}
    if not defined:
        return ""
    pair = _TESTED if _TESTED in defined else next(iter(defined))
    tau, (first, second) = defined[pair], pair.split("/")
    chance = by_sign(tau, "above", "below", "not clearly above")
    finding = f"On the margin, their rankings have a tau of {tau:.2f}, {chance} chance (0)"
    both = ((row.margin_tau.get(_TESTED), row.margin_tau.get(_REFERENCE)) for row in rows)
    if gap := mean(a - b for a, b in both if a is not None and b is not None):
        than = by_sign(gap, "above", "below", "not clearly apart from")
        finding += f" and {than} the {defined[_REFERENCE]:.2f} of gradient and leave-one-out"
    agree = by_sign(
        tau,
        "mostly agree" if tau.value >= _MOSTLY else "agree only in part",
        "disagree",
        "do not clearly agree",
    )
    return (
        f"The {first} and {second} explanations {agree} on which words matter. {finding}. No "
        "method here is the truth, so disagreement does not show which is wrong, nor agreement "
        "that both are right."
    )
