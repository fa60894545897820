"""The pass-or-fail gates for CI. A row without a verdict never helps a gate to pass."""

from collections.abc import Iterator, Sequence

from robustkit.core.errors import count, listing
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.attack.records import (
    AttackRun,
    AttackSummary,
    Change,
    Comparison,
    Gate,
    Outcome,
)
from robustkit.runs.attack.task import Task, task_of
from robustkit.runs.stats import SIGNIFICANT, Fraction, wilson

FEW_ROWS = 30
"""With fewer rows than this, a rate's whole interval must clear the threshold."""

# A net loss of over this share of rows fails even when there are too few rows for McNemar's test.
LARGE_LOSS = 1 / 3
_FEWEST_CHANGED = 5  # rows, for McNemar's test to be significant
_NAMED = 4  # the most falls that a gate's sentence gives in full


def gates(run: AttackRun, summary: AttackSummary, doubts: Sequence[str] = ()) -> list[Gate]:
    """Evaluate each gate that the settings ask for.

    A gate fails whenever its figure cannot be relied on. `doubts` adds further reasons why it
    cannot.
    """
    settings, task, doubts = run.settings, task_of(run), [*doubts, *reasons_to_doubt(summary)]
    found = []
    if (floor := settings.fail_under) is not None:
        hidden = [*task.doubts_under(floor, summary), *_rare_classes_under(floor, task, summary)]
        found.append(_gate("fail_under", *_floor(run, summary, floor), hidden + doubts))
    found += [_gate(*each, doubts) for each in task.own_gates(summary)]
    if settings.baseline is not None:
        found.append(_gate("baseline", *_against_baseline(task), [*task.falls(), *doubts]))
    if settings.cases is not None:  # no search bears on them, and so no doubt about one does
        found.append(_gate("cases", *_cases(run, settings.cases), ()))
    return found


def _cases(run: AttackRun, path: str) -> tuple[bool, str]:
    if not run.cases:
        return False, f"The run ended before the cases of {path} were classified"
    if failed := [case.place for case in run.cases if not case.passed]:
        share = f"{len(failed):,} of {count(len(run.cases), 'case')}"
        return False, f"The model is wrong on {share} in {path}: {listing(failed, _NAMED)}"
    return True, f"The model is right on every case in {path}, {len(run.cases):,} in all"


def _gate(name: str, holds: bool, finding: str, doubts: Sequence[str]) -> Gate:
    if doubts:
        finding += f"{', but' if holds else '; and'} {' and '.join(doubts)}"
    return Gate(name=name, passed=holds and not doubts, message=f"{finding}.")


def _rare_classes_under(floor: float, task: Task, summary: AttackSummary) -> Iterator[str]:
    """A model can clear the floor on its commonest class alone. Many rare classes count as one."""
    rates = {
        f'the rare class "{name}"': rate
        for name in task.rare_classes
        if (rate := summary.by_class[name].headline_rate)
    }
    pooled = wilson(sum(r.count for r in rates.values()), sum(r.total for r in rates.values()))
    if pooled and len(task.attacked_classes) > FEW_CLASSES:
        rates = {"the rare classes": pooled}
    for name, rate in rates.items():
        if rate.high < floor:
            yield f"only {rate.count:,} of {count(rate.total, 'row')} of {name} hold"


def reasons_to_doubt(summary: AttackSummary) -> Iterator[str]:
    """Why a run's figures cannot be relied on, if they cannot."""
    yield from dict.fromkeys(f"the flag {f.name} blocks" for f in summary.flags if f.blocking)
    if summary.outcomes[Outcome.ERROR]:
        yield "rows ended in error"
    if summary.status != "finished":
        yield "the run is unfinished"


def _floor(run: AttackRun, summary: AttackSummary, floor: float) -> tuple[bool, str]:
    headline, rate = summary.robust_rate, summary.held_rate
    if headline is None or rate is None:
        return False, "No row was tested"
    finding = f"{summary.headline.replace('_', ' ').capitalize()} of {rate.value:.1%}"
    if rate != headline:
        finding += f" on the evidence ({_evidence(rate, headline, run)})"
    if rate.value < floor:
        return False, f"{finding} is under {100 * floor:g}%"
    finding += f" is at least {100 * floor:g}%"
    if rate.total < FEW_ROWS and rate.low < floor:
        return False, f"{finding}, but {too_few(rate, f'down to {rate.low:.1%}')}"
    if run.threat and "standard" not in run.threat.attacks and summary.outcomes[Outcome.SURVIVED]:
        return False, (
            f"{finding}, but only standard searches a threat thoroughly enough to show that a "
            "row holds. Use "
            f"--attack {','.join([*run.threat.attacks, 'standard'])}"
        )
    return True, finding


