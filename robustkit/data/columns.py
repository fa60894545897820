"""Which columns of a table hold the text and the label."""

from collections.abc import Sequence

from robustkit.core.errors import InputError, listing
from robustkit.data.tables import Table, fold

_PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("text", "text_pair"),
    ("question1", "question2"),
    ("question", "sentence"),
)
_TEXTS = ("sentence", "review", "content", "comment", "message", "tweet", "body", "prompt")
_LABELS = ("labels", "gold_label", "sentiment", "class", "category", "target")

KNOWN_HEADERS = frozenset({"label", *_TEXTS, *_LABELS, *(n for pair in _PAIRS for n in pair)})


def find_column(table: Table, name: str, option: str) -> int:
    """The index of the one column of that name, in any letter case."""
    matches = _named(table, [fold(name)])
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} columns named" if matches else "no column"
    raise InputError(
        f"{table.name} has {problem} {name!r}. Its columns are {_quoted(table.columns)}; "
        f"{option} must name exactly one of them."
    )


def text_columns(table: Table, names: Sequence[str], label: int | None) -> tuple[int, ...]:
    """The named columns; else those with a usual name; else the only one beside the label."""
    present = {fold(column) for column in table.columns}
    names = names or next((pair for pair in _PAIRS if present.issuperset(pair)), ())
    if len(names) > 2:
        raise InputError("--text-column takes one column, or the two of a pair.")
    if names:
        return tuple(find_column(table, name, "--text-column") for name in names)
    found = _usual(table, "text", _TEXTS, "--text-column")
    if found is not None:
        return (found,)
    others = [i for i, column in enumerate(table.columns) if i != label and column]
    if label is not None and len(others) == 1 and _has_letters(table, others[0]):
        return (others[0],)
    raise InputError(
        f"Cannot tell which column of {table.name} holds the text. Its columns are "
        f"{_quoted(table.columns)}. Name one with --text-column, or add a header row such as "
        "text,label."
    )


def label_column(table: Table, name: str | None) -> int | None:
    """The named column; else the one with a usual name; else None."""
    if name:
        return find_column(table, name, "--label-column")
    return _usual(table, "label", _LABELS, "--label-column")


def _usual(table: Table, first_choice: str, others: Sequence[str], option: str) -> int | None:
    matches = _named(table, [first_choice]) or _named(table, others)
    if len(matches) > 1:
        raise InputError(
            f"{table.name} has several columns that could be the {first_choice}: "
            f"{_quoted([table.columns[i] for i in matches])}. Name one with {option}."
        )
    return matches[0] if matches else None


def _has_letters(table: Table, column: int) -> bool:
    return any(character.isalpha() for row in table.rows for character in row[column])


def _named(table: Table, names: Sequence[str]) -> list[int]:
    return [i for i, column in enumerate(table.columns) if fold(column) in names]


def _quoted(columns: Sequence[str]) -> str:
    return listing(f"{column[:40]!r}" for column in columns)
