"""An attack's summary on one screen."""

import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from robustkit.reports.layout import indented, rows_of, stacked, unfinished
from robustkit.reports.terminal import count, plain
from robustkit.runs.records import AttackRow, AttackRun, AttackSummary, Gate, Outcome
from robustkit.runs.stats import Fraction
from robustkit.text import Edit

_EXAMPLES = 3
_CONTEXT = 28  # characters shown on each side of an edit in a long text
_SHORT = 110  # a text up to this length is shown whole


def attack_summary(
    run: AttackRun, summary: AttackSummary, rows: Iterable[AttackRow], folder: Path
) -> Group:
    examples, problems = _pick(rows)
    blocks: list[list[RenderableType]] = [
        _title(run, summary),
        [_figures(run, summary), _outcomes(summary)],
        [plain(_meaning(run, summary)), *_warnings(run, summary, problems)],
        [_example(row) for row in examples],
        _footer(run, summary, folder),
        [_gate(gate) for gate in summary.gates],
    ]
    return stacked(blocks)


def _pick(rows: Iterable[AttackRow]) -> tuple[list[AttackRow], dict[Outcome, AttackRow]]:
    """The flips that changed fewest words, and the first row skipped and in error."""
    problems: dict[Outcome, AttackRow] = {}

    def flips() -> Iterator[AttackRow]:
        for row in rows:
            if not row.outcome.counts:
                problems.setdefault(row.outcome, row)
            elif row.outcome.flipped:
                yield row

    def readable(row: AttackRow) -> tuple[bool, int, bool, int]:
        long = sum(map(len, row.original)) > _SHORT
        return row.outcome is Outcome.SUSPECT, row.words_changed, long, row.index

    return heapq.nsmallest(_EXAMPLES, flips(), key=readable), problems


def _title(run: AttackRun, summary: AttackSummary) -> list[RenderableType]:
    goal = f", aiming at {run.settings.target}," if run.settings.target else ""
    title = plain(f"{' + '.join(run.settings.attack)}{goal} against {run.model.name}", "bold")
    cost = f"{count(summary.queries, 'query', 'queries')}, {summary.seconds:,.1f} s"
    threat = [plain(f"Threat: {run.threat.described()}", "dim")] if run.threat else []
    return [title, *threat, plain(f"{rows_of(run.data, summary.rows)}, {cost}", "dim")]


def _figures(run: AttackRun, summary: AttackSummary) -> RenderableType:
    doubted = summary.outcomes[Outcome.SUSPECT]
    figures = {
        "Robust accuracy": summary.robust_accuracy,
        "  after the judge": summary.judged_robust_accuracy if doubted else None,
        "  proved": summary.proved_accuracy if summary.outcomes[Outcome.PROVED] else None,
        "Clean accuracy": summary.clean_accuracy,
        "Success rate": summary.success_rate,
    }
    headline = "Robust accuracy" if summary.robust_accuracy else "Success rate"
    if len(summary.by_attack) > 1:
        figures |= {f"  {name}": each.success_rate for name, each in summary.by_attack.items()}
    if doubted and not summary.robust_accuracy:
        figures["  after the judge "] = summary.judged_success_rate
    if "transforms" in run.settings.attack:
        figures |= {f"  by {kind}": rate for kind, rate in summary.by_kind.items()}
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "right", "left"):
        table.add_column(justify=justify)
    for name, figure in figures.items():
        if figure:
            table.add_row(plain(name), *cells(figure), style="bold" if name == headline else None)
    return indented(table)


def cells(figure: Fraction) -> tuple[str, str, str]:
    interval = f"95% interval {figure.low:.1%} to {figure.high:.1%}"
    return f"{figure.value:.1%}", f"{figure.count:,} of {figure.total:,}", interval


def _outcomes(summary: AttackSummary) -> RenderableType:
    seen = [f"{n:,} {outcome.replace('_', ' ')}" for outcome, n in summary.outcomes.items() if n]
    return indented(Text(f"Rows: {', '.join(seen) or 'none yet'}"))


