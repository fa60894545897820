"""The next steps after an attack: make the result reliable, fix what got through, prove the fix
and keep it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from robustkit.core.errors import count
from robustkit.reports.blocks import Command
from robustkit.reports.pages.classes import rarest_label
from robustkit.reports.pages.commands import again, chosen, command, data_of, explained, model_of
from robustkit.reports.pages.deployment import REPAIR_FILE
from robustkit.reports.pages.findings import repair_of
from robustkit.runs.attack.baseline import can_get_worse
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Outcome
from robustkit.runs.attack.task import task_of, usual_attacks
from robustkit.runs.audit import AuditRun
from robustkit.runs.settings import (
    DataSettings,
    GateSettings,
    ThreatSettings,
    VictimSettings,
)
from robustkit.text.languages import CHINESE, ENGLISH

_WIDE = 0.15  # An interval wider than this calls for more rows.
_ENOUGH_ROWS = 1000
_MODEL_AND_DATA = {*DataSettings.model_fields, *VictimSettings.model_fields, "redact"} - {
    "limit",
    "batch_size",
    "max_queries",
}
_UNGATED = dict.fromkeys(GateSettings.model_fields)
_TRAIN = "TRAIN is your training data, without the rows that were attacked."
_KEEP = "Keep it fixed. In CI, this exits with 1 if a later model does worse."
_REPAIR, _WINDOWS, _TRAINING = "repair", "windows", "training"


def next_steps(
    run: AttackRun, summary: AttackSummary, rows: Sequence[AttackRow], folder: Path
) -> Iterator[Command]:
    """Suggest commands to run next, each with its reason, the most useful first."""
    return (explained(step, run) for step in _steps(run, summary, rows, folder))


def _steps(
    run: AttackRun, summary: AttackSummary, rows: Sequence[AttackRow], folder: Path
) -> Iterator[Command]:
    if summary.status != "finished" or summary.outcomes[Outcome.ERROR]:
        why = "Finish the run." if summary.status != "finished" else "Try the rows in error again."
        yield Command(why, again(run, out=folder))
        return
    for flag in summary.flags:
        if flag.blocking and flag.remedy and not (run.kind == "audit" and "threat" in flag.remedy):
            # A baseline that was searched otherwise would be refused.
            changes = flag.remedy | ({} if "labels" in flag.remedy else {"baseline": None})
            line = again(run, **changes, out=f"{folder}-again")
            yield Command(f"Clear the flag {flag.name} first.", line)
            return
    if label := rarest_label(run, summary):
        why = "If the model is there to catch the rare class, measure it as a detector."
        # A threshold without a label is the second class's, and --positive would move it.
        threshold = {key or run.model.classes[1]: p for key, p in run.settings.threshold.items()}
        changes = {"positive": label, "threshold": threshold, "baseline": None, "fail_under": None}
        yield Command(why, again(run, **changes))
    gate = _gate(run, folder) if can_get_worse(rows) else []
    if summary.success_rate and _is_hardened(run):
        yield from _after_hardening(run, summary, folder, gate)
    elif summary.success_rate and (summary.success_rate.count or _lacks_windows(run)):
        yield from _fixes(run, _rows_by_remedy(run, rows), folder)
    elif summary.success_rate:
        yield from (_other_edits(run), *gate)
    rate, most = summary.headline_rate, min(run.positive_rows or run.data.rows, _ENOUGH_ROWS)
    if rate and rate.high - rate.low > _WIDE and most >= 2 * (run.settings.limit or run.data.rows):
        yield Command("Narrow the interval with more rows.", again(run, limit=most, baseline=None))


def at_threshold(run: AttackRun, threshold: float, folder: Path) -> Command:
    """The same attack with the positive labels, or their sum, at another threshold."""
    value = task_of(run).at_threshold(threshold)
    changes = {"threshold": value, "out": f"{folder}-at-{threshold:g}"}
    line = again(run, **_UNGATED | _attacks_alone(run) | changes)
    return explained(Command("Attack a threshold before you rely on it.", line), run)


def _rows_by_remedy(run: AttackRun, rows: Iterable[AttackRow]) -> Counter[str]:
    """Count the rows whose flips use edits that each remedy is for. What gets past a remedy that
    is in place already is left to training."""
    table = run.kinds

    def remedy(kind: str) -> str:
        if table[kind].repaired and not run.settings.preprocess:
            return _REPAIR
        return _WINDOWS if kind == "overflow" and _lacks_windows(run) else _TRAINING

    found: Counter[str] = Counter()
    for row in (row for row in rows if row.outcome.flipped):
        kinds = {kind for each in row.attempts for kind, flips in each.kinds.items() if flips}
        found.update(set(map(remedy, kinds | {edit.kind for edit in row.edits})))
    return found


def _lacks_windows(run: AttackRun) -> bool:
    is_single = len(run.data.text_columns) == 1
    return bool(run.overflow) and not run.settings.is_windowed and is_single


def _takes_shield(run: AttackRun) -> bool:
    is_plain = not (run.settings.preprocess or run.settings.windows or run.model.random)
    return task_of(run).has_shield and is_plain and len(run.data.text_columns) == 1


def _fixes(run: AttackRun, flips: Counter[str], folder: Path) -> list[Command]:
    """A step in front of the model is tried before any training, unless training mends more."""
    if _takes_shield(run):
        need = "A detector needs a shield, which reads through disguises and added text."
        return _harden(run, need, folder)
    windows, why = _lacks_windows(run), _reasons(run, flips)
    in_front = " ".join(why[name] for name in (_REPAIR, _WINDOWS) if name in why)
    is_measured, trial = repair_of(run) is not None, []
    if in_front and not is_measured:
        changes: dict[str, Any] = {"windows": True} if windows else {}
        changes |= {"preprocess": "repair"} if flips[_REPAIR] else {}
        line = again(run, **_UNGATED | changes | {"out": f"{folder}-repaired"})
        trial.append(Command(f"{in_front} Measure what that wins back.", line))
    reason = in_front if is_measured else ""
    if run.model.trainable:
        quick, training = trial, _harden(run, f"{reason} {why.get(_TRAINING, '')}", folder)
    else:
        quick = trial + _harden(run, reason, folder) if in_front else []
        training = [_own_training(run, why[_TRAINING])] if _TRAINING in why else []
    mends_more = flips[_TRAINING] > max(flips[_REPAIR], flips[_WINDOWS])
    return training + quick if mends_more else quick + training


def _reasons(run: AttackRun, flips: Counter[str]) -> dict[str, str]:
    why = {}
    if rows := flips[_REPAIR]:
        why[_REPAIR] = f"Typos or disguises flip {count(rows, 'row')}, which calls for a repair."
    if _lacks_windows(run):
        hidden = count(flips[_WINDOWS], "row") if flips[_WINDOWS] else "texts"
        why[_WINDOWS] = f"Long padding hides {hidden}, which calls for windows."
    if rows := flips[_TRAINING]:
        what = "Word swaps and other edits that no repair undoes"
        what = f"Edits that get past {run.settings.preprocess}" if run.settings.preprocess else what
        why[_TRAINING] = f"{what} flip {count(rows, 'row')}, which calls for training."
    return why


def _model_and_threat(run: AttackRun) -> dict[str, Any]:
    wanted = _MODEL_AND_DATA | ThreatSettings.model_fields.keys()
    options = {name: value for name, value in chosen(run).items() if name in wanted}
    if run.settings.api:  # it is then the size of a request
        options["batch_size"] = run.settings.batch_size
    if run.data.label_column is None:  # the training data has labels
        options.pop("label_column", None)
    if run.language not in (ENGLISH, CHINESE) and not run.settings.synonyms:
        options.setdefault("threat", "unicode,evasion")  # the default needs synonyms
    if isinstance(run, AuditRun):
        parts = (part for part in run.parts if part.name in run.settings.attack)
        usual = task_of(run).threats
        threats = [part.threat or part.name for part in parts if part.threat or part.name in usual]
        # Alone, the synonyms would be the whole threat.
        if run.settings.synonyms or set(threats) - set(usual):
            options["threat"] = threats
    return options


def _harden(run: AttackRun, why: str, folder: Path) -> list[Command]:
    """Harden, prove and gate. The attacked file is never `--dev`, since it must stay unseen."""
    name, model, after = f"{folder}-hardened", model_of(run), f"{folder}-after"
    windows, fixed = _lacks_windows(run), name if run.model.trainable else None
    does = "fits a repair to your texts, and saves it as a file to deploy"
    does = "trains the model and fits its repair" if fixed else does
    deployed: dict[str, Any] = {"preprocess": f"{name}/{REPAIR_FILE}:repair"}
    deployed["windows"] = windows or run.settings.windows
    if _takes_shield(run):
        windows, deployed = False, {"shield": name, "threshold": None}
        if run.model.refittable:
            fixed, deployed["trust_remote_code"] = name, True
        does = "trains the model and fits one" if fixed else "fits one, and saves it as a file"
    options = _model_and_threat(run) | ({"windows": True} if windows else {})
    line = command(["harden", model, "TRAIN"], options | {"preprocess": None, "out": name}, run)
    deployed |= _UNGATED
    deployed |= _attacks_alone(run)
    if "tricks" in run.settings.attack:  # the fix may have been made with this run's forms in mind
        deployed["seed"] = run.settings.seed + 1
    proof = again(run, fixed, **deployed | {"out": after})
    gain = command(["report", str(folder), after], {"out": "gain.html"}, run)
    gate = again(run, fixed, **deployed | {"baseline": after, "redact": True})
    return [
        Command(f"{why.strip()} This command {does}. {_TRAIN}".strip(), line),
        Command("Prove the fix on the same rows, and compare.", f"{proof}\n{gain}"),
        Command(_KEEP, gate, is_gate=True),
    ]


def _attacks_alone(run: AttackRun) -> dict[str, Any]:
    """A proof and a gate have no use for an audit's probes, or for its trial of the repair."""
    return {"parts": run.settings.attack} if run.kind == "audit" else {}