def _evidence(rate: Fraction, headline: Fraction, run: AttackRun) -> str:
    untested = headline.total - rate.total
    parts = [f"{rate.count:,} of {rate.total:,} rows are shown to hold"]
    if untested:
        parts.append(f"{untested:,} with nothing to test are left out")
    if unfinished := headline.count - untested - rate.count:
        why = "got a wrong answer by chance or ran" if run.model.random else "ran"
        parts.append(f"{unfinished:,} that {why} out of budget count as not held")
    return "; ".join(parts)


def too_few(rate: Fraction, reach: str) -> str:
    return (
        f"it rests on {count(rate.total, 'row')}, and its interval reaches {reach}. "
        f"Test at least {FEW_ROWS} rows"
    )


def _against_baseline(task: Task) -> tuple[bool, str]:
    if (found := task.run.comparison) is None or not (found.rows or found.negatives):
        return False, "No rows could be compared with the baseline"
    if found.became_constant:
        return (
            False,
            f"Worse than {found.baseline}: one answer has taken over most of the other rows",
        )
    if falls := list(_falls(found)):
        more = [f"in {count(len(falls) - _NAMED, 'more test')}"] if falls[_NAMED:] else []
        return False, f"Worse than {found.baseline} {'; and '.join([*falls[:_NAMED], *more])}"
    counts = [_moved(found)] if found.rows else []
    counts += [_blocked(change, rows) for rows, change in _harmless(found)]
    finding = f"Not significantly worse than {found.baseline}: {'; '.join(counts)}"
    if task.run.settings.negatives and not found.more_negatives:
        finding += ". The baseline did not have these --negatives, so they were not compared"
    if apart := [each.name for each in found.scopes if not each.counted and is_worse(each)]:
        finding += f". Worse under kinds that no gate counts: {listing(apart)}"
    for fault in task.standing_faults():
        finding += f". As in the baseline, {fault}"
    return True, finding


def _falls(found: Comparison) -> Iterator[str]:
    """Describe each test in which the model is clearly worse.

    A run may have twenty kinds of edit, and one of so many tests would often fail by chance. They
    share one level of significance, among those that could reach it (Tarone, 1990).
    """
    whole = {"under attack": found, "without edits": found.clean, "on the rare classes": found.rare}
    for name, change in whole.items():
        if change and is_worse(change):
            yield f"{name}: {_moved(change)}"
    for rows, change in _harmless(found):
        if is_worse(change):
            yield f"in false positives: {_blocked(change, rows)}"
    counted = [each for each in found.scopes if each.counted]
    kinds = sum(e.newly_failed + e.newly_held >= _FEWEST_CHANGED for e in counted if e.kind)
    said = {("", _moved(found))} if is_worse(found) else set()
    for each in sorted(counted, key=lambda each: (each.kind is not None, each.p)):
        is_repeat = said & {("", _moved(each)), (each.attack, _moved(each))}
        if is_worse(each, kinds if each.kind else 1) and not is_repeat:
            said.add((each.name, _moved(each)))
            yield f"under {each.name}: {_moved(each)}"


def is_worse(change: Change, tests: int = 1) -> bool:
    """Whether a fall is significant as one of so many `tests`, or is large."""
    fall = change.newly_failed - change.newly_held
    return change.p * max(tests, 1) < SIGNIFICANT or fall > LARGE_LOSS * change.rows


def _moved(change: Change) -> str:
    return (
        f"of {change.rows:,} rows, {change.newly_failed:,} newly fail and {change.newly_held:,} "
        f"newly hold (one-sided p = {change.p:.2g})"
    )


def _harmless(found: Comparison) -> list[tuple[str, Change]]:
    both = {"negative rows": found.negatives, "rows of --negatives": found.more_negatives}
    return [(rows, change) for rows, change in both.items() if change]


def _blocked(change: Change, rows: str) -> str:
    return (
        f"of {change.rows:,} {rows}, {change.newly_failed:,} are newly blocked and "
        f"{change.newly_held:,} no longer (one-sided p = {change.p:.2g})"
    )
