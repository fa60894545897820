"""Comparing a run with an earlier one, row by row, for `--baseline`."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from robustkit.runs.attack.evidence import Evidence, evidence
from robustkit.runs.attack.records import AttackRow, AttackRun, Change, Comparison, Outcome
from robustkit.runs.folder import RunFolder
from robustkit.runs.stats import mcnemar
from robustkit.text.names import match_label


class _RowResult(NamedTuple):
    """What is compared about one row. `evidence` is None for a detector's negative row."""

    evidence: Evidence | None
    is_right: bool
    answer: str


def compare(
    baseline: RunFolder[Any, AttackRow, Any], run: AttackRun, rows: Iterable[AttackRow]
) -> Comparison:
    """Count the rows that newly fail and newly hold since the baseline."""
    saved: AttackRun = baseline.header()
    before, now = _read(saved, baseline.rows()), _read(run, rows)
    labelled, names = run.data.label_column is not None, _names(saved, run)
    attacked: Counter[int | None] = Counter()
    clean: Counter[int | None] = Counter()
    negatives: Counter[int | None] = Counter()
    for old, new in ((before[index], now[index]) for index in before.keys() & now.keys()):
        if not labelled and names.get(old.answer) != new.answer:
            # The models were attacked away from different predictions, so the row shows nothing.
            new = new._replace(evidence=Evidence.UNTESTED)
        if old.evidence and new.evidence:
            attacked[_step(old.evidence, new.evidence)] += 1
        if labelled:
            (clean if new.evidence else negatives)[new.is_right - old.is_right] += 1
    answers_before, answers_now = ({row.answer for row in side.values()} for side in (before, now))
    return Comparison(
        **dict(_change(attacked)),
        baseline=str(baseline.path),
        clean=_change(clean) if clean else None,
        negatives=_change(negatives) if negatives else None,
        became_constant=len(answers_now) == 1 < len(answers_before) and not labelled,
    )


def _read(run: AttackRun, rows: Iterable[AttackRow]) -> dict[int, _RowResult]:
    seen = {}
    for row in rows:
        answer = row.prediction_before or ""
        if row.is_negative:
            seen[row.index] = _RowResult(None, answer not in run.positive, answer)
        elif row.outcome.counts:
            seen[row.index] = _RowResult(evidence(row), row.outcome is not Outcome.WRONG, answer)
    return seen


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


def _change(steps: Counter[int | None]) -> Change:
    worse, better = steps[-1], steps[1]
    rows = worse + better + steps[0]
    return Change(rows=rows, newly_failed=worse, newly_held=better, p=mcnemar(worse, better))
