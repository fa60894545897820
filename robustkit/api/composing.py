"""From a run's options to its recipes, its threat and its judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from robustkit.api import options as opt
from robustkit.attacks.bridge import PREFIX, textattack_recipe
from robustkit.attacks.judge import Judge
from robustkit.attacks.parts import NO_CAP, Cap, Recipe
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.threats import DEFAULT, THREATS, Threat, listed
from robustkit.core.errors import InputError
from robustkit.data.synonyms import read_synonyms
from robustkit.runs.records import ThreatInfo
from robustkit.runs.settings import AttackSettings, ThreatSettings


class Composition(NamedTuple):
    settings: AttackSettings
    recipes: list[Recipe]
    threat: ThreatInfo | None
    judge: Judge | None


def compose(options: dict[str, Any]) -> Composition:
    """`attack` and `threat` may hold the user's own objects; the settings keep their names."""
    asked = options.get("attack", ())
    asked = asked if isinstance(asked, list | tuple) else [asked]
    own = {recipe.name: recipe for recipe in asked if isinstance(recipe, Recipe)}
    if own:
        options = options | {"attack": [getattr(each, "name", each) for each in asked]}
    settings = opt.validate(AttackSettings, named_threat(options))
    names = tuple(dict.fromkeys(n if n in own else n.lower() for n in settings.attack))
    own |= {n: textattack_recipe(n) for n in names if n.startswith(PREFIX) and n not in own}

    # A threat that is asked for holds for every attack; the default, for `standard` alone.
    given = bool(settings.threat or settings.synonyms)
    under = [name for name in names if given or (name == "standard" and name not in own)]
    builders: dict[str, Callable[..., Any]] = {n: ATTACKS[n] for n in names if n not in own}
    if under:
        threat_name, builders[threat_name] = threat_builder(settings, options.get("threat"))
    if not settings.no_judge:
        builders["judge"] = Judge
    arguments = opt.configure(builders, settings.set)
    built = {name: build(**arguments[name]) for name, build in builders.items()}

    recipes = {name: own.get(name) or built[name] for name in names}
    info = None
    if under:
        threat = capped(built[threat_name], settings)
        recipes |= zip(under, threat.impose([recipes[name] for name in under]), strict=True)
        info = threat_info(threat, under)
    judge = built.get("judge") if any(recipe.swaps for recipe in recipes.values()) else None
    settings = settings.model_copy(update={"attack": names, "set": opt.flatten(arguments)})
    return Composition(settings, list(recipes.values()), info, judge)


def named_threat(options: dict[str, Any]) -> dict[str, Any]:
    """The user's own goes on record in brackets, as a function does, since no flag names it."""
    threat = options.get("threat")
    return options | {"threat": f"<{threat.name}>"} if isinstance(threat, Threat) else options


def threat_builder(settings: ThreatSettings, given: Any) -> tuple[str, Callable[..., Threat]]:
    """The name that `--set` knows the threat by, and what takes those parameters."""
    name = (settings.threat or DEFAULT).strip().lower()
    if settings.synonyms:
        if not THREATS[name]().space.swaps:
            raise InputError(f"--synonyms is a threat of its own. Leave out --threat {name}.")
        path = Path(settings.synonyms).expanduser()
        given = listed(path.name, read_synonyms(path))
    return ("threat", lambda: given) if isinstance(given, Threat) else (name, THREATS[name])


def capped(threat: Threat, settings: ThreatSettings) -> Threat:
    cap = Cap(settings.max_edit_rate, settings.max_edits)
    return threat if cap == NO_CAP else replace(threat, cap=cap)


def threat_info(threat: Threat, attacks: Sequence[str]) -> ThreatInfo:
    rate, words, _ = threat.cap
    return ThreatInfo(name=threat.name, attacks=tuple(attacks), max_edit_rate=rate, max_edits=words)
