"""Reading CSV, TSV and JSON Lines, and text files whose extension does not give their layout.

A table may have a title, any usual delimiter, and quoted cells. No label may end up inside a text.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.core.errors import InputError
from robustkit.core.files import ROW_CHARACTERS, lines_of, too_long
from robustkit.data.columns import Form, classes_in, looks_like_label
from robustkit.data.tables import (
    SAMPLE_ROWS,
    NumberedRow,
    ReadOptions,
    Record,
    Table,
    find_header,
    from_objects,
    from_records,
    from_rows,
)
from robustkit.lexicon.stop_words import is_stop_word
from robustkit.text.names import fold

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


def read_csv(path: Path, delimiters: str, options: ReadOptions) -> Table:
    """Read a file whose extension says that it is a table, with one of these delimiters."""
    lines = _first_lines(path, options.encoding)
    if lines and _STARTS_AS_FASTTEXT.match(lines[0]):
        return _read_fasttext(path, options)
    start = _find_start(lines, delimiters, options)
    # A single column with an unknown name may hold a label and a text with another separator.
    unnamed = len(start.cells) == 1 and not options.known(start.cells)
    table = _read_labelled_lines(path, options) if unnamed else None
    return table or _read_delimited(path, start, options)


def _read_delimited(path: Path, start: Start, options: ReadOptions) -> Table:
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


def _first_lines(path: Path, encoding: str) -> list[str]:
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


def _evenness(rows: Sequence[NumberedRow]) -> float:
    """Return the share of rows that have the commonest number of cells, among numbers above 1."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _find_start(lines: Sequence[str], delimiters: str, options: ReadOptions) -> Start:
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
        even = _evenness(rows) if len(cells) > 1 else 0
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


WHOLE_LINE = "line"
"""The value of `--text-column` that makes each line one text, whatever the line looks like."""

_FASTTEXT = re.compile(r"(?:^|\s)__label__(\S+)")
_STARTS_AS_FASTTEXT = re.compile(r"__label__[^\s,;|]+ ")
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_PROSE = re.compile(r'(?=.*, )(?=.*,\S)[^"]*')
_NAME = re.compile(r"\w[\w/-]*|\w+_\S+")
_ID = re.compile(r"[A-Za-z_#-]{0,8}\d+")
_ROWS_A_CLASS = 20  # with this many rows for each value, any word set off by a space may be a label
_DELIMITERS = "\t,;|"
_SEPARATORS = ("\t", "|||", ":::", ",", ";", "|", "::", " ", ":", "@")
_MOST = 0.8  # the share of lines that must agree on a layout
_LINES, _ENDS = 20_000, 100  # how many lines are searched for labels, and characters at each end


def wants_whole_lines(text_columns: Sequence[str]) -> bool:
    return [*map(fold, text_columns)] == [WHOLE_LINE]


def _numbered_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    lines = enumerate(lines_of(path, encoding), 1)
    return ((number, line.rstrip("\r\n")) for number, line in lines if line.strip())


def json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield the number and the parsed value of each line."""
    for number, line in _numbered_lines(path, encoding):
        try:
            yield number, json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: not JSON ({error.msg}). Each line must be a whole "
                "object, unless the file is one array and its name ends in .json."
            ) from None


def json_objects(path: Path, encoding: str) -> Iterator[Record]:
    for number, record in json_lines(path, encoding):
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object such as {{"text": ...}}.')
        yield number, record


def _read_lines(path: Path, options: ReadOptions, column: str) -> Table:
    lines = _numbered_lines(path, options.encoding)
    return from_records(str(path), ((number, {column: line}) for number, line in lines))


def read_plain(path: Path, options: ReadOptions, whole_lines: bool) -> Table:
    """Read one text from each line, unless the first lines are JSON, fastText data or a table."""
    lines = _first_lines(path, options.encoding)
    header = re.split(f"[{_DELIMITERS}]", lines[0]) if lines else []
    if whole_lines and WHOLE_LINE not in map(fold, header):  # a column may have that name itself
        return _read_lines(path, options, WHOLE_LINE)
    filled = [line for line in lines if line.strip()]
    if filled and all(map(_JSON_OBJECT.match, filled)):
        return from_objects(path, json_objects(path, options.encoding))
    if any(map(_FASTTEXT.search, lines)):
        return _read_fasttext(path, options)
    start = _find_start(lines, _DELIMITERS, options)
    rows = [row for row in split(lines, start.delimiter) if row[0] >= start.number]
    known = 0 if options.no_header or len(start.cells) < 2 else options.known(start.cells)
    if known > 1 or (known and (start.delimiter == "\t" or _evenness(rows) == 1 < len(rows))):
        return _read_delimited(path, start, options)
    table = None
    is_table = _is_table(rows, start.delimiter)
    # In `Well, fine,1` the first comma is part of the text, even if every line has one.
    if not is_table or (start.delimiter == "," and _PROSE.fullmatch(lines[start.number - 1])):
        table = _read_labelled_lines(path, options)
    if table is None and is_table:
        table = _read_delimited(path, start, options)
    if table is None and options.no_header and options.known(["2", "3"]):
        is_even = _evenness(rows) == 1
        table = _read_delimited(path, start, options) if is_even else _split_anyway(path, options)
    if table is None:
        return _read_lines(path, options, "1" if options.no_header else "text")
    table.hint = f"If each whole line is one text, give {WHOLE_LINE!r} as the text's column."
    return table


def _is_table(rows: Sequence[NumberedRow], delimiter: str) -> bool:
    """Whether all rows have equally many cells, and either tabs separate them or one is a label."""
    if _evenness(rows) < 1:
        return False
    if delimiter == "\t" and sum(map(bool, rows[0][1])) > 1:
        return True
    body = [cells for _, cells in rows[1:] or rows]  # the first may be a header
    return any(_are_labels(column, delimiter) for column in zip(*body, strict=True))


def _read_fasttext(path: Path, options: ReadOptions) -> Table:
    """Read fastText's format, in which each `__label__x` anywhere in a line is a label."""
    table = Table(str(path), ["1", "2"] if options.no_header else ["label", "text"])
    for number, line in _numbered_lines(path, options.encoding):
        table.add([",".join(_FASTTEXT.findall(line)), _FASTTEXT.sub("", line).strip()], number)
    return table


