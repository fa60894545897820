"""What `robustkit list` shows."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, NamedTuple

from rich.console import Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.spaces.kinds import KIND_PLUGINS
from robustkit.attacks.textattack import PREFIX
from robustkit.attacks.threats import THREATS
from robustkit.auditing.run import PARTS
from robustkit.core.errors import describe
from robustkit.core.registry import Registry, package_of
from robustkit.defenses.registry import DEFENSES
from robustkit.models import Ability
from robustkit.models.options import ADAPTERS
from robustkit.probes import PROBES
from robustkit.reports.formats.terminal import plain

Needs = Callable[[Any], Collection[Ability]]


class CatalogEntry(NamedTuple):
    name: str
    about: str
    needs: list[str]
    parameters: dict[str, Any]
    plugin: str | None = None
    """The package that adds the method, unless it is built in."""
    error: str | None = None
    """Why the plugin cannot be used, if it cannot."""


def catalog() -> dict[str, list[CatalogEntry]]:
    """The methods of each kind, with what they need of a model and what `--set` can change."""
    about = "One of TextAttack's own recipes, under our referee. Needs robustkit[textattack]."
    textattack = CatalogEntry(f"{PREFIX}RECIPE", about, [Ability.SCORES.value], {})
    return {
        "attacks": [*_entries(ATTACKS, lambda build: build().search.needs), textattack],
        "threats": [e for each in (THREATS, KIND_PLUGINS) for e in _entries(each, lambda _: ())],
        "probes": list(_entries(PROBES, lambda build: build().needs)),
        "parts": [entry._replace(parameters={}) for entry in _entries(PARTS, lambda _: ())],
        "defenses": list(_entries(DEFENSES, lambda build: build().needs)),
        "models": [
            entry._replace(name=f"{entry.name}:LOCATION", parameters={})
            for entry in _entries(ADAPTERS, lambda build: ())
        ],
    }


def _entries(registry: Registry[Any], needs: Needs) -> Iterator[CatalogEntry]:
    for name in registry.built_in:
        yield _entry(name, registry[name], needs)
    for name, points in registry.plugins().items():
        try:
            entry = _entry(name, registry.load_plugin(name), needs)
        except Exception as error:
            entry = CatalogEntry(name, "", [], {}, error=describe(error))
        yield entry._replace(plugin=", ".join(map(package_of, points)))


def _entry(name: str, build: Callable[..., object], needs: Needs) -> CatalogEntry:
    needed, about = needs(build), inspect.cleandoc(build.__doc__ or "").partition("\n")[0]
    is_generated = about.startswith(f"{getattr(build, '__name__', '')}(")  # by `dataclass`
    return CatalogEntry(
        name=name,
        about="" if is_generated else about,
        needs=[ability.value for ability in Ability if ability in needed],
        parameters=_defaults(build),
    )


def _defaults(build: Callable[..., object]) -> dict[str, Any]:
    defaults = {key: each.default for key, each in inspect.signature(build).parameters.items()}
    for each in fields(build) if is_dataclass(build) else ():
        if each.init and each.default_factory is not MISSING:
            defaults[each.name] = each.default_factory()
    return defaults


def catalog_tables(catalog: dict[str, list[CatalogEntry]]) -> Group:
    tables = (_table(kind, entries) for kind, entries in catalog.items() if entries)
    return Group(*(Padding(table, (0, 0, 1, 0)) for table in tables))


def _table(kind: str, entries: list[CatalogEntry]) -> Table:
    needs = "Needs" if any(entry.needs for entry in entries) else ""
    table = Table(kind.capitalize(), needs, "What it does", box=None, padding=(0, 2, 0, 0))
    table.columns[0].no_wrap = True
    table.columns[2].overflow = "fold"
    for entry in entries:
        lines = [plain(entry.about)] if entry.about else []
        if entry.error:
            lines.append(plain(f"Broken. {entry.error}", "red"))
        if entry.plugin and entry.plugin not in (entry.error or ""):
            lines.append(plain(f"From the plugin {entry.plugin}.", "dim"))
        if entry.parameters:
            settable = " ".join(f"{key}={_shown(value)}" for key, value in entry.parameters.items())
            lines.append(plain(f"--set {entry.name}.KEY=VALUE: {settable}", "dim"))
        table.add_row(plain(entry.name, "bold"), ", ".join(entry.needs), Text("\n").join(lines))
    return table


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
