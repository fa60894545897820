"""The gate for CI: a floor under the headline, and a paired test against an earlier run."""

from collections.abc import Iterable

from robustkit.runs.paired import pair
from robustkit.runs.records import AttackRow, AttackRun, Comparison, Flag, Gate, Outcome, Rates
from robustkit.runs.stats import SIGNIFICANT, mcnemar


def compare(name: str, baseline: Iterable[AttackRow], rows: Iterable[AttackRow]) -> Comparison:
    """A row fails if the model is wrong on it, before any edit or after."""
    found = pair(baseline, rows)
    return Comparison(
        baseline=name,
        rows=found.rows,
        newly_failed=found.broken,
        newly_held=found.fixed,
        p=mcnemar(found.broken, found.fixed),
    )


def gates(run: AttackRun, rates: Rates, flags: list[Flag]) -> list[Gate]:
    """Each gate that the settings ask for. One fails whenever its figure cannot be relied on."""
    findings = {}
    if run.settings.fail_under is not None:
        findings["fail_under"] = _floor(rates, run.settings.fail_under)
    if run.settings.max_fpr is not None:
        findings["max_fpr"] = _ceiling(rates, run.settings.max_fpr)
    if run.settings.baseline is not None:
        findings["baseline"] = _paired(run.comparison)
    doubts = [f"the flag {flag.name} blocks" for flag in flags if flag.blocking]
    if rates.outcomes[Outcome.ERROR]:
        doubts.append("rows ended in error")
    if run.status != "finished":
        doubts.append("the run is unfinished")
    return [
        Gate(
            name=name,
            passed=holds and not doubts,
            message=f"{finding}, but {' and '.join(doubts)}."
            if holds and doubts
            else f"{finding}.",
        )
        for name, (holds, finding) in findings.items()
    ]


def _floor(rates: Rates, floor: float) -> tuple[bool, str]:
    if (robust := rates.robust_recall or rates.robust_accuracy) is None:
        return False, "No row counts"
    holds = robust.value >= floor
    side = "at least" if holds else "under"
    name = rates.headline.replace("_", " ").capitalize()
    return holds, f"{name} of {robust.value:.1%} is {side} {100 * floor:g}%"


def _ceiling(rates: Rates, ceiling: float) -> tuple[bool, str]:
    if (alarms := rates.false_positive_rate) is None:
        return False, "No row is without the positive labels, so false positives are unknown"
    holds = alarms.value <= ceiling
    side = "at most" if holds else "over"
    return holds, f"The false positive rate of {alarms.value:.1%} is {side} {100 * ceiling:g}%"


def _paired(found: Comparison | None) -> tuple[bool, str]:
    if found is None or not found.rows:
        return False, "No rows were compared with the baseline"
    holds = found.p >= SIGNIFICANT
    return holds, (
        f"{'Not significantly worse' if holds else 'Worse'} than {found.baseline}: of "
        f"{found.rows:,} rows, {found.newly_failed:,} newly fail and {found.newly_held:,} newly "
        f"hold (p = {found.p:.2g})"
    )
