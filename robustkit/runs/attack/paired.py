"""Paired comparison of two attack runs, on the rows that count in both."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from robustkit.runs.attack.evidence import Evidence, Scope, paired_evidence
from robustkit.runs.attack.records import AttackRow, Change, Outcome, ScopedChange
from robustkit.runs.base import Record
from robustkit.runs.stats import Estimate, mcnemar, paired_difference, two_sided_mcnemar


class Paired(Record):
    """The change from the first run to the second."""

    rows: int
    fixed: int
    broken: int
    unknown: int = 0
    """Rows that one run left without a verdict. They count as unchanged."""
    difference: Estimate | None
    p: float
    """The p-value of the exact two-sided McNemar test."""
    worse: list[ScopedChange] = []
    """Each attack and kind of edit, counted or not, under which more rows newly fail than newly
    hold. The largest fall comes first."""


def holds(row: AttackRow) -> bool | None:
    """Return whether the model is right both before and after the attack, or None if unknown."""
    if not is_right(row) or row.outcome.flipped or row.outcome is Outcome.UNDECIDED:
        return False
    return None if row.outcome is Outcome.OUT_OF_BUDGET or row.foreign else True


def is_right(row: AttackRow) -> bool:
    return row.outcome is not Outcome.WRONG


def pair(
    first: Iterable[AttackRow],
    second: Iterable[AttackRow],
    passes: Callable[[AttackRow], bool | None] = holds,
) -> Paired:
    """Compare two runs on the same sample, matching rows by their index."""
    before = {row.index: row for row in first if row.outcome.counts}
    shared = [(before[r.index], r) for r in second if r.outcome.counts and r.index in before]
    return paired(shared, passes)


def paired(
    shared: Sequence[tuple[AttackRow, AttackRow]],
    passes: Callable[[AttackRow], bool | None] = holds,
) -> Paired:
    """Compare two runs, given each row's record in the first and in the second."""
    cells = Counter((passes(one), passes(other)) for one, other in shared)
    fixed, broken = cells[False, True], cells[True, False]
    return Paired(
        rows=cells.total(),
        fixed=fixed,
        broken=broken,
        unknown=sum(
            rows for (one, other), rows in cells.items() if (one is None) != (other is None)
        ),
        difference=paired_difference(fixed, broken, cells.total()),
        p=two_sided_mcnemar(fixed, broken),
        worse=_worse(shared) if passes is holds else [],
    )


def _worse(shared: Sequence[tuple[AttackRow, AttackRow]]) -> list[ScopedChange]:
    """A row that one model gets wrong unedited is left out, since it would list every kind."""
    cells: defaultdict[Scope, Counter[tuple[Evidence, Evidence]]] = defaultdict(Counter)
    for one, other in shared:
        if one.attempts and other.attempts:
            for scope, before, after in paired_evidence(one, other):
                cells[scope][before, after] += 1
    changes = []
    for scope, rows in cells.items():
        lost, won = rows[Evidence.HELD, Evidence.FAILED], rows[Evidence.FAILED, Evidence.HELD]
        if lost > won:
            p = mcnemar(lost, won)
            change = Change(rows=rows.total(), newly_failed=lost, newly_held=won, p=p)
            changes.append(ScopedChange(**scope._asdict(), **dict(change)))
    return sorted(changes, key=lambda each: each.newly_held - each.newly_failed)
