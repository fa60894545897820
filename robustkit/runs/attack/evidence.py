"""What a row shows about a model. Gates and comparisons use this, and not the headline rate."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from robustkit.runs.attack.records import AttackRow, Attempt, Change, Outcome, ScopedChange
from robustkit.runs.base import Record
from robustkit.runs.stats import Estimate, mcnemar, paired_difference, two_sided_mcnemar
from robustkit.text.edits import how_conspicuous
from robustkit.text.kinds import KINDS, KindTable

_UNFINISHED = (Outcome.OUT_OF_BUDGET, Outcome.SURVIVED)
_WORST_FIRST = (
    Outcome.FOOLED,
    Outcome.SUSPECT,
    Outcome.UNDECIDED,
    Outcome.PROVED,
    *_UNFINISHED,
    Outcome.NO_CANDIDATES,
)
_LEAST_SURE = (*_UNFINISHED, Outcome.PROVED, Outcome.NO_CANDIDATES)


class Evidence(Enum):
    HELD = auto()
    """The model is right, and a search that ran to its end found no flip."""
    FAILED = auto()
    """The model is wrong, before any edit or after one."""
    OPEN = auto()
    """The search was cut short, or the model's answer was too close to call."""
    UNTESTED = auto()
    """The attack had nothing to try, or could not edit a part of what the model reads."""


class Scope(NamedTuple):
    """One attack of a run, or one kind of edit within it."""

    attack: str
    kind: str | None = None
    counted: bool = True
    """False for the hidden and encoded kinds, which no rate counts."""


def evidence(row: AttackRow, attempt: Attempt | None = None) -> Evidence:
    """Classify what a row shows, or one attempt on it. The row must not be skipped or in error."""
    outcome = attempt.result if attempt else row.outcome
    if outcome is Outcome.WRONG or outcome.flipped or (row.slipped and not attempt):
        return Evidence.FAILED
    if outcome in (Outcome.OUT_OF_BUDGET, Outcome.UNDECIDED):
        return Evidence.OPEN
    untested = outcome is Outcome.NO_CANDIDATES or row.foreign or row.long_words
    return Evidence.UNTESTED if untested else Evidence.HELD


def scopes(row: AttackRow) -> Iterator[Scope]:
    """Each attack and each kind of edit that was tried on the row."""
    for attempt in row.attempts:
        yield Scope(attempt.attack)
        yield from (Scope(attempt.attack, kind) for kind in attempt.kinds)
        yield from (Scope(attempt.attack, kind, False) for kind in attempt.kinds_apart)


def evidence_in(row: AttackRow, scope: Scope) -> Evidence | None:
    """What a row shows under one attack or kind alone. None if the search did not get that far."""
    attempt = next((each for each in row.attempts if each.attack == scope.attack), None)
    if attempt is None and row.attempts and row.beyond_sample:
        return None
    if attempt is None or scope.kind is None:
        return evidence(row, attempt)
    flips = (attempt.kinds if scope.counted else attempt.kinds_apart).get(scope.kind)
    if flips:
        return Evidence.FAILED
    if scope.counted and not attempt.result.flipped:
        return evidence(row, attempt)
    # A row gets no long padding if the trial before the run found none that hides a text.
    was_tried = flips is not None or scope.kind == "overflow"
    is_alone = _is_searched_alone(scope) and not row.beyond_sample
    return Evidence.HELD if was_tried and is_alone else None


def paired_evidence(
    before: AttackRow, after: AttackRow
) -> Iterator[tuple[Scope, Evidence, Evidence]]:
    """What two runs' records of one row show, in each scope in which both show something."""
    for scope in dict.fromkeys((*scopes(before), *scopes(after))):
        if (old := evidence_in(before, scope)) and (new := evidence_in(after, scope)):
            yield scope, old, new


def _is_searched_alone(scope: Scope) -> bool:
    """Whether a kind's search runs to its end even if another kind flips the row.

    `transforms` tries each kind alone, and `tricks` the best trick of each. `standard` finishes
    each threat before it starts the next, but one threat mixes several disguises.
    """
    return scope.attack in ("transforms", "tricks") or (
        scope.attack == "standard" and not KINDS[scope.kind or ""].is_disguise
    )


def worst(
    attempts: Sequence[Attempt], one_edit_set: bool, kinds: KindTable = KINDS
) -> tuple[int, Outcome]:
    """Return the index of the attempt that is worst for the model, and the row's outcome.

    Of several flips, that is the least conspicuous.
    """
    ranks = [(_WORST_FIRST.index(a.result), how_conspicuous(a.edits, kinds)) for a in attempts]
    index = ranks.index(min(ranks))
    # A proof covers only its own attack's edits. Another attack's edits may be unexplored.
    if attempts[index].result is Outcome.PROVED and not one_edit_set:
        return index, min((each.result for each in attempts), key=_LEAST_SURE.index)
    return index, attempts[index].result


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