def _meaning(run: AttackRun, summary: AttackSummary) -> str:
    success, robust = summary.success_rate, summary.robust_accuracy
    if success is None:
        why = "the model is wrong on all" if summary.clean_accuracy else "none could be used"
        return f"No row was attacked{f': {why}' if summary.rows else ' yet'}."
    if robust:
        finding = f"The model is still right on {robust.value:.0%} of the rows after the attack."
    elif run.settings.target:
        finding = f"Edits moved {success.value:.0%} of the attacked rows to {run.settings.target}."
    else:
        finding = f"Edits changed the model's answer on {success.value:.0%} of the rows."
    outcomes = summary.outcomes
    if proved := outcomes[Outcome.PROVED]:
        finding += f" On {count(proved, 'row')}, every allowed text was tried."
    if outcomes[Outcome.SURVIVED] or outcomes[Outcome.OUT_OF_BUDGET]:
        finding += " A stronger attack may break more."
    else:
        finding += " Other kinds of edit may break more."
    if summary.edit_rate is not None:
        finding += f" A flip changed {summary.edit_rate:.0%} of a text's words on average"
        finding += _validity(run, outcomes[Outcome.SUSPECT])
    return finding


def _validity(run: AttackRun, suspects: int) -> str:
    if run.judge is None:
        return "; nothing checked that it kept the meaning." if run.settings.no_judge else "."
    if suspects:
        return f"; the judge doubts that the meaning is kept on {count(suspects, 'suspect row')}."
    return "; the judge accepts every flipped row."


def _warnings(
    run: AttackRun, summary: AttackSummary, problems: dict[Outcome, AttackRow]
) -> Iterator[Text]:
    for flag in summary.flags:
        mark, style = ("Unreliable", "bold red") if flag.blocking else ("Note", "yellow")
        yield plain(f"{mark} ({flag.name}): {flag.message}", style)
    for outcome, row in problems.items():
        rows = count(summary.outcomes[outcome], "row")
        what = "skipped" if outcome is Outcome.SKIPPED else "ended in error"
        message = f"{rows} {what} and left out of every rate. Row {row.index}: {row.reason:.200}"
        yield plain(message, "yellow" if outcome is Outcome.SKIPPED else "red")
    if run.data.label_column is None:
        unused = [c for c in run.data.columns if c and c not in run.data.text_columns]
        hint = f" If one of {', '.join(unused[:6])} is, give --label-column." if unused else ""
        yield plain(f"No column is the label, so the model's own answer stands in.{hint}", "yellow")


def _gate(gate: Gate) -> Text:
    mark, style = ("passed", "bold green") if gate.passed else ("failed", "bold red")
    return plain(f"Gate {mark}: {gate.message}", style)


def _example(row: AttackRow) -> RenderableType:
    text = Text(" | ").join(_marked(row, field) for field in range(len(row.original)))
    flip = f"{row.prediction_before} → {row.prediction_after}"
    doubt = ", suspect" if row.outcome is Outcome.SUSPECT else ""
    head = plain(f"Row {row.index}, {flip}{doubt}: ", "cyan")
    return indented(Text.assemble(head, text))


def _marked(row: AttackRow, field: int) -> Text:
    """One field with its edits as `[old → new]`, which reads without colour too."""
    original, marked, end = row.original[field], Text(), 0

    def context(part: str, after_edit: bool, before_edit: bool) -> Text:
        head = _CONTEXT * (after_edit or not before_edit)
        tail = _CONTEXT * before_edit
        if len(original) > _SHORT and len(part) > head + tail + 1:
            part = part[:head] + "…" + part[len(part) - tail :]
        return plain(part)

    for edit in (edit for edit in row.edits if edit.field == field):
        marked += context(original[end : edit.start], end > 0, True)
        marked += Text.assemble(
            "[", plain(edit.old, "red"), " → ", plain(_legible(edit), "bold green"), "]"
        )
        end = edit.end
    return marked + context(original[end:], end > 0, False)


def _legible(edit: Edit) -> str:
    """A look-alike is spelled out, or the edit would seem to change nothing."""
    if edit.kind != "homoglyph":
        return edit.new
    return "".join(new if new in edit.old else ascii(new)[1:-1] for new in edit.new)


def _footer(run: AttackRun, summary: AttackSummary, folder: Path) -> list[RenderableType]:
    lines: list[RenderableType] = []
    if (used := run.arithmetic) is not None:
        how = f"Searched in {used.search}, decided in {used.verdicts}, on {used.device}."
        if used.search == used.verdicts:
            how = "Ran on the model's own forward pass."
        lines.append(plain(f"{how} {used.note or ''}".strip(), "dim"))
    if helpers := run.resources | ({"judge": run.judge.model} if run.judge else {}):
        named = "; ".join(f"{role}: {name}" for role, name in helpers.items())
        lines.append(plain(f"{named[0].upper()}{named[1:]}.", "dim"))
    if summary.status != "finished":
        lines.append(unfinished(summary.rows, run.data.sampled, "row"))
    elif summary.outcomes[Outcome.ERROR]:
        lines.append(plain("The same command tries the rows in error again.", "yellow"))
    return [*lines, plain(f"Saved in {folder}")]
