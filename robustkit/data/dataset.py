"""The rows that a command works on."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.data import columns
from robustkit.data.files import read_table
from robustkit.data.tables import Table, fold, from_python
from robustkit.text import Fields

DataSource = str | os.PathLike[str] | Iterable[Any]


class Row(NamedTuple):
    """`index` counts data rows from 0. `label` is as written, and None without a label column."""

    index: int  # type: ignore[assignment]
    fields: Fields
    label: str | None

    @property
    def has_text(self) -> bool:
        return all(field.strip() for field in self.fields)


@dataclass(frozen=True)
class Dataset:
    table: Table
    text_columns: tuple[str, ...]
    label_column: str | None
    rows: list[Row]

    def labels(self) -> list[str]:
        """The distinct labels, as written."""
        return list(dict.fromkeys(row.label for row in self.rows if row.label is not None))

    def sample(self, limit: int | None, seed: int) -> list[Row]:
        """Rows in a random order that depends on `seed` alone, so a smaller sample is a prefix."""
        rows = self.rows.copy()
        Random(seed).shuffle(rows)
        return rows[:limit]

    def field(self, column: str) -> int:
        """Which field of a row a text column is."""
        names = [fold(name) for name in self.text_columns]
        if fold(column) not in names:
            raise InputError(
                f"--edit-column {column!r} is not a text column. Choose from: "
                f"{listing(self.text_columns)}."
            )
        return names.index(fold(column))


def load_dataset(
    source: DataSource,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    *,
    labelled: bool = True,
) -> Dataset:
    """Read a path or a Python object. Columns that are not named are found by their usual names."""
    if isinstance(source, str | os.PathLike):
        named = {fold(name) for name in (*text_columns, label_column) if name}
        table = read_table(Path(source).expanduser(), columns.KNOWN_HEADERS | named)
    else:
        table = from_python(source)
    if not table.rows:
        raise InputError(f"There are no rows in {table.name}.")
    label = columns.label_column(table, label_column) if labelled else None
    texts = columns.text_columns(table, text_columns, label)
    rows = [
        Row(index, tuple(cells[i] for i in texts), None if label is None else cells[label].strip())
        for index, cells in enumerate(table.rows)
    ]
    names = tuple(table.columns[i] for i in texts)
    _refuse_what_is_not_text(table, names, rows)
    return Dataset(table, names, None if label is None else table.columns[label], rows)


def _refuse_what_is_not_text(table: Table, names: Sequence[str], rows: list[Row]) -> None:
    for name in table.nested.keys() & names:
        raise InputError(
            f"{table.name}, {table.where(table.nested[name])}: {name!r} is not text. Give one "
            "string, and each text of a pair in a column of its own."
        )
    # JSON can spell half of a surrogate pair, which no tokenizer reads and no file can hold.
    for row in rows:
        try:
            "".join(row.fields).encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"{table.name}, {table.where(row.index)}: the text holds half of a character "
                f"({error.object[error.start]!a}), as when an emoji is cut in two. Remove it."
            ) from None


def fingerprint_rows(rows: Iterable[tuple[int, Fields, int | None]]) -> str:
    """Stands for the rows' places, texts and classes, however the file spelled them."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(fingerprint(*row).encode())
    return digest.hexdigest()[:16]
