"""The spans that people marked in each text, from a `rationale` column."""

import ast

from robustkit.core.errors import InputError, listing
from robustkit.data.dataset import Dataset
from robustkit.text.names import fold

Rationale = tuple[tuple[int, int], ...]

_FORM = "Write each span as [start, end] in characters from 0, as in [[0, 4], [10, 17]]."


def read_rationales(dataset: Dataset) -> dict[int, Rationale]:
    """Return the spans of each row that has any. Every row is checked, whatever the sample."""
    table = dataset.table
    columns = [i for i, name in enumerate(table.columns) if fold(name) == "rationale"]
    if len(columns) != 1 or columns[0] in dataset.texts:
        raise InputError(
            f"{table.name} needs one column named 'rationale', beside the text. Its columns are "
            f"{listing(map(repr, table.columns))}. {_FORM}"
        )
    if len(dataset.texts) > 1:
        raise InputError(f"{table.name} holds pairs, and a rationale's spans are in one text.")
    found = {}
    for index, cells in enumerate(table.rows):
        try:
            spans = _spans(cells[columns[0]], cells[dataset.texts[0]])
        except ValueError as error:
            raise InputError(f"{table.name}, {table.where(index)}: {error} {_FORM}") from None
        if spans:
            found[index] = spans
    return found


def _spans(cell: str, text: str) -> Rationale:
    try:  # JSON, or Python's lists and tuples as pandas writes them
        spans = tuple((start, end) for start, end in ast.literal_eval(cell.strip() or "[]"))
        if any(type(edge) is not int for span in spans for edge in span):
            raise TypeError
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"the rationale {cell!r:.60} is not a list of spans.") from None
    for start, end in spans:
        if start >= end:
            raise ValueError(f"the span [{start}, {end}] does not end after its start.")
        if start < 0 or end > len(text):
            raise ValueError(
                f"the span [{start}, {end}] is outside its text of {len(text):,} characters."
            )
    return spans
