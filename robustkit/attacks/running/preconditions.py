"""Checks before the first row that the gates can be tested. `runs/attack/gates.py` decides them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, count, listing
from robustkit.data.columns import option
from robustkit.data.dataset import Row
from robustkit.runs.attack.baseline import can_get_worse
from robustkit.runs.attack.records import AttackRow, AttackRun, Measure, Outcome
from robustkit.runs.attack.summary import AttackFolder
from robustkit.runs.attack.task import task_of, task_type
from robustkit.runs.folder import RunFolder
from robustkit.runs.migrations import lacks_for_baseline
from robustkit.runs.session import differing_versions
from robustkit.runs.settings import flag_of

_COMPARED = (
    *("limit", "sample_seed", "positive", "target", "attack", "threat", "synonyms", "budget"),
    *("max_edits", "max_edit_rate", "max_added", "reader"),
)


def check_gates(
    run: AttackRun, rows: Sequence[Row], out: RunFolder[Any, AttackRow, Any]
) -> AttackFolder | None:
    """Refuse a gate that cannot be tested. Returns the baseline's folder, if there is one."""
    settings = run.settings
    if settings.fail_under is not None and (settings.target or run.data.label_column is None):
        lacking = "a run with --target" if settings.target else "data without labels"
        raise InputError(
            f"--fail-under tests robust accuracy, which {lacking} does not have. Use --baseline."
        )
    has_rows = run.data.label_column or settings.negatives
    has_rate = Measure.FALSE_POSITIVE_RATE in task_type(settings).costs and has_rows
    if settings.max_fpr is not None and not has_rate:
        raise InputError("--max-fpr needs --positive, and data with labels.")
    if settings.baseline is None:
        return None
    baseline = AttackFolder(Path(settings.baseline).expanduser(), out.schema)
    if baseline.path.resolve() == out.path.resolve():
        raise InputError(f"--baseline {baseline.path} is this run's own folder. Give an --out.")
    if problem := _mismatch(run, rows, baseline):
        raise InputError(
            f"--baseline {baseline.path} {problem}{_options_of(baseline.header(), run)}"
        )
    return baseline


def _options_of(saved: AttackRun, run: AttackRun) -> str:
    """Name every option of the sample and the search that differs, so that one more try will do."""
    theirs, ours = (each.settings.model_dump(mode="json") for each in (saved, run))
    said = []
    for name in (name for name in _COMPARED if theirs[name] != ours[name]):
        flag = "--parts" if name == "attack" and run.kind == "audit" else flag_of(name)
        value = theirs[name]
        values = value if isinstance(value, list) else [] if value is None else [str(value)]
        said.append(option(flag, values) if values else f"no {flag}")
    return f" Unlike this run, it had {', '.join(said)}." if said else ""


def _mismatch(run: AttackRun, rows: Sequence[Row], baseline: AttackFolder) -> str | None:
    saved = baseline.header()
    if saved.status != "finished":
        return "is unfinished. Resume it first."
    task = task_of(run)
    if (goal := task_of(saved).goal) != task.goal:  # before the rows, which may follow from it
        return f"has another goal: {goal}, not {task.goal}. Run both with the same."
    if not _same_rows(run, rows, saved, baseline):
        if saved.data.balanced != run.data.balanced and (why := task.why_other_rows(saved)):
            return f"is on other rows: {why}. Make a new baseline."
        sample = f"--sample-seed {saved.settings.sample_seed}"
        sample = f"--limit {saved.settings.limit} {sample}" if saved.settings.limit else "every row"
        return f"is on other rows. Give the same data ({saved.data.name}), with {sample}."
    if saved.data.sampled != run.data.sampled:
        return (
            f"scored {saved.data.sampled:,} rows, and this run would score {run.data.sampled:,}, "
            "since they take different numbers of the negative ones. Give both the same "
            "--max-queries, or make a new baseline."
        )
    if saved.fingerprints.edit_set != run.fingerprints.edit_set:
        theirs, ours = _edits(saved), _edits(run)
        if theirs == ours and saved.format < run.format:
            return f"is from an earlier robustkit, which had other edits for {ours}. Run it again."
        other = f"not {ours}" if ours != theirs else _unseen_change(saved, run)
        older = differing_versions(saved.versions, run.versions) if run.custom_parts else []
        made = f" It was made with {listing(older)}." if older else ""
        return f"is on another threat: {theirs}, {other}.{made} {_same_threat(saved, run)}"
    if run.has_other_candidates(saved):
        return (
            "had other candidates: the code of your space, or a file that it reads, has changed. "
            "Make a new baseline."
        )
    if saved.search != run.search:
        theirs, ours = saved.search_described(), run.search_described()
        other = f"not {ours}" if ours != theirs else "with other parameters"
        return (
            f"has another attack or budget: {theirs}, {other}. A weaker search would pass for a "
            "better model, so run both with the same --attack, --budget and --set."
        )
    summary = baseline.summary()
    if errors := summary.outcomes[Outcome.ERROR]:
        return f"has {count(errors, 'row')} in error, which may hide a fall. Run it again first."
    flags = {flag.name for flag in summary.flags}
    if "label_mismatch" in flags:
        return (
            "has the flag label_mismatch, so any model would beat it. Make it again with --labels."
        )
    if "constant_answer" in flags:
        return "has the flag constant_answer, so it is no measure of a model. Clear that first."
    if lack := lacks_for_baseline(saved, run):
        return f"is from an earlier robustkit, which {lack}. Make a new baseline."
    if not can_get_worse(baseline.rows()) and not task.without_attack(summary):
        return (
            "holds on too few rows for any model to do clearly worse under attack. Make the "
            "baseline after the fix, or on more rows, or use --fail-under."
        )
    return None


def _same_threat(saved: AttackRun, run: AttackRun) -> str:
    if saved.threat and run.threat and saved.threat.name != run.threat.name:
        files = saved.settings.synonyms
        option = f"--synonyms {files}" if files else f"--threat {saved.threat.name}"
        return f"Give {option} to compare with it, or make a new baseline."
    if saved.settings.attack == ("standard",) != run.settings.attack and run.positive:
        return "Make a new baseline, or give --attack standard to leave the other attacks out."
    return "Run both on the same."


def _same_rows(
    run: AttackRun, rows: Sequence[Row], saved: AttackRun, baseline: AttackFolder
) -> bool:
    """Two models may number their classes differently, so the data's own labels are compared."""
    if saved.fingerprints.data == run.fingerprints.data and not run.has_other_negatives(saved):
        return True
    written = {name: label.casefold() for name, label in saved.data.labels.items()}
    used = {label.casefold() for label in run.data.labels.values()}
    theirs = {r.index: (tuple(r.original), written.get(r.label or "")) for r in baseline.rows()}
    labels = {row.index: (row.label or "").casefold() for row in rows}
    return theirs == {
        row.index: (row.fields, labels[row.index] if labels[row.index] in used else None)
        for row in rows
    }


def _unseen_change(saved: AttackRun, run: AttackRun) -> str:
    """Name what changed the edits, where their description stays the same."""
    for name in ("max_added", "protect", "reader"):
        if getattr(saved.settings, name) != getattr(run.settings, name):
            return f"with another {flag_of(name)}"
    return "with other candidates, --set or columns"


def _edits(run: AttackRun) -> str:
    threat, own = run.threat, run.attacks_with_own_edits
    named = [threat.described()] if threat else []
    if own:
        named.append(f"the edits of {' + '.join(own)}")
    return " and ".join(named)
