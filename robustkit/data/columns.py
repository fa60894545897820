"""Which columns of a table hold the text and the label."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from robustkit.core.errors import InputError, listing
from robustkit.data.advice import ask_for_columns, header_is_data, option
from robustkit.data.label_values import FEW_CLASSES, classes_in, is_usual_label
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
_SURE_LABELS = ("label", "labels", "gold_label")
_LABEL_WORDS = re.compile(r"y|(is|has)[_ -].*|.*label.*")
_BOOKKEEPING = re.compile(r"|#|no\.?|nr|(.*[_ ])?(id|idx|index)|unnamed: \d+|row|split|fold")
_STATES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "-1": -1, "": -1}

_ALL_LABELS = ("label", *_LABELS)

KNOWN_HEADERS = frozenset({*_TEXTS, *_ALL_LABELS, *(n for pair in _PAIRS for n in pair)})


class Columns(NamedTuple):
    texts: tuple[int, ...]
    marks: tuple[int, ...]
    """The label's column, or with `indicators` a column of 0 and 1 for each label."""
    indicators: bool


class _Unclear(InputError):
    """Which columns are meant. The way out is added from what the table holds."""


def choose_columns(
    table: Table, texts: Sequence[str], label: str | None, labelled: bool, positive: Sequence[str]
) -> Columns:
    """The named columns, or else those with a usual name. Any doubt is an `InputError`."""
    if label and fold(label) == NONE and not _named(table, [NONE]):
        labelled = False
    try:
        marks, indicators = _label_columns(table, label, positive) if labelled else ((), False)
        found = _text_columns(table, texts, marks if labelled else _named(table, _ALL_LABELS))
        if not _names_its_text(table, found[0], bool(texts)) and header_is_data(table):
            raise _Unclear(f"Cannot tell whether {table.name} has a header.")
    except _Unclear as error:
        raise ask_for_columns(table, str(error), labelled, max(len(texts), 1)) from None
    if labelled and not label and not indicators:
        _refuse_rivals(table, found, marks)
    return Columns(found, marks, indicators)


def _names_its_text(table: Table, column: int, named: bool) -> bool:
    """Whether the first row is surely a header. In a file without one, a label such as `comment`
    or `3` may pass for the text column's name."""
    if len(KNOWN_HEADERS.intersection(map(fold, table.columns))) > 1:
        return True
    expected = named or fold(table.columns[column]) in KNOWN_HEADERS
    return expected and not classes_in(table.values(column))


def _find_column(table: Table, name: str, flag: str) -> int:
    """The index of the one column of that name, in any letter case."""
    matches = _named(table, [fold(name)])
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} columns named" if matches else "no column"
    problem = f"{table.name} has {problem} {name!r}. Its columns are {_quoted(table.columns)}"
    if table.numbered or (table.header_line and not _named(table, list(KNOWN_HEADERS))):
        raise _Unclear(f"{problem}.")
    raise InputError(f"{problem}; {flag} must name exactly one of them.")


def _text_columns(table: Table, names: Sequence[str], marks: Sequence[int]) -> tuple[int, ...]:
    """The named columns; else those with a usual name; else the only one beside the label."""
    present = {fold(column) for column in table.columns}
    names = names or next((pair for pair in _PAIRS if present.issuperset(pair)), ())
    if len(names) > 2:
        raise InputError("--text-column takes one column, or the two of a pair.")
    if names:
        return tuple(_find_column(table, name, "--text-column") for name in names)
    found = _usual(table, "text", _TEXTS, "--text-column")
    if found is not None:
        return (found,)
    others = [i for i, column in enumerate(table.columns) if i not in marks and column]
    if others == [0] and table.columns == ["1"] and table.header_line is None:
        return (0,)
    if marks and len(others) == 1 and _has_letters(table, others[0]):
        return (others[0],)
    raise _Unclear(
        f"Cannot tell which column of {table.name} holds the text. Its columns are "
        f"{_quoted(table.columns)}."
    )


def _label_columns(
    table: Table, name: str | None, positive: Sequence[str]
) -> tuple[tuple[int, ...], bool]:
    """The named columns; else the one with a usual name; else those named as the `positive`
    labels. And whether each stands for one label."""
    names = [name] if name and _named(table, [fold(name)]) else name.split(",") if name else []
    marks = [_find_column(table, each, "--label-column") for each in names]
    if not marks and (usual := _usual(table, "label", _LABELS, "--label-column")) is not None:
        return (usual,), False
    own = [] if table.numbered else _named(table, [fold(label) for label in positive])
    marks = marks or own * (len(own) == len(positive))
    return tuple(marks), len(marks) > 1 or bool(set(marks) & set(own))


def _refuse_rivals(table: Table, texts: Sequence[int], marks: Sequence[int]) -> None:
    """A column called `category` may describe the text, while another holds its label. And a run
    without labels is seldom what is meant where a column has nothing but labels in it."""
    if marks and fold(table.columns[marks[0]]) in _SURE_LABELS:
        return
    rivals = []
    for column, name in enumerate(table.columns):
        if column in (*texts, *marks) or _BOOKKEEPING.fullmatch(fold(name)):
            continue
        classes = classes_in(table.values(column))
        telling = _LABEL_WORDS.fullmatch(fold(name)) or all(map(is_usual_label, classes))
        if 1 < len(classes) <= FEW_CLASSES and (marks or telling):
            rivals.append(name)
    if not rivals:
        return
    names = [*(table.columns[column] for column in marks), *rivals]
    choices = " or ".join(option("--label-column", [name]) for name in names[:6])
    several = "several columns" if names[1:] else "a column"
    way_out = "" if marks else f" To go by the model's own answers, give --label-column {NONE}."
    raise InputError(
        f"{table.name} has {several} that could be the label: {_quoted(names)}. "
        f"Give {choices}.{way_out}"
    )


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


def _usual(table: Table, first_choice: str, others: Sequence[str], flag: str) -> int | None:
    matches = _named(table, [first_choice]) or _named(table, others)
    if len(matches) > 1:
        raise InputError(
            f"{table.name} has several columns that could be the {first_choice}: "
            f"{_quoted([table.columns[i] for i in matches])}. Name one with {flag}."
        )
    return matches[0] if matches else None


def _has_letters(table: Table, column: int) -> bool:
    return any(character.isalpha() for row in table.rows for character in row[column])


def _named(table: Table, names: Sequence[str]) -> list[int]:
    return [i for i, column in enumerate(table.columns) if fold(column) in names]


def _quoted(columns: Sequence[str]) -> str:
    return listing(f"{column[:40]!r}" for column in columns)
