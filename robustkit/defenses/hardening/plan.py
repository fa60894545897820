"""From the options of `harden` to defenses that are ready to train."""

from typing import Any, NamedTuple

from robustkit.attacks.parts import Resources, WrongLanguage
from robustkit.attacks.recipes import ATTACKS
from robustkit.attacks.running.composition import joined, named_threat, parts_of, threat_builders
from robustkit.attacks.running.plan import wrong_language
from robustkit.attacks.spaces.kinds import KIND_PLUGINS
from robustkit.attacks.threats import THREATS, Threat
from robustkit.core.errors import InputError, count
from robustkit.core.hashing import class_fingerprint, fingerprint, is_users_own
from robustkit.data.dataset import DataSource
from robustkit.defenses.adversarial import ConsistentStep
from robustkit.defenses.augment import Augment, Padded, window_tokens
from robustkit.defenses.base import Data, Defense, Kit
from robustkit.defenses.compose import DefenseStack, stack_defenses
from robustkit.defenses.counterexamples import Counterexamples
from robustkit.defenses.registry import DEFENSES
from robustkit.defenses.tricked import Tricked
from robustkit.defenses.windowed import InWindows
from robustkit.inputs import options as opt
from robustkit.inputs.sources import find_language, model_source, read_unlabeled
from robustkit.inputs.task import BoundTask
from robustkit.models.hf.additive import AdditiveModel
from robustkit.repair.tables import CYRILLIC_OR_GREEK
from robustkit.repair.texts import Repair
from robustkit.runs.attack.task import task_type
from robustkit.runs.harden import HARDEN, SHIELDED_ROWS, Evaluation, HardenRun
from robustkit.runs.settings import WITH_UNLABELED, BreakdownSettings, HardenSettings
from robustkit.runs.shield import SHIELD, ShieldOptions
from robustkit.runs.train import TrainRun
from robustkit.text.languages import CHINESE
from robustkit.text.words import Fields
from robustkit.training.normalizer import with_clean_up
from robustkit.training.setup import TrainingSetup, settable
from robustkit.training.splits import RawSplits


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
    names_defense: bool
    """Whether the user chose the defenses."""
    tricks: Tricked | None
    """What a defense that trains on edited texts gets beside its threat, if the task has tricks."""
    shield: ShieldOptions | None
    """None if the task has no shield."""

    @property
    def counterexamples(self) -> Counterexamples | None:
        return next((each for each in self.stack.data if isinstance(each, Counterexamples)), None)

    @property
    def shortcuts(self) -> list[str]:
        """The phrases that the run trains away. They are known once the defenses are prepared."""
        return (
            [each.phrase for each in self.counterexamples.shortcuts] if self.counterexamples else []
        )

    def header(self, training: TrainRun, **own: Any) -> HardenRun:
        """The run's header as it will be read back, from that of its plain training."""
        own |= {"kind": HARDEN.kind, "settings": self.settings}
        run = HardenRun.model_validate(dict(training) | own)
        return HardenRun.model_validate_json(run.model_dump_json())


def plan_harden(model: Any, options: dict[str, Any]) -> HardenPlan:
    """`defense` and `threat` may hold the user's own objects; the settings keep their names."""
    asked, unlabeled = options.get("defense", ()), options.get("unlabeled")
    if unlabeled is not None and not asked:
        options = options | {"defense": WITH_UNLABELED}
    asked = asked if isinstance(asked, list | tuple) else [asked]
    own = {each.name: each for each in asked if isinstance(each, Defense)}
    named = {"unlabeled": model_source(unlabeled)}
    named_defenses = {"defense": [getattr(each, "name", each) for each in asked]} if own else {}
    settings = opt.validate(HardenSettings, named_threat(options) | named | named_defenses)
    names = tuple(dict.fromkeys(name if name in own else name.lower() for name in settings.defense))
    kinds = {name: DEFENSES[name] for name in names if name not in own}
    builders = threat_builders(settings, options.get("threat"))
    added = {Tricked.name: Tricked} if Tricked.name in task_type(settings).own_attacks else {}
    shield = {SHIELD: ShieldOptions} if task_type(settings).has_shield else {}
    measured = {"evaluation": Evaluation}
    methods = opt.by_name(kinds, builders, added, shield, measured, settable(model))
    arguments = opt.configure(methods, settings.set)
    stack = stack_defenses([own.get(name) or kinds[name](**arguments[name]) for name in names])
    if unlabeled is not None and not stack.reads_unlabeled:
        raise InputError(
            "--unlabeled is for self-training, moco and in-batch. Add one to --defense, or leave "
            "--defense out."
        )
    task_type(settings).check(settings)
    if stack.smoothing and settings.is_thresholded:
        raise InputError(
            f"{stack.smoothing.name} predicts by a vote, to which no threshold applies. Leave out "
            "--positive and --threshold, or choose another defense."
        )
    rows: dict[str, Any] = {"rows": SHIELDED_ROWS} if shield else {}
    evaluation = Evaluation(**rows | arguments["evaluation"])
    if evaluation.unseen and ATTACKS[evaluation.unseen.lower()]().name == "standard":
        raise InputError("evaluation.unseen must name an attack with edits of its own.")
    on_texts = any(isinstance(each, ConsistentStep | Augment) for each in stack.defenses)
    if arguments.get(Tricked.name) and not on_texts:
        raise InputError("--set tricks is for adversarial, noise and augment. Leave it out.")
    members = [build(**arguments[name]) for name, build in builders.items()]
    return HardenPlan(
        settings.model_copy(update={"defense": names, "set": opt.flatten(arguments)}),
        stack,
        joined(members, settings),
        members,
        evaluation,
        unlabeled,
        arguments,
        DEFENSES.versions(kinds) | THREATS.versions(builders) | KIND_PLUGINS.versions(builders),
        bool(asked),
        Tricked(**arguments[Tricked.name]) if added and on_texts else None,
        ShieldOptions(**arguments[SHIELD]) if shield else None,
    )


