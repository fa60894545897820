"""From a run's options to its recipes, its threat and its judge."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from robustkit.attacks.constraints import NO_CAP, Cap, Constraint, KeepMatches, KeepQuoted, MaxAdded
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.judge import Judge
from robustkit.attacks.parts import Part
from robustkit.attacks.recipes import ATTACKS, textattack_recipe
from robustkit.attacks.spaces.kinds import KIND_PLUGINS
from robustkit.attacks.textattack import PREFIX
from robustkit.attacks.threats import THREATS, Threat, listed, threat_named, union
from robustkit.core.errors import InputError
from robustkit.core.hashing import is_users_own
from robustkit.data.synonyms import read_synonyms
from robustkit.inputs import options as opt
from robustkit.runs.attack.records import OTHER_EDITS, ThreatInfo
from robustkit.runs.attack.task import task_type, usual_attacks
from robustkit.runs.settings import AttackSettings, ThreatSettings, split_names
from robustkit.text.kinds import Kind

Method = TypeVar("Method", Recipe, Threat)


class Composition(NamedTuple):
    settings: AttackSettings
    recipes: list[Recipe]
    threat: ThreatInfo | None
    judge: Judge | None
    untried: tuple[str, ...]
    """The built-in kinds of edit that the run leaves out."""
    custom: list[Recipe | Threat]
    """The recipes and threats that have a part of the user's own."""
    plugins: dict[str, str]
    """The versions of the packages whose attacks and threats the run uses."""
    given: tuple[str, ...]
    """The names of the recipes that were given as objects."""
    kinds: tuple[Kind, ...]
    """The kinds of edit that plugins add."""


def compose(options: dict[str, Any]) -> Composition:
    """`attack` and `threat` may hold the user's own objects; the settings keep their names."""
    asked = options.get("attack", ())
    asked = asked if isinstance(asked, list | tuple) else [asked]
    own = {recipe.name: recipe for recipe in asked if isinstance(recipe, Recipe)}
    objects = tuple(own)
    if own:
        options = options | {"attack": [getattr(each, "name", each) for each in asked]}
    settings = opt.validate(AttackSettings, named_threat(options))
    wanted = settings.attack if "attack" in options else usual_attacks(settings)
    names = tuple(dict.fromkeys(n if n in own else n.lower() for n in wanted))
    own |= {n: textattack_recipe(n) for n in names if n.startswith(PREFIX) and n not in own}

    # A threat that the user asks for holds for every attack. The default holds for `standard` only.
    given = bool(settings.threat or settings.synonyms)
    under = [name for name in names if given or (name == "standard" and name not in own)]
    attacks = {name: ATTACKS[name] for name in names if name not in own}
    members = threat_builders(settings, options.get("threat")) if under else {}
    builders = opt.by_name(attacks, members, {} if settings.no_judge else {"judge": Judge})
    arguments = opt.configure(builders, settings.set)
    built = {name: build(**arguments[name]) for name, build in builders.items()}

    recipes = {name: _limited(own.get(name) or built[name], settings) for name in names}
    for recipe in recipes.values():
        if recipe.search.needs_judge and settings.no_judge:
            raise InputError(
                f"{recipe.name} keeps only the texts that the judge accepts. Leave out --no-judge."
            )
    info = None
    if under:
        threat = joined([built[name] for name in members], settings)
        recipes |= zip(under, threat.impose([recipes[name] for name in under]), strict=True)
        info = ThreatInfo.of(threat.name, under, threat.cap.rate, threat.cap.words, settings)
    judge = built.get("judge") if any(recipe.swaps for recipe in recipes.values()) else None
    settings = settings.model_copy(update={"attack": names, "set": opt.flatten(arguments)})
    parts = [built[name] for name in members]
    methods = [*own.values(), *(built[name] for name in attacks), *parts]
    custom = [m for m in methods if _plugin_kinds(m) or any(map(is_users_own, parts_of([m])))]
    kinds = {kind.name: kind for method in custom for kind in _plugin_kinds(method)}
    plugins = ATTACKS.versions(attacks) | THREATS.versions(members) | KIND_PLUGINS.versions(kinds)
    tried = {*(name for part in parts for name in part.name.split(",")), *names}
    untried = tuple(name for name in (*THREATS.built_in, *OTHER_EDITS) if name not in tried)
    return Composition(
        settings,
        list(recipes.values()),
        info,
        judge,
        untried,
        custom,
        plugins,
        objects,
        (*kinds.values(),),
    )


def _plugin_kinds(method: Recipe | Threat) -> Sequence[Kind]:
    return method.space.plugin_kinds if method.space else ()


def parts_of(methods: Iterable[Recipe | Threat]) -> Iterator[Part]:
    for method in methods:
        yield from filter(
            None, (method.space, *method.constraints, getattr(method, "search", None))
        )


def named_threat(options: dict[str, Any]) -> dict[str, Any]:
    """Replace threat objects with their names in angle brackets, as the record writes them."""
    if not (asked := _asked(options.get("threat"))):
        return options
    names = (f"<{each.name}>" if isinstance(each, Threat) else each for each in asked)
    return options | {"threat": ",".join(names)}


def threat_builders(settings: ThreatSettings, given: Any) -> dict[str, Callable[..., Threat]]:
    """The function that builds each member of the run's threat, under the name that `--set` uses.
    `--synonyms` takes the place of the members that swap words."""
    default = ",".join(task_type(settings).threats)
    asked = _asked(given) or _asked("synonym" if settings.synonyms else default)
    named = {each: threat_named(each) for each in asked if isinstance(each, str)}
    own = [each for each in asked if isinstance(each, Threat)]
    if settings.synonyms:
        kept = {name: build for name, build in named.items() if not build().space.swaps}
        if kept == named:
            raise InputError(
                f"--synonyms is a threat of its own. Leave out --threat {settings.threat}, or join "
                f"the two with --threat synonym,{settings.threat}."
            )
        path = Path(settings.synonyms).expanduser()
        named, own = kept, [listed(path.name, read_synonyms(path)), *own]
    fixed = {f"threat {number}": _constant(threat) for number, threat in enumerate(own)}
    return fixed | named


def _asked(given: Any) -> list[str | Threat]:
    """Each threat once. Names are in the registry's order, so that one union has one spelling."""
    each = given if isinstance(given, list | tuple) else [given] if given else []
    names = {
        n.lower() for one in each if not isinstance(one, Threat) for n in split_names(str(one))
    }
    known = [name for name in THREATS.built_in if name in names]
    return [*known, *sorted(names - {*known, ""}), *(t for t in each if isinstance(t, Threat))]


def _constant(threat: Threat) -> Callable[[], Threat]:
    return lambda: threat


def joined(members: Sequence[Threat], settings: ThreatSettings) -> Threat:
    """The union of the members, under the run's own limits."""
    cap = Cap(settings.max_edit_rate, settings.max_edits)
    capped = [each if cap == NO_CAP else replace(each, cap=cap) for each in members]
    return _limited(union(capped), settings)


def _limited(method: Method, settings: ThreatSettings) -> Method:
    """Add the constraints of `--protect`, `--reader` and `--max-added`, unless it has them."""
    limits: list[Constraint] = []
    if settings.protect:
        limits.append(KeepMatches(tuple(sorted(set(settings.protect)))))
    if settings.reader == "model":
        limits.append(KeepQuoted())
    if settings.max_added is not None:
        limits.append(MaxAdded(settings.max_added))
    new: list[Constraint] = [limit for limit in limits if limit not in method.constraints]
    return replace(method, constraints=[*method.constraints, *new]) if new else method
