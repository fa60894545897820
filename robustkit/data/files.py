"""Reading a data file by its extension."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from robustkit.core.errors import InputError, describe
from robustkit.core.files import lines_of, too_large
from robustkit.core.limits import DECOMPRESSED_BYTES
from robustkit.data.delimited import read_delimited
from robustkit.data.tables import Table, as_string, from_records
from robustkit.text.names import fold

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}
_JSON_LINES = {".jsonl", ".ndjson"}
_PLAIN = {".txt", ".text", ""}
_BATCH = 256  # rows


def read_table(path: Path, headers: Collection[str]) -> Table:
    """`headers` are the column names by which a header row is known."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _DELIMITERS:
        return read_delimited(path, _DELIMITERS[suffix], headers)
    if suffix in _JSON_LINES or suffix == ".parquet":
        records = _objects(path) if suffix in _JSON_LINES else _parquet(path)
        filled = (each for each in records if any(as_string(v).strip() for v in each[1].values()))
        return from_records(str(path), filled)
    if suffix in _PLAIN:
        return _read_plain(path, headers)
    raise InputError(
        f"Cannot read {path}: its name must end in .csv, .tsv, .jsonl (an object a line) or .txt "
        "(a text a line), with or without .gz; or in .parquet."
    )


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    return ((n, line.rstrip("\r\n")) for n, line in enumerate(lines_of(path), 1) if line.strip())


def _read_plain(path: Path, headers: Collection[str]) -> Table:
    _, first = next(_numbered_lines(path), (0, ""))
    # Spreadsheets save tab-separated tables as .txt.
    if any(fold(cell) in headers for cell in first.split("\t")) and "\t" in first:
        return read_delimited(path, "\t", headers)
    return from_records(str(path), ((n, {"text": line}) for n, line in _numbered_lines(path)))


def json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and value."""
    for number, line in _numbered_lines(path):
        try:
            yield number, json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: not JSON ({error.msg}). Each line must be a whole object."
            ) from None


def _objects(path: Path) -> Iterator[tuple[int, Mapping[Any, Any]]]:
    for number, record in json_lines(path):
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {number}: expected an object such as {{"text": ...}}.')
        yield number, record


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
            # A value that repeats is stored once, so the bytes are also counted as they come.
            for batch in file.iter_batches(_BATCH) if stored <= DECOMPRESSED_BYTES else ():
                if (read := read + batch.nbytes) > DECOMPRESSED_BYTES:
                    break
                yield from ((None, record) for record in batch.to_pylist())
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet: {describe(error)}") from None
    if max(stored, read) > DECOMPRESSED_BYTES:
        raise too_large(path, DECOMPRESSED_BYTES)
