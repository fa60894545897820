"""Reliability flags, which warn that a run's figures may mislead.

Each check reads only the run's header and its counts.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from robustkit.core import errors
from robustkit.runs.attack.counts import RowCounts
from robustkit.runs.attack.records import OTHER_EDITS, AttackRun, Flag, Outcome
from robustkit.runs.stats import wilson
from robustkit.text.languages import ENGLISH, language_name
from robustkit.text.names import match_label
from robustkit.text.words import LONGEST_WORD

_NOTABLE = 0.1  # Above this share of rows, a flag is raised.
_BLOCKING = 0.5  # From this share of rows, a flag blocks: the figures cannot be relied on.
_NEARLY_ALL = 0.9  # the share of each class's rows that makes a prediction count as constant
_USUAL_BUDGET = 1000
# The share of flips that the gradient stage may miss. On DistilBERT it misses under a quarter.
_MISSED = 0.6


def label_mismatch(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a model that would be clearly more accurate with its classes in another order."""
    classes, total = run.model.classes, tally.confusion.total()
    right = sum(tally.confusion[name, name] for name in classes)
    if run.model.multi_label or right >= 0.8 * total:  # No other order can be much better.
        return None
    from scipy.optimize import linear_sum_assignment

    # The extra half point keeps a class in place unless moving it gains at least one row.
    counts = [[tally.confusion[a, b] + (a == b) / 2 for a in classes] for b in classes]
    order = [classes[label] for label in linear_sum_assignment(counts, maximize=True)[1]]
    best = wilson(sum(tally.confusion[pair] for pair in zip(order, classes, strict=True)), total)
    now = wilson(right, total)
    labels = [run.data.labels.get(name, name) for name in order]
    if best is None or now is None or best.low <= now.high:
        return None
    return Flag(
        name="label_mismatch",
        message=f"Accuracy is {now.value:.0%}, and would be {best.value:.0%} with the classes in "
        "another order. If the data has its own, name the model's outputs as it does: --labels"
        f"{'=' if labels[0].startswith('-') else ' '}{','.join(labels)}",
        blocking=True,
        remedy={"labels": labels},
    )


