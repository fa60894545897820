"""Names for parts that are imported only when someone asks for them."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from robustkit.core.errors import unknown

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps the names that users type to objects, each given as `module:attribute`."""

    def __init__(self, kind: str, entries: dict[str, str]) -> None:
        self.kind = kind
        self._entries = entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> T:
        path = self._entries.get(name.strip().lower())
        if path is None:
            raise unknown(self.kind, name, self._entries)
        return cast(T, resolve_name(path))
