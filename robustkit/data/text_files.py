"""Text files whose name says nothing of their layout. No label may end up inside a text."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from robustkit.core.files import lines_of
from robustkit.data.delimited import evenness, find_start, read_delimited, split
from robustkit.data.header import Line, ReadOptions, from_rows
from robustkit.data.label_values import classes_in, is_intent, is_usual_label
from robustkit.data.tables import Table, from_records
from robustkit.lexicon.stopwords import is_stop_word
from robustkit.text.names import fold

WHOLE_LINE = "line"
"""As `--text-column`, it says that each line is a text, whatever it looks like."""

_FASTTEXT = re.compile(r"(?:^|\s)__label__(\S+)")
_TREC = re.compile(r"[A-Z]+:[a-z]+")
_PROSE = re.compile(r'(?=.*, )(?=.*,\S)[^"]*')
_NAME = re.compile(r"\w[\w/-]*|\w+_\S+")
_ID = re.compile(r"[A-Za-z_#-]{0,8}\d+")
_ROWS_A_CLASS = 20  # from which any word beside a space may be a label
_DELIMITERS = "\t,;|"
_SEPARATORS = ("\t", "|||", ":::", ",", ";", "|", "::", " ", ":", "@")
_MOST = 0.8  # of the lines, which must agree on a layout
_LINES, _ENDS = 20_000, 100  # how many lines are searched for labels, and characters at each end


def wants_whole_lines(text_columns: Sequence[str]) -> bool:
    return [*map(fold, text_columns)] == [WHOLE_LINE]


def numbered_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    lines = enumerate(lines_of(path, encoding), 1)
    return ((number, line.rstrip("\r\n")) for number, line in lines if line.strip())


def read_lines(path: Path, reading: ReadOptions, column: str) -> Table:
    lines = numbered_lines(path, reading.encoding)
    return from_records(str(path), ((number, {column: line}) for number, line in lines))


def read_plain(path: Path, lines: Sequence[str], reading: ReadOptions) -> Table:
    """A text on each line, unless the first `lines` are fastText's or a table's."""
    if any(map(_FASTTEXT.search, lines)):
        return read_fasttext(path, reading)
    start = find_start(lines, _DELIMITERS, reading)
    rows = [row for row in split(lines, start.delimiter) if row[0] >= start.number]
    known = 0 if reading.no_header or len(start.cells) < 2 else reading.known(start.cells)
    if known > 1 or (known and (start.delimiter == "\t" or evenness(rows) == 1 < len(rows))):
        return read_delimited(path, start, reading)
    table = None
    is_table = _is_table(rows, start.delimiter)
    # In `Well, fine,1` the first comma is the text's own, even if every line has one.
    if not is_table or (start.delimiter == "," and _PROSE.fullmatch(lines[start.number - 1])):
        table = read_labelled_lines(path, reading)
    if table is None and is_table:
        table = read_delimited(path, start, reading)
    if table is None and reading.no_header and reading.known(["2", "3"]):
        is_even = evenness(rows) == 1
        table = read_delimited(path, start, reading) if is_even else _split_anyway(path, reading)
    if table is None:
        return read_lines(path, reading, "1" if reading.no_header else "text")
    table.hint = f"If each whole line is one text, give {WHOLE_LINE!r} as the text's column."
    return table


def _is_table(rows: Sequence[Line], delimiter: str) -> bool:
    """Every row has as many cells, and either tabs part them or a column holds labels."""
    if evenness(rows) < 1:
        return False
    if delimiter == "\t" and sum(map(bool, rows[0][1])) > 1:
        return True
    body = [cells for _, cells in rows[1:] or rows]  # the first may be a header
    return any(_are_labels(column, delimiter) for column in zip(*body, strict=True))


def names_whole_line(lines: Sequence[str]) -> bool:
    """Whether the file has a header with a column of its own by that name."""
    return bool(lines) and WHOLE_LINE in map(fold, re.split(f"[{_DELIMITERS}]", lines[0]))


def is_fasttext(line: str) -> bool:
    return bool(re.match(r"__label__[^\s,;|]+ ", line))


def read_fasttext(path: Path, reading: ReadOptions) -> Table:
    """Each word `__label__x` of a line is a label, wherever it stands."""
    table = Table(str(path), ["1", "2"] if reading.no_header else ["label", "text"])
    for number, line in numbered_lines(path, reading.encoding):
        table.add([",".join(_FASTTEXT.findall(line)), _FASTTEXT.sub("", line).strip()], number)
    return table


class _LabelPlacement(NamedTuple):
    """How a line parts into `columns` cells. The text is not quoted, and may hold the separator."""

    separator: str
    label: int
    columns: int = 2

    def cells(self, line: str) -> list[str]:
        cut = str.rsplit if self.label == self.columns - 1 else str.split
        return [cell.strip() for cell in cut(line.strip(), self.separator, self.columns - 1)]

    def labels(self, lines: Sequence[str]) -> list[str]:
        """Empty unless most lines have this layout. Of three columns, the first is a row's id."""
        rows = [cells for cells in map(self.cells, lines) if len(cells) == self.columns]
        if self.columns > 2:
            rows = [cells for cells in rows if _ID.fullmatch(cells[0])]
        fits = len(lines) > 1 and len(rows) >= _MOST * len(lines)
        return [cells[self.label] for cells in rows] if fits else []

    def read(self, path: Path, reading: ReadOptions) -> Table:
        rows = ((n, self.cells(line)) for n, line in numbered_lines(path, reading.encoding))
        way_out = "Give each line a label, and delete any title or comment above them."
        return from_rows(Table(str(path), []), rows, reading, way_out)


_LAYOUTS = [
    layout
    for separator in _SEPARATORS
    for layout in (
        _LabelPlacement(separator, 1, columns=3),
        _LabelPlacement(separator, 0),
        _LabelPlacement(separator, 1),
    )
]


def read_labelled_lines(path: Path, reading: ReadOptions) -> Table | None:
    """Columns, if the lines start or end with a label."""
    ends = _line_ends(path, reading)
    for layout in _LAYOUTS:
        if (labels := layout.labels(ends)) and _are_labels(labels, layout.separator):
            return layout.read(path, reading)
    return None


def _split_anyway(path: Path, reading: ReadOptions) -> Table | None:
    """Where the options name a second column: by the layout that gives the fewest classes."""
    ends = _line_ends(path, reading)
    labels = {
        layout: found for layout in _LAYOUTS if len(found := layout.labels(ends)) == len(ends)
    }
    layout = min(labels, key=lambda each: len(set(labels[each])), default=None)
    return layout and layout.read(path, reading)


def _line_ends(path: Path, reading: ReadOptions) -> list[str]:
    lines = (line.strip() for _, line in islice(numbered_lines(path, reading.encoding), _LINES))
    return [line if len(line) < 2 * _ENDS else line[:_ENDS] + line[-_ENDS:] for line in lines]


def _are_labels(cells: Sequence[str], separator: str) -> bool:
    """A header, a title or a stray line among them does not hide the labels. Sentences often
    start or end alike, so beside a space it takes more to pass for a label."""
    usual = [cell for cell in cells if is_usual_label(cell) or _TREC.fullmatch(cell)]
    if sum(map(is_intent, cells)) >= _MOST * len(cells):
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
