"""Names of columns and classes, as people write them."""

import unicodedata
from collections.abc import Iterable, Sequence

NONE = "none"
"""The class of a text on which no label fires."""

_TRUTHS = {"false": 0, "true": 1}


def fold(name: str) -> str:
    """A column name or label as it is compared: in any letter case, with any space around it."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def whole(label: str) -> int | None:
    """The whole number that a label spells, as in `1`, `1.0` or `1,0`."""
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def truth(label: str) -> int | None:
    """1 for `True` and 0 for `False`, in any letter case."""
    return _TRUTHS.get(fold(label))


def match_label(label: str, classes: Sequence[str]) -> int | None:
    """The class that a label means: by name in any case, else a whole number is an index.

    Classes that are themselves named by numbers, such as 1 to 5, are matched by name alone.
    Of two classes, `False` and `True` stand for 0 and 1.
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


def in_order(labels: Iterable[str]) -> Sequence[str]:
    """Each class once, as a model most often counts them: by number, or else by name. Of two
    spellings of a name, the later is kept."""
    names = {fold(label): label for label in labels}
    numbers = [number for label in names if (number := whole(label)) is not None]
    if len(numbers) == len(names):
        return [str(number) for number in sorted(set(numbers))]
    return [names[name] for name in sorted(names)]