def constant_answer(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a model that gives one prediction to nearly all rows of each of several classes."""
    aimed_at = match_label(run.settings.target or "", run.model.classes)
    classes = run.data.labels.keys() - (
        {run.model.classes[aimed_at]} if aimed_at is not None else set()
    )
    answers: Counter[str] = Counter()
    labels: Counter[str] = Counter()
    for (label, answer), rows in tally.confusion.items():
        answers[answer] += rows
        labels[label] += rows
    if len(classes) < 2 or answers.total() < 2:
        return None
    ((usual, given),) = answers.most_common(1)
    nearly = all(tally.confusion[label, usual] >= _NEARLY_ALL * labels[label] for label in labels)
    if len(answers) > 1 and not (nearly and len(labels) > 1):
        return None
    if len(labels) > 1:
        message = (
            f"The model answers {usual} on {given:,} of {answers.total():,} rows, though the data "
            f"has {len(classes)} classes. No edit moves a model that ignores its text. Check the "
            "model."
        )
    elif any(c.outcomes[Outcome.ERROR] for name, c in tally.by_class.items() if name not in labels):
        return None  # The errors explain it, and fail every gate.
    else:
        message = (
            f"All {given:,} rows that were scored have one label and get the answer {usual}, "
            f"though the data has {len(classes)} classes. A model that ignores its text would do "
            "the same. Test rows of more than one class."
        )
    return Flag(name="constant_answer", message=message, blocking=True)


def unlabelled(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag data in which many rows have no label."""
    missing, rows = tally.unlabelled, tally.overall.outcomes.total() + tally.beyond_sample
    if run.data.balanced and run.data.label_column:  # such a sample has only labelled rows
        missing, rows = run.data.rows - sum(run.data.class_rows.values()), run.data.rows
    return _share_flag(
        "unlabelled",
        missing,
        rows,
        "rows have no label and were left out. Label or remove them. If -1 is a class, name it "
        "with --labels.",
        blocks_at=0,
    )


def low_coverage(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a run in which many rows had nothing that could be edited."""
    advice = "robustkit attack with another --threat may reach them."
    threat = "typo" if run.language == ENGLISH else "unicode"
    takes_one = {*OTHER_EDITS, *run.fitted}.isdisjoint(run.settings.attack)
    is_new = not (run.threat and threat in run.threat.name.split(","))
    if run.settings.protect:
        advice = "Check that --protect does not cover them."
    elif set(run.settings.attack) <= {*OTHER_EDITS, *run.fitted}:
        advice = "They are too short for this attack, or hold only links, numbers and the like."
    attacked = tally.overall.attacked
    # An audit's small sample passes one half by chance, so there the share must be clearly over it.
    half = wilson(attacked // 2, attacked) if tally.beyond_sample else None
    return _share_flag(
        "low_coverage",
        tally.overall.outcomes[Outcome.NO_CANDIDATES],
        attacked,
        "attacked rows had nothing that could be edited, so they say nothing about robustness. "
        + advice,
        blocks_at=half.high if half else _BLOCKING,
        remedy={"threat": threat, "synonyms": None} if takes_one and is_new else {},
    )


def wrong_language(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag unbroken rows that are not in the language that the attack was set up for."""
    return _untested_flag(
        "wrong_language",
        tally.foreign,
        tally.overall.attacked,
        f"are not in {language_name(run.language)}, which the attack was set up for. Attack them "
        "apart, with their own --language.",
        blocks_at=_NOTABLE,
    )


def long_words(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag unbroken rows with a word that is too long to edit."""
    return _untested_flag(
        "long_words",
        tally.long_words,
        tally.overall.attacked,
        f"have a word of over {LONGEST_WORD} characters, which no attack edits. They cannot be "
        "proved, and no gate counts them as held. Split or remove such words.",
        blocks_at=_BLOCKING,
    )


def budget_limited(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a run in which many rows ran out of budget."""
    budget = max(filter(None, run.budgets.values()), default=_USUAL_BUDGET)
    more = ", or give the model graded scores" if budget >= _USUAL_BUDGET else ""
    return _share_flag(
        "budget_limited",
        tally.overall.outcomes[Outcome.OUT_OF_BUDGET],
        tally.overall.attacked,
        "attacked rows ran out of queries or of random draws. The headline counts them as "
        f"unbroken, and a gate does not. Raise --budget{more}.",
        remedy={"budget": 5 * budget},
    )


def truncation(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a run in which many rows exceed the model's length limit."""
    return _share_flag(
        "truncation",
        tally.truncated,
        tally.overall.counted,
        "rows are longer than the model reads. It cannot be proved robust on those.",
        blocks_at=None,
    )


def random_outputs(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a non-deterministic model."""
    if not run.model.random:
        return None
    return Flag(
        name="random_outputs",
        message="The model gives different answers to the same text. Its usual answer over many "
        "fresh draws decides, a row too close to call is undecided, and no row can be proved. If "
        "this is not meant, look for dropout or sampling that was left on.",
        blocking=False,
    )


def non_labels(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a chat model that did not always answer with a label."""
    if tally.first_non_label is None:
        return None
    row, reply = tally.first_non_label
    quote = f"{reply!r:.120}"
    replies = errors.count(tally.non_labels, "reply was", "replies were")
    return Flag(
        name="non_labels",
        message=f"{replies} none of the labels, such as {quote} on row {row}. That is no "
        "flip. A row with such a reply to an allowed edit is undecided unless it flips, and one "
        "with such a reply to its own text is an error.",
        blocking=False,
        quote=quote,
    )


def gradient_masking(run: AttackRun, tally: RowCounts) -> Flag | None:
    """Flag a model whose gradient is zero or misleads the search.

    The flag blocks unless the run includes `standard`, whose later stages need no gradient.
    """
    missed, flips = tally.flips_after_gradient[True], tally.flips_after_gradient.total()
    if (share := wilson(missed, flips)) and share.low > _MISSED:
        sign = f"Following the gradient missed {missed:,} of the {flips:,} flips that were found"
    elif tally.flat_gradients > _NOTABLE * tally.overall.attacked:
        sign = (
            f"The gradient is zero on {tally.flat_gradients:,} of {tally.overall.attacked:,} rows"
        )
    else:
        return None
    covered = "standard" in run.settings.attack
    advice = (
        "standard continued with its score-based stages." if covered else "Use --attack standard."
    )
    return Flag(
        name="gradient_masking",
        message=f"{sign}, so attacks by gradient alone overstate this model's robustness. {advice}",
        blocking=not covered,
        remedy={} if covered else {"attack": ["standard"]},
    )


def _untested_flag(name: str, count: int, total: int, reason: str, blocks_at: float) -> Flag | None:
    """Flag rows that were not fully tested. Unlike in `_share_flag`, a single row is enough."""
    if not count:
        return None
    message = f"{count:,} of {total:,} attacked rows count as unbroken but {reason}"
    return Flag(name=name, message=message, blocking=count >= blocks_at * total)


def _share_flag(
    name: str,
    count: int,
    total: int,
    message: str,
    blocks_at: float | None = _BLOCKING,
    remedy: dict[str, Any] | None = None,
) -> Flag | None:
    if count <= _NOTABLE * total:
        return None
    blocking = blocks_at is not None and count >= blocks_at * total
    message = f"{count:,} of {total:,} {message}"
    return Flag(name=name, message=message, blocking=blocking, remedy=remedy or {})


CHECKS: tuple[Callable[[AttackRun, RowCounts], Flag | None], ...] = (
    label_mismatch,
    constant_answer,
    unlabelled,
    wrong_language,
    low_coverage,
    long_words,
    budget_limited,
    truncation,
    random_outputs,
    non_labels,
    gradient_masking,
)