def _own_training(run: AttackRun, why: str) -> Command:
    options = _model_and_threat(run) | {"limit": _ENOUGH_ROWS, "out": "runs/training"}
    if run.kind == "attack":
        options |= {name: chosen(run).get(name) for name in ("attack", "threat")}
        options["set"] = run.settings.set
    elif "transforms" in run.settings.attack and "threat" not in options:  # it takes none
        options["attack"] = [*usual_attacks(run.settings), "transforms"]
    attack = command(["attack", model_of(run), "TRAIN"], options, run)
    export = command(["export", "runs/training"], {"out": "examples.jsonl"}, run)
    own = "Add these examples to your training data."
    own = own if run.model.trainable else f"robustkit cannot train this model. {own}"
    return Command(f"{why} {own} {_TRAIN}", f"{attack}\n{export}")


def _other_edits(run: AttackRun) -> Command:
    options = {name: value for name, value in chosen(run).items() if name in _MODEL_AND_DATA}
    words = [model_of(run), data_of(run)]
    if run.kind == "audit":  # `append` has English words only
        is_new = run.language == ENGLISH and "append" not in run.settings.attack
        wider = {"attack": "append"} if is_new else {"threat": "unicode"}
        line = command(["attack", *words], options | wider | {"limit": run.settings.limit}, run)
        return Command("Nothing flipped. Try edits that the audit does not make.", line)
    audit = command(["audit", *words], options, run)
    return Command("Nothing flipped. Try other kinds of edit.", audit)