class _LabelPlacement(NamedTuple):
    """A way to split a line into `columns` cells, of which the one at index `label` is the label.

    The text is not quoted, and may contain the separator.
    """

    separator: str
    label: int
    columns: int

    def cells(self, line: str) -> list[str]:
        cut = str.rsplit if self.label == self.columns - 1 else str.split
        return [cell.strip() for cell in cut(line.strip(), self.separator, self.columns - 1)]

    def labels(self, lines: Sequence[str]) -> list[str]:
        """Return the lines' labels, or an empty list unless most lines have this layout.

        If there are three columns, the first must be a row id.
        """
        rows = [cells for cells in map(self.cells, lines) if len(cells) == self.columns]
        if self.columns > 2:
            rows = [cells for cells in rows if _ID.fullmatch(cells[0])]
        fits = len(lines) > 1 and len(rows) >= _MOST * len(lines)
        return [cells[self.label] for cells in rows] if fits else []

    def read(self, path: Path, options: ReadOptions) -> Table:
        rows = ((n, self.cells(line)) for n, line in _numbered_lines(path, options.encoding))
        advice = "Give each line a label, and delete any title or comment above them."
        return from_rows(Table(str(path), []), rows, options, advice)


_LAYOUTS = [
    _LabelPlacement(separator, label, columns)
    for separator in _SEPARATORS
    for label, columns in ((1, 3), (0, 2), (1, 2))
]


def _read_labelled_lines(path: Path, options: ReadOptions) -> Table | None:
    """Split the lines into columns if they start or end with a label. Otherwise return None."""
    ends = _line_ends(path, options)
    for layout in _LAYOUTS:
        if (labels := layout.labels(ends)) and _are_labels(labels, layout.separator):
            return layout.read(path, options)
    return None


def _split_anyway(path: Path, options: ReadOptions) -> Table | None:
    """Split the lines by the layout that gives the fewest classes.

    This is for lines that did not look labelled, when the user's options name a second column.
    """
    ends = _line_ends(path, options)
    labels = {
        layout: found for layout in _LAYOUTS if len(found := layout.labels(ends)) == len(ends)
    }
    layout = min(labels, key=lambda each: len(set(labels[each])), default=None)
    return layout and layout.read(path, options)


def _line_ends(path: Path, options: ReadOptions) -> list[str]:
    lines = (line.strip() for _, line in islice(_numbered_lines(path, options.encoding), _LINES))
    return [line if len(line) < 2 * _ENDS else line[:_ENDS] + line[-_ENDS:] for line in lines]


def _are_labels(cells: Sequence[str], separator: str) -> bool:
    """Whether the cells look like labels, allowing for a header, a title or a stray line.

    Sentences often start or end with the same word, so the test is stricter when the separator is a
    space.
    """
    usual = [cell for cell in cells if looks_like_label(cell) or looks_like_label(cell, Form.TREC)]
    if sum(looks_like_label(cell, Form.INTENT) for cell in cells) >= _MOST * len(cells):
        return True
    if separator == " ":
        if len(usual) >= _MOST * len(cells):
            return len(set(usual)) <= max(len(usual) / 2, 2)
        words = classes_in(cells[1:])
        bare = all(_NAME.fullmatch(word) and not is_stop_word(word) for word in words)
        return bare and 1 < len(words) <= len(cells) / _ROWS_A_CLASS
    if usual and len(usual) >= min(_MOST * len(cells), max(len(cells) - 1, 2)):
        return True
    classes = classes_in(cells[1:])
    return len(classes) > (separator != "\t") and len(cells) > 2
