"""Reading a data file by its extension."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError
from robustkit.core.files import reading
from robustkit.data.delimited import read_delimited
from robustkit.data.tables import Table, as_string, fold, from_records

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
_JSON_LINES = {".jsonl", ".ndjson"}
_PLAIN = {".txt", ".text", ""}


def read_table(path: Path, headers: Collection[str]) -> Table:
    """`headers` are the column names by which a header row is known."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _DELIMITERS:
        return read_delimited(path, _DELIMITERS[suffix], headers)
    if suffix in _JSON_LINES:
        return _read_json_lines(path)
    if suffix in _PLAIN:
        return _read_plain(path, headers)
    raise InputError(
        f"Cannot read {path}: its name must end in .csv, .tsv, .jsonl (an object a line) or .txt "
        "(a text a line), with or without .gz."
    )


def _numbered_lines(path: Path) -> dict[int, str]:
    with reading(path) as file:
        return {n: line.rstrip("\r\n") for n, line in enumerate(file, 1) if line.strip()}


def _read_plain(path: Path, headers: Collection[str]) -> Table:
    lines = _numbered_lines(path)
    first = next(iter(lines.values()), "")
    # Spreadsheets save tab-separated tables as .txt.
    if any(fold(cell) in headers for cell in first.split("\t")) and "\t" in first:
        return read_delimited(path, "\t", headers)
    return Table(str(path), ["text"], [[line] for line in lines.values()], list(lines))


def json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and value."""
    for number, line in _numbered_lines(path).items():
        try:
            yield number, json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: not JSON ({error.msg}). Each line must be a whole object."
            ) from None


def _read_json_lines(path: Path) -> Table:
    records: dict[int, Mapping[Any, Any]] = {}
    for number, record in json_lines(path):
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object such as {{"text": ...}}.')
        if any(as_string(value).strip() for value in record.values()):
            records[number] = record
    return from_records(str(path), list(records.values()), list(records))
