"""An attack's finding in one sentence, and the kinds of edit behind it."""

from robustkit.runs.attack.gates import reasons_to_doubt
from robustkit.runs.attack.records import AttackRun, AttackSummary
from robustkit.runs.attack.task import task_of
from robustkit.runs.audit import AuditRun, Repaired
from robustkit.runs.stats import Fraction

_INCOMPLETE = {"budget_limited", "gradient_masking", "long_words", "low_coverage", "wrong_language"}
"""The flags that say only that the search may have missed flips."""


def kinds_that_flip(run: AttackRun, summary: AttackSummary) -> list[tuple[str, str, Fraction]]:
    """Each kind with its meaning, and the share of the attacked rows whose flips use it."""
    found = summary.by_kind.items()
    return [(kind, run.kinds[kind].meaning, rate) for kind, rate in found if rate.count]


def repair_of(run: AttackRun) -> Repaired | None:
    """What an audit measured behind the repair, if that can be relied on."""
    found = run.repaired if isinstance(run, AuditRun) else None
    return found if found and found.headline and not found.doubts else None


def verdict(run: AttackRun, summary: AttackSummary) -> str:
    success = summary.success_rate
    is_incomplete = any(flag.blocking and flag.name in _INCOMPLETE for flag in summary.flags)
    # The flips of an incomplete search are real, so it still shows that the model can be fooled.
    flags = [f for f in summary.flags if not (f.name in _INCOMPLETE and success and success.count)]
    finished = summary.model_copy(update={"status": "finished", "flags": flags})
    if doubts := list(reasons_to_doubt(finished)):
        return f"This run gives no verdict, since {' and '.join(doubts)}."
    if success is None:
        return "No row was attacked, so there is no verdict."
    sentence = _finding(run, summary, success)
    if run.has_bypass and "overflow" not in summary.by_kind:
        sentence += ", but long padding gets texts past it"
    if is_incomplete and success.count < success.total:
        sentence += ", and a complete search may do more"
    elif repaired := repair_of(run):
        sentence += f", and {_gain(summary, repaired)}"
    if summary.status != "finished":
        return f"So far, {sentence}."
    return f"{sentence[0].upper()}{sentence[1:]}."


def _gain(summary: AttackSummary, repaired: Repaired) -> str:
    before, after = (r.value if r else 0 for r in (summary.headline_rate, repaired.headline))
    if not summary.robust_rate:
        return f"{after:.1%} behind {repaired.called}"
    if after <= before:
        return f"{repaired.called} does not raise it"
    return f"{repaired.called} brings it back to {after:.1%}"


def _finding(run: AttackRun, summary: AttackSummary, success: Fraction) -> str:
    clean, robust, task = summary.clean_rate, summary.robust_rate, task_of(run)
    if not (clean and robust):
        return task.success(success.value)
    if robust.count == clean.count:
        return f"no edit that was tried lowers {task.subject}, which is {clean.value:.1%}"
    return f"edits cut {task.subject} from {clean.value:.1%} to {robust.value:.1%}"
