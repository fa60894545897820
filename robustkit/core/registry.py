"""Names for parts that are imported only when someone asks for them."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar, cast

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


def exports(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in its submodule of `package`."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
