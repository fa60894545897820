"""Comparing a run with an earlier one, row by row, for `--baseline`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from robustkit.runs.attack.evidence import (
    Evidence,
    Scope,
    evidence,
    evidence_in,
    paired_evidence,
    scopes,
)
from robustkit.runs.attack.gates import is_worse
from robustkit.runs.attack.records import (
    AttackRow,
    AttackRun,
    Change,
    Comparison,
    Outcome,
    ScopedChange,
)
from robustkit.runs.attack.task import task_of
from robustkit.runs.folder import RunFolder
from robustkit.runs.stats import mcnemar
from robustkit.text.names import match_label

_Steps = Counter[int | None]
"""Rows, counted by what `_step` says of them."""


def compare(
    baseline: RunFolder[Any, AttackRow, Any], run: AttackRun, rows: Iterable[AttackRow]
) -> Comparison:
    """Count the rows that newly fail and newly hold since the baseline."""
    saved: AttackRun = baseline.header()
    before = {row.index: row for row in baseline.rows() if _was_scored(row)}
    labelled, names = run.data.label_column is not None, _names(saved, run)
    rare = task_of(run).rare_classes
    steps: defaultdict[str, _Steps] = defaultdict(Counter)
    scoped: defaultdict[Scope, _Steps] = defaultdict(Counter)
    answers: Counter[tuple[str | None, str | None]] = Counter()
    for new in filter(_was_scored, rows):
        if (old := before.get(new.index)) is None:
            continue
        was = names.get(old.prediction_before or "")
        answers[was, new.prediction_before] += 1
        if labelled or old.is_negative:
            side = "negatives" if old.is_negative else "clean"
            steps[side][_is_right(new, run, old) - _is_right(old, saved, old)] += 1
        if old.is_negative:
            continue
        if not labelled and was != new.prediction_before:
            # The models were attacked away from different predictions, so the row shows nothing.
            new = new.model_copy(update={"outcome": Outcome.NO_CANDIDATES, "attempts": []})
        step = _step(evidence(old), evidence(new))
        steps["attacked"][step] += 1
        if new.label in rare:
            steps["rare"][step] += 1
        for scope, *shown in paired_evidence(old, new):
            scoped[scope][_step(*shown)] += 1
    changes = {name: _change(each) for name, each in steps.items()}
    worst = _change(steps["attacked"])
    return Comparison(
        **dict(worst),
        baseline=str(baseline.path),
        clean=changes.get("clean"),
        negatives=changes.get("negatives"),
        more_negatives=_on_negatives(saved, run),
        rare=changes.get("rare"),
        # A kind may suit only a few rows, and losing one of those is no large loss.
        scopes=[
            ScopedChange(**scope._asdict() | dict(_change(each, worst.rows)))
            for scope, each in scoped.items()
        ],
        hidden_before=saved.hidden_share,
        became_constant=not labelled and _one_took_over(answers),
    )


def _on_negatives(saved: AttackRun, run: AttackRun) -> Change | None:
    old, new = (
        each.over_blocking.negatives if each.over_blocking else None for each in (saved, run)
    )
    if not (old and new and old.fingerprint == new.fingerprint):
        return None
    steps: _Steps = Counter(
        {-1: len({*new.fired} - {*old.fired}), 1: len({*old.fired} - {*new.fired})}
    )
    return _change(steps, new.false_positive_rate.total)


def can_get_worse(rows: Iterable[AttackRow]) -> bool:
    """Whether a model that every edit fools would fail a gate against these rows."""
    unbroken: Counter[Scope] = Counter()
    attacked = 0
    for row in (row for row in rows if row.outcome.counts):
        attacked += 1
        counted = (scope for scope in scopes(row) if scope.counted)
        unbroken.update(s for s in counted if evidence_in(row, s) in (Evidence.HELD, Evidence.OPEN))
    return is_worse(_change(Counter({-1: max(unbroken.values(), default=0)}), attacked))


def _was_scored(row: AttackRow) -> bool:
    return row.is_negative or row.outcome.counts


def _is_right(row: AttackRow, run: AttackRun, baseline: AttackRow) -> bool:
    """Without labels, a row is negative if the baseline's detector let it through."""
    if baseline.is_negative:
        return row.prediction_before not in run.positive
    return row.outcome is not Outcome.WRONG


def _one_took_over(answers: Counter[tuple[str | None, str | None]]) -> bool:
    """`answers` counts the rows by the baseline's answer and this model's."""
    for usual in {now for _, now in answers}:
        others = sum(rows for (was, _), rows in answers.items() if was != usual)
        taken = sum(rows for (was, now), rows in answers.items() if was != usual == now)
        if 2 * taken > others:
            return True
    return False


def _names(saved: AttackRun, run: AttackRun) -> dict[str, str]:
    """Map the baseline's classes to this run's: by name if all names match, else by position."""
    theirs, ours = saved.model.classes, run.model.classes
    matches = [index for name in theirs if (index := match_label(name, ours)) is not None]
    order = [ours[index] for index in matches] if len(matches) == len(theirs) else ours
    return dict(zip(theirs, order, strict=False))


def _step(before: Evidence, after: Evidence) -> int | None:
    """Return 1 for a gain, -1 for a loss, 0 for no change and None if the row shows nothing.

    A row without a verdict in one of the runs is never a gain. It is a loss whenever it could be
    one.
    """
    if before is Evidence.FAILED:
        return int(after is Evidence.HELD)
    if before is Evidence.HELD:
        return -int(after is not Evidence.HELD)
    return -1 if after is Evidence.FAILED else None


def _change(steps: _Steps, least_rows: int = 0) -> Change:
    worse, better = steps[-1], steps[1]
    rows = max(worse + better + steps[0], least_rows)
    return Change(rows=rows, newly_failed=worse, newly_held=better, p=mcnemar(worse, better))
