"""Finding a table's header under its title, so that no row of data is lost."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from robustkit.core.errors import InputError
from robustkit.data.tables import Table
from robustkit.text.names import fold, whole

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
        rows = chain([(first, names)] * bool(names), rows)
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
