"""CSV and TSV as people save them: under a title, with any usual delimiter, quoted or not."""

import csv
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from robustkit.core.errors import InputError
from robustkit.core.files import lines_of, too_long
from robustkit.core.limits import ROW_CHARACTERS
from robustkit.data.tables import Table
from robustkit.text.names import fold

_TITLE_ROWS = 20  # how far down a header may stand
_HEADER = 100_000  # characters of a line that are searched for it


class _Header(NamedTuple):
    number: int
    line: str
    delimiter: str


def read_delimited(path: Path, delimiters: str, headers: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * ROW_CHARACTERS))
    header = _find_header(path, delimiters, headers)
    try:
        return _parse(path, header, quoted=True)
    except InputError:
        if header.delimiter != "\t":
            raise
    # Spreadsheets quote the cells of a TSV; corpora do not, and their quotation marks are text.
    return _parse(path, header, quoted=False)


def _find_header(path: Path, delimiters: str, headers: Collection[str]) -> _Header:
    """The line and the delimiter that show the most known column names; else the first line."""
    numbered = ((n, s[:_HEADER]) for n, s in enumerate(lines_of(path), 1) if s.strip())
    lines = list(islice(numbered, _TITLE_ROWS))

    def fit(header: _Header) -> tuple[int, int]:
        cells = next(csv.reader([header.line], delimiter=header.delimiter, skipinitialspace=True))
        return len({fold(cell) for cell in cells}.intersection(headers)), len(cells)

    splits = [max((_Header(*line, d) for d in delimiters), key=fit) for line in lines]
    return max(splits, key=lambda header: fit(header)[0], default=_Header(1, "", ","))


def _parse(path: Path, header: _Header, *, quoted: bool) -> Table:
    rows = _rows(path, header, quoted)
    _, names = next(rows, (1, []))
    while names and not names[-1].strip():
        names.pop()
    width, table = len(names), Table(str(path), [name.strip() for name in names])
    for number, cells in rows:
        if len(cells) > width and any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under a header of {width}. Put the "
                f"text in double quotes if it holds {header.delimiter!r}, and name every column."
            )
        table.add(cells[:width], number)
    return table


def _rows(path: Path, header: _Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not wholly empty, from the header on, each with its line number."""
    first, line, delimiter = header
    reader = csv.reader(
        islice(lines_of(path), first - 1, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=f"{delimiter} " in line,  # typed as `text, label`
        strict=True,
    )
    number = first
    try:
        for cells in reader:
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise csv.Error("a quoted cell holds whole rows")
            if any(map(str.strip, cells)):
                yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(f"{path}, line {number}") from None
        raise InputError(
            f"{path}, line {number}: a quotation mark is out of place ({error}). Enclose "
            'the whole text in quotes and write each " inside it as "".'
        ) from None
