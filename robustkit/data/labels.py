"""Matching labels as users write them to a model's classes."""

from collections import Counter
from collections.abc import Sequence

from robustkit.core.errors import InputError, listing
from robustkit.data.dataset import Dataset
from robustkit.data.tables import fold

_UNLABELLED = -1  # how public data sets mark a row that has no label
_FEW = 20  # classes; more, with under two rows each, are texts, scores or ids


def _whole(label: str) -> int | None:
    """The whole number that a label spells, as in `1`, `1.0` or `1,0`."""
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def match_label(label: str, classes: Sequence[str]) -> int | None:
    """The class that a label means: by name in any case, else a whole number is an index.

    Classes that are themselves named by numbers, such as 1 to 5, are matched by name alone.
    """
    names = [fold(name) for name in classes]
    if fold(label) in names:
        return names.index(fold(label))
    number, numbers = _whole(label), [_whole(name) for name in classes]
    if number is None:
        return None
    if None not in numbers:
        return numbers.index(number) if number in numbers else None
    return number if 0 <= number < len(classes) else None


def match_labels(data: Dataset, classes: Sequence[str]) -> dict[str, int | None]:
    """The class of each distinct label in the data. Blank and -1 have none; others are refused."""
    matched = {label: match_label(label, classes) for label in data.labels()}
    unknown = [
        label
        for label, index in matched.items()
        if index is None and label.strip() and _whole(label) != _UNLABELLED
    ]
    if unknown:
        first = {row.label: row.index for row in reversed(data.rows)}
        places = (f"{label[:40]!r} ({data.table.where(first[label])})" for label in unknown)
        raise InputError(
            f"{data.table.name} has labels that the model lacks: {listing(places, 5)}. "
            f"The model's are {describe_classes(classes)}. Correct the data, or name the model's "
            "outputs in order with --labels A,B."
        )
    return matched


def find_classes(data: Dataset) -> list[str]:
    """The classes that the data's labels spell, in order: by number, or else by name."""
    written = Counter(r.label for r in data.rows if r.label and _whole(r.label) != _UNLABELLED)
    numbers = [number for label in written if (number := _whole(label)) is not None]
    if len(numbers) == len(written):
        classes = [str(number) for number in sorted(set(numbers))]
    else:
        commonest = {fold(label): label for label, _ in reversed(written.most_common())}
        classes = [commonest[name] for name in sorted(commonest)]
    if len(classes) > max(written.total() / 2, _FEW):
        raise InputError(
            f"Column {data.label_column!r} of {data.table.name} has {len(classes):,} different "
            f"labels in {written.total():,} rows. Name the column of classes with --label-column."
        )
    _refuse_strays(data, written)
    return classes


def _refuse_strays(data: Dataset, written: Counter[str]) -> None:
    """A typo, a total or an `n/a` would otherwise become a class."""
    sizes: Counter[int | str] = Counter()
    keys = {label: fold(label) if (n := _whole(label)) is None else n for label in written}
    for label, rows in written.items():
        sizes[keys[label]] += rows
    for row in (row for row in data.rows if row.label in keys):
        key, (usual, most) = keys[row.label or ""], sizes.most_common(1)[0]
        alone = sizes[key] == 1 < most
        if alone or (isinstance(usual, int) and isinstance(key, str)):
            raise InputError(
                f"{data.table.name}, {data.table.where(row.index)}: the label {row.label!r:.40} "
                f"{'is on no other row' if alone else 'is no number, as most others are'}. Correct "
                "or remove the row, or name every class with --labels A,B."
            )


def describe_classes(classes: Sequence[str]) -> str:
    numbered = all(_whole(name) is not None for name in classes)
    return listing(name if numbered else f"{name} ({i})" for i, name in enumerate(classes))
