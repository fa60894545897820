"""Reading CSV and TSV files, which may have a title, any usual delimiter, and quoted cells."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from robustkit.core.errors import InputError
from robustkit.core.files import ROW_CHARACTERS, lines_of, too_long
from robustkit.data.header import SAMPLE_ROWS, NumberedRow, ReadOptions, find_header, from_rows
from robustkit.data.tables import Table

# How many characters of each line are examined. The limit keeps all sampled lines together within
# the size of one cell.
_SEARCHED = 2 * ROW_CHARACTERS // SAMPLE_ROWS
_RAREST_FIRST = "\t|;,"  # ordered by how rare they are in running text


class Start(NamedTuple):
    """The line on which a table starts, with its cells."""

    number: int
    cells: list[str]
    delimiter: str
    padded: bool
    """Whether a space follows the delimiter, as in `text, label`."""


def read_delimited(path: Path, start: Start, options: ReadOptions) -> Table:
    """Read a delimited file from the line at which its table starts."""
    too_wide = f"Put the text in double quotes if it holds {start.delimiter!r}"
    too_wide += "." if options.no_header else ", and name every column."

    def parse(quoted: bool) -> Table:
        rows = _rows(path, start, options.encoding, quoted)
        return from_rows(Table(str(path), []), rows, options, too_wide)

    try:
        return parse(quoted=True)
    except InputError:
        if start.delimiter != "\t":
            raise
    # Spreadsheets quote the cells of a TSV. Corpora do not, so their quotation marks are text.
    return parse(quoted=False)


def first_lines(path: Path, encoding: str) -> list[str]:
    return [line[:_SEARCHED] for line in islice(lines_of(path, encoding), SAMPLE_ROWS)]


def split(lines: Sequence[str], delimiter: str) -> list[NumberedRow]:
    """Parse a file's first lines leniently into rows.

    A quotation mark in a TSV may be part of the text, so it never joins lines there.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 2 * ROW_CHARACTERS))
    parts = [[line] for line in lines] if delimiter == "\t" else [lines]
    rows, done = [], 0
    for part in parts:
        reader, number = csv.reader(part, delimiter=delimiter, skipinitialspace=True), done + 1
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append((number, cells))
            number = done + reader.line_num + 1
        done += len(part)
    return rows


def evenness(rows: Sequence[NumberedRow]) -> float:
    """Return the share of rows that have the commonest number of cells, among numbers above 1."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def find_start(lines: Sequence[str], delimiters: str, options: ReadOptions) -> Start:
    """Find the table's delimiter and first line.

    The delimiter that reveals the most known column names wins. Failing that, the one that splits
    the lines most evenly wins.
    """

    def fit(delimiter: str) -> tuple[tuple[int, bool, float, int], Start]:
        rows = split(lines, delimiter)
        if not rows:
            return (0, False, 0, 0), Start(1, [], delimiter, False)
        number, cells = rows[0 if options.no_header else find_header(rows, options)]
        known = 0 if options.no_header else options.known(cells)
        even = evenness(rows) if len(cells) > 1 else 0
        rarity = -(_RAREST_FIRST if even else delimiters).index(delimiter)
        start = Start(number, cells, delimiter, f"{delimiter} " in lines[number - 1])
        return (known, len(cells) > 1, even, rarity), start

    start = max(map(fit, delimiters), key=lambda each: each[0])[1]
    # In a row of data, a space after a tab belongs to the text.
    return start._replace(padded=False) if options.no_header and start.delimiter == "\t" else start


def _rows(path: Path, start: Start, encoding: str, quoted: bool) -> Iterator[NumberedRow]:
    """Yield the rows that are not entirely empty, beginning at `start`."""
    first, _, delimiter, padded = start
    reader = csv.reader(
        islice(lines_of(path, encoding), first - 1, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=padded,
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
