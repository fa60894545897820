"""What `robustkit list` shows."""

import inspect

from robustkit.attacks.bridge import PREFIX
from robustkit.attacks.recipes import ATTACKS
from robustkit.models import Ability
from robustkit.reports.catalog import Entry


def catalog() -> dict[str, list[Entry]]:
    """The methods of each kind, with what they need of a model and what `--set` can change."""
    about = "One of TextAttack's own recipes, under our referee. Needs robustkit[textattack]."
    bridge = Entry(f"{PREFIX}RECIPE", about, [Ability.SCORES.value], {})
    return {"attacks": [*map(_attack, ATTACKS), bridge]}


def _attack(name: str) -> Entry:
    build = ATTACKS[name]
    return Entry(
        name=name,
        about=(inspect.getdoc(build) or "").splitlines()[0],
        needs=[ability.value for ability in Ability if ability in build().search.needs],
        parameters={key: p.default for key, p in inspect.signature(build).parameters.items()},
    )
