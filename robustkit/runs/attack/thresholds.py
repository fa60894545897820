"""A detector's recall and false positive rate at every threshold, from a run's saved scores.

Robust recall is not among them. A search stops at the threshold that it attacks, so its scores say
next to nothing about a lower one.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.attack.split_flips import sums_positives
from robustkit.runs.stats import Fraction, wilson


class OperatingPoint(NamedTuple):
    """The rates of a detector that fires from `threshold`."""

    threshold: float
    false_positive_rate: Fraction
    recall: Fraction


def operating_points(run: AttackRun, rows: Iterable[AttackRow]) -> list[OperatingPoint]:
    """A point at each saved score, from the highest threshold down. The list is empty without
    labels, graded scores, or rows of both sides.

    A text's score is that of its likeliest positive label, or their sum if the run's threshold is
    on the sum.
    """
    if not run.positive or run.model.random or run.data.label_column is None:
        return []
    places = [run.model.classes.index(name) for name in run.positive]
    is_summed = sums_positives(run)

    def score(scores: Sequence[float]) -> float:
        own = [scores[place] for place in places]
        return round(sum(own), 6) if is_summed else max(own)

    negatives, clean = [], []
    for row in rows:
        if row.scores_before and row.is_negative:
            negatives.append(score(row.scores_before))
        elif row.scores_before and row.outcome.counts:
            clean.append(score(row.scores_before))
    sides = [sorted(side) for side in (negatives, clean)]
    thresholds = sorted({*negatives, *clean}, reverse=True)
    if not (negatives and clean) or len(thresholds) <= 2:
        return []
    return [OperatingPoint(at, *(_share_from(at, side) for side in sides)) for at in thresholds]


def _share_from(threshold: float, scores: Sequence[float]) -> Fraction:
    share = wilson(len(scores) - bisect_left(scores, threshold), len(scores))
    assert share is not None
    return share


def best_within(points: Sequence[OperatingPoint], most: float) -> OperatingPoint | None:
    """The point with the lowest threshold whose false positive rate is at most `most`."""
    return next((p for p in reversed(points) if p.false_positive_rate.value <= most), None)
