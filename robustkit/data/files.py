"""Reading a data file by its extension, a folder of texts, or a data set on the hub."""

import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, RobustkitError, describe, listing, unknown
from robustkit.core.files import DECOMPRESSED_BYTES, text_of, too_large
from robustkit.data import text_files
from robustkit.data.tables import (
    SAMPLE_ROWS,
    NumberedRow,
    ReadOptions,
    Table,
    as_string,
    find_header,
    from_python,
    from_records,
    from_rows,
)
from robustkit.data.text_files import find_start, first_lines, read_delimited

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
_JSON_LINES = {".jsonl", ".ndjson"}
_PLAIN = {".txt", ".text", ""}
_TABLES = {*_DELIMITERS, *_JSON_LINES, ".json", ".xlsx", ".parquet"}
_WORKBOOK = re.compile(r"(.*\.xlsx)(?::(.+))?", re.IGNORECASE)
_BATCH = 256  # rows

_Record = tuple[int | None, Mapping[Any, Any]]


def read_table(path: Path, options: ReadOptions, whole_lines: bool = False) -> Table:
    """Read a file, a folder or a hub data set into a table.

    With `whole_lines`, each line of a plain file is one text, even if the file looks like a table.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        return read_folder(path, options.encoding, _TABLES)
    if book := _WORKBOOK.fullmatch(path.name):
        return read_workbook(path.with_name(book[1]), book[2], options)
    if suffix in _DELIMITERS:
        return _read_delimited(path, _DELIMITERS[suffix], options)
    if suffix in _JSON_LINES:
        return _from_objects(path, _objects(path, options.encoding))
    if suffix == ".json":
        return _from_objects(path, _array(path, options.encoding))
    if suffix == ".parquet":
        return _from_objects(path, _parquet(path))
    if suffix not in (".txt", ".text") and is_hub_name(path):
        return read_hub(path.as_posix())
    if suffix in _PLAIN:
        return _read_plain(path, options, whole_lines)
    raise InputError(
        f"Cannot read {path}: its name must end in .csv, .tsv, .json, .jsonl (an object a line) or "
        ".txt (a text a line), with or without .gz; or in .xlsx or .parquet."
    )


def _read_delimited(path: Path, delimiters: str, options: ReadOptions) -> Table:
    lines = first_lines(path, options.encoding)
    if lines and text_files.is_fasttext(lines[0]):
        return text_files.read_fasttext(path, options)
    start = find_start(lines, delimiters, options)
    # A single column with an unknown name may hold a label and a text with another separator.
    unnamed = len(start.cells) == 1 and not options.known(start.cells)
    table = text_files.read_labelled_lines(path, options) if unnamed else None
    return table or read_delimited(path, start, options)


def _read_plain(path: Path, options: ReadOptions, whole_lines: bool) -> Table:
    lines = first_lines(path, options.encoding)
    if whole_lines and not text_files.names_whole_line(lines):
        return text_files.read_lines(path, options, text_files.WHOLE_LINE)
    filled = [line for line in lines if line.strip()]
    if filled and all(re.match(r'\s*\{\s*"[^"]*"\s*:', line) for line in filled):
        return _from_objects(path, _objects(path, options.encoding))
    return text_files.read_plain(path, lines, options)


def _from_objects(path: Path, records: Iterable[_Record]) -> Table:
    filled = (each for each in records if any(as_string(v).strip() for v in each[1].values()))
    return from_records(str(path), filled)


def json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield the number and the parsed value of each line."""
    for number, line in text_files.numbered_lines(path, encoding):
        try:
            yield number, json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: not JSON ({error.msg}). Each line must be a whole "
                "object, unless the file is one array and its name ends in .json."
            ) from None


def _objects(path: Path, encoding: str) -> Iterator[_Record]:
    for number, record in json_lines(path, encoding):
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object such as {{"text": ...}}.')
        yield number, record


def _array(path: Path, encoding: str) -> Iterator[_Record]:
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
        yield from _objects(path, encoding)
        return
    if not isinstance(items, list):
        raise InputError(f"{path}, line 1: not an array. {example}")
    for index, item in enumerate(items):
        if not isinstance(item, dict | str):
            raise InputError(f"{path}, row {index}: not an object or a string. {example}")
        yield None, {"text": item} if isinstance(item, str) else item


def _parquet(path: Path) -> Iterator[tuple[None, Mapping[Any, Any]]]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            f"Reading {path} needs pyarrow: pip install 'robustkit[parquet]'"
        ) from None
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


def read_folder(path: Path, encoding: str, tables: Collection[str]) -> Table:
    """Read one text from each file, skipping hidden files and folders.

    Each class has a folder, as IMDb and 20 Newsgroups are published.
    `tables` lists the extensions of table files, which are refused as texts.
    """
    from sklearn.datasets import load_files

    if (path / "run.json").exists():
        raise InputError(
            f"{path} is a run folder. Only explain and agreement take an attack's run as DATA; "
            "`robustkit export` turns one into a file."
        )
    try:
        names = load_files(path, load_content=False, shuffle=False).filenames
    except OSError as error:
        raise InputError(f"Cannot read {path}: {describe(error)}") from None
    table = Table(str(path), ["text", "label"])
    for file in map(Path, names):
        if file.name.startswith(".") or file.parent.name.startswith("."):
            continue
        if file.is_dir():
            raise InputError(f"{file} is a folder. {_LAYOUT}. Did you mean {file.parent}?")
        if Path(file.name.lower().removesuffix(".gz")).suffix in tables:
            raise InputError(f"{file} is a table. {_LAYOUT}. Give the table itself.")
        table.files.append(f"{file.parent.name}/{file.name}")
        table.add([text_of(file, encoding, is_row=True).rstrip("\r\n"), file.parent.name])
    if not table.rows:
        raise InputError(f"{path} is not a run folder, and holds no texts. {_LAYOUT}.")
    return table


_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:(?::([\w.-]+))?:(.+))?")


def is_hub_name(path: Path) -> bool:
    """Whether a path has the form `owner/name`, `owner/name:split` or `owner/name:config:split`.

    It does not count if a local folder is called `owner`, so that a mistyped path is not sent to
    the hub.
    """
    return bool(_NAME.fullmatch(path.as_posix())) and not Path(path.parts[0]).exists()


def read_hub(given: str) -> Table:
    """Load one split of a hub data set into a table."""
    match = _NAME.fullmatch(given)
    assert match
    name, config, split = match.groups()
    try:
        import datasets
    except ImportError:
        raise InputError(
            f"There is no file {given}. To read a data set of that name from the hub: "
            "pip install 'robustkit[datasets]'"
        ) from None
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
