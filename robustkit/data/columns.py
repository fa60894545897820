"""Which columns of a table hold the text and the label."""

from collections.abc import Sequence
from functools import lru_cache

from robustkit.core.errors import InputError, listing
from robustkit.data.tables import Table
from robustkit.text.names import NONE, fold, whole

_PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("text", "text_pair"),
    ("question1", "question2"),
    ("question", "sentence"),
)
_TEXTS = (
    "sentence",
    "review",
    "content",
    "comment",
    "message",
    "tweet",
    "body",
    "prompt",
    "comment_text",
)
_LABELS = ("labels", "gold_label", "sentiment", "class", "category", "target")
_STATES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "-1": -1, "": -1}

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


def text_columns(table: Table, names: Sequence[str], marks: Sequence[int]) -> tuple[int, ...]:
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
    others = [i for i, column in enumerate(table.columns) if i not in marks and column]
    if marks and len(others) == 1 and _has_letters(table, others[0]):
        return (others[0],)
    raise InputError(
        f"Cannot tell which column of {table.name} holds the text. Its columns are "
        f"{_quoted(table.columns)}. Name one with --text-column, or add a header row such as "
        "text,label."
    )


def label_columns(
    table: Table, name: str | None, positive: Sequence[str]
) -> tuple[tuple[int, ...], bool]:
    """The named columns; else the one with a usual name; else those named as the `positive`
    labels. And whether each stands for one label."""
    names = [name] if name and _named(table, [fold(name)]) else name.split(",") if name else []
    marks = [find_column(table, each, "--label-column") for each in names]
    if not marks and (usual := _usual(table, "label", _LABELS, "--label-column")) is not None:
        return (usual,), False
    own = _named(table, [fold(label) for label in positive])
    marks = marks or own * (len(own) == len(positive))
    return tuple(marks), len(marks) > 1 or bool(set(marks) & set(own))


def indicated(table: Table, index: int, cells: Sequence[str], marks: Sequence[int]) -> str:
    """The names of the columns that are on, `none`, or -1 where the row has no labels."""
    states = [_state(cells[column]) for column in marks]
    if None in states:
        column = marks[states.index(None)]
        raise InputError(
            f"{table.name}, {table.where(index)}: column {table.columns[column]!r} has "
            f"{cells[column]!r:.40}. A column that stands for one label holds 0 or 1."
        )
    on = [table.columns[column] for column, state in zip(marks, states, strict=True) if state == 1]
    return ",".join(on) or ("-1" if -1 in states else NONE)


@lru_cache(64)
def _state(cell: str) -> int | None:
    number = whole(cell)
    return _STATES.get(fold(cell) if number is None else str(number))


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