def prepare_defenses(
    plan: HardenPlan,
    setup: TrainingSetup,
    task: BoundTask,
    sources: RawSplits,
    repair: Repair,
    is_one_of_many: bool,
) -> DefenseStack:
    """Prepare the tokenizer and each defense, and record a fingerprint of what they learn from.

    A run that `is_one_of_many` may get a threat that only the others use.
    """
    settings, plain, run = plan.settings, setup.task, setup.run
    resources = Resources(plain.model, language=find_language(settings, sources.train))
    kit = Kit(
        plain.model,
        plain.splits,
        _unlabeled(plan, setup),
        plan.threat,
        resources,
        task,
        settings.seed,
        settings.precision,
        run.notes,
        repair=repair,
        had_head=setup.had_head,
        is_smoothed=plan.stack.smoothing is not None,
    )
    task.check({each.label for each in plain.splits.train}, "training row")
    stack = _with_windows(plan, kit) if settings.windows else plan.stack
    if plan.tricks:
        stack = _with(stack, plan.tricks)
    if plan.tricks and not settings.windows and len(plain.splits.train[0].fields) == 1:
        stack = _with(stack, InWindows())
    if not (stack.is_plain or stack.smoothing or isinstance(plain.model, AdditiveModel)):
        _add_normalizer(kit)
    for defense in stack.defenses:
        plain.model.require(defense.needs, by=defense.name)
        try:
            defense.prepare(kit)
        except WrongLanguage as need:
            raise wrong_language(defense.name, need, resources.language, settings) from None
    if not run.model.classes and settings.epochs:
        raise InputError(
            f"Without labels nothing is fine-tuned. Use --set {defense.name}.epochs=N."
        )
    check_evaluation(plan, resources, task, sources)
    is_lost = (settings.threat or settings.synonyms) and not (sources.dev or kit.sources)
    if is_lost and not is_one_of_many:
        raise InputError("These defenses use no threat. Leave it out, or add --dev to test on it.")
    parts = (*plan.stack.defenses, *parts_of(plan.members))
    kit.sources.extend(class_fingerprint(part) for part in parts if is_users_own(part))
    run.fingerprints.teacher = fingerprint(kit.sources, kit.unlabeled)
    return stack


def check_evaluation(
    plan: HardenPlan, resources: Resources, task: BoundTask, sources: RawSplits
) -> None:
    """Check that the attacks on the dev rows can run, before any training."""
    if sources.dev is None:
        if given := [
            name for name in BreakdownSettings.model_fields if getattr(plan.settings, name)
        ]:
            raise InputError(f"--{given[0]} is for the before and after, which needs --dev FILE.")
        return
    sources.dev.values_in(plan.settings.by)
    task.harmless_check(sources.dev)
    try:
        plan.threat.space.prepare(resources)
    except WrongLanguage as need:
        by = "The attack on --dev"
        raise wrong_language(by, need, resources.language, plan.settings) from None


def _add_normalizer(kit: Kit) -> None:
    tokenizer, texts = kit.model.tokenizer, [each.fields for each in kit.material.train]
    is_latin = kit.resources.language not in (CHINESE, *CYRILLIC_OR_GREEK)
    if (cleaning := with_clean_up(tokenizer.raw, texts, is_latin)) is None:
        kit.notes.append(
            "The tokenizer has code of its own, so tokenizer.json cannot hold the Unicode "
            "clean-up. The repair does it."
        )
    else:
        tokenizer.raw = cleaning


def _with_windows(plan: HardenPlan, kit: Kit) -> DefenseStack:
    """Make a window the checkpoint's length limit, and add padded texts to the training."""
    tokenizer = kit.model.tokenizer
    if len(kit.material.train[0].fields) > 1:
        raise InputError("--windows is for single texts, and the data has pairs. Leave it out.")
    if not tokenizer.raw.is_fast or tokenizer.raw.truncation_side != "right":
        raise InputError("--windows needs a tokenizer.json that truncates on the right.")
    size = plan.settings.max_length or window_tokens(kit)
    tokenizer.max_length = tokenizer.raw.model_max_length = size
    tokenizer.truncation = True
    kit.notes.append(
        f"The checkpoint now reads no more than one window of {size} tokens, so deploy it with its "
        "windows."
    )
    return _with(plan.stack, Padded())


def _with(stack: DefenseStack, more: Data) -> DefenseStack:
    return stack._replace(defenses=[*stack.defenses, more], data=[*stack.data, more])


def _unlabeled(plan: HardenPlan, setup: TrainingSetup) -> list[Fields]:
    splits = setup.task.splits
    if plan.unlabeled is None:
        return [each.fields for each in splits.train]
    texts = [r.fields for r in read_unlabeled(plan.unlabeled, plan.settings).rows if r.has_text]
    compared = {each.fields for each in splits.dev} if setup.run.dev else set()
    kept = [text for text in texts if text not in compared]
    if not kept:
        raise InputError(
            "--unlabeled has no text that --dev lacks. Give other texts to pretrain on."
        )
    if shared := len(texts) - len(kept):
        setup.run.notes.append(f"Left out of --unlabeled: {count(shared, 'text')} of --dev.")
    return kept
