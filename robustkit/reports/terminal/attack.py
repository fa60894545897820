"""An attack's summary on one screen."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from robustkit.reports import marks
from robustkit.reports.pages import classes, messages
from robustkit.reports.pages.advice import first_steps, next_steps
from robustkit.reports.pages.commands import command
from robustkit.reports.pages.verdict import repair_of, verdict
from robustkit.reports.terminal.layout import indented, notice_text, sample_of, stacked, unfinished
from robustkit.reports.terminal.text import plain, unbroken
from robustkit.runs.attack.counts import FEW_CLASSES
from robustkit.runs.attack.records import AttackRow, AttackRun, AttackSummary, Outcome
from robustkit.runs.attack.task import task_of
from robustkit.runs.audit import AuditPartRecords
from robustkit.runs.folder import REPORT
from robustkit.runs.stats import Fraction

_EXAMPLES = 3
_CLASSES = 5  # the most that get a line each
_MARKS = {
    "same": ("", "", ""),
    "old": ("[", "red", " → "),
    "new": ("", "bold green", "]"),
    "note": ("", "dim", ""),
    "added": ("[+ ", "bold green", "]"),
}


def attack_summary(
    run: AttackRun,
    summary: AttackSummary,
    rows: Callable[[], Iterable[AttackRow]],
    folder: Path,
    more: Iterable[list[RenderableType]] = (),
    audit: AuditPartRecords | None = None,
) -> Group:
    """Lay out an attack's summary. An audit adds the blocks `more`, and its parts."""
    parts, flips = (audit.attacks, audit.flips) if audit else ({}, rows())
    runs = [each for each, _ in parts.values()] or [run]
    threat = [plain(line, "dim") for line in messages.threats(*runs)]
    alone = {name: each.headline_rate for name, (_, each) in parts.items()}
    sample = plain(f"{sample_of(run, summary)}, {messages.cost(summary)}", "dim")
    notices = map(notice_text, messages.notices(run, summary, rows()))
    blocks: list[list[RenderableType]] = [
        [plain(messages.title(run), "bold"), *threat, sample],
        [*_headline(run, summary), _figures(run, summary, alone), _outcomes(summary)],
        [plain(messages.meaning(run, summary, audit.flips if audit else rows())), *notices],
        [_example(row) for row in marks.believable_flips(flips, _EXAMPLES)],
        *more,
        _footer(run, summary, folder),
        _next_step(run, summary, rows(), folder),
        [notice_text(gate) for gate in messages.gates(run, summary)],
    ]
    return stacked(blocks)


def _headline(run: AttackRun, summary: AttackSummary) -> list[RenderableType]:
    lines = [plain(line) for line in messages.findings(run, summary)]
    if rate := summary.headline_rate:
        name = f"{messages.RATES[summary.headline]} {messages.scope(run)}"
        each = [f"{r.value:.1%} on {of}" for of, r in classes.class_rates(run, summary).items()]
        apart = f" ({', '.join(each)})" if each else ""
        lines.insert(0, plain(f"{name}: {rate.value:.1%}{apart}"))
    if len(weakest := classes.weakest(summary)) > FEW_CLASSES:
        lines.append(plain(f"Weakest classes: {', '.join(weakest[:_EXAMPLES])}."))
    return [plain(verdict(run, summary), "bold"), *lines]


def _figures(
    run: AttackRun, summary: AttackSummary, alone: Mapping[str, Fraction | None]
) -> RenderableType:
    doubted = summary.outcomes[Outcome.SUSPECT]
    headline = messages.RATES[summary.headline]
    figures = {
        headline: summary.headline_rate,
        **{f"  on {name}": rate for name, rate in classes.class_rates(run, summary).items()},
        "  after the judge": summary.judged_rate if doubted else None,
        "  proved": summary.proved_accuracy if summary.outcomes[Outcome.PROVED] else None,
    }
    if repaired := repair_of(run):
        figures[f"  behind the repair{' and windows' * repaired.windows}"] = repaired.headline
    if len(alone) > 1:
        figures |= {f"  under {name} alone": rate for name, rate in alone.items()}
    figures |= {name: summary.rate(key) for key, name in messages.RATES.items()}
    if len(summary.by_attack) > 1 and not alone:
        figures |= {f"  of {name}": each.success_rate for name, each in summary.by_attack.items()}
    attacked = task_of(run).attacked_classes
    if run.fitted and len(summary.by_attack) == 1 and len(attacked) > 1:
        (fitted,) = run.fitted.values()
        others = [name for name in attacked if name not in fitted.aim]
        by_class = {f"  on rows of {name}": summary.by_class[name].success_rate for name in others}
        figures |= by_class if len(by_class) <= _CLASSES else {}
    if "transforms" in run.settings.attack and run.kind == "attack":
        figures |= {
            f"  by {kind}": rate
            for kind, rate in summary.by_kind.items()
            if kind not in summary.by_attack
        }
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "right", "left"):
        table.add_column(justify=justify)
    for name, figure in figures.items():
        if figure:
            table.add_row(plain(name), *cells(figure), style="bold" if name == headline else None)
    return indented(table)


def cells(figure: Fraction) -> tuple[str, str, str]:
    """Format a fraction as its percentage, its counts and its interval."""
    interval = f"95% interval {figure.low:.1%} to {figure.high:.1%}"
    return f"{figure.value:.1%}", f"{figure.count:,} of {figure.total:,}", interval


def _outcomes(summary: AttackSummary) -> RenderableType:
    seen = [
        f"{n:,} {outcome.replace('_', ' ')}"
        + " (scored, not attacked)" * (outcome == messages.NEGATIVE)
        for outcome, n in messages.outcomes(summary).items()
    ]
    return indented(Text(f"Rows: {', '.join(seen) or 'none yet'}"))


def _example(row: AttackRow) -> RenderableType:
    text = Text(" | ").join(map(_marked, marks.fields(row)))
    return indented(Text.assemble(plain(f"{marks.caption(row)}: ", "cyan"), text))


def _marked(segments: Iterable[marks.Segment]) -> Text:
    """Show one field with its edits as `[old → new]` or `[+ new]`, which needs no colour."""
    marked = Text()
    for role, text in segments:
        before, style, after = _MARKS[role]
        marked += Text.assemble(before, plain(text, style), after)
    return marked


def _footer(run: AttackRun, summary: AttackSummary, folder: Path) -> list[RenderableType]:
    lines: list[RenderableType] = [plain(line, "dim") for line in messages.method(run)]
    if summary.status != "finished":
        lines.append(unfinished(*messages.work_done(run, summary)))
    elif summary.outcomes[Outcome.ERROR]:
        lines.append(plain("The same command tries the rows in error again.", "yellow"))
    report = command(["report", str(folder)], {"out": REPORT})
    report = str(folder / REPORT) if run.kind == "audit" and (folder / REPORT).exists() else report
    return [*lines, unbroken(f"Saved in {folder}. Report: {report}")]


def _next_step(
    run: AttackRun, summary: AttackSummary, rows: Iterable[AttackRow], folder: Path
) -> list[RenderableType]:
    """The footer has already said how to finish a run, and a gate that passes needs no advice."""
    if summary.status != "finished" or summary.outcomes[Outcome.ERROR]:
        return []
    if summary.gates and summary.passed:
        return []
    lines: list[RenderableType] = []
    for step in first_steps(list(next_steps(run, summary, rows, folder))):
        lines.append(plain(f"{'Then' if lines else 'Next'}: {step.why}"))
        lines += [unbroken(f"  {line}") for line in step.line.split("\n")]
    return lines
