"""Comparing the names of columns and classes in the forms that people write them."""

import unicodedata
from collections.abc import Iterable, Sequence

NONE = "none"
"""The class of a text on which no label fires."""

_TRUTHS = {"false": 0, "true": 1}


def fold(name: str) -> str:
    """Normalise a column name or label for comparison, ignoring case and surrounding spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def whole(label: str) -> int | None:
    """Return the whole number that a label spells, as in `1`, `1.0` or `1,0`, or else None."""
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def truth(label: str) -> int | None:
    """Return 1 for `True` and 0 for `False`, in any letter case, and None for anything else."""
    return _TRUTHS.get(fold(label))


def match_label(label: str, classes: Sequence[str]) -> int | None:
    """Find the index of the class that a label means, or None if there is no such class.

    A label matches a class name in any letter case. Failing that, a whole number is read as an
    index. Classes that are themselves named by numbers, such as 1 to 5, are matched by name only.
    If there are two classes, `False` and `True` mean 0 and 1.
    """
    names = [fold(name) for name in classes]
    if fold(label) in names:
        return names.index(fold(label))
    number, numbers = whole(label), [whole(name) for name in classes]
    if number is None and len(classes) == 2:
        number = truth(label)
    if number is None:
        return None
    if None not in numbers:
        return numbers.index(number) if number in numbers else None
    return number if 0 <= number < len(classes) else None


def are_numbered(classes: Sequence[str]) -> bool:
    """Whether the classes have no names but their indices, as in `0` or `LABEL_0`."""
    return all(name in (str(index), f"LABEL_{index}") for index, name in enumerate(classes))


def in_order(labels: Iterable[str]) -> Sequence[str]:
    """List each class once, in the order that models usually have: by number, or else by name.

    If a name is spelled in two ways, the later spelling is kept.
    """
    names = {fold(label): label for label in labels}
    numbers = [number for label in names if (number := whole(label)) is not None]
    if len(numbers) == len(names):
        return [str(number) for number in sorted(set(numbers))]
    return [names[name] for name in sorted(names)]