def _gate(run: AttackRun, folder: Path) -> list[Command]:
    """It names a folder, since the default one may be the baseline's own."""
    own = {"baseline": str(folder), "redact": True, "out": f"{folder}-gate", "fresh": True}
    line = again(run, **own | _attacks_alone(run))
    return [] if run.is_gated else [Command(_KEEP, line, is_gate=True)]


def _is_hardened(run: AttackRun) -> bool:
    is_repaired = str(run.settings.preprocess).endswith(f"{REPAIR_FILE}:repair")
    return is_repaired or bool(run.settings.shield)


def _after_hardening(
    run: AttackRun, summary: AttackSummary, folder: Path, gate: Sequence[Command]
) -> Iterator[Command]:
    """The same hardening again would gain little, so the loop ends with its gate."""
    compare = command(["report", "EARLIER", str(folder)], {"out": "gain.html"}, run)
    if not run.is_gated:
        yield Command("See what the fix gained. EARLIER is the run before hardening.", compare)
    if run.has_bypass and _lacks_windows(run):
        line = again(run, **_UNGATED | {"windows": True, "out": f"{folder}-windows"})
        yield Command("Long padding still hides texts, which calls for windows.", line)
    yield from gate
    if summary.success_rate and (flips := summary.success_rate.count):
        why = f"Edits still flip {count(flips, 'row')}. Training on such flips may mend some."
        yield _own_training(run, why)
