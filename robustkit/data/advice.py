"""Error messages that propose, all at once, the options that would make a table readable."""

import shlex
from collections.abc import Sequence
from itertools import islice

from robustkit.core.errors import InputError, listing
from robustkit.core.redaction import is_redacting
from robustkit.data.label_values import FEW_CLASSES, classes_in, is_usual_label
from robustkit.data.tables import Table
from robustkit.text.names import fold, in_order, match_label, whole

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
        if is_usual_label(name) and 2 * sum(map(is_usual_label, alike)) > len(first):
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
    options = ["--no-header"] * (headless or table.numbered)
    options.append(option("--text-column", [names[column] for column in sorted(longest)]))
    sentences = [problem]
    if headless:
        sentences.append(f"The first row, {table.unit} {table.header_line}, looks like data.")
    sentences += [table.hint] * bool(table.hint)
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
    return f"column{'s' * (len(names) > 1)} {listing(shown)}"
