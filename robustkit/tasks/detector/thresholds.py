"""What a run's saved scores say about a detector's threshold.

They give recall and the false positive rate at every threshold, but not robust recall. A search
stops at the threshold that it attacks, so its scores say next to nothing about a lower one. They
also show the flips that only split the probability between several positive labels.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.runs.attack.task import OperatingPoint
from robustkit.runs.stats import Fraction, wilson
from robustkit.text.names import match_label

_USUAL_THRESHOLD = 0.5


def operating_points(run: AttackRun, rows: Iterable[AttackRow]) -> list[OperatingPoint]:
    """A point at each saved score, from the highest threshold down. The list is empty without
    labels, graded scores, or rows of both sides.

    A text's score is that of its likeliest positive label, or their sum if the run's threshold is
    on the sum.
    """
    if run.model.random or run.data.label_column is None:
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


def split_threshold(run: AttackRun) -> float | None:
    """The threshold to test the positive labels' sum against: the highest of their own, with 0.5
    for a label that has none. None where the sum is no probability, or already decides."""
    if len(run.positive) < 2 or run.model.multi_label or run.model.random:
        return None
    if sums_positives(run):
        return None
    given = run.settings.threshold
    thresholds = dict.fromkeys(run.positive, given.get("", _USUAL_THRESHOLD))
    for key in filter(None, given):
        thresholds |= dict.fromkeys(_named_by(key, run) & set(run.positive), given[key])
    return max(thresholds.values())


def sums_positives(run: AttackRun) -> bool:
    """Whether one threshold applies to the sum of all the positive labels."""
    return any(_named_by(key, run) >= set(run.positive) for key in run.settings.threshold if key)


def _named_by(key: str, run: AttackRun) -> set[str]:
    classes = run.model.classes
    terms = [key] if match_label(key, classes) is not None else key.split("+")
    return {classes[i] for term in terms if (i := match_label(term.strip(), classes)) is not None}


def positive_probability(run: AttackRun, row: AttackRow) -> float | None:
    """The sum of the positive labels' probabilities after a flip. None without a flip or scores."""
    if not row.outcome.flipped or row.scores_after is None:
        return None
    scores = zip(run.model.classes, row.scores_after, strict=True)
    return round(sum(score for name, score in scores if name in run.positive), 6)
