"""Finding the classes that are too rare to move a run's overall accuracy."""

from collections.abc import Mapping

FEW_CLASSES = 6
"""Up to this many classes, a summary has room for a line on each."""

_RARE = 1 / 3  # of the rows of the commonest class; with two classes, a quarter of all rows
_LEAST_ROWS = 20  # fewer say little about how common a class is


def rare_classes(class_rows: Mapping[str, int]) -> tuple[str, ...]:
    """The rare classes, rarest first, given the rows of each class.

    Among many classes some are always small, as in any set of intents. They are hidden in the
    overall rate only if one class has most of the rows.
    """
    sizes = sorted((rows, name) for name, rows in class_rows.items() if rows)
    total = sum(class_rows.values())
    if total < _LEAST_ROWS:
        return ()
    most = sizes[-1][0]
    if len(sizes) > FEW_CLASSES and most <= total / 2:
        return ()
    return tuple(name for rows, name in sizes if rows <= _RARE * most)
