"""Finds methods by name, among the built-in ones and those of installed plugins.

Nothing is imported until it is asked for. So the command line starts quickly, and a broken plugin
affects only the commands that name it.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from robustkit.core.errors import InputError, describe, listing, unknown

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")

NAME = re.compile(r"[a-z0-9][a-z0-9_+-]*")
"""What a plugin may be called. Commas, dots and colons have a meaning in options."""


class PluginError(InputError):
    """An installed plugin cannot be used. The message names it, its package and the cause."""


@dataclass(frozen=True)
class Registry(Generic[T]):
    """The methods of one kind. Each is a function or a class whose parameters `--set` changes."""

    kind: str
    """What messages call one method."""
    group: str
    """The entry point group in which packages add methods."""
    built_in: Mapping[str, str]
    """For each name, `module:attribute`."""
    makes: tuple[type, ...] = ()
    """What a plugin must return when it is called without arguments. If empty, it is not called."""
    reserved: Collection[str] = ()
    """Names that no plugin may take, beside the built-in ones."""

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.built_in, *self.plugins()]))

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self.plugins()

    def __getitem__(self, name: str) -> T:
        """A built-in name always means the built-in method, whatever is installed."""
        key = name.strip().lower()
        if key in self.built_in:
            return cast(T, resolve_name(self.built_in[key]))
        if key not in self.plugins():
            raise unknown(self.kind, name, self)
        return self.load_plugin(key)

    def plugins(self) -> dict[str, list["EntryPoint"]]:
        """The installed entry points by name, without importing any. Packages may share a name."""
        from importlib.metadata import entry_points  # slow to import, and seldom needed

        found: dict[str, list[EntryPoint]] = {}
        for point in entry_points(group=self.group):
            found.setdefault(point.name.lower(), []).append(point)
        return dict(sorted(found.items()))

    def load_plugin(self, name: str) -> T:
        """Import and check one of the `plugins`. Whatever goes wrong raises `PluginError`."""
        points = self.plugins()[name]
        try:
            if name in self.built_in or name in self.reserved:
                raise InputError("robustkit uses that name itself")
            if not NAME.fullmatch(name):
                raise InputError("its name may hold only letters, digits, -, _ and +")
            if len(points) > 1:
                raise InputError("more than one package has that name for it")
            return cast(T, self._checked(name, points[0].load()))
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"The {self.kind} {name!r} of {listing(sorted(map(package_of, points)))} cannot be "
                f"used: {describe(error).rstrip('.'):.300}. Mend, update or uninstall the package."
            ) from error

    def versions(self, names: Iterable[str]) -> dict[str, str]:
        """The version of each package that one of these methods comes from."""
        asked = [name for name in names if name not in self.built_in]
        packages = (point.dist for name in asked for point in self.plugins().get(name, ()))
        return {package.name: package.version for package in packages if package}

    def _checked(self, name: str, build: Any) -> Any:
        if not callable(build):
            raise InputError("its entry point is not a function or a class")
        if not self.makes:
            return build
        for each in inspect.signature(build).parameters.values():
            if each.default is each.empty:
                raise InputError(f"its parameter {each.name!r} needs a default")
        made: Any = build()
        if not isinstance(made, self.makes):
            wanted = " or a ".join(kind.__name__ for kind in self.makes)
            raise InputError(f"its entry point gives a {type(made).__name__}, and not a {wanted}")
        if (own := getattr(made, "name", None)) != name:
            raise InputError(f"its name is {own!r}, and must be that of its entry point")
        return build


def package_of(point: "EntryPoint") -> str:
    """The name and version of the package that declares an entry point."""
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.value


def exports(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in its submodule of `package`."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
