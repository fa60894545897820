"""A table of strings, and how Python objects become one."""

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robustkit.core.errors import InputError, listing
from robustkit.core.files import ROW_CHARACTERS, too_long
from robustkit.core.redaction import quoted
from robustkit.data.spool import Spool

_AT_ONCE = 10_000  # rows


@dataclass
class Table:
    """Named columns, and rows with a cell for each. `lines` holds each row's place in its file."""

    name: str
    columns: list[str]
    rows: Spool = field(default_factory=Spool)
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    nested: dict[str, int] = field(default_factory=dict)
    """The columns that hold lists or objects, each with the first row in which it does."""
    names: dict[str, list[str]] = field(default_factory=dict)
    """For a column of class numbers, the names that its source gives them."""
    header_line: int | None = None
    """The number of the line that was read as the header, if the column names came from one."""
    numbered: bool = False
    """Whether the columns are named by number because there is no header."""
    unit: str = "line"
    """What `lines` counts, for messages: lines of a file or rows of a sheet."""
    files: list[str] = field(default_factory=list)
    """Each row's own file, if it has one."""
    on_hub: bool = False
    hint: str = ""
    """Advice on another way to read the file, for a message that asks about its columns."""

    def add(self, cells: list[str], line: int | None = None) -> None:
        if line is not None:
            self.lines.append(line)
        if sum(map(len, cells)) > ROW_CHARACTERS:
            raise too_long(f"{self.name}, {self.where(len(self.rows))}")
        self.rows.width = len(self.columns)
        self.rows.append(cells)

    def where(self, index: int) -> str:
        """Say where a row is in its source, for an error message."""
        if self.files:
            return self.files[index]
        return f"{self.unit} {self.lines[index]}" if self.lines else f"row {index}"

    def values(self, column: int, with_header: bool = False) -> Iterator[str]:
        if with_header:
            yield self.columns[column]
        yield from (cells[column] for cells in self.rows)


def as_string(value: Any) -> str:
    """Convert a cell to text. Only a missing value becomes empty, so `NA` and `null` are kept."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(_as_lists(value) if isinstance(value, np.ndarray) else value)


def _as_lists(value: Any) -> Any:
    """pandas reads a Parquet file's lists as arrays, whose text has no commas and may be cut."""
    return [*map(_as_lists, value.tolist())] if getattr(value, "ndim", 0) else value


def from_python(data: Any, name: str = "the data") -> Table:
    """Build a table from a Python object.

    It may be a DataFrame, a `datasets` set, a dict of columns, or an iterable of strings, dicts or
    `(text, label)` tuples.
    """
    table = from_records(name, ((None, _as_record(item)) for item in _items(data)))
    for column, kind in (getattr(data, "features", None) or {}).items() if _is_set(data) else ():
        if names := getattr(kind, "names", None):
            table.names[column] = list(names)
    return table


def _is_set(data: Any) -> bool:
    return hasattr(type(data), "features")


def _items(data: Any) -> Iterable[Any]:
    if hasattr(data, "columns") and hasattr(data, "notna"):  # pandas
        if len(set(data.columns)) < len(data.columns):
            raise InputError("Two columns of the DataFrame share a name. Rename or drop one.")
        parts = (data.iloc[at : at + _AT_ONCE] for at in range(0, len(data), _AT_ONCE))
        return (
            r for p in parts for r in p.astype(object).where(p.notna(), None).to_dict("records")
        )
    if hasattr(data, "iter_rows"):  # polars
        return (row for row in data.iter_rows(named=True))
    if _is_set(data):
        return (row for part in data.with_format(None).iter(_AT_ONCE) for row in _items(part))
    if isinstance(data, Mapping):
        columns = data.values()
        if any(
            isinstance(c, str | Mapping) or _is_set(c) or not isinstance(c, Sized) for c in columns
        ):
            raise InputError(
                f"The data is a mapping of {listing(data)}. Give one split, or lists as columns."
            )
        if len({len(column) for column in columns}) > 1:
            raise InputError(f"The data's columns differ in length: {listing(data)}.")
        return (dict(zip(data, row, strict=True)) for row in zip(*columns, strict=True))
    return (item for item in data)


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
        f"Cannot use {quoted(item)} as a row. Give strings, dicts, (text, label) or "
        "(first, second, label)."
    )


def from_records(name: str, records: Iterable[tuple[int | None, Mapping[Any, Any]]]) -> Table:
    """Build a table from mappings, each paired with its line number if it comes from a file."""
    table, keys = Table(name, []), dict[Any, None]()
    for line, record in records:
        if not record.keys() <= keys.keys():
            keys |= dict.fromkeys(record)
            table.columns = [str(key) for key in keys]
        cells = [record.get(key) for key in keys]
        for place, value in enumerate(cells):
            if type(value) is not str:
                cells[place] = as_string(value)
                if isinstance(value, list | tuple | dict | bytes):
                    table.nested.setdefault(table.columns[place], len(table.rows))
        table.add(cells, line)  # type: ignore[arg-type]
    return table
