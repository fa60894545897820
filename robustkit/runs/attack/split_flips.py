"""Flips that evade a detector only by splitting the probability between its positive labels."""

from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.text.names import match_label

_USUAL_THRESHOLD = 0.5


def split_threshold(run: AttackRun) -> float | None:
    """The threshold to test the positive labels' sum against: the highest of their own, with 0.5
    for a label that has none. None where the sum is no probability, or already decides."""
    if len(run.positive) < 2 or run.model.multi_label or run.model.random:
        return None
    classes, given = run.model.classes, run.settings.threshold
    thresholds = dict.fromkeys(run.positive, given.get("", _USUAL_THRESHOLD))
    for key in filter(None, given):
        terms = [key] if match_label(key, classes) is not None else key.split("+")
        named = {classes[i] for term in terms if (i := match_label(term, classes)) is not None}
        if named >= set(run.positive):
            return None
        thresholds |= dict.fromkeys(named & set(run.positive), given[key])
    return max(thresholds.values())


def positive_probability(run: AttackRun, row: AttackRow) -> float | None:
    """The sum of the positive labels' probabilities after a flip. None without a flip or scores."""
    if not row.outcome.flipped or row.scores_after is None:
        return None
    scores = zip(run.model.classes, row.scores_after, strict=True)
    return round(sum(score for name, score in scores if name in run.positive), 6)
