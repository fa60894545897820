"""Reading a data file by its extension, a folder of texts, or a data set on the hub."""

import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from robustkit.core.errors import (
    InputError,
    RobustkitError,
    describe,
    listing,
    needing_extra,
    unknown,
)
from robustkit.core.files import DECOMPRESSED_BYTES, extension, reading_from, text_of, too_large
from robustkit.data.tables import (
    SAMPLE_ROWS,
    NumberedRow,
    ReadOptions,
    Record,
    Table,
    as_string,
    find_header,
    from_objects,
    from_python,
    from_rows,
)
from robustkit.data.text_files import json_objects, read_csv, read_plain

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
_JSON_LINES = {".jsonl", ".ndjson"}
_PLAIN = {".txt", ".text", ""}
_TABLES = {*_DELIMITERS, *_JSON_LINES, ".json", ".xlsx", ".parquet"}
_WORKBOOK = re.compile(r"(.*\.xlsx)(?::(.+))?", re.IGNORECASE)
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:(?::([\w.-]+))?:(.+))?")
_BATCH = 256  # rows


def read_table(path: Path, options: ReadOptions, whole_lines: bool = False) -> Table:
    """Read a file, a folder or a hub data set into a table.

    With `whole_lines`, each line of a plain file is one text, even if the file looks like a table.
    """
    suffix = extension(path)
    if path.is_dir():
        return read_folder(path, options.encoding)
    if book := _WORKBOOK.fullmatch(path.name):
        return read_workbook(path.with_name(book[1]), book[2], options)
    if suffix in _DELIMITERS:
        return read_csv(path, _DELIMITERS[suffix], options)
    if suffix in _JSON_LINES:
        return from_objects(path, json_objects(path, options.encoding))
    if suffix == ".json":
        return from_objects(path, _array(path, options.encoding))
    if suffix == ".parquet":
        return from_objects(path, _parquet(path))
    # If a local folder has the owner's name, the path is mistyped and must not go to the hub.
    hub = _HUB_NAME.fullmatch(path.as_posix())
    if hub and suffix not in (".txt", ".text") and not Path(path.parts[0]).exists():
        return read_hub(hub[0], *hub.groups())
    if suffix in _PLAIN:
        return read_plain(path, options, whole_lines)
    raise InputError(
        f"Cannot read {path}: its name must end in .csv, .tsv, .json, .jsonl (an object a line) or "
        ".txt (a text a line), with or without .gz; or in .xlsx or .parquet."
    )


def _array(path: Path, encoding: str) -> Iterator[Record]:
    """Read a JSON array of objects or strings.

    `datasets` also writes JSON Lines to `.json` files, so that format is accepted too.
    """
    example = 'The file must be an array like [{"text": "A good film", "label": 1}].'
    content = text_of(path, encoding)
    try:
        items = json.loads(content)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or not content.lstrip().startswith("{"):
            raise InputError(
                f"{path}, line {error.lineno}: not JSON ({error.msg}). {example}"
            ) from None
        yield from json_objects(path, encoding)
        return
    if not isinstance(items, list):
        raise InputError(f"{path}, line 1: not an array. {example}")
    for index, item in enumerate(items):
        if not isinstance(item, dict | str):
            raise InputError(f"{path}, row {index}: not an object or a string. {example}")
        yield None, {"text": item} if isinstance(item, str) else item


def _parquet(path: Path) -> Iterator[Record]:
    with needing_extra("parquet", f"Reading {path} needs pyarrow"):
        import pyarrow
        from pyarrow import parquet
    try:
        with parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            stored, read = sum(group.total_byte_size for group in groups), 0
            # Parquet stores a repeated value once, so the decoded bytes are counted too.
            for batch in file.iter_batches(_BATCH) if stored <= DECOMPRESSED_BYTES else ():
                if (read := read + batch.nbytes) > DECOMPRESSED_BYTES:
                    break
                yield from ((None, record) for record in batch.to_pylist())
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet: {describe(error)}") from None
    if max(stored, read) > DECOMPRESSED_BYTES:
        raise too_large(path, DECOMPRESSED_BYTES)


_LAYOUT = "A folder as DATA holds a folder for each class, with a file for each text"


def read_folder(path: Path, encoding: str) -> Table:
    """Read one text from each file, skipping hidden files and folders.

    Each class has a folder, as IMDb and 20 Newsgroups are published.
    """
    from sklearn.datasets import load_files

    if (path / "run.json").exists():
        raise InputError(
            f"{path} is a run folder. Only explain and agreement take an attack's run as DATA; "
            "`robustkit export` turns one into a file."
        )
    with reading_from(path):
        names = load_files(path, load_content=False, shuffle=False).filenames
    table = Table(str(path), ["text", "label"])
    for file in map(Path, names):
        if file.name.startswith(".") or file.parent.name.startswith("."):
            continue
        if file.is_dir():
            raise InputError(f"{file} is a folder. {_LAYOUT}. Did you mean {file.parent}?")
        if extension(file) in _TABLES:
            raise InputError(f"{file} is a table. {_LAYOUT}. Give the table itself.")
        table.files.append(f"{file.parent.name}/{file.name}")
        table.add([text_of(file, encoding, is_row=True).rstrip("\r\n"), file.parent.name])
    if not table.rows:
        raise InputError(f"{path} is not a run folder, and holds no texts. {_LAYOUT}.")
    return table


def read_hub(given: str, name: str, config: str | None, split: str | None) -> Table:
    """Load one split of `owner/name`, `owner/name:split` or `owner/name:config:split`."""
    lead = f"There is no file {given}. To read a data set of that name from the hub"
    with needing_extra("datasets", lead):
        import datasets
    try:
        splits = [split] if split else datasets.get_dataset_split_names(name)
        rows = datasets.load_dataset(name, config, split=splits[0]) if len(splits) == 1 else None
    except Exception as error:  # `datasets` has no base class for its errors
        raise InputError(
            f"There is no file {given}, and the hub gave no such data set ({describe(error)}). "
            "A data set is named OWNER/NAME:SPLIT or OWNER/NAME:CONFIG:SPLIT."
        ) from None
    if rows is None:
        example = "test" if "test" in splits else splits[-1]
        raise InputError(
            f"{name} has the splits {listing(splits)}. Name one, as in {name}:{example}."
        )
    table = from_python(rows, given)
    table.on_hub = True
    return table


def read_workbook(path: Path, sheet: str | None, options: ReadOptions) -> Table:
    """Read the named sheet, or else the only one that holds a table. Formulas give their values."""
    import openpyxl

    try:
        with reading_from(path), zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > DECOMPRESSED_BYTES:
                raise too_large(path, DECOMPRESSED_BYTES)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            table = Table(f"{path}:{sheet}" if sheet else str(path), [], unit="row")
            return _fill(table, _choose(path, book.worksheets, sheet, options), options)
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
