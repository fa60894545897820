"""The table of models by methods as tidy data, and as LaTeX."""

from collections.abc import Iterator, Sequence
from typing import Any

from robustkit.reports.marks import spelled
from robustkit.reports.pages.table import ModelTable, heading
from robustkit.runs.comparison import TableEntry

COLUMNS: tuple[str, ...] = ("model", "method", "measure", "value", "low", "high")
COLUMNS += ("rows", "seeds", "threat", "against", "verdict", "note")

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


def tidy(entries: Sequence[TableEntry]) -> Iterator[dict[str, Any]]:
    """One estimate a row. A difference from the control is a row of its own."""
    for entry in entries:
        own = entry.model_dump(include={"model", "method", "measure", "seeds", "threat", "note"})
        paired = {"measure": f"{entry.measure}_difference", "against": entry.against}
        changes = [(entry.difference, paired | {"verdict": entry.verdict})] if entry.against else []
        for found, more in [(entry.estimate, {}), *changes]:
            numbers = found.model_dump(include={"value", "low", "high"}) if found else {}
            numbers["rows"] = found.count if found and entry.group != "cost" else None
            row = own | numbers | more
            yield {name: row.get(name) for name in COLUMNS}


def as_latex(entries: Sequence[TableEntry]) -> str:
    """A `tabular` with a column for each model. It needs the package booktabs."""
    table = ModelTable(entries)

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [
        "% Each figure has its 95% interval. Bold marks a clear difference from the control.",
        rf"\begin{{tabular}}{{l{'r' * len(table.models)}}}",
        r"\toprule",
        line(["", *map(_escaped, table.models)]),
    ]
    group = None
    for row in table.figures.values():
        lines += [r"\midrule"] if row[0].group not in (group, "worst case") else []
        group, cells = row[0].group, []
        for cell in map(table.cell, row):
            value = rf"\textbf{{{_escaped(cell.value)}}}" if cell.verdict else _escaped(cell.value)
            interval = rf" {{\scriptsize ({cell.interval})}}" if cell.interval else ""
            cells.append(value + interval + (f"$^{{{cell.mark}}}$" if cell.mark else ""))
        lines.append(line([_escaped(heading(row[0])), *cells]))
    lines.append(r"\bottomrule")
    span = rf"\multicolumn{{{len(table.models) + 1}}}{{p{{0.9\linewidth}}}}"
    for number, note in enumerate(table.notes, 1):
        lines.append(line([rf"{span}{{\scriptsize $^{{[{number}]}}$ {_escaped(note)}}}"]))
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escaped(text: str) -> str:
    return spelled(text).translate(str.maketrans(_LATEX))
