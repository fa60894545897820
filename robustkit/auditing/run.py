"""Choosing an audit's parts, and running it."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from robustkit.attacks.running.plan import unedited_checks
from robustkit.attacks.running.preconditions import check_gates
from robustkit.attacks.running.session import own_folder
from robustkit.auditing.auditor import Auditor, AuditPart, AuditSession
from robustkit.auditing.parts import AttackPart, HeadsPart, ProbePart, ShortcutsPart
from robustkit.auditing.repair import RepairPart, changes_in_clean_rows
from robustkit.auditing.shield import ShieldPart
from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError, unknown
from robustkit.core.memory import rare_garbage_collection
from robustkit.core.registry import Registry
from robustkit.core.sharing import sharing
from robustkit.data.dataset import DataSource
from robustkit.inputs import options as opt
from robustkit.inputs.metering import limit_texts, metered
from robustkit.inputs.sources import LoadedModel, model_source, open_model_for, read_rows
from robustkit.runs.attack.baseline import compare
from robustkit.runs.attack.summary import AttackFolder
from robustkit.runs.attack.task import task_type
from robustkit.runs.audit import AUDIT, REPAIR, SAMPLE, AuditFolder
from robustkit.runs.settings import NOT_FOR_AUDITS, AuditSettings
from robustkit.runs.shield import SHIELD
from robustkit.runs.shortcuts import SHORTCUTS

BUILT_IN: dict[str, AuditPart] = {
    part.name: part
    for part in (
        AttackPart("tricks", attack="tricks", seconds=0.4),
        AttackPart("append", attack="append", seconds=1.0),
        AttackPart("synonym", threat="synonym", seconds=1.1),
        AttackPart("typo", threat="typo", seconds=0.6),
        AttackPart("evasion", threat="evasion", seconds=0.7),
        AttackPart("transforms", attack="transforms", seconds=0.5),
        ShieldPart(SHIELD, seconds=10.0),
        RepairPart(REPAIR, seconds=2.5),
        ShortcutsPart(SHORTCUTS, seconds=0.2),
        ProbePart("explain", seconds=0.4, most=8, by_leave_one_out=True),
        ProbePart("agreement", seconds=0.3, most=200),
        ProbePart("faithfulness", seconds=2.2, most=12, by_leave_one_out=True),
        ProbePart("permutation", seconds=0.1, most=200),
        ProbePart("adversarial-attention", seconds=1.4, most=12),
        HeadsPart("negation", seconds=0.1, most=20),
    )
}
PARTS: Registry[Callable[[], AuditPart]] = Registry(
    "part", "robustkit.parts", {}, makes=(AttackPart, ProbePart), reserved=(*BUILT_IN, "probes")
)
"""The parts that plugins add. They run only when `--parts` names them."""

_ORDER = ("attack", "repair", "probe")


def run_audit(
    model: Any, data: DataSource, call: opt.Call, write_report: Callable[[Path], None]
) -> Path:
    """Run an audit, and return its folder. `write_report` is called however the audit ends."""
    if refused := call.options.keys() & NOT_FOR_AUDITS:
        raise InputError(
            f"audit chooses its own attacks. Leave out --{min(refused)}, or use --parts."
        )
    settings = opt.validate(AuditSettings, call.options)
    parts = _chosen(settings)
    call.announce_loading()
    data = list(data) if isinstance(data, Iterator) else data
    with (
        call.with_workers(partial(run_audit, model, data, call, write_report)),
        metered(AUDIT.kind, model, data, call),
        sharing(),
        rare_garbage_collection(),
    ):
        dataset = read_rows(data, settings)
        loaded = LoadedModel(open_model_for(dataset, model, settings), model_source(model))
        auditor = Auditor(loaded, data, settings, parts, call.shown)
        if not process_group().is_main_process:
            auditor.assist()
        run, plan = auditor.run, auditor.last_plan
        if plugins := PARTS.versions(p.name for p in parts if p.name not in BUILT_IN):
            run.versions, run.custom_parts = run.versions | plugins, True
        folder = AuditFolder(own_folder(call, run, plan, AUDIT), AUDIT)
        baseline = check_gates(run, plan.rows, folder)
        # Two audits are compared fairly only if they choose the rows of each attack alike.
        run.sample = _sample_of(baseline) if baseline else None if settings.parts else SAMPLE
        checks = unedited_checks(auditor.task, dataset, settings.cases)
        queries = sum(part.most_queries(auditor) for part in parts)
        limit_texts(loaded.model, queries + sum(c.most_queries for c in checks), run.model.random)
        session = AuditSession(folder, run, call.fresh, call.shown, plan, False, write_report)
        with session.open():
            auditor.run_parts(session)
            auditor.dismiss_workers()
            for check in checks:
                check.record(run, folder.rows())
            run.clean_changes = changes_in_clean_rows(auditor, dataset)
            if baseline:
                run.comparison = compare(baseline, run, folder.rows())
    return folder.path


def _sample_of(baseline: AttackFolder) -> int | None:
    return AuditFolder(baseline.path, AUDIT).header().sample


def _chosen(settings: AuditSettings) -> list[AuditPart]:
    """The parts to run, in an order that does not depend on how they were given."""
    asked = {name.lower() for name in settings.parts}
    if "probes" in asked:
        asked.remove("probes")
        asked.update(name for name, part in BUILT_IN.items() if part.kind == "probe")
    if asked & {REPAIR, SHIELD}:  # a figure behind a fix must meet edits that it was not built for
        asked.update(task_type(settings).own_attacks[:1])
    parts = [p for n, p in BUILT_IN.items() if n in asked or (not asked and p.is_usual(settings))]
    for name in sorted(asked - BUILT_IN.keys()):
        if name not in PARTS:
            raise unknown("part", name, [*BUILT_IN, *PARTS])
        parts.append(PARTS[name]())
    methods = {method for part in parts for method in part.methods(settings)}
    if others := {key.rpartition(".")[0] for key in settings.set} - methods:
        raise unknown("method in --set:", min(others), sorted(methods))
    if not any(part.kind == "attack" for part in parts):
        raise InputError("--parts names no attack. Add one, or use robustkit probe.")
    return sorted(parts, key=lambda part: _ORDER.index(part.kind))
