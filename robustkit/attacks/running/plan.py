"""Everything about an attack run that is checked before anything is written."""

import heapq
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

from robustkit.attacks.constraints import Cap, Constraint
from robustkit.attacks.engine.candidates import candidates_of
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.referee import Limits
from robustkit.attacks.judge import Judge
from robustkit.attacks.padding import find_overflow
from robustkit.attacks.parts import Resources
from robustkit.attacks.running.composition import compose
from robustkit.attacks.running.fitting import SetAside, set_aside, unfitted
from robustkit.attacks.running.resources import examples, prepare_recipes, read_attack_inputs
from robustkit.attacks.scheduler import Scheduler, Steps
from robustkit.attacks.spaces.base import Space
from robustkit.attacks.threats import Threat
from robustkit.core.errors import InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import DataSource, Row, fingerprint_rows
from robustkit.inputs.sources import (
    batch_size,
    classes_of,
    data_info,
    model_info,
    model_source,
    open_model_for,
    read_rows,
    refuse_rows_past_limit,
    setup_of,
    trial_texts,
    versions,
)
from robustkit.models import Model
from robustkit.models.hf.download import checkpoint_fingerprint
from robustkit.models.sources import adapter_versions
from robustkit.models.stochastic import check_determinism
from robustkit.models.wrappers.threshold import index_of, labels_of
from robustkit.runs.attack.records import REVISION, AttackFingerprints, AttackRun, JudgeInfo
from robustkit.runs.settings import AttackSettings
from robustkit.tasks.detector.sample import DetectorSampler, positive_classes
from robustkit.text import Text
from robustkit.text.languages import LanguageCheck
from robustkit.text.words import Fields

SERVED_BUDGET = 200
"""The default queries for each threat and row, where each one is a text sent to a server."""

_FOR_FITTING = 20_000  # queries that fitting a trigger may take without gradients
_FINGERPRINTED_ROWS = 1000


@dataclass(frozen=True)
class AttackPlan:
    """A checked attack, ready to run. Nothing in it changes afterwards: what a run learns goes
    into the header that its session holds."""

    header_json: str
    model: Model
    recipes: tuple[Recipe, ...]
    limits: Limits
    rows: tuple[Row, ...]
    samples: tuple[Fields, ...]
    """A few of the rows' texts, to try the model on."""
    classes: Mapping[str, int | None]
    """The class of each label, as the data writes it."""
    target: int | None
    positive: tuple[int, ...]
    summed: bool
    """Whether a threshold applies to the sum of several positive classes."""
    set_aside: SetAside
    judge: Judge | None
    language: LanguageCheck
    batch_size: int
    most_queries: int
    """What the searches may cost in all, if every attack has a budget."""

    def new_header(self) -> AttackRun:
        """The header of a run that has not begun, as a new object each time."""
        return AttackRun.model_validate_json(self.header_json)


