"""An audit's summary: the worst case over its attacks, and the first sentence of each verdict."""

from collections.abc import Callable, Iterable
from pathlib import Path

from rich.console import Group, RenderableType

from robustkit.reports.clean_changes import changes_line
from robustkit.reports.pages import messages
from robustkit.reports.terminal.attack import attack_summary
from robustkit.reports.terminal.layout import grid, notice_text
from robustkit.reports.terminal.probe import ranking_block
from robustkit.reports.terminal.text import plain
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.audit import AuditPartRecords, AuditRun, AuditSummary


def audit_summary(
    run: AuditRun,
    summary: AuditSummary,
    rows: Callable[[], Iterable[AttackRow]],
    parts: AuditPartRecords,
    folder: Path,
) -> Group:
    found = [
        (name, f"{verdict.partition('. ')[0].rstrip('.')}.")
        for name, verdict in parts.verdicts.items()
    ]
    more: list[list[RenderableType]] = [
        changes_line(run.clean_changes, run.settings),
        [grid(["Probe", "Finding"], found)] if found else [],
        [plain(note, "dim") for note in messages.probe_notes(run, parts)],
        [notice_text(notice) for notice in messages.left_out(run, "repair", "probe")],
        ranking_block(parts.faithfulness),
    ]
    return attack_summary(run, summary, rows, folder, more, parts)
