"""A probe's figures as a table, with the published ones in brackets."""

import robustkit
from robustkit.runs.stats import Estimate


def beside(ours: Estimate | None, theirs: float | None) -> str:
    return ("" if ours is None else f"{ours}") + ("" if theirs is None else f" [{theirs:.3f}]")


def figures_of(result: robustkit.ProbeResult, f1: dict[str, float]) -> list[dict[str, object]]:
    figures = {name: row for name, row in result.summary.figures.items() if "outside" not in row}
    columns = dict.fromkeys(column for row in figures.values() for column in row)
    return [
        {result.run.kind: name}
        | {c: beside(row.get(c), f1.get(name) if c == "f1" else None) for c in columns}
        for name, row in figures.items()
    ]
