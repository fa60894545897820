"""Exporting adversarial examples as data files that robustkit or any trainer can read."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robustkit.core.files import replacing
from robustkit.runs.attack.records import AttackRow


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


@contextmanager
def spreadsheet(path: Path) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Yield a function that writes one CSV row, escaping cells that would run as formulas."""
    with replacing(path, encoding="utf-8-sig") as file:  # The BOM tells Excel that it is UTF-8.
        writer = csv.writer(file)
        yield lambda values: writer.writerow(map(_cell, values))


def _cell(value: Any) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None or isinstance(value, float):
        return "" if value is None else repr(value)
    cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not cell.removeprefix("-").isdecimal() else cell


WRITERS: dict[str, Callable[[Path, Iterable[AttackRow], int], int]] = {
    ".jsonl": write_json_lines,
    ".csv": write_csv,
}
