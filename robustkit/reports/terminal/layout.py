"""The building blocks of terminal summaries."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from robustkit.core.errors import count
from robustkit.reports.pages.messages import Notice
from robustkit.reports.terminal.text import plain
from robustkit.runs.attack.records import AttackRun, AttackSummary
from robustkit.runs.attack.task import task_of
from robustkit.runs.base import DataInfo

_STYLES = {"bad": "bold red", "warning": "yellow", "good": "bold green", "plain": ""}


def stacked(blocks: Iterable[Sequence[RenderableType]]) -> Group:
    """Stack the non-empty blocks, with an empty line between them."""
    lines: list[RenderableType] = []
    for block in filter(None, blocks):
        lines += [Text(), *block] if lines else block
    return Group(*lines)


def notice_text(notice: Notice) -> Text:
    """Format a notice as one styled line."""
    return plain(": ".join(filter(None, notice[1:])), _STYLES[notice.level])


def indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 2), expand=False)


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> RenderableType:
    table = Table(box=None, padding=(0, 2, 0, 0), header_style="dim")
    for heading in header:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return indented(table)


def rows_of(data: DataInfo, used: int, noun: str = "row") -> str:
    """Describe the data, as in `200 of 872 rows of dev.tsv (text: review, label: sentiment)`."""
    rows = count(data.rows, noun) if used == data.rows else f"{used:,} of {count(data.rows, noun)}"
    return _with_source(rows, data)


def sample_of(run: AttackRun, summary: AttackSummary) -> str:
    """Describe an attack's rows, as its task counts them."""
    own = task_of(run).sample(summary)
    return _with_source(own, run.data) if own else rows_of(run.data, summary.rows)


def _with_source(rows: str, data: DataInfo) -> str:
    rows += f" of {Path(data.name).name}" if data.source else ""
    bare = not (data.source or data.label_column) and data.columns == data.text_columns
    if not data.text_columns or bare:  # bare texts have no columns to choose from
        return rows
    label = f"label: {data.label_column}" if data.label_column else "no label"
    return f"{rows} (text: {' + '.join(data.text_columns)}, {label})"


def unfinished(done: int, total: int, noun: str) -> Text:
    left = f"{done:,} of {count(total, noun)} done"
    return plain(f"Unfinished: {left}. The same command resumes.", "bold yellow")
