"""Files and Python objects as tables of strings."""

import csv
import gzip
import json
import math
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from robustkit.core.errors import InputError, describe

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
_JSON_LINES = {".jsonl", ".ndjson"}
_PLAIN = {".txt", ".text", ""}
_TITLE_ROWS = 20  # how far down a header may stand
_LONGEST_CELL = 2**31 - 1


@dataclass
class Table:
    """Named columns and rows of that width. `lines` says where each row starts in a file."""

    name: str
    columns: list[str]
    rows: list[list[str]]
    lines: list[int] | None = None
    nested: dict[str, int] = field(default_factory=dict)
    """The columns that hold lists or objects, each with such a row."""

    def where(self, index: int) -> str:
        return f"line {self.lines[index]}" if self.lines else f"row {index}"


def fold(name: str) -> str:
    """A column name or label as it is compared: in any letter case, with any space around it."""
    return name.strip().casefold()


def as_string(value: Any) -> str:
    """A cell as text. Only a missing value is empty: the strings `NA` and `null` stay."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value)


def read_table(path: Path, headers: Collection[str]) -> Table:
    """Read a file by its extension. A row that holds one of `headers` is taken as the header."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in _DELIMITERS:
            return _read_delimited(path, _DELIMITERS[suffix], headers)
        if suffix in _JSON_LINES:
            return _read_json_lines(path)
        if suffix in _PLAIN:
            return _read_plain(path, headers)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path, or use --text.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None
    raise InputError(
        f"Cannot read {path}: its name must end in .csv, .tsv, .jsonl (an object a line) or .txt "
        "(a text a line), with or without .gz."
    )


def from_python(data: Iterable[Any]) -> Table:
    """A DataFrame, or an iterable of strings, of dicts, or of `(text, label)` tuples."""
    if hasattr(data, "columns") and hasattr(data, "notna"):
        frame: Any = data
        data = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return _from_records("the data", [_as_record(item) for item in data])


def _as_record(item: Any) -> Mapping[Any, Any]:
    match item:
        case Mapping():
            return item
        case str() | None:
            return {"text": item}
        case [[first, second], label] | [first, second, label]:
            return {"text1": first, "text2": second, "label": label}
        case [text, label]:
            return {"text": text, "label": label}
    raise InputError(
        f"Cannot use {item!r:.80} as a row. Give strings, dicts, (text, label) or "
        "(first, second, label)."
    )


def _from_records(
    name: str, records: list[Mapping[Any, Any]], lines: list[int] | None = None
) -> Table:
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [[as_string(record.get(key)) for key in keys] for record in records]
    nested = {
        str(key): index
        for index, record in enumerate(records)
        for key, value in record.items()
        if isinstance(value, list | tuple | dict | bytes)
    }
    return Table(name, [str(key) for key in keys], rows, lines, nested)


def _open(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _numbered_lines(path: Path) -> dict[int, str]:
    with _open(path) as file:
        return {n: line.rstrip("\r\n") for n, line in enumerate(file, 1) if line.strip()}


def _read_plain(path: Path, headers: Collection[str]) -> Table:
    lines = _numbered_lines(path)
    first = next(iter(lines.values()), "")
    # Spreadsheets save tab-separated tables as .txt.
    if any(fold(cell) in headers for cell in first.split("\t")) and "\t" in first:
        return _read_delimited(path, "\t", headers)
    return Table(str(path), ["text"], [[line] for line in lines.values()], list(lines))


def _read_json_lines(path: Path) -> Table:
    records: dict[int, Mapping[Any, Any]] = {}
    for number, line in _numbered_lines(path).items():
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: not JSON ({error.msg}). Each line must be a whole object."
            ) from None
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object such as {{"text": ...}}.')
        if any(as_string(value).strip() for value in record.values()):
            records[number] = record
    return _from_records(str(path), list(records.values()), list(records))


def _read_delimited(path: Path, delimiters: str, headers: Collection[str]) -> Table:
    csv.field_size_limit(_LONGEST_CELL)
    delimiter, header_line = _find_header(path, delimiters, headers)
    try:
        return _parse(path, delimiter, header_line, quoted=True)
    except InputError:
        if delimiter != "\t":
            raise
    # Spreadsheets quote the cells of a TSV; corpora do not, and their quotation marks are text.
    return _parse(path, delimiter, header_line, quoted=False)


def _find_header(path: Path, delimiters: str, headers: Collection[str]) -> tuple[str, int]:
    """The delimiter and the line that show the most known column names; else the first line."""
    with _open(path) as file:
        lines = list(islice(((n, s) for n, s in enumerate(file, 1) if s.strip()), _TITLE_ROWS))

    def fit(delimiter: str, line: str) -> tuple[int, int]:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return len({fold(cell) for cell in cells}.intersection(headers)), len(cells)

    splits = [(max(delimiters, key=lambda d: fit(d, line)), n, line) for n, line in lines]
    best = max(splits, key=lambda split: fit(split[0], split[2])[0], default=(",", 1, ""))
    return best[0], best[1]


def _parse(path: Path, delimiter: str, header_line: int, *, quoted: bool) -> Table:
    rows = _rows(path, delimiter, header_line, quoted)
    _, header = next(rows, (1, []))
    while header and not header[-1].strip():
        header.pop()
    width, kept, lines = len(header), [], []
    for number, cells in rows:
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under a header of {width}. Put the "
                f"text in double quotes if it holds {delimiter!r}, and name every column."
            )
        kept.append(cells[:width] + [""] * (width - len(cells)))
        lines.append(number)
    return Table(str(path), [name.strip() for name in header], kept, lines)


def _rows(path: Path, delimiter: str, first: int, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not wholly empty, from line `first` on, each with its line number."""
    with _open(path) as file:
        reader = csv.reader(
            islice(file, first - 1, None),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            strict=True,
        )
        number = first
        try:
            for cells in reader:
                if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                    raise csv.Error("a quoted cell holds whole rows")
                if any(cell.strip() for cell in cells):
                    yield number, cells
                number = first + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{path}, line {number}: a quotation mark is out of place ({error}). Enclose "
                'the whole text in quotes and write each " inside it as "".'
            ) from None
