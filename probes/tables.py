"""A probe's figures as a table, with the published ones in brackets."""

import robustkit
from benchmarks.common import print_table
from robustkit.reports.pages.probe import formatted, tables
from robustkit.runs.probe import Figures
from robustkit.runs.stats import Estimate


def beside(ours: Estimate | str | None, theirs: float | None) -> str:
    return ("" if ours is None else f"{ours}") + ("" if theirs is None else f" [{theirs:.3f}]")


def print_figures(result: robustkit.ProbeResult, f1: dict[str, float]) -> None:
    figures = {name: row for name, row in result.summary.figures.items() if "outside" not in row}
    print_tables(result.run.kind, figures, f1)


def print_tables(title: str, figures: Figures, f1: dict[str, float]) -> None:
    for table in tables(figures):
        columns = dict.fromkeys(column for row in table.values() for column in row)
        print_table(
            [
                {title: name}
                | {
                    c: beside(formatted(c, row.get(c)), f1.get(name) if c == "f1" else None)
                    for c in columns
                }
                for name, row in table.items()
            ]
        )
