"""Everything about an attack run that is checked before anything is written."""

import heapq
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

from robustkit.attacks.constraints import Cap, Constraint
from robustkit.attacks.engine.candidates import candidates_of
from robustkit.attacks.engine.recipe import Recipe
from robustkit.attacks.engine.referee import Limits
from robustkit.attacks.judge import Judge
from robustkit.attacks.parts import INDEX, VECTORS, Resources, UnlabeledCorpus, WrongLanguage
from robustkit.attacks.running.composition import compose
from robustkit.attacks.running.fitting import SetAside, set_aside, unfitted
from robustkit.attacks.scheduler import Scheduler, Steps
from robustkit.attacks.spaces.base import Space
from robustkit.attacks.threats import Threat
from robustkit.attacks.tricks.pilot import PILOT_ROWS, has_pilot
from robustkit.core.errors import IncompatibleError, InputError, listing
from robustkit.core.hashing import fingerprint
from robustkit.data.dataset import Dataset, DataSource, Row, fingerprint_rows
from robustkit.inputs.further import Cases
from robustkit.inputs.sources import (
    batch_size,
    data_info,
    find_language,
    model_info,
    model_source,
    open_model_for,
    read_rows,
    read_unlabeled,
    refuse_rows_past_limit,
    sampled_strings,
    setup_of,
    trial_texts,
    versions,
)
from robustkit.inputs.task import BoundTask, UneditedCheck, bind_task
from robustkit.lexicon.vectors import read_vectors
from robustkit.models import Model
from robustkit.models.hf.download import checkpoint_fingerprint
from robustkit.models.options import adapter_versions
from robustkit.models.stochastic import check_determinism
from robustkit.runs.attack.records import AttackFingerprints, AttackRun
from robustkit.runs.attack.task import task_type
from robustkit.runs.settings import AttackSettings, DataSettings
from robustkit.text import Text
from robustkit.text.languages import (
    CHINESE,
    ENGLISH,
    OTHER,
    LanguageCheck,
    detect_script,
    language_name,
)
from robustkit.text.words import Fields

SERVED_BUDGET = 200
"""The default queries for each threat and row, where each one is a text sent to a server."""

_FOR_FITTING = 20_000  # queries that fitting a trigger may take without gradients
_FINGERPRINTED_ROWS = 1000
_INDEXED = 100_000  # rows at most
_EXAMPLES = 20_000  # rows from which `append` takes its words


@dataclass(frozen=True)
class AttackPlan:
    """A checked attack, ready to run. Nothing in it changes afterwards: what a run learns goes
    into the header that its session holds."""

    header_json: str
    model: Model
    recipes: tuple[Recipe, ...]
    piloted: tuple[str, ...]
    """The names of the recipes that begin with a pilot."""
    limits: Limits
    rows: tuple[Row, ...]
    samples: tuple[Fields, ...]
    """A few of the rows' texts, to try the model on."""
    classes: Mapping[str, int | None]
    """The class of each label, as the data writes it."""
    task: BoundTask
    set_aside: SetAside
    judge: Judge | None
    language: LanguageCheck
    batch_size: int
    most_queries: int
    """What the searches may cost in all, if every attack has a budget."""
    slices: Mapping[int, str]
    """Each row's cell in the column of `--by`, by the row's index."""
    checks: tuple[UneditedCheck, ...]

    def new_header(self) -> AttackRun:
        """The header of a run that has not begun, as a new object each time."""
        return AttackRun.model_validate_json(self.header_json)


