"""Excel workbooks, read by openpyxl."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, RobustkitError, describe, listing, unknown
from robustkit.core.files import DECOMPRESSED_BYTES, too_large
from robustkit.data.header import SAMPLE_ROWS, NumberedRow, ReadOptions, find_header, from_rows
from robustkit.data.tables import Table, as_string


def read_workbook(path: Path, sheet: str | None, options: ReadOptions) -> Table:
    """Read the named sheet, or else the only one that holds a table. Formulas give their values."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > DECOMPRESSED_BYTES:
                raise too_large(path, DECOMPRESSED_BYTES)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            table = Table(f"{path}:{sheet}" if sheet else str(path), [], unit="row")
            return _fill(table, _choose(path, book.worksheets, sheet, options), options)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except RobustkitError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its XML parser does
        raise InputError(f"Cannot read {path} as an Excel workbook: {describe(error)}") from None


def _choose(path: Path, sheets: list[Any], name: str | None, options: ReadOptions) -> Any:
    titles = {sheet.title: sheet for sheet in sheets}
    if name is not None:
        if name not in titles:
            raise unknown(f"sheet of {path},", name, titles)
        return titles[name]
    filled = [each for each in sheets if each.sheet_state == "visible" and any(_rows(each))]
    # Skip a sheet of notes, which has a single column without a usual column name.
    filled = [each for each in filled if _may_be_table(each, options)] or filled
    if len(filled) > 1:
        raise InputError(
            f"{path} has several sheets: {listing(repr(each.title) for each in filled)}. Name one "
            f"after a colon, as in '{path}:{filled[0].title}'."
        )
    return (filled or sheets)[0]


def _may_be_table(sheet: Any, options: ReadOptions) -> bool:
    first = islice(_rows(sheet), SAMPLE_ROWS)
    return any(len(cells) > 1 or options.known(cells) for _, cells in first)


def _fill(table: Table, sheet: Any, options: ReadOptions) -> Table:
    first = list(islice(_rows(sheet), SAMPLE_ROWS))
    start = 0 if options.no_header else find_header(first, options)
    # A sheet leaves out the empty cells at a row's end.
    width = max((len(cells) for _, cells in first), default=0)
    rows = ((n, cells + [""] * (width - len(cells))) for n, cells in _rows(sheet))
    return from_rows(table, islice(rows, start, None), options, "Name every column.")


def _rows(sheet: Any) -> Iterator[NumberedRow]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs declare too small a sheet
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [unescape(as_string(value)) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield number, cells
