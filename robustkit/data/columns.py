"""Choosing the columns that hold the text and the label, or proposing options that would."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import lru_cache
from itertools import islice

from robustkit.core.errors import InputError, listing
from robustkit.core.redaction import is_redacting, quoted
from robustkit.data.tables import Table
from robustkit.text.names import NONE, fold, in_order, match_label, whole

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
_BOOKKEEPING = re.compile(
    r"|#|no\.?|nr|(.*[_ ])?(id|idx|index)|unnamed: \d+|row|split|fold|rationale"
)
_EXPORTED = ("original", "edits", "outcome")  # by `robustkit export`, whose labels can be trusted
_STATES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "-1": -1, "": -1}

_ALL_LABELS = ("label", *_LABELS)

KNOWN_HEADERS = frozenset({*_TEXTS, *_ALL_LABELS, *(n for pair in _PAIRS for n in pair)})


# Guesses about labels decide when a command stops to ask, and what its message proposes. They
# never choose a column.
FEW_CLASSES = 20
_MOST_CLASSES = 1000
_LONGEST, _MOST_WORDS = 60, 3  # the most characters and words that a label may have


class Form(Enum):
    """The forms that labels have in public data sets."""

    USUAL = re.compile(
        r"[+-]?\d{1,2}(\.0)?|true|false|yes|no|pos(itive)?|neg(ative)?|neutral|ham|spam|"
        r"(non?t?[-_ ]?)?(toxic|hate|offensive)|entailment|contradiction|(__)?label_+\w+"
    )
    """A small number or a common word, in any letter case."""
    INTENT = re.compile(r"[A-Za-z]+(_[A-Za-z]+)+\??")
    """As `lost_card`. Such data has so many classes that a small file may repeat none of them."""
    TREC = re.compile(r"[A-Z]+:[a-z]+")


def looks_like_label(value: str, form: Form = Form.USUAL) -> bool:
    return bool(form.value.fullmatch(fold(value) if form is Form.USUAL else value))


def classes_in(values: Iterable[str]) -> list[str]:
    """Return the distinct values if they may be labels: short, and either usual or repeated."""
    rows: Counter[str] = Counter()
    for value in filter(None, map(str.strip, values)):
        if value not in rows and (
            len(value) > _LONGEST or len(value.split()) > _MOST_WORDS or len(rows) == _MOST_CLASSES
        ):
            return []
        rows[value] += 1
    repeated = 2 * len(rows) <= rows.total()
    usual = len(rows) <= FEW_CLASSES and all(map(looks_like_label, rows))
    intents = sum(count for value, count in rows.items() if looks_like_label(value, Form.INTENT))
    return list(rows) if repeated or usual or 2 * intents > rows.total() else []


class _Unclear(InputError):
    """It is unclear which columns are meant. `choose_columns` adds advice based on the table."""


def choose_columns(
    table: Table, texts: Sequence[str], label: str | None, labelled: bool, positive: Sequence[str]
) -> tuple[tuple[int, ...], tuple[int, ...], bool]:
    """Choose the columns that the user named, or else those with a usual name.

    The result is the fields of a `Dataset`. If the choice is in any doubt, this raises.
    """
    if label and fold(label) == NONE and not _named(table, [NONE]):
        labelled = False
    try:
        label_indices, indicators = (
            _label_columns(table, label, positive) if labelled else ((), False)
        )
        found = _text_columns(
            table, texts, label_indices if labelled else _named(table, _ALL_LABELS)
        )
        if not _names_its_text(table, found[0], bool(texts)) and header_is_data(table):
            raise _Unclear(f"Cannot tell whether {table.name} has a header.")
    except _Unclear as error:
        raise ask_for_columns(table, str(error), labelled, max(len(texts), 1)) from None
    if labelled and not (label or indicators or _is_harmless_only(table, label_indices, positive)):
        _refuse_ambiguous_label(table, found, label_indices)
    return found, label_indices, indicators


def _names_its_text(table: Table, column: int, named: bool) -> bool:
    """Whether the first row is certainly a header.

    In a file without a header, a label such as `comment` or `3` can be mistaken for the name of the
    text column.
    """
    if len(KNOWN_HEADERS.intersection(map(fold, table.columns))) > 1:
        return True
    expected = named or fold(table.columns[column]) in KNOWN_HEADERS
    return expected and not classes_in(table.values(column))


def find_column(table: Table, name: str, flag: str) -> int:
    """Find the index of the only column with this name, in any letter case."""
    matches = _named(table, [fold(name)])
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} columns named" if matches else "no column"
    problem = f"{table.name} has {problem} {name!r}. Its columns are {_quoted(table.columns)}"
    if table.numbered or (table.header_line and not _named(table, list(KNOWN_HEADERS))):
        raise _Unclear(f"{problem}.")
    raise InputError(f"{problem}; {flag} must name exactly one of them.")


def _text_columns(
    table: Table, names: Sequence[str], label_indices: Sequence[int]
) -> tuple[int, ...]:
    """Choose the named columns, else those with a usual name, else the only non-label column."""
    present = {fold(column) for column in table.columns}
    names = names or next((pair for pair in _PAIRS if present.issuperset(pair)), ())
    if len(names) > 2:
        raise InputError("--text-column takes one column, or the two of a pair.")
    if names:
        return tuple(find_column(table, name, "--text-column") for name in names)
    if usual := _usual(table, "text", _TEXTS):
        return usual
    others = [i for i, column in enumerate(table.columns) if i not in label_indices and column]
    if others == [0] and table.columns == ["1"] and table.header_line is None:
        return (0,)
    if label_indices and len(others) == 1 and _has_letters(table, others[0]):
        return (others[0],)
    raise _Unclear(
        f"Cannot tell which column of {table.name} holds the text. Its columns are "
        f"{_quoted(table.columns)}."
    )


def _label_columns(
    table: Table, name: str | None, positive: Sequence[str]
) -> tuple[tuple[int, ...], bool]:
    """Return the label columns, and whether each is a 0-or-1 indicator of one label.

    They are the named columns, else the one with a usual name, else those that are named after the
    `positive` labels.
    """
    names = [name] if name and _named(table, [fold(name)]) else name.split(",") if name else []
    label_indices = [find_column(table, each, "--label-column") for each in names]
    if not label_indices and (usual := _usual(table, "label", _LABELS)):
        return usual, False
    own = [] if table.numbered else _named(table, [fold(label) for label in positive])
    if not label_indices and len(own) == len(positive):
        label_indices = own
    return tuple(label_indices), len(label_indices) > 1 or bool(set(label_indices) & set(own))


def _refuse_ambiguous_label(
    table: Table, texts: Sequence[int], label_indices: Sequence[int]
) -> None:
    """Stop and ask if a column that was not chosen could be the label.

    A column called `category` may describe the text while another column holds the label. And if a
    column holds only labels, the user seldom wants a run without labels. Even `label` is in doubt
    if it never varies: an annotation tool writes its question there, and the verdict elsewhere.
    """
    is_sure = bool(label_indices) and fold(table.columns[label_indices[0]]) in _SURE_LABELS
    if is_sure and (_varies(table, label_indices[0]) or is_exported(table)):
        return
    alternatives = []
    for column, name in enumerate(table.columns):
        if column in (*texts, *label_indices) or _BOOKKEEPING.fullmatch(fold(name)):
            continue
        classes = classes_in(table.values(column))
        is_likely = _LABEL_WORDS.fullmatch(fold(name)) or all(map(looks_like_label, classes))
        if 1 < len(classes) <= FEW_CLASSES and (label_indices or is_likely):
            alternatives.append(name)
    if not alternatives:
        return
    names = [*(table.columns[column] for column in label_indices), *alternatives]
    choices = " or ".join(option("--label-column", [name]) for name in names[:6])
    if is_sure:
        raise InputError(
            f"Every row of {table.name} has the same value in {_quoted(names[:1])}, so the label "
            f"may be in {_quoted(alternatives)}. Give {choices}."
        )
    several = "several columns" if names[1:] else "a column"
    advice = (
        "" if label_indices else f" To use the model's predictions, give --label-column {NONE}."
    )
    raise InputError(
        f"{table.name} has {several} that could be the label: {_quoted(names)}. "
        f"Give {choices}.{advice}"
    )


def _is_harmless_only(table: Table, label_indices: Sequence[int], positive: Sequence[str]) -> bool:
    """Whether a detector's data has a sure label column, that begins with a harmless label. A
    name and a number may mean the same class, and so tell nothing."""
    if not (positive and label_indices and fold(table.columns[label_indices[0]]) in _SURE_LABELS):
        return False
    value = fold(next(filter(None, map(str.strip, table.values(label_indices[0]))), ""))
    return all(value != fold(name) and value.isdecimal() == name.isdecimal() for name in positive)


def is_exported(table: Table) -> bool:
    return set(_EXPORTED) <= set(table.columns)


def _varies(table: Table, column: int) -> bool:
    values = filter(None, (fold(value.strip()) for value in table.values(column)))
    first = next(values, None)
    return any(value != first for value in values)


def indicated(table: Table, index: int, cells: Sequence[str], label_indices: Sequence[int]) -> str:
    """Read a row's label from its indicator columns.

    The result lists the names of the columns that hold 1. It is `none` if all hold 0, and -1 if the
    row is unlabelled.
    """
    states = [_state(cells[column]) for column in label_indices]
    if None in states:
        column = label_indices[states.index(None)]
        raise InputError(
            f"{table.name}, {table.where(index)}: column {table.columns[column]!r} has "
            f"{quoted(cells[column], 40)}. A column that stands for one label holds 0 or 1."
        )
    on = [table.columns[column] for column in label_indices if _state(cells[column]) == 1]
    return ",".join(on) or ("-1" if -1 in states else NONE)


@lru_cache(64)
def _state(cell: str) -> int | None:
    number = whole(cell)
    return _STATES.get(fold(cell) if number is None else str(number))


def _usual(table: Table, first_choice: str, others: Sequence[str]) -> tuple[int, ...]:
    matches = _named(table, [first_choice]) or _named(table, others)
    if len(matches) > 1:
        names = _quoted([table.columns[i] for i in matches])
        raise InputError(
            f"{table.name} has several columns that could be the {first_choice}: {names}. "
            f"Name one with --{first_choice}-column."
        )
    return tuple(matches)


def _has_letters(table: Table, column: int) -> bool:
    return any(character.isalpha() for row in table.rows for character in row[column])


def _named(table: Table, names: Sequence[str]) -> list[int]:
    return [i for i, column in enumerate(table.columns) if fold(column) in names]


def _quoted(columns: Sequence[str]) -> str:
    return listing(quoted(column[:40], 200) for column in columns)


LABELS_ORDER_ADVICE = (
    "The last option names the model's outputs in order. Reorder it if the model's order differs."
)

_SAMPLE = 1000  # rows
_SENTENCE = 4  # words; a cell with this many is taken for a text rather than for a column's name


def option(flag: str, values: Sequence[str]) -> str:
    """Format an option and its values as they are typed in a shell."""
    value = ",".join(values)
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def header_is_data(table: Table) -> bool:
    """Whether the row that was read as the header resembles the rows under it."""
    if table.header_line is None:
        return False
    for column, name in enumerate(table.columns):
        classes = classes_in(table.values(column))
        if fold(name) in map(fold, classes):
            return True
        first = list(islice(table.values(column), _SAMPLE))
        # `spam` above zeros and ones is a column name, but above `ham` it may be a label.
        alike = [cell for cell in first if (whole(cell) is None) == (whole(name) is None)]
        if looks_like_label(name) and 2 * sum(map(looks_like_label, alike)) > len(first):
            return True
    return False


def ask_for_columns(table: Table, problem: str, labelled: bool, texts: int = 1) -> InputError:
    """Build an error that states `problem`, describes the table, and proposes options for it.

    `texts` is the number of text columns that are needed.
    """
    if is_redacting():  # the names of the columns may be the cells of a row
        return InputError(
            f"The columns of {table.name} are unclear. Name them with --text-column and "
            "--label-column, and add --no-header if the first row is data. Without --redact, this "
            "message proposes the options."
        )
    lengths = {column: _letters(table, column) for column in range(len(table.columns))}
    longest = sorted(filter(lengths.get, lengths), key=lengths.__getitem__, reverse=True)[:texts]
    if len(longest) < texts:
        return InputError(
            f"{problem} Name the text's column with --text-column. {table.hint}".strip()
        )
    headless = table.header_line is not None and (
        header_is_data(table) or len(table.columns[longest[0]].split()) >= _SENTENCE
    )
    names = [str(column + 1) for column in lengths] if headless else table.columns
    options = ["--no-header"] if headless or table.numbered else []
    options.append(option("--text-column", [names[column] for column in sorted(longest)]))
    sentences = [problem]
    if headless:
        sentences.append(f"The first row, {table.unit} {table.header_line}, looks like data.")
    if table.hint:
        sentences.append(table.hint)
    found = {
        column: classes
        for column in lengths
        if labelled and column not in longest and names[column]
        if (classes := classes_in(table.values(column, with_header=headless)))
    }
    found = {column: each for column, each in found.items() if len(each) > 1} or found
    guess = f"the text is in {_columns([names[column] for column in sorted(longest)])}"
    if len(found) == 1:
        [(column, classes)] = found.items()
        guess += f" and the label in {_columns([names[column]])}"
        options.append(option("--label-column", [names[column]]))
        if renamed := _labels_to_give(classes):
            sentences.append(LABELS_ORDER_ADVICE + " Leave it out if the model has these names.")
            options.append(option("--labels", renamed))
    elif found:
        alternatives = _columns([names[column] for column in found])
        sentences.append(
            f"The label may be in any of {alternatives}, so name one with --label-column."
        )
    sentences.append(f"If {guess}, run again with: {' '.join(options)}")
    return InputError(" ".join(sentences))


def _labels_to_give(classes: Sequence[str]) -> Sequence[str]:
    """Propose names for `--labels`, or none if any model with that many outputs needs none."""
    names = in_order(classes)
    indices = [str(index) for index in range(len(names))]
    if not 1 < len(names) <= FEW_CLASSES or whole(names[0]) == 0:
        return ()
    return names if any(match_label(name, indices) is None for name in names) else ()


def _letters(table: Table, column: int) -> int:
    cells = islice(table.values(column), _SAMPLE)
    return sum(character.isalpha() for cell in cells for character in cell[:_SAMPLE])


def _columns(names: Sequence[str]) -> str:
    shown = (name if name.isdecimal() else repr(name[:40]) for name in names)
    return f"{'columns' if len(names) > 1 else 'column'} {listing(shown)}"
