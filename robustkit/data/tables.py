"""A table of strings, and how Python objects and the rows of a file become one."""

import marshal
import math
import weakref
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from robustkit.core.errors import InputError, listing
from robustkit.core.files import ROW_CHARACTERS, too_long, writing_to
from robustkit.core.redaction import quoted
from robustkit.text.names import fold, whole

_IN_MEMORY = 32 * 2**20  # bytes
_BLOCK = 64  # rows that are stored and read together


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # after a full disk, closing tries the failed write again
        file.close()


class Spool:
    """An append-only list of rows, which spills to a temporary file to bound memory use.

    When a row is read, it is padded to `width` with empty cells.
    """

    def __init__(self) -> None:
        self.width = 0
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._ends = [0]
        self._open: list[list[str]] = []
        self._last: tuple[int, list[list[str]]] = (-1, [])
        weakref.finalize(self, _close, self._file)

    def append(self, cells: list[str]) -> None:
        self._open.append(cells)
        if len(self._open) == _BLOCK:
            with writing_to(f"the rows' temporary file in {gettempdir()}, which TMPDIR sets"):
                self._file.seek(self._ends[-1])
                self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(self._open)))
                self._file.flush()
            self._open = []

    def __len__(self) -> int:
        return _BLOCK * (len(self._ends) - 1) + len(self._open)

    def __getitem__(self, index: int) -> list[str]:
        """Return one row. Reading is fastest in ascending order."""
        number, place = divmod(index, _BLOCK)
        if self._last[0] != number:
            self._last = number, self._block(number)
        return self._last[1][place]

    def __iter__(self) -> Iterator[list[str]]:
        for number in range(len(self._ends)):
            yield from self._block(number)

    def _block(self, number: int) -> list[list[str]]:
        rows = self._open
        if number + 1 < len(self._ends):
            self._file.seek(self._ends[number])
            rows = marshal.loads(self._file.read(self._ends[number + 1] - self._ends[number]))
        return [
            row if len(row) == self.width else row + [""] * (self.width - len(row)) for row in rows
        ]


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


Record = tuple[int | None, Mapping[Any, Any]]


def from_records(name: str, records: Iterable[Record]) -> Table:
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


def from_objects(path: Path, records: Iterable[Record]) -> Table:
    """Build a table from a file's records, without those that are empty."""
    filled = (each for each in records if any(as_string(v).strip() for v in each[1].values()))
    return from_records(str(path), filled)


NumberedRow = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

TITLE_ROWS = 20  # how many rows from the top are searched for the header
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. `headers` are the column names, after `fold`, that identify a header."""

    headers: Collection[str]
    encoding: str = "UTF-8"
    no_header: bool = False

    def known(self, cells: Iterable[str]) -> int:
        """Count the distinct known column names among the cells."""
        return len({fold(cell) for cell in cells}.intersection(self.headers))


def find_header(rows: Sequence[NumberedRow], options: ReadOptions) -> int:
    """Find the index of the header among a file's first rows.

    It is the first row, unless a later row has more known column names and only titles come before
    it.
    """
    known = [options.known(cells) for _, cells in rows[:TITLE_ROWS]]
    best = max(range(len(known)), key=known.__getitem__, default=0)
    return best if best and _under_titles(rows, best, options) else 0


def _under_titles(rows: Sequence[NumberedRow], place: int, options: ReadOptions) -> bool:
    (number, header), below = rows[place], [cells for _, cells in rows[place + 1 :]]
    width = _filled(header)
    if width > 1 and 2 * sum(len(cells) > 1 for cells in below) < len(below):
        return False  # a text with a delimiter in it, in a file of one column
    set_apart = rows[place - 1][0] < number - 1 and bool(below) and rows[place + 1][0] == number + 1
    is_plain = (options.known(header) > 1 or set_apart) and all(whole(c) is None for c in header)
    values = {(column, fold(cell)) for cells in below for column, cell in enumerate(cells)}

    def is_title(cells: list[str]) -> bool:
        if _filled(cells) == 1 < width:
            return True
        own = {(column, fold(cell)) for column, cell in enumerate(cells) if cell.strip()}
        narrow = _filled(cells) < width
        return (narrow or (is_plain and not options.known(cells))) and not own & values

    return all(is_title(cells) for _, cells in rows[:place])


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def from_rows(
    table: Table, rows: Iterable[NumberedRow], options: ReadOptions, too_wide: str
) -> Table:
    """Fill an empty table from rows that start at the header, if there is one.

    `too_wide` is the advice to give for a row that has more cells than the first.
    """
    rows = iter(rows)
    first, names = next(rows, (1, []))
    if options.no_header:
        if names and all(whole(name) is None and options.known([name]) for name in names):
            raise InputError(
                f"{table.name}, {table.unit} {first}: this looks like a header. Leave out "
                "--no-header, which applies to every file of the command, or delete that row."
            )
        rows = chain([(first, names)], rows) if names else rows
        table.columns, table.numbered = [str(n + 1) for n in range(len(names))], True
    else:
        while names and not names[-1].strip():
            names.pop()
        table.columns, table.header_line = [name.strip() for name in names], first
        if not options.known(names):
            too_wide += " If the file has no header, add --no-header."
    width = len(table.columns)
    for number, cells in rows:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            above = "first row" if table.numbered else "header"
            raise InputError(
                f"{table.name}, {table.unit} {number}: {len(cells)} cells under a {above} of "
                f"{width}. {too_wide}"
            )
        table.add(cells[:width], number)
    return table


def guarded(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if _looks_like_formula(cell) else cell


def unguarded(cell: str) -> str:
    """The text of which `guarded` made this cell."""
    return cell[1:] if cell.startswith("'") and _looks_like_formula(cell[1:]) else cell


def _looks_like_formula(cell: str) -> bool:
    """One that has apostrophes already gets another, so that the guard can be taken off again."""
    cell = cell.lstrip("'")
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return is_formula and not cell.removeprefix("-").isdecimal()
