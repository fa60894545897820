"""Matching labels as users write them to a model's classes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from robustkit.core.errors import InputError, listing
from robustkit.core.redaction import is_redacting, quoted
from robustkit.data.columns import FEW_CLASSES, LABELS_ORDER_ADVICE, looks_like_label, option
from robustkit.data.dataset import Dataset
from robustkit.text.names import NONE, fold, in_order, match_label, truth, whole

_UNLABELLED = -1  # how public data sets mark a row that has no label


def match_labels(
    data: Dataset, classes: Sequence[str], multilabel_classes: Sequence[str] = ()
) -> dict[str, int | None]:
    """Map each distinct label in the data to a class index.

    A blank label maps to None, and so does a -1 that cannot be one of the model's classes. Any
    other label without a class is refused.

    For a multi-label head, `multilabel_classes` lists all of its labels, and `classes` are `none`
    and the positive labels.
    """
    matched = {label: _match(label, data, classes, multilabel_classes) for label in data.labels()}
    unknown = [
        label
        for label, index in matched.items()
        if index is None and label.strip() and whole(label) != _UNLABELLED
    ]
    if unknown:
        places = (f"{quoted(label[:40], 200)} ({data.where_first(label)})" for label in unknown)
        advice = "Correct the data, or name the model's outputs in order with --labels A,B."
        may_propose = not (multilabel_classes or is_redacting())  # the labels may be texts
        if may_propose and (names := _names_for_outputs(data, classes)):
            advice = (
                f"{LABELS_ORDER_ADVICE} If the data has the same classes under other names, run "
                f"again with: {option('--labels', names)}"
            )
        raise InputError(
            f"{data.table.name} has labels that the model lacks: {listing(places, 5)}. "
            f"The model's are {listing(multilabel_classes) or describe_classes(classes)}. {advice}"
        )
    unmatched = any(index is None and label.strip() for label, index in matched.items())
    scale = _scale_with_minus_one(data) if unmatched and not multilabel_classes else []
    if 0 < len(scale) <= len(classes):
        if len(scale) < len(classes):
            scale = list(range(_UNLABELLED, len(classes) - 1))
        raise _may_be_a_class(
            data,
            f"If it is one, name the model's outputs in order as the data does: {_option(scale)}. "
            "If it marks rows without a label, leave those cells empty.",
        )
    return matched


def _names_for_outputs(data: Dataset, classes: Sequence[str]) -> Sequence[str]:
    """Propose the data's labels for `--labels`, if they may be the model's classes renamed."""
    written = [label for label in data.labels() if label and "," not in label]
    names = in_order(written)
    from_one = [str(number + 1) for number in range(len(classes))]
    if set(names) - {str(_UNLABELLED)} <= set(from_one) and len(names) > 1:
        return from_one
    named = {fold(name) for name in classes if whole(name) is None}
    typo = any(fold(name) in named for name in names)
    return names if len(names) == len(classes) and not typo else ()


def _scale_with_minus_one(data: Dataset) -> list[int]:
    """Return the data's labels in order, if they are numbers among which -1 may be a class."""
    if data.class_names or _UNLABELLED not in map(whole, data.labels()):
        return []
    rows = Counter(whole(row.label) for row in data if row.label)
    scale = sorted(number for number in rows if number is not None)
    stray = rows[_UNLABELLED] == 1 < max(rows.values())
    far_off = min((number for number in scale if number != _UNLABELLED), default=0) > 1
    return [] if None in rows or stray or far_off else scale


def _may_be_a_class(data: Dataset, advice: str) -> InputError:
    first = data.where_first(next(label for label in data.labels() if whole(label) == _UNLABELLED))
    return InputError(f"{data.table.name}, {first}: the label -1 may be a class. {advice}")


def _option(scale: Sequence[int]) -> str:
    return option("--labels", list(map(str, scale)))


def _match(
    label: str, data: Dataset, classes: Sequence[str], multilabel_classes: Sequence[str]
) -> int | None:
    if multilabel_classes:
        return _match_multilabel(label, classes, multilabel_classes)
    if data.indicators and label == NONE and len(classes) == 2 and len(data.label_indices) == 1:
        own = match_label(data.label_column or "", classes)
        return None if own is None else 1 - own
    # Prefer the data set's own class names, because it may number the classes in another order.
    names, number = data.class_names, whole(label)
    if number in range(len(names)) and {*map(fold, names)} <= {*map(fold, classes)}:
        label = names[number or 0]
    return match_label(label, classes)


def _match_multilabel(
    label: str, classes: Sequence[str], multilabel_classes: Sequence[str]
) -> int | None:
    """Match a label for a multi-label head.

    The label is a list of names, a 0 or 1 for each of the head's labels, or a single 0 or 1 for any
    positive label.
    """
    if (flag := _flag(label, multilabel_classes)) is not None:
        return flag
    if (parts := _named_labels(label, multilabel_classes)) is None:
        return None
    return next((index for index, name in enumerate(classes) if index and fold(name) in parts), 0)


def _flag(label: str, names: Sequence[str]) -> int | None:
    """Read a label that says only whether any positive label applies."""
    if whole(label) in (0, 1):
        return whole(label)
    return None if fold(label) in map(fold, names) else truth(label)


