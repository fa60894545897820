"""What spaces, constraints and searches share, and the strings that stand for them in run folders.

Resuming and `--baseline` compare these strings, so they are stored data. Each built-in part spells
its own in `IDENTITY`, and no class or attribute name enters it. A part may therefore be renamed,
but its `IDENTITY` changes only when its edits or its search do.
"""

from string import Formatter
from typing import Any

from robustkit.attacks.resources import Resources


class Part:
    """A space, a constraint or a search.

    A run knows a built-in part by its `IDENTITY`, and any other part by its `repr`.
    """

    swaps: frozenset[str] = frozenset()
    """The kinds of its edits that substitute one word for another. The judge checks those."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def prepare(self, resources: Resources) -> None:
        """Load what the part needs. It is called once, before the first row.

        Args:
            resources: The run's model and language, and the helper models that its parts share.
        """


def identity(value: object) -> str:
    """The `IDENTITY` of the value's own class, with each `{attribute}` filled in.

    An `IDENTITY` is not inherited, since a subclass behaves otherwise. A value without one, such
    as a number or a part that a user wrote, stands as its `repr`.
    """
    if (template := vars(type(value)).get("IDENTITY")) is not None:
        return _Template().format(template, value)
    if type(value) is list:
        return f"[{', '.join(map(identity, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(identity, value))}{',' * (len(value) == 1)})"
    return repr(value)


class _Template(Formatter):
    """`{name}` is the identity of an attribute, and `{name!s}` is its plain text."""

    def get_value(self, key: int | str, args: Any, kwargs: Any) -> Any:
        return getattr(args[0], str(key))

    def convert_field(self, value: Any, conversion: str | None) -> str:
        return str(value) if conversion else identity(value)
