"""A table of strings, and how Python objects become one."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from robustkit.core.errors import InputError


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
    return unicodedata.normalize("NFKC", name).strip().casefold()


def as_string(value: Any) -> str:
    """A cell as text. Only a missing value is empty: the strings `NA` and `null` stay."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value)


def from_python(data: Iterable[Any]) -> Table:
    """A DataFrame, or an iterable of strings, of dicts, or of `(text, label)` tuples."""
    if hasattr(data, "columns") and hasattr(data, "notna"):
        frame: Any = data
        data = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return from_records("the data", [_as_record(item) for item in data])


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


def from_records(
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
