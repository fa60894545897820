"""Reading a data file by its extension."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe
from robustkit.core.files import DECOMPRESSED_BYTES, text_of, too_large
from robustkit.data import text_files
from robustkit.data.delimited import find_start, first_lines, read_delimited
from robustkit.data.folders import read_folder
from robustkit.data.header import ReadOptions
from robustkit.data.hub import is_hub_name, read_hub
from robustkit.data.tables import Table, as_string, from_records
from robustkit.data.workbooks import read_workbook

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
