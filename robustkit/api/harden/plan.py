"""From the options of `harden` to defenses that are ready to train."""

from typing import Any, NamedTuple

from robustkit.api import options as opt
from robustkit.api.attack.recipes import joined, named_threat, parts_of, threat_builders
from robustkit.api.attack.resources import find_language, read_unlabeled, wrong_language
from robustkit.api.inputs import model_source
from robustkit.api.train.setup import TrainingSetup, settable
from robustkit.api.train.splits import RawSplits
from robustkit.attacks.resources import Resources, WrongLanguage
from robustkit.attacks.threats import THREATS, Threat
from robustkit.core.errors import InputError, count
from robustkit.core.hashing import class_fingerprint, fingerprint, is_users_own
from robustkit.data.dataset import DataSource
from robustkit.defenses.base import Defense, Kit
from robustkit.defenses.compose import DefenseStack, stack_defenses
from robustkit.defenses.registry import DEFENSES
from robustkit.runs.harden import Evaluation
from robustkit.runs.settings import HardenSettings
from robustkit.text.words import Fields


class HardenPlan(NamedTuple):
    """What `harden` was asked to do, after checking."""

    settings: HardenSettings
    stack: DefenseStack
    threat: Threat
    members: list[Threat]
    """The threats of which `threat` is the union."""
    evaluation: Evaluation
    unlabeled: DataSource | None
    arguments: dict[str, dict[str, Any]]
    plugins: dict[str, str]
    """The versions of the packages whose defenses and threats the run uses."""


def plan_harden(model: Any, options: dict[str, Any]) -> HardenPlan:
    """`defense` and `threat` may hold the user's own objects; the settings keep their names."""
    asked, unlabeled = options.get("defense", ()), options.get("unlabeled")
    asked = asked if isinstance(asked, list | tuple) else [asked]
    own = {each.name: each for each in asked if isinstance(each, Defense)}
    named = {"unlabeled": model_source(unlabeled)}
    named_defenses = {"defense": [getattr(each, "name", each) for each in asked]} if own else {}
    settings = opt.validate(HardenSettings, named_threat(options) | named | named_defenses)
    names = tuple(dict.fromkeys(name if name in own else name.lower() for name in settings.defense))
    kinds = {name: DEFENSES[name] for name in names if name not in own}
    builders = threat_builders(settings, options.get("threat"))
    methods = opt.by_name(kinds, builders, {"evaluation": Evaluation}, settable(model))
    arguments = opt.configure(methods, settings.set)
    stack = stack_defenses([own.get(name) or kinds[name](**arguments[name]) for name in names])
    if unlabeled is not None and not stack.pretraining:
        raise InputError("--unlabeled is for moco and in-batch. Add one to --defense.")
    members = [build(**arguments[name]) for name, build in builders.items()]
    return HardenPlan(
        settings.model_copy(update={"defense": names, "set": opt.flatten(arguments)}),
        stack,
        joined(members, settings),
        members,
        Evaluation(**arguments["evaluation"]),
        unlabeled,
        arguments,
        DEFENSES.versions(kinds) | THREATS.versions(builders),
    )


def prepare_defenses(plan: HardenPlan, setup: TrainingSetup, sources: RawSplits) -> None:
    """Prepare each defense, and record a fingerprint of what they learn from."""
    settings, (plain, run, _) = plan.settings, setup
    resources = Resources(plain.model, language=find_language(settings, sources.train))
    kit = Kit(
        plain.model,
        plain.splits,
        _unlabeled(plan, setup),
        plan.threat,
        resources,
        settings.seed,
        settings.precision,
        run.notes,
    )
    for defense in plan.stack.defenses:
        plain.model.require(defense.needs, by=defense.name)
        try:
            defense.prepare(kit)
        except WrongLanguage as need:
            raise wrong_language(defense.name, need, resources.language, settings) from None
    if not run.model.classes and settings.epochs:
        raise InputError(
            f"Without labels nothing is fine-tuned. Use --set {defense.name}.epochs=N."
        )
    if sources.dev:
        try:
            plan.threat.space.prepare(resources)
        except WrongLanguage as need:
            raise wrong_language(
                "The attack on --dev", need, resources.language, settings
            ) from None
    elif (settings.threat or settings.synonyms) and not kit.sources:
        raise InputError("These defenses use no threat. Leave it out, or add --dev to test on it.")
    parts = (*plan.stack.defenses, *parts_of(plan.members))
    kit.sources.extend(class_fingerprint(part) for part in parts if is_users_own(part))
    run.fingerprints.teacher = fingerprint(kit.sources, kit.unlabeled)


def _unlabeled(plan: HardenPlan, setup: TrainingSetup) -> list[Fields]:
    splits = setup.task.splits
    if plan.unlabeled is None:
        return [each.fields for each in splits.train]
    texts = [r.fields for r in read_unlabeled(plan.unlabeled, plan.settings).rows if r.has_text]
    if shared := len({each.fields for each in splits.dev}.intersection(texts)):
        setup.run.notes.append(
            f"The dev figures may flatter: pretraining has {count(shared, 'dev text')} too."
        )
    return texts
