"""The pass-or-fail gates for CI. A row without a verdict never helps a gate to pass."""

from collections.abc import Iterator, Sequence

from robustkit.runs.attack.records import (
    AttackRun,
    AttackSummary,
    Change,
    Comparison,
    Gate,
    Outcome,
)
from robustkit.runs.stats import SIGNIFICANT, Fraction

FEW_ROWS = 30
"""With fewer rows than this, a rate's whole interval must clear the threshold."""

# A net loss of over this share of rows fails even when there are too few rows for McNemar's test.
_LARGE_LOSS = 1 / 3


def gates(run: AttackRun, summary: AttackSummary, doubts: Sequence[str] = ()) -> list[Gate]:
    """Evaluate each gate that the settings ask for.

    A gate fails whenever its figure cannot be relied on. `doubts` adds further reasons why it
    cannot.
    """
    findings = {}
    if run.settings.fail_under is not None:
        findings["fail_under"] = _floor(run, summary, run.settings.fail_under)
    if run.settings.max_fpr is not None:
        findings["max_fpr"] = _ceiling(summary.false_positive_rate, run.settings.max_fpr)
    if run.settings.baseline is not None:
        findings["baseline"] = _against_baseline(run.comparison)
    doubts = [*doubts, *reasons_to_doubt(summary)]
    return [
        Gate(
            name=name,
            passed=holds and not doubts,
            message=f"{finding}{', but' if holds else '; and'} {' and '.join(doubts)}."
            if doubts
            else f"{finding}.",
        )
        for name, (holds, finding) in findings.items()
    ]


def reasons_to_doubt(summary: AttackSummary) -> Iterator[str]:
    """Why a run's figures cannot be relied on, if they cannot."""
    yield from dict.fromkeys(f"the flag {f.name} blocks" for f in summary.flags if f.blocking)
    if summary.outcomes[Outcome.ERROR]:
        yield "rows ended in error"
    if summary.status != "finished":
        yield "the run is unfinished"


def _floor(run: AttackRun, summary: AttackSummary, floor: float) -> tuple[bool, str]:
    headline, rate = summary.robust_recall or summary.robust_accuracy, summary.held_rate
    if headline is None or rate is None:
        return False, "No row was tested"
    finding = f"{summary.headline.replace('_', ' ').capitalize()} of {rate.value:.1%}"
    if rate != headline:
        finding += f" on the evidence ({_evidence(rate, headline)})"
    if rate.value < floor:
        return False, f"{finding} is under {100 * floor:g}%"
    finding += f" is at least {100 * floor:g}%"
    if rate.total < FEW_ROWS and rate.low < floor:
        return False, f"{finding}, but {_too_few(rate, f'down to {rate.low:.1%}')}"
    if run.threat and "standard" not in run.threat.attacks and summary.outcomes[Outcome.SURVIVED]:
        return False, (
            f"{finding}, but only standard searches a threat thoroughly enough to show that a "
            "row holds. Use "
            f"--attack {','.join([*run.threat.attacks, 'standard'])}"
        )
    return True, finding


def _evidence(rate: Fraction, headline: Fraction) -> str:
    untested = headline.total - rate.total
    parts = [f"{rate.count:,} of {rate.total:,} rows are shown to hold"]
    if untested:
        parts.append(f"{untested:,} with nothing to test are left out")
    if unfinished := headline.count - untested - rate.count:
        parts.append(f"{unfinished:,} that ran out of budget count as not held")
    return "; ".join(parts)


def _ceiling(false_positives: Fraction | None, ceiling: float) -> tuple[bool, str]:
    if false_positives is None:
        return False, "No row is without the positive labels, so false positives are unknown"
    finding = f"The false positive rate of {false_positives.value:.1%}"
    if false_positives.value > ceiling:
        return False, f"{finding} is over {100 * ceiling:g}%"
    finding += f" is at most {100 * ceiling:g}%"
    if false_positives.total < FEW_ROWS and false_positives.high > ceiling:
        return (
            False,
            f"{finding}, but {_too_few(false_positives, f'up to {false_positives.high:.1%}')}",
        )
    return True, finding


def _too_few(rate: Fraction, reach: str) -> str:
    return (
        f"it rests on {rate.total} row{'s' * (rate.total > 1)}, and its interval reaches {reach}. "
        f"Test at least {FEW_ROWS} rows"
    )


def _against_baseline(found: Comparison | None) -> tuple[bool, str]:
    if found is None or not found.rows:
        return False, "No rows could be compared with the baseline"
    if found.became_constant:
        return False, f"Worse than {found.baseline}: the model now gives every row one answer"
    tests = {
        "under attack": found,
        "without edits": found.clean,
        "in false positives": found.negatives,
    }
    worse = [f"{name}: {_moved(each)}" for name, each in tests.items() if each and _is_worse(each)]
    if worse:
        return False, f"Worse than {found.baseline} {'; and '.join(worse)}"
    return True, f"Not significantly worse than {found.baseline}: {_moved(found)}"


def _is_worse(change: Change) -> bool:
    fall = change.newly_failed - change.newly_held
    return change.p < SIGNIFICANT or fall > _LARGE_LOSS * change.rows


def _moved(change: Change) -> str:
    return (
        f"of {change.rows:,} rows, {change.newly_failed:,} newly fail and {change.newly_held:,} "
        f"newly hold (one-sided p = {change.p:.2g})"
    )
