"""Paired comparison of two attack runs, on the rows that count in both."""

from collections import Counter
from collections.abc import Callable, Iterable

from robustkit.runs.attack.records import AttackRow, Outcome
from robustkit.runs.base import Record
from robustkit.runs.stats import Estimate, paired_difference, two_sided_mcnemar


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
    before = {row.index: passes(row) for row in first if row.outcome.counts}
    return paired(
        (before[row.index], passes(row))
        for row in second
        if row.outcome.counts and row.index in before
    )


def paired(passed: Iterable[tuple[bool | None, bool | None]]) -> Paired:
    """Compare two runs, given for each row whether it passed in the first and in the second."""
    cells = Counter(passed)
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
    )