def plan_attack(
    source: Any,
    data: DataSource,
    options: dict[str, Any],
    shown: bool = False,
    task: BoundTask | None = None,
) -> AttackPlan:
    """The cheap checks come first, so that a mistake is reported before the model loads.

    `shown` says whether to show progress. Plans that are given one `task` get the same rows,
    and leave the checks of unedited rows to its owner.
    """
    settings, recipes, threat, judge, untried, custom, plugins, given, kinds = compose(options)
    task_type(settings).check(settings)
    dataset = read_rows(data, settings)
    value_of = dataset.values_in(settings.by)  # an unknown column is refused before the model loads
    field = None if settings.edit_column is None else dataset.field(settings.edit_column)
    limits = Limits(settings.budget, Cap(settings.max_edit_rate, settings.max_edits), field)
    rows = dataset.sample(settings.limit, settings.sample_seed)
    samples = trial_texts(dataset, rows)
    language = find_language(settings, dataset, field)
    vectors = read_vectors(Path(settings.vectors).expanduser()) if settings.vectors else None
    corpus = _corpus(settings, dataset)

    model = open_model_for(dataset, source, settings)
    model.prepare(samples, dataset.labels())
    for recipe in recipes:
        model.require(recipe.search.needs, by=recipe.name)
    if model.traits.is_served:
        recipes = list(map(_with_small_budget, recipes))
    is_own_task, task = task is None, task or bind_task(settings, model, shown)
    classes = task.labels_of(dataset)
    task.check(classes.values(), f"row of {dataset.table.name}")
    checks = unedited_checks(task, dataset, settings.cases) if is_own_task else ()
    if balanced := task.sample(dataset, classes, samples):
        rows, samples = balanced, trial_texts(dataset, balanced)
    is_attacked = partial(task.is_attacked, labels=classes)
    rows, for_fitting = set_aside(recipes, dataset, rows, is_attacked, settings.sample_seed)
    negatives, affordable = task.more_rows(dataset, classes, settings.budget or SERVED_BUDGET)
    sampled, rows = rows, [*rows, *negatives[:affordable]]
    refuse_rows_past_limit(model, dataset, [*rows, *for_fitting])
    trial = check_determinism(model, samples)
    attacked = (row.fields for row in rows if row.has_text and is_attacked(row))
    padding, padding_trial = task.overflow(attacked, language)
    resources = Resources(model, vectors, language, corpus, padding)
    resources.trial_outputs = list(trial.outputs)
    resources.examples = lambda: (
        (row.fields, classes.get(row.label or "")) for row in dataset.sample(_EXAMPLES, seed=0)
    )
    resources.adds_words_of_other_classes = task.adds_words_of_other_classes
    resources.harmless = lambda: task.harmless([*sampled, *negatives], classes, field or 0)
    resources.seed, resources.is_read_by_model = settings.seed, settings.reader == "model"
    _prepare_recipes(recipes, resources, settings)
    try:
        judged_by = judge.prepare(language, model.device) if judge else None
    except InputError as error:
        raise InputError(f"{error} To run without the judge, add --no-judge.") from error
    helpers = [*sorted(resources.helpers), *(judged_by.models if judged_by else [])]

    def fingerprint_of(rows: Sequence[Row]) -> str:
        return fingerprint_rows((r.index, r.fields, classes.get(r.label or "")) for r in rows)

    edit_sets = sorted({recipe.edit_set(limits.cap) for recipe in recipes})
    run = AttackRun(
        model=model_info(source, model, trial.is_stochastic),
        data=data_info(data, dataset, len(rows), classes, model.classes, bool(balanced)),
        language=language,
        settings=settings,
        recipes={recipe.name: recipe.identity() for recipe in recipes},
        given_attacks=given,
        threat=threat,
        judge=judged_by,
        budgets={recipe.name: limits.budget or recipe.budget for recipe in recipes},
        untried=untried,
        plugin_kinds=kinds,
        custom_parts=bool(custom),
        positive=tuple(model.classes[index] for index in task.positive),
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
    piloted = tuple(has_pilot(recipes))
    return AttackPlan(
        header_json=run.model_dump_json(),
        model=model,
        recipes=tuple(recipes),
        piloted=piloted,
        limits=limits,
        rows=tuple(rows),
        samples=tuple(samples),
        classes=MappingProxyType(classes),
        task=task,
        set_aside=SetAside(task, for_fitting, classes, field),
        judge=judge,
        language=resources.language_check(_script(language, dataset, field)),
        batch_size=batch_size(settings, model),
        most_queries=len(rows)
        + sum(check.most_queries for check in checks)
        + sum(map(is_attacked, rows)) * sum(filter(None, run.budgets.values()))
        + _FOR_FITTING * len(unfitted(recipes))
        + PILOT_ROWS * sum(run.budgets[name] or 0 for name in piloted),
        slices={row.index: value for row in rows if (value := value_of(row.index))},
        checks=checks,
    )


def unedited_checks(task: BoundTask, data: Dataset, path: str | None) -> tuple[UneditedCheck, ...]:
    """Read the cases at `path` and `--negatives` now, so that a fault in them costs no work."""
    cases = Cases.read(path, task, data) if path else None
    return tuple(each for each in (cases, task.harmless_check(data)) if each is not None)


def _with_small_budget(recipe: Recipe) -> Recipe:
    threats = len(recipe.space.members()) if recipe.space and recipe.search.by_member else 1
    return replace(recipe, budget=min(recipe.budget or sys.maxsize, SERVED_BUDGET * threats))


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


def _script(language: str, dataset: Dataset, field: int | None) -> str:
    if language in (ENGLISH, CHINESE, OTHER):
        return language
    return detect_script(sampled_strings(dataset, field)) or ENGLISH


def _corpus(settings: AttackSettings, dataset: Dataset) -> UnlabeledCorpus:
    name = "the data"
    if settings.unlabeled:
        name, dataset = Path(settings.unlabeled).name, read_unlabeled(settings.unlabeled, settings)

    def texts() -> list[str]:
        rows = dataset.sample(_INDEXED, seed=0)
        return list(dict.fromkeys(string for row in rows for string in row.fields))

    return UnlabeledCorpus(name, texts)


def _prepare_recipes(
    recipes: Sequence[Recipe], resources: Resources, settings: AttackSettings
) -> None:
    """Prepare every recipe, and refuse a file that none of them uses."""
    for recipe in recipes:
        try:
            recipe.prepare(resources)
        except WrongLanguage as need:
            raise wrong_language(recipe.name, need, resources.language, settings) from None
    files = {"--vectors": (settings.vectors, VECTORS), "--unlabeled": (settings.unlabeled, INDEX)}
    for flag, (path, role) in files.items():
        if path and role not in resources.used:
            raise InputError(f"{flag} is not used by {listing(settings.attack)}. Leave it out.")


def wrong_language(
    name: str, need: WrongLanguage, language: str, settings: DataSettings
) -> IncompatibleError:
    source = "--language gives" if settings.language else "the data is in"
    if language == CHINESE:
        way_out = "standard, tricks, semattack, pwws and transforms work in Chinese."
    elif language == OTHER:
        way_out = "--threat unicode, --threat evasion and --synonyms FILE work in any language."
    else:
        way_out = (
            "--threat typo works in any Latin script, and --threat unicode and --synonyms FILE in "
            "any language."
        )
        if not settings.language:
            way_out += " If the data is English, add --language en."
    return IncompatibleError(f"{name} {need}, and {source} {language_name(language)}. {way_out}")
