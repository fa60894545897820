"""What `robustkit list` shows."""

import inspect
from collections.abc import Callable

from robustkit.attacks.bridge import PREFIX
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.threats import THREATS
from robustkit.models import Ability
from robustkit.reports.catalog import Entry


def catalog() -> dict[str, list[Entry]]:
    """The methods of each kind, with what they need of a model and what `--set` can change."""
    about = "One of TextAttack's own recipes, under our referee. Needs robustkit[textattack]."
    bridge = Entry(f"{PREFIX}RECIPE", about, [Ability.SCORES.value], {})
    threats = [_entry(name, THREATS[name], []) for name in THREATS]
    return {"attacks": [*map(_attack, ATTACKS), bridge], "threats": threats}


def _attack(name: str) -> Entry:
    needs = ATTACKS[name]().search.needs
    return _entry(name, ATTACKS[name], [ability.value for ability in Ability if ability in needs])


def _entry(name: str, build: Callable[..., object], needs: list[str]) -> Entry:
    return Entry(
        name=name,
        about=(inspect.getdoc(build) or "").splitlines()[0],
        needs=needs,
        parameters={key: p.default for key, p in inspect.signature(build).parameters.items()},
    )