def _named_labels(label: str, multilabel_classes: Sequence[str]) -> set[str] | None:
    parts = [fold(part.strip(" '\"")) for part in re.split("[,;|]", label.strip("[](){}"))]
    numbers, names = [whole(part) for part in parts], [fold(name) for name in multilabel_classes]
    if len(parts) == len(names) and set(numbers) <= {0, 1}:
        parts = [name for name, on in zip(names, numbers, strict=True) if on]
    return set(parts) if set(parts) <= {*names, NONE, ""} else None


def label_states(
    data: Dataset, classes: Sequence[str], multilabel_classes: Sequence[str]
) -> dict[str, list[bool | None]]:
    """For each label as the data writes it, whether each of a multi-label head's labels applies.

    It is None for a head's label that the data never names, unless that one is positive.
    """
    names, positive = [fold(name) for name in multilabel_classes], {*map(fold, classes[1:])}
    flags = {label: _flag(label, names) for label in data.labels()}
    named = {label: _named_labels(label, names) or set() for label in flags if flags[label] is None}
    covered = positive.union(*named.values())

    def state(label: str, name: str) -> bool | None:
        if label in named:
            return name in named[label] if name in covered else None
        return False if name in positive and not flags[label] else None

    return {label: [state(label, name) for name in names] for label in flags}


def find_classes(data: Dataset) -> list[str]:
    """List the classes that occur in the data's labels, ordered by number or else by name."""
    if data.class_names:
        return data.class_names
    if scale := _scale_with_minus_one(data):
        others = [number for number in scale if number != _UNLABELLED]
        unlabelled = f"give {_option(others)}" if len(others) > 1 else "leave those cells empty"
        raise _may_be_a_class(
            data,
            f"If it is one, give {_option(scale)}. If it marks rows without a label, {unlabelled}.",
        )
    written = Counter(r.label for r in data.rows if r.label and whole(r.label) != _UNLABELLED)
    classes = list(in_order(label for label, _ in reversed(written.most_common())))
    # A column with many values and under two rows for each holds texts, scores or ids.
    if len(classes) > max(written.total() / 2, FEW_CLASSES):
        raise InputError(
            f"Column {data.label_column!r} of {data.table.name} has {len(classes):,} different "
            f"labels in {written.total():,} rows. Name the column of classes with --label-column."
        )
    _refuse_outliers(data, written)
    return classes


def _refuse_outliers(data: Dataset, written: Counter[str]) -> None:
    """Refuse an outlying label, such as a typo, a total or an `n/a`, which would become a class."""
    sizes: Counter[int | str] = Counter()
    keys = {label: fold(label) if (n := whole(label)) is None else n for label in written}
    for label, rows in written.items():
        sizes[keys[label]] += rows
    usual, most = sizes.most_common(1)[0] if sizes else (None, 0)
    for label, key in keys.items():
        alone = sizes[key] == 1 < most
        if alone or (isinstance(usual, int) and isinstance(key, str)):
            raise InputError(
                f"{data.table.name}, {data.where_first(label)}: the label {quoted(label, 40)} "
                f"{'is on no other row' if alone else 'is not a number, unlike most others'}. "
                "Correct or remove the row, or name every class with --labels A,B."
            )


def describe_classes(classes: Sequence[str]) -> str:
    """List the classes for a message, each with its index unless the names are numbers."""
    numbered = all(whole(name) is not None for name in classes)
    return listing(name if numbered else f"{name} ({i})" for i, name in enumerate(classes))


_ROWS, _ENDS = 1000, 100  # how many rows are checked, and how many characters at each end
_MOST, _FEWEST = 0.8, 4  # the share of rows that must show a label, and the fewest rows to judge by


def refuse_labels_in_texts(data: Dataset, classes: Sequence[str]) -> None:
    """Refuse unlabelled data whose texts start or end with a usual label or one of `classes`.

    This is a final check, for the layouts that no reader detects.
    """
    if data.label_indices:
        return
    rows = list(islice((row for row in data if row.has_text), _ROWS))
    if len(rows) < _FEWEST:
        return
    own = {fold(name) for name in classes}
    word = "|".join([*map(re.escape, sorted(own, key=len, reverse=True)), r"\w+"])
    places = {
        "start": re.compile(rf"^\W*(?:\d+\W+)?({word})\W"),
        "end": re.compile(rf"\W({word})\W*$"),
    }
    for place, pattern in places.items():
        labelled = []
        for row in rows:
            end = row.fields[0][:_ENDS] if place == "start" else row.fields[-1][-_ENDS:]
            label = found[1] if (found := pattern.search(fold(end))) else ""
            if whole(label) is None and (label in own or looks_like_label(label)):
                labelled.append((row, label))
        if len(labelled) >= _MOST * len(rows):
            row, label = labelled[0]
            raise InputError(
                f"Most texts of {data.table.name} {place} with a label, as {label!r} on "
                f"{data.table.where(row.index)}. Put the labels in a column of their own, named "
                "label. If they are part of the texts, give --label-column none."
            )
