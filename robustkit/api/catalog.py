"""What `robustkit list` shows."""

import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.spaces.kinds import KIND_PLUGINS
from robustkit.attacks.textattack import PREFIX
from robustkit.attacks.threats import THREATS
from robustkit.core.errors import describe
from robustkit.core.registry import Registry, package_of
from robustkit.defenses.registry import DEFENSES
from robustkit.models import Ability
from robustkit.models.sources import ADAPTERS
from robustkit.probes import PROBES
from robustkit.reports.terminal.catalog import CatalogEntry

Needs = Callable[[Any], Collection[Ability]]


def catalog() -> dict[str, list[CatalogEntry]]:
    """The methods of each kind, with what they need of a model and what `--set` can change."""
    about = "One of TextAttack's own recipes, under our referee. Needs robustkit[textattack]."
    textattack = CatalogEntry(f"{PREFIX}RECIPE", about, [Ability.SCORES.value], {})
    return {
        "attacks": [*_entries(ATTACKS, lambda build: build().search.needs), textattack],
        "threats": [e for each in (THREATS, KIND_PLUGINS) for e in _entries(each, lambda _: ())],
        "probes": list(_entries(PROBES, lambda build: build().needs)),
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