def plan_attack(
    source: Any,
    data: DataSource,
    options: dict[str, Any],
    shown: bool = False,
    sampler: DetectorSampler | None = None,
) -> AttackPlan:
    """The cheap checks come first, so that a mistake is reported before the model loads.

    `shown` says whether to show progress. Plans that are given one `sampler` get the same rows.
    """
    settings, recipes, threat, judge, untried, custom, plugins, given, kinds = compose(options)
    if settings.positive and settings.target:
        raise InputError("--positive has its own goal, that nothing fires. Leave out --target.")
    dataset = read_rows(data, settings)
    field = None if settings.edit_column is None else dataset.field(settings.edit_column)
    limits = Limits(settings.budget, Cap(settings.max_edit_rate, settings.max_edits), field)
    rows = dataset.sample(settings.limit, settings.sample_seed)
    samples = trial_texts(dataset, rows)
    inputs = read_attack_inputs(settings, dataset, field)

    model = open_model_for(dataset, source, settings)
    model.prepare(samples, dataset.labels())
    for recipe in recipes:
        model.require(recipe.search.needs, by=recipe.name)
    if model.traits.is_served:
        recipes = list(map(_with_small_budget, recipes))
    classes = classes_of(dataset, model, settings)
    target = (
        None if settings.target is None else index_of(settings.target, model.classes, "--target")
    )
    positive = positive_classes(settings.positive, model)
    if positive and classes and not set(positive) & set(classes.values()):
        raise InputError(
            f"No row of {dataset.table.name} has a --positive label: {listing(settings.positive)}."
        )
    sampler = sampler or DetectorSampler(settings, shown)
    if balanced := sampler.take(dataset, model, classes, samples):
        rows, samples = balanced, trial_texts(dataset, balanced)

    def is_attacked(row: Row) -> bool:
        if row.label is None:
            return True
        label = classes[row.label]
        return label in positive if positive else label not in (None, target)

    rows, for_fitting = set_aside(recipes, dataset, rows, is_attacked, settings.sample_seed)
    sampled, negatives = rows, sampler.more_negatives(dataset, model, classes)
    rows = [*sampled, *negatives[: sampler.affordable(model, settings.budget or SERVED_BUDGET)]]
    refuse_rows_past_limit(model, dataset, [*rows, *for_fitting])
    trial = check_determinism(model, samples)
    if positive and sampler.overflow is None:
        texts = (row.fields for row in rows if row.has_text and is_attacked(row))
        sampler.overflow = find_overflow(
            model, texts, inputs.language, positive, settings.max_added
        )
    padding, padding_trial = sampler.overflow or (None, None)
    resources = Resources(model, inputs.vectors, inputs.language, inputs.corpus, padding)
    resources.trial_outputs = list(trial.outputs)
    resources.examples = partial(examples, dataset, classes)
    resources.for_detector = bool(positive)
    prepare_recipes(recipes, resources, settings)
    judged_by = _prepare_judge(judge, inputs.language, model) if judge else None
    helpers = [*resources.checkpoints(), *(judged_by.models if judged_by else [])]

    def fingerprint_of(rows: Sequence[Row]) -> str:
        return fingerprint_rows((r.index, r.fields, classes.get(r.label or "")) for r in rows)

    edit_sets = sorted({recipe.edit_set(limits.cap) for recipe in recipes})
    run = AttackRun(
        revision=REVISION,
        model=model_info(source, model, trial.is_stochastic),
        data=data_info(data, dataset, len(rows), classes, model.classes, bool(balanced)),
        language=inputs.language,
        settings=settings,
        recipes={recipe.name: recipe.identity() for recipe in recipes},
        given_attacks=given,
        threat=threat,
        judge=judged_by,
        budgets={recipe.name: limits.budget or recipe.budget for recipe in recipes},
        untried=untried,
        plugin_kinds=kinds,
        custom_parts=bool(custom),
        positive=tuple(model.classes[index] for index in positive),
        overflow=padding.characters if padding else None,
        padding=padding_trial,
        resources=resources.used,
        versions=plugins | adapter_versions(model_source(source)) | versions(),
        fingerprints=AttackFingerprints(
            model=model.fingerprint(),
            setup=setup_of(source, model, settings.preprocess),
            data=fingerprint_of([*sampled, *for_fitting]),
            negatives=fingerprint_of(negatives) if negatives else None,
            # Another version of a plugin may allow other edits, so no baseline spans two.
            edit_set=fingerprint(edit_sets, field, *sorted(plugins.items())),
            candidates=_custom_candidates(custom, recipes, sampled),
            helpers=fingerprint(list(map(checkpoint_fingerprint, helpers))),
        ),
    )
    return AttackPlan(
        header_json=run.model_dump_json(),
        model=model,
        recipes=tuple(recipes),
        limits=limits,
        rows=tuple(rows),
        samples=tuple(samples),
        classes=MappingProxyType(classes),
        target=target,
        positive=tuple(positive),
        summed=_sums_positives(settings, model, positive),
        set_aside=SetAside(model, for_fitting, classes, target, positive, field),
        judge=judge,
        language=resources.language_check(inputs.script),
        batch_size=batch_size(settings, model),
        most_queries=len(rows)
        + sum(map(is_attacked, rows)) * sum(filter(None, run.budgets.values()))
        + _FOR_FITTING * len(unfitted(recipes)),
    )


def _with_small_budget(recipe: Recipe) -> Recipe:
    threats = len(recipe.space.members()) if recipe.space and recipe.search.by_member else 1
    return replace(recipe, budget=min(recipe.budget or sys.maxsize, SERVED_BUDGET * threats))


def _sums_positives(settings: AttackSettings, model: Model, positive: Sequence[int]) -> bool:
    if model.multilabel_classes:
        return False
    keys = (labels_of(key, model.classes) for key in settings.threshold if key)
    return any(len(labels) > 1 and labels[0] in positive for labels in keys)


def _custom_candidates(
    custom: Sequence[Recipe | Threat], recipes: Sequence[Recipe], rows: Sequence[Row]
) -> str | None:
    """A fingerprint of the edits that the user's own spaces offer on some rows. Their `repr`
    stays the same when their code or a file that they read changes."""
    # Under a threat, a recipe's own space is neither prepared nor used.
    running = {id(recipe.space) for recipe in recipes}
    used = [each for each in custom if isinstance(each, Threat) or id(each.space) in running]
    spaces = [(each.space, each.constraints) for each in used if each.space]
    if not spaces:
        return None
    # The choice follows from the texts alone, since two files may order the same rows differently.
    usable = (row.fields for row in rows if row.has_text)
    texts = list(map(Text, heapq.nsmallest(_FINGERPRINTED_ROWS, usable)))

    def offered(text: Text, space: Space, constraints: Sequence[Constraint]) -> Steps[str | None]:
        try:
            candidates = yield from candidates_of(text, space, constraints)
        except InputError:
            raise
        except (Exception, SystemExit):  # the row will end in error when it is attacked
            return None
        return fingerprint(sorted(edit for edits in candidates.values() for edit in edits))

    tasks = (offered(text, *each) for each in spaces for text in texts)
    return fingerprint(*Scheduler(32).run(tasks))


def _prepare_judge(judge: Judge, language: str, model: Model) -> JudgeInfo:
    try:
        return judge.prepare(language, model.device)
    except InputError as error:
        raise InputError(f"{error} To run without the judge, add --no-judge.") from error
