"""An audit on a terminal: the worst case of its attacks, and each probe's first sentence."""

from collections.abc import Callable, Iterable
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.reports import wording
from robustkit.reports.attack import attack_summary
from robustkit.reports.layout import grid, noticed
from robustkit.reports.terminal import plain
from robustkit.runs.auditing import REPORT, AuditRun, AuditSummary, Parts
from robustkit.runs.records import AttackRow


def audit_summary(
    run: AuditRun,
    summary: AuditSummary,
    rows: Callable[[], Iterable[AttackRow]],
    parts: Parts,
    folder: Path,
) -> Group:
    found = [
        (name, f"{verdict.partition('. ')[0].rstrip('.')}.")
        for name, verdict in parts.verdicts.items()
    ]
    more: list[list[RenderableType]] = [
        [grid(["Probe", "Finding"], found)] if found else [],
        [plain(note, "dim") for note in wording.on_probes(run, parts)],
        [noticed(notice) for notice in wording.left_out(run)],
        [plain(f"Report: {folder / REPORT}", "bold")],
    ]
    return attack_summary(run, summary, rows, folder, more, parts.attacks)
