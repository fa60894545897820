"""The page of a probe's run."""

from collections.abc import Iterator, Sequence

from robustkit.reports.blocks import (
    Block,
    Charts,
    HeatMaps,
    Page,
    Paragraph,
    Section,
    TableBlock,
    partial,
    section,
)
from robustkit.reports.pages import commands
from robustkit.reports.pages.messages import Notice
from robustkit.reports.terminal import probe
from robustkit.runs.base import Line
from robustkit.runs.probe import ExplainRow, Figures, Panel, ProbeRun, ProbeSummary


def probe_page(
    run: ProbeRun, summary: ProbeSummary, lines: Sequence[Line], panels: Sequence[Panel]
) -> Page:
    explained = [line for line in lines if isinstance(line, ExplainRow) and line.scores]
    by_class = (t for name, each in summary.by_class.items() for t in _tables(each, name))
    opening: list[Block] = [
        *partial(summary.status, len(lines), run.lines, run.unit),
        Paragraph(summary.verdict),
        *(Notice("warning", "", line) for line in probe.count_warnings(run, summary)),
        *ranking_section(summary),
    ]
    details: list[Block] = [
        *section("Word scores", HeatMaps(probe.own_examples(summary) + explained)),
        *section("Figures", *_tables(summary.figures), Charts(panels) if panels else None),
        *section("By class", *by_class, folded=True),
        *commands.settings(run, *commands.notes(run.notes), lines=lines),
    ]
    return Page(f"{run.kind} on {run.model.name}", probe.sample(run, summary), opening, details)


def ranking_section(summary: ProbeSummary | None) -> list[Section]:
    table = TableBlock(probe.RANKING_HEADER, probe.ranking(summary))
    note = Paragraph(probe.RANKING_NOTE, quiet=True) if table.rows else None
    return section(probe.RANKING_TITLE, table, note)


def _tables(figures: Figures, caption: str = "") -> Iterator[TableBlock]:
    for table in probe.tables(figures):
        columns = list(dict.fromkeys(column for row in table.values() for column in row))
        rows = [
            (name, *(probe.formatted(c, row.get(c)) for c in columns))
            for name, row in table.items()
        ]
        yield TableBlock(["", *map(probe.heading, columns)], rows, caption)
