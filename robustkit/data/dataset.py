"""The rows that a command works on."""

import hashlib
import os
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.data import columns
from robustkit.data.files import read_table
from robustkit.data.tables import ReadOptions, Table, from_python
from robustkit.data.text_files import wants_whole_lines
from robustkit.text.names import fold
from robustkit.text.words import Fields

DataSource = str | os.PathLike[str] | Iterable[Any]

_READ_TOGETHER = 4096  # rows
_LONGEST_VALUE, _BLANK = 200, "(blank)"  # of a slice


class Row(NamedTuple):
    """One example.

    `index` counts data rows from 0. `label` is the label as the file writes it, or None if there is
    no label column.
    """

    index: int  # type: ignore[assignment]
    fields: Fields
    label: str | None

    @property
    def has_text(self) -> bool:
        return all(field.strip() for field in self.fields)


@dataclass(frozen=True)
class Dataset:
    """A view of a table's text and label columns, which builds rows on demand."""

    table: Table
    texts: tuple[int, ...]
    label_indices: tuple[int, ...]
    """The label column. With `indicators`, there is one column of 0s and 1s for each label."""
    indicators: bool = False

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(self.table.columns[column] for column in self.texts)

    @property
    def label_column(self) -> str | None:
        names = [self.table.columns[column] for column in self.label_indices]
        return ",".join(names) if names else None

    def __len__(self) -> int:
        return len(self.table.rows)

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, count(), self.table.rows)

    @cached_property
    def rows(self) -> list[Row]:
        return list(self)

    @property
    def class_names(self) -> list[str]:
        """The names that the source gives to its class numbers, if it gives any."""
        return self.table.names.get(self.label_column or "", [])

    def where_first(self, label: str) -> str:
        """Say where a label, as written, first occurs."""
        return self.table.where(self._first_rows[label])

    @cached_property
    def _first_rows(self) -> dict[str, int]:
        first: dict[str, int] = {}
        for index, label in enumerate(self._every_label()):
            first.setdefault(label, index)
        return first

    @cached_property
    def label_rows(self) -> Counter[str]:
        """How many rows have each distinct label, as written, in the order of their first rows."""
        return Counter(self._every_label())

    def _every_label(self) -> Iterator[str]:
        for index, cells in enumerate(self.table.rows if self.label_indices else ()):
            yield self._label(index, cells) or ""

    def labels(self) -> list[str]:
        return list(self.label_rows)

    def sample(self, limit: int | None, seed: int) -> list[Row]:
        """Sample up to `limit` rows.

        Their order depends only on `seed`, so a smaller sample is a prefix of a larger one.
        """
        return self.rows_at(self.order(seed)[:limit])

    def sample_sides(
        self, sides: Mapping[str, bool], limit: int, seed: int
    ) -> tuple[list[int], list[int]]:
        """Sample the indices of up to `limit` rows whose label `sides` maps to True, and of as many
        whose label it maps to False. Each list is a prefix of that for a larger limit."""
        marks = array("b", (sides.get(label, -1) for label in self._every_label()))

        def first(side: bool) -> list[int]:
            return list(islice((i for i in self.order(seed) if marks[i] == side), limit))

        return first(True), first(False)

    def order(self, seed: int) -> Sequence[int]:
        """The indices of all rows, in the random order from which samples are taken."""
        return _shuffled(len(self), seed)

    def shuffled(self, seed: int) -> Iterator[Row]:
        """Every row in random order, with only a few in memory at once."""
        for start in range(0, len(self), _READ_TOGETHER):
            yield from self.rows_at(self.order(seed)[start : start + _READ_TOGETHER])

    def rows_at(self, indices: Sequence[int]) -> list[Row]:
        rows = {index: self._row(index, self.table.rows[index]) for index in sorted(indices)}
        return [rows[index] for index in indices]

    def _row(self, index: int, cells: list[str]) -> Row:
        return Row(index, tuple(cells[column] for column in self.texts), self._label(index, cells))

    def _label(self, index: int, cells: list[str]) -> str | None:
        if self.indicators:
            return columns.indicated(self.table, index, cells, self.label_indices)
        return cells[self.label_indices[0]].strip() if self.label_indices else None

    def values_in(self, column: str | None) -> Callable[[int], str | None]:
        """A function from a row's index to its cell in the column of `--by`, if there is one."""
        if column is None:
            return lambda index: None
        if (at := columns.find_column(self.table, column, "--by")) in self.texts:
            raise InputError(f"--by {column} is the text itself. Name a column that groups rows.")
        return lambda index: self.table.rows[index][at].strip()[:_LONGEST_VALUE] or _BLANK

    def field(self, column: str) -> int:
        """Return the index in `Row.fields` of the named text column."""
        names = [fold(name) for name in self.text_columns]
        if fold(column) not in names:
            raise InputError(
                f"--edit-column {column!r} is not a text column. Choose from: "
                f"{listing(self.text_columns)}."
            )
        return names.index(fold(column))


@lru_cache(2)
def _shuffled(rows: int, seed: int) -> "array[int]":
    order = array("q", range(rows))
    Random(seed).shuffle(order)
    return order


def load_dataset(
    source: DataSource,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    *,
    labelled: bool = True,
    positive: Sequence[str] = (),
    encoding: str | None = None,
    no_header: bool = False,
) -> Dataset:
    """Read a data set from a path or a Python object.

    Columns that are not named are found by their usual names. Each of a detector's `positive`
    labels may have its own column. `encoding` applies to text files, and `no_header` to files with
    rows of cells.
    """
    if isinstance(source, str | os.PathLike):
        names = (*text_columns, *positive, label_column, *(label_column or "").split(","))
        named = {fold(name) for name in names if name}
        options = ReadOptions(columns.KNOWN_HEADERS | named, encoding or "UTF-8", no_header)
        table = read_table(Path(source).expanduser(), options, wants_whole_lines(text_columns))
    else:
        table = from_python(source)
    if not table.rows:
        headless = table.header_line and table.columns and not options.known(table.columns)
        advice = " If its only row is not a header, add --no-header." if headless else ""
        raise InputError(f"There are no rows in {table.name}.{advice}")
    chosen = columns.choose_columns(table, text_columns, label_column, labelled, positive)
    dataset = Dataset(table, *chosen)
    _refuse_what_is_not_text(dataset)
    return dataset


def _refuse_what_is_not_text(dataset: Dataset) -> None:
    table = dataset.table
    if name := next((name for name in dataset.text_columns if name in table.nested), None):
        raise InputError(
            f"{table.name}, {table.where(table.nested[name])}: {name!r} is not text. Give one "
            "string, and each text of a pair in a column of its own."
        )
    # JSON can encode half of a surrogate pair, which tokenizers reject and files cannot store.
    for index, cells in enumerate(table.rows):
        try:
            for column in dataset.texts:
                cells[column].encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"{table.name}, {table.where(index)}: the text holds half of a character "
                f"({error.object[error.start]!a}), as when an emoji is cut in two. Remove it."
            ) from None


def fingerprint_rows(rows: Iterable[tuple[int, Fields, int | None]]) -> str:
    """Hash the rows' indices, texts and classes, regardless of how the file formats them."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(fingerprint(*row).encode())
    return digest.hexdigest()[:16]
