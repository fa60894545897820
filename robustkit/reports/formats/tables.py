"""Writing examples, figures and judgements as data files that are safe in a spreadsheet."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robustkit.core.files import replacing
from robustkit.data.tables import guarded
from robustkit.reports.formats.model_table import COLUMNS, tidy
from robustkit.reports.marks import spelled
from robustkit.runs.attack.compare import ComparedRun, Difference, contrasts, tabulate
from robustkit.runs.attack.records import AttackRow
from robustkit.runs.base import Record, Run
from robustkit.runs.comparison import TableEntry

_NUMBERS = ("value", "low", "high", "count", "total")
_NAMING = ("within", "word", "name")


def _columns(fields: int) -> list[str]:
    texts, originals = ["text", "text_pair"][:fields], ["original", "original_pair"][:fields]
    return ["index", *texts, "label", *originals, "prediction", "attack", "outcome", "edits"]


def _values(row: AttackRow) -> list[Any]:
    assert row.adversarial is not None
    verdict = [row.prediction_after, row.attack, row.outcome.value]
    edits = [edit._asdict() for edit in row.edits]
    return [row.index, *row.adversarial, row.label, *row.original, *verdict, edits]


def write_json_lines(path: Path, rows: Iterable[AttackRow], fields: int) -> int:
    written = 0
    with replacing(path) as file:
        for row in rows:
            file.write(json.dumps(dict(zip(_columns(fields), _values(row), strict=True))) + "\n")
            written += 1
    return written


def write_csv(path: Path, rows: Iterable[AttackRow], fields: int) -> int:
    written = 0
    with spreadsheet(path) as write:
        write(_columns(fields))
        for row in rows:
            write(_values(row))
            written += 1
    return written


def write_figures(
    path: Path,
    runs: Iterable[tuple[str, Run, Record]],
    entries: Sequence[ComparedRun],
    table: Sequence[TableEntry],
) -> None:
    """Write each run's figures, the comparisons between the attack runs in `entries`, and the
    table of them all. A figure is named by its path in `summary.json`."""
    lines = [(name, run, summary.model_dump(mode="json"), "") for name, run, summary in runs]
    for each in contrasts(tabulate(entries)):
        found: Any = each.found.model_dump() if isinstance(each, Difference) else None
        figures = {"paired": found} if found else {"not_comparable": each[-1]}
        lines.append((each.second.name, each.second.run, figures, each.first.name))
    with spreadsheet(path) as write:
        header = ["run", "kind", "status", "model", "data", "against", "figure", *_NUMBERS]
        more = ["method", "measure"] if table else []
        write([*header, *more])
        for name, run, figures, against in lines:
            about = [name, run.kind, run.status, run.model.name, run.data.name, against]
            for line in _flat(figures, ()):
                write(_spelled([*about, *line, *[None] * len(more)]))
        for row in tidy(table):
            row |= {"kind": "table", "total": row["rows"]}
            row["figure"] = f"table.{row['method']}.{row['measure']}"
            write(_spelled(map(row.get, [*header, *more])))


def write_table(path: Path, table: Sequence[TableEntry]) -> None:
    with spreadsheet(path) as write:
        write(COLUMNS)
        for row in tidy(table):
            write(_spelled(row.values()))


def _spelled(cells: Iterable[Any]) -> list[Any]:
    return [spelled(cell) if isinstance(cell, str) else cell for cell in cells]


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


def write_judgements(
    path: Path,
    columns: Sequence[str],
    rows: Sequence[Sequence[str]],
    found: Sequence[tuple[float | None, bool | None]],
) -> None:
    """Write the input table with `score` and `valid` columns added.

    Input columns with those names get the prefix `input_`.
    """
    added = ("score", "valid")
    header = [f"input_{name}" if name.lower() in added else name for name in columns]
    with spreadsheet(path) as write:
        write([*header, *added])
        for cells, (score, valid) in zip(rows, found, strict=True):
            write([*cells, *(("", "") if score is None else (f"{score:.4f}", str(valid).lower()))])


@contextmanager
def spreadsheet(path: Path) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Yield a function that writes one CSV row, escaping cells that would run as formulas."""
    with replacing(path, encoding="utf-8-sig") as file:  # The BOM tells Excel that it is UTF-8.
        writer = csv.writer(file)
        yield lambda values: writer.writerow(map(_cell, values))


def _cell(value: Any) -> str:
    if value is None or isinstance(value, float):
        return "" if value is None else repr(value)
    return guarded(json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value))


WRITERS: dict[str, Callable[[Path, Iterable[AttackRow], int], int]] = {
    ".jsonl": write_json_lines,
    ".csv": write_csv,
}
