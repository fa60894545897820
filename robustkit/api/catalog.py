"""What `robustkit list` shows."""

import inspect
from collections.abc import Callable, Collection

from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.textattack import PREFIX
from robustkit.attacks.threats import THREATS
from robustkit.defenses.registry import DEFENSES
from robustkit.models import Ability
from robustkit.probes.registry import PROBES
from robustkit.reports.terminal.catalog import CatalogEntry


def catalog() -> dict[str, list[CatalogEntry]]:
    """The methods of each kind, with what they need of a model and what `--set` can change."""
    about = "One of TextAttack's own recipes, under our referee. Needs robustkit[textattack]."
    bridge = CatalogEntry(f"{PREFIX}RECIPE", about, [Ability.SCORES.value], {})
    attacks = [_entry(name, ATTACKS[name], ATTACKS[name]().search.needs) for name in ATTACKS]
    threats = [_entry(name, THREATS[name], []) for name in THREATS]
    probes = [_entry(name, PROBES[name], PROBES[name]().needs) for name in PROBES]
    defenses = [_entry(name, DEFENSES[name], DEFENSES[name].needs) for name in DEFENSES]
    attacks.append(bridge)
    return {"attacks": attacks, "threats": threats, "probes": probes, "defenses": defenses}


def _entry(name: str, build: Callable[..., object], needs: Collection[Ability]) -> CatalogEntry:
    return CatalogEntry(
        name=name,
        about=(inspect.getdoc(build) or "").splitlines()[0],
        needs=[ability.value for ability in Ability if ability in needs],
        parameters={key: p.default for key, p in inspect.signature(build).parameters.items()},
    )
