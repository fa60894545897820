"""Plausibility (DeYoung et al., 2020): do the top words match those that people marked?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robustkit.data.rationales import splits_word
from robustkit.models.logits import Array
from robustkit.probes.attribution.faithfulness import RANDOM, close_methods_clause, rank
from robustkit.probes.attribution.methods import AttributionProbe
from robustkit.probes.base import Findings, each_class
from robustkit.probes.inputs import Case, Subject
from robustkit.probes.measures import rounded
from robustkit.runs.probe import Figures, Intervals, ProbeRow, ProbeRun, RankedMethod
from robustkit.runs.stats import mean

_MEASURES = {"auprc": "Area under precision and recall", "f1": "F1 of the top words"}


class PlausibilityRow(ProbeRow):
    marked: list[int] = []
    """The positions, among the words that the model reads, of those that a span overlaps."""
    splits_word: bool = False
    """Whether a span starts or ends inside a word, as it does if its offsets are shifted."""
    auprc: dict[str, float] = {}
    f1: dict[str, float] = {}


@dataclass(frozen=True)
class Plausibility(AttributionProbe[PlausibilityRow]):
    """Compares each method's top words with the spans that people marked in a rationale column."""

    name = "plausibility"
    line = PlausibilityRow
    takes = frozenset({"by"})
    reads_rationales = True

    def notes(self, subject: Subject) -> list[str]:
        return ["People mark the evidence for a row's label, so methods explain the label if any."]

    def measure(self, subject: Subject, cases: Sequence[Case]) -> list[dict[str, Any]]:
        marks = [_marks(case) for case in cases]
        records: list[dict[str, Any]] = [
            {
                "marked": np.flatnonzero(own).tolist(),
                "splits_word": splits_word(case.text.fields[0], case.rationale),
            }
            for case, own in zip(cases, marks, strict=True)
        ]
        rows = [row for row, own in enumerate(marks) if own.any() and not own.all()]
        asked = [_for_label(subject, cases[row]) for row in rows]
        for row, found in zip(rows, self.explained(subject, asked) if rows else (), strict=True):
            matches = {name: match(marks[row], scores) for name, scores in found.scores.items()}
            matches[RANDOM] = by_chance(len(marks[row]), int(marks[row].sum()))
            for place, measure in enumerate(_MEASURES):
                records[row][measure] = {name: each[place] for name, each in matches.items()}
        return records

    def conclude(self, run: ProbeRun, lines: list[PlausibilityRow]) -> Findings:
        rows = [row for row in lines if row.auprc]
        counts = {
            "unmarked": len(lines) - len(rows),
            "split word": sum(row.splits_word for row in lines),
        }
        if not rows:
            verdict = "No row has both marked and unmarked words, so there is nothing to conclude."
            return Findings({}, verdict, counts=counts)
        figures, ranked = _table(rows), rank([row.auprc for row in rows])
        plot = [
            Intervals(
                title, measure.upper(), {m: row[measure] for m, row in figures.items()}, RANDOM
            )
            for measure, title in _MEASURES.items()
        ]
        for each in ranked[1:]:
            figures[each.method]["auprc_behind_best"] = each.behind_best
        return Findings(figures, _verdict(ranked, figures), each_class(rows, _table), counts, plot)


def match(marks: NDArray[np.bool_], scores: Array) -> tuple[float, float]:
    """Return the average precision, and the F1 of as many top words as are marked.

    Words whose scores tie at the cut share the places that are left.
    """
    from sklearn.metrics import average_precision_score

    scores, count = rounded(scores), int(marks.sum())
    cut = np.sort(scores)[-count]
    above = scores > cut
    hits = marks[above].sum() + (count - above.sum()) * marks[scores == cut].mean()
    return float(average_precision_score(marks, scores)), float(hits / count)


def by_chance(words: int, marked: int) -> tuple[float, float]:
    """Return the means of `match` over all orders of the words."""
    ranks = np.arange(1, words + 1)
    precisions = (1 + (ranks - 1) * (marked - 1) / (words - 1)) / ranks
    return float(precisions.mean()), marked / words


def _marks(case: Case) -> NDArray[np.bool_]:
    spans = case.rationale
    return np.array([any(a < word.end and word.start < b for a, b in spans) for word in case.words])


def _for_label(subject: Subject, case: Case) -> Case:
    classes = subject.model.classes
    return replace(case, predicted=classes.index(case.label)) if case.label in classes else case


def _table(rows: list[PlausibilityRow]) -> Figures:
    return {
        method: {m: mean((getattr(row, m)[method] for row in rows), 0, 1) for m in _MEASURES}
        for method in rows[0].auprc
    }


def _verdict(ranked: list[RankedMethod], figures: Figures) -> str:
    best = ranked[0]
    own, chance = figures[best.method], figures[RANDOM]["auprc"]
    assert own["f1"]
    assert chance
    plain = (
        f"People marked {own['f1'].value:.0%} of the top words by {best.method}, the explanation "
        f"that agrees most with them{close_methods_clause(ranked)}"
        if best.over_random.above(0)
        else "No method clearly points at the words that people marked, in these rows"
    )
    return (
        f"{plain}. The AUPRC of {best.method} is {own['auprc']}, where a random order has "
        f"{chance.value:.3f}. That says whether an explanation looks right, not whether the model "
        "works that way: faithfulness tests that."
    )
