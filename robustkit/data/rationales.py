"""The spans that people marked in each text, from a `rationale` column."""

import ast
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import regex

from robustkit.core.errors import InputError, listing
from robustkit.core.redaction import quoted
from robustkit.data.dataset import Dataset
from robustkit.text.names import fold

Rationale = tuple[tuple[int, int], ...]

_FORM = "Write each span as [start, end] in characters from 0, as in [[0, 4], [10, 17]]."
_INSIDE_A_WORD = regex.compile(r"[\p{Cased}\p{M}\d]{2}")
_OTHER_COUNTS: dict[str, Callable[[str], str]] = {
    "a Windows line break as one character": lambda text: text.replace("\r\n", "\n"),
    "an emoji as two characters, as JavaScript does": lambda text: regex.sub(
        "[\U00010000-\U0010ffff]", "--", text
    ),
    "a letter and its accent as one character": lambda text: unicodedata.normalize("NFC", text),
    "from after the spaces that start a text": str.lstrip,
}
"""How offsets come to be shifted, each with the text to which they would then refer."""


def read_rationales(dataset: Dataset) -> dict[int, Rationale]:
    """Return the spans of each row that has any. Every row is checked, whatever the sample."""
    table = dataset.table
    columns = [i for i, name in enumerate(table.columns) if fold(name) == "rationale"]
    if len(columns) != 1 or columns[0] in dataset.texts:
        raise InputError(
            f"{table.name} needs one column named 'rationale', beside the text. Its columns are "
            f"{listing(map(quoted, table.columns))}. {_FORM}"
        )
    if len(dataset.texts) > 1:
        raise InputError(f"{table.name} holds pairs, and a rationale's spans are in one text.")
    found, votes, first = {}, Counter[str](), dict[str, int]()
    for index, cells in enumerate(table.rows):
        try:
            spans = _spans(cells[columns[0]], text := cells[dataset.texts[0]])
        except ValueError as error:
            raise InputError(f"{table.name}, {table.where(index)}: {error} {_FORM}") from None
        if spans:
            found[index] = spans
        for way, recounted in _OTHER_COUNTS.items():
            vote = splits_word(text, spans) - splits_word(recounted(text), spans)
            votes[way] += vote
            if vote > 0:
                first.setdefault(way, index)
    if better := list(+votes):
        way = better[0]
        raise InputError(
            f"{table.name}, {table.where(first[way])}: a span starts or ends inside a word. The "
            f"file's spans fit better if they count {way}. Count every code point of the text as "
            "it is saved."
        )
    return found


def splits_word(text: str, spans: Sequence[tuple[int, int]]) -> bool:
    """Whether a span starts or ends between two letters, in a script with spaces."""
    edges = (edge for span in spans for edge in span if 0 < edge < len(text))
    return any(_INSIDE_A_WORD.fullmatch(text, edge - 1, edge + 1) for edge in edges)


def _spans(cell: str, text: str) -> Rationale:
    try:  # JSON, or Python's lists and tuples as pandas writes them
        spans = tuple((start, end) for start, end in ast.literal_eval(cell.strip() or "[]"))
        if any(type(edge) is not int for span in spans for edge in span):
            raise TypeError
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"the rationale {quoted(cell, 60)} is not a list of spans.") from None
    for start, end in spans:
        if start >= end:
            raise ValueError(f"the span [{start}, {end}] does not end after its start.")
        if start < 0 or end > len(text):
            raise ValueError(
                f"the span [{start}, {end}] is outside its text of {len(text):,} characters."
            )
    return spans
