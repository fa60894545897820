"""Matching labels as users write them to a model's classes."""

import re
from collections import Counter
from collections.abc import Sequence

from robustkit.core.errors import InputError, listing
from robustkit.data.advice import ORDER, option
from robustkit.data.dataset import Dataset
from robustkit.data.label_values import FEW_CLASSES
from robustkit.text.names import NONE, fold, in_order, match_label, truth, whole

_UNLABELLED = -1  # how public data sets mark a row that has no label


def match_labels(
    data: Dataset, classes: Sequence[str], several: Sequence[str] = ()
) -> dict[str, int | None]:
    """The class of each distinct label in the data. A blank has none, and nor has a -1 that cannot
    be one of the model's classes. Other labels are refused.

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
        way_out = "Correct the data, or name the model's outputs in order with --labels A,B."
        if not several and (names := _names_for_outputs(data, classes)):
            way_out = (
                f"{ORDER} If the data only writes the same classes otherwise, run again with: "
                f"{option('--labels', names)}"
            )
        raise InputError(
            f"{data.table.name} has labels that the model lacks: {listing(places, 5)}. "
            f"The model's are {listing(several) or describe_classes(classes)}. {way_out}"
        )
    unmatched = any(index is None and label.strip() for label, index in matched.items())
    if unmatched and not several and 0 < len(scale := _scale_with_minus_one(data)) <= len(classes):
        if len(scale) < len(classes):
            scale = list(range(_UNLABELLED, len(classes) - 1))
        raise _may_be_a_class(
            data,
            f"If it is one, name the model's outputs in order as the data does: {_option(scale)}. "
            "If it marks rows without a label, leave those cells empty.",
        )
    return matched


def _names_for_outputs(data: Dataset, classes: Sequence[str]) -> Sequence[str]:
    """The data's labels as `--labels`, if they may be the model's classes under other names."""
    written = [label for label in data.labels() if label and "," not in label]
    names = in_order(written)
    from_one = [str(number + 1) for number in range(len(classes))]
    if set(names) - {str(_UNLABELLED)} <= set(from_one) and len(names) > 1:
        return from_one
    named = {fold(name) for name in classes if whole(name) is None}
    typo = any(fold(name) in named for name in names)
    return names if len(names) == len(classes) and not typo else ()


def _scale_with_minus_one(data: Dataset) -> list[int]:
    """The data's labels in order, if they are numbers among which -1 may be a class."""
    if data.table.names.get(data.label_column or ""):  # the set lists its classes itself
        return []
    if _UNLABELLED not in map(whole, data.labels()):
        return []
    rows = Counter(whole(row.label) for row in data if row.label)
    scale = sorted(number for number in rows if number is not None)
    stray = rows[_UNLABELLED] == 1 < max(rows.values())
    far_off = min((number for number in scale if number != _UNLABELLED), default=0) > 1
    return [] if None in rows or stray or far_off else scale


def _may_be_a_class(data: Dataset, way_out: str) -> InputError:
    first = next(row for label, row in data.first_rows.items() if whole(label) == _UNLABELLED)
    return InputError(
        f"{data.table.name}, {data.table.where(first)}: the label -1 may be a class. {way_out}"
    )


def _option(scale: Sequence[int]) -> str:
    return f"--labels={','.join(map(str, scale))}"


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
    if truth(label) is not None and fold(label) not in names:
        return truth(label)
    if len(parts) == len(names) and set(numbers) <= {0, 1}:
        parts = [name for name, on in zip(names, numbers, strict=True) if on]
    if not set(parts) <= {*names, NONE, ""}:
        return None
    return next((index for index, name in enumerate(classes) if index and fold(name) in parts), 0)


def find_classes(data: Dataset) -> list[str]:
    """The classes that the data's labels spell, in order: by number, or else by name."""
    if names := data.table.names.get(data.label_column or ""):
        return names
    if scale := _scale_with_minus_one(data):
        others = [number for number in scale if number != _UNLABELLED]
        unlabelled = f"give {_option(others)}" if len(others) > 1 else "leave those cells empty"
        raise _may_be_a_class(
            data,
            f"If it is one, give {_option(scale)}. If it marks rows without a label, {unlabelled}.",
        )
    written = Counter(r.label for r in data.rows if r.label and whole(r.label) != _UNLABELLED)
    classes = list(in_order(label for label, _ in reversed(written.most_common())))
    # Many classes with under two rows each are texts, scores or ids.
    if len(classes) > max(written.total() / 2, FEW_CLASSES):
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
