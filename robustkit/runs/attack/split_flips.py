"""Flips that evade a detector only by splitting the probability between its positive labels."""

from robustkit.runs.attack.records import AttackRow, AttackRun
from robustkit.text.names import match_label

_USUAL_THRESHOLD = 0.5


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
