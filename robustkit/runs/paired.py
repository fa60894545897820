"""Two attack runs on the rows that count in both."""

from collections import Counter
from collections.abc import Callable, Iterable

from robustkit.runs.base import Record
from robustkit.runs.records import AttackRow, Outcome
from robustkit.runs.stats import Estimate, mcnemar, mean


class Paired(Record):
    """From the first run to the second."""

    rows: int
    fixed: int
    broken: int
    difference: Estimate | None
    p: float
    """Of the exact two-sided McNemar test."""


def holds(row: AttackRow) -> bool:
    """Whether the model is right, both before any edit and after."""
    return is_right(row) and not row.outcome.flipped


def is_right(row: AttackRow) -> bool:
    return row.outcome is not Outcome.WRONG


def pair(
    first: Iterable[AttackRow],
    second: Iterable[AttackRow],
    passes: Callable[[AttackRow], bool] = holds,
) -> Paired:
    """Rows of one sample, by their index."""
    before = {row.index: passes(row) for row in first if row.outcome.counts}
    return paired(
        (before[row.index], passes(row))
        for row in second
        if row.outcome.counts and row.index in before
    )


def paired(passed: Iterable[tuple[bool, bool]]) -> Paired:
    changes = Counter(after - before for before, after in passed)
    fixed, broken = changes[1], changes[-1]
    return Paired(
        rows=changes.total(),
        fixed=fixed,
        broken=broken,
        difference=mean(changes.elements(), -1, 1),
        p=min(1.0, 2 * mcnemar(max(fixed, broken), min(fixed, broken))),
    )
