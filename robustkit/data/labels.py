"""Matching labels as users write them to a model's classes."""

import re
from collections import Counter
from collections.abc import Sequence

from robustkit.core.errors import InputError, listing
from robustkit.data.dataset import Dataset
from robustkit.text.names import NONE, fold, match_label, whole

_UNLABELLED = -1  # how public data sets mark a row that has no label
_FEW = 20  # classes; more, with under two rows each, are texts, scores or ids


def match_labels(
    data: Dataset, classes: Sequence[str], several: Sequence[str] = ()
) -> dict[str, int | None]:
    """The class of each distinct label in the data. Blank and -1 have none; others are refused.

    `several` are all labels of a multi-label head, whose `classes` are none and the positive ones.
    """
    matched = {label: _match(label, data, classes, several) for label in data.labels()}
    unknown = [
        label
        for label, index in matched.items()
        if index is None and label.strip() and whole(label) != _UNLABELLED
    ]
    if unknown:
        places = (
            f"{label[:40]!r} ({data.table.where(data.first_rows[label])})" for label in unknown
        )
        raise InputError(
            f"{data.table.name} has labels that the model lacks: {listing(places, 5)}. "
            f"The model's are {listing(several) or describe_classes(classes)}. Correct the data, "
            "or name the model's outputs in order with --labels A,B."
        )
    return matched


def _match(label: str, data: Dataset, classes: Sequence[str], several: Sequence[str]) -> int | None:
    if several:
        return _match_several(label, classes, several)
    if data.indicators and label == NONE and len(classes) == 2 and len(data.marks) == 1:
        own = match_label(data.label_column or "", classes)
        return None if own is None else 1 - own
    # A set's own names for its numbers go first, since it may count in another order.
    names, number = data.table.names.get(data.label_column or "", []), whole(label)
    if number in range(len(names)) and {*map(fold, names)} <= {*map(fold, classes)}:
        label = names[number or 0]
    return match_label(label, classes)


def _match_several(label: str, classes: Sequence[str], several: Sequence[str]) -> int | None:
    """Names in a list; a 0 or 1 for each of the labels; or one 0 or 1 for the positive ones."""
    parts = [fold(part.strip(" '\"")) for part in re.split("[,;|]", label.strip("[](){}"))]
    numbers, names = [whole(part) for part in parts], [fold(name) for name in several]
    if whole(label) in (0, 1):
        return whole(label)
    if len(parts) == len(names) and set(numbers) <= {0, 1}:
        parts = [name for name, on in zip(names, numbers, strict=True) if on]
    if not set(parts) <= {*names, NONE, ""}:
        return None
    return next((index for index, name in enumerate(classes) if index and fold(name) in parts), 0)


def find_classes(data: Dataset) -> list[str]:
    """The classes that the data's labels spell, in order: by number, or else by name."""
    if names := data.table.names.get(data.label_column or ""):
        return names
    written = Counter(r.label for r in data.rows if r.label and whole(r.label) != _UNLABELLED)
    numbers = [number for label in written if (number := whole(label)) is not None]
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
    keys = {label: fold(label) if (n := whole(label)) is None else n for label in written}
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
    numbered = all(whole(name) is not None for name in classes)
    return listing(name if numbered else f"{name} ({i})" for i, name in enumerate(classes))
