"""Summaries as a CSV file, with one row for each figure, named by its path in `summary.json`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from robustkit.reports.formats.tables import spreadsheet
from robustkit.reports.terminal.text import spelled
from robustkit.runs.attack.compare import ComparedRun, Difference, contrasts, tabulate
from robustkit.runs.base import Record, Run

_NUMBERS = ("value", "low", "high", "count", "total")
_NAMING = ("within", "word", "name")


def write_figures(
    path: Path, runs: Iterable[tuple[str, Run, Record]], entries: Sequence[ComparedRun]
) -> None:
    """Write each run's figures, and the comparisons between the attack runs in `entries`."""
    lines = [(name, run, summary.model_dump(mode="json"), "") for name, run, summary in runs]
    for each in contrasts(tabulate(entries)):
        found: Any = each.found.model_dump() if isinstance(each, Difference) else None
        figures = {"paired": found} if found else {"not_comparable": each[-1]}
        lines.append((each.second.name, each.second.run, figures, each.first.name))
    with spreadsheet(path) as write:
        write(["run", "kind", "status", "model", "data", "against", "figure", *_NUMBERS])
        for name, run, figures, against in lines:
            about = [name, run.kind, run.status, run.model.name, run.data.name, against]
            for line in _flat(figures, ()):
                write(spelled(c) if isinstance(c, str) else c for c in (*about, *line))


def _flat(value: Any, path: tuple[str, ...]) -> Iterator[list[Any]]:
    if isinstance(value, dict) and value.keys() >= {"value", "low", "high"}:
        yield [".".join(path), *map(value.get, _NUMBERS)]
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _flat(each, (*path, key))
    elif isinstance(value, list):
        for place, each in enumerate(value):
            key = next((key for key in _NAMING if isinstance(each, dict) and key in each), None)
            name = each.pop(key) if key else place
            yield from _flat(each, (*path, str(name)))
    elif value is not None and path not in (("kind",), ("status",)):
        yield [".".join(path), value, *[None] * (len(_NUMBERS) - 1)]
