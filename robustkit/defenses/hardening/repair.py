"""Fitting the repair, and all that `harden` does for a model that cannot be fine-tuned."""

from functools import partial
from pathlib import Path
from typing import Any

from robustkit.attacks.parts import Resources
from robustkit.attacks.running.plan import SERVED_BUDGET
from robustkit.core import __version__
from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError
from robustkit.defenses.hardening.clean_changes import clean_changes
from robustkit.defenses.hardening.evaluate import Evaluator
from robustkit.defenses.hardening.plan import HardenPlan, check_evaluation
from robustkit.defenses.hardening.refitting import counterexamples_for, refit
from robustkit.defenses.hardening.shield import add_shield
from robustkit.inputs.metering import limit_texts
from robustkit.inputs.options import Call
from robustkit.inputs.sources import find_language, model_info, run_folder, setup_of, trial_texts
from robustkit.inputs.task import BoundTask, ShieldOrder, bind_task
from robustkit.models import Ability, Model, load_model
from robustkit.models.sklearn import EstimatorModel
from robustkit.models.wrappers.shielded import TEXTS_PER_QUERY
from robustkit.models.wrappers.threshold import window_words
from robustkit.repair.standalone import SOURCE_FILE, is_current, save_repair
from robustkit.repair.tables import Tables, fit_tables, repair_of
from robustkit.repair.texts import Repair
from robustkit.runs.harden import HARDEN, HardenFolder, HardenRun
from robustkit.runs.session import reason_to_repeat
from robustkit.runs.train import TrainRun
from robustkit.text.languages import ENGLISH
from robustkit.training.session import TrainingSession
from robustkit.training.splits import RawSplits, Splits, make_splits

_ATTACKS = 6  # three at most on the model as it is, and as many behind the repair
_BEHIND_A_SHIELD = 3 * TEXTS_PER_QUERY  # three more, in which a query takes several texts


def fit_repair(splits: Splits, sources: RawSplits, plan: HardenPlan, run: TrainRun) -> Tables:
    """Fit the repair to the training rows alone, so that the dev rows can measure it."""
    language = find_language(plan.settings, sources.train)
    if language != ENGLISH:
        run.notes.append(
            "The data is not English, so the repair undoes only invisible characters, homoglyphs "
            "and fonts. It corrects no spelling."
        )
    return fit_tables([field for each in splits.train for field in each.fields], language)


def save_fitted(
    tables: Tables,
    repair: Repair,
    splits: Splits,
    task: BoundTask,
    session: TrainingSession[HardenRun],
) -> None:
    """Write the repair's files, and record what it changes in rows that it was not fitted to."""
    run = session.run
    rows = [each.fields for each in splits.dev if task.is_clean(each.label)]
    run.clean_changes = clean_changes(repair, rows, run.settings.redact)
    session.save_files(partial(save_repair, tables))


def refuse_earlier_repair(folder: HardenFolder) -> None:
    """A finished run is not trained again, but it must not pass for one of this robustkit."""
    source, version = folder.path / SOURCE_FILE, folder.header().versions.get("robustkit")
    if version != __version__ and source.is_file() and not is_current(source):
        raise InputError(
            f"{source} is the repair of robustkit {version}, which this release has mended. Add "
            "--fresh to harden again, or give another --out."
        )


class _RepairSession(TrainingSession[HardenRun]):
    def reason_to_repeat(self, saved: HardenRun) -> str | None:
        """There is no checkpoint to lose, and a function may have changed since it was measured."""
        return reason_to_repeat(saved, self.run)


def repair_alone(
    source: Any, given: Model, sources: RawSplits, plan: HardenPlan, call: Call
) -> Path:
    """Fit the repair, and with `--dev` attack the model with and without it. Return the folder."""
    settings = plan.settings
    if settings.windows and window_words(given, None) is None:
        raise InputError(
            f"repair.py cannot cut windows as {given.name} reads them. Leave out --windows, or "
            "give the model as a function."
        )
    model = load_model(given, threshold=settings.threshold, positive=settings.positive)
    model.prepare(trial_texts(sources.train, sources.train.rows), sources.train.labels())
    model.require({Ability.LABELS}, by="Measuring the repair")
    task = bind_task(settings, model)
    splits, header = make_splits(sources, settings, model.classes, task.heads)
    resources = Resources(model, language=find_language(settings, sources.train))
    check_evaluation(plan, resources, task, sources)
    _refuse_training(given, plan)
    edited = counterexamples_for(plan, splits, task, header)
    tables = fit_repair(splits, sources, plan, header)
    header.model = model_info(source, model)
    header.fingerprints.model = model.fingerprint()
    header.fingerprints.setup = setup_of(source, model)
    run = plan.header(header, counterexamples=len(set(edited) - set(splits.train)))
    folder = HardenFolder(run_folder(call, run), HARDEN)
    order = plan.shield and ShieldOrder(
        edited or splits.train,
        splits.dev,
        tables,
        plan.shield,
        None,
        plan.tricks,
        sources.dev is None,
        plan.shortcuts,
    )
    queries = task.shield_queries(order) if order else 0
    if sources.dev:
        budget = plan.evaluation.budget or SERVED_BUDGET * len(plan.members)
        attacks = _ATTACKS + (_BEHIND_A_SHIELD if order else 0)
        queries += attacks * (min(plan.evaluation.rows, len(sources.dev)) + 1) * (budget + 1)
    if queries:
        limit_texts(model, queries)
    with _RepairSession(folder, run, call.fresh, call.shown).open() as session:
        process_group().continue_alone()
        if session.has_work:
            save_fitted(tables, repair_of(tables), splits, task, session)
        if session.has_work and edited:
            refitted = refit(given, edited, session)
            task = bind_task(
                settings,
                load_model(refitted, threshold=settings.threshold, positive=settings.positive),
            )
            order = order and order._replace(bare=model)
        if session.has_work and order:
            add_shield(task, order, session)
        if session.has_work and sources.dev:
            has_scores = Ability.SCORES in model.abilities
            evaluator = Evaluator(plan, run, splits, sources, folder.path, call.shown, has_scores)
            run.evaluation = evaluator.repaired_only(source)
            run.shortcuts = evaluator.shortcuts(source)
    return folder.path


def _refuse_training(model: Model, plan: HardenPlan) -> None:
    unused: tuple[str, ...] = () if isinstance(model, EstimatorModel) else ("tricks.",)
    is_refitted = list(plan.stack.defenses) == [plan.counterexamples]
    is_refitted &= isinstance(model, EstimatorModel) and model.is_refittable
    unused += () if is_refitted else plan.settings.defense
    asked = {
        "--defense": plan.names_defense and not (plan.stack.is_plain or is_refitted),
        "--epochs": plan.settings.epochs,
        "--unlabeled": plan.unlabeled is not None,
        **{f"--set {key}": key.startswith(("train.", *unused)) for key in plan.settings.set},
    }
    if flag := next((flag for flag, is_given in asked.items() if is_given), None):
        raise InputError(
            f"{model.name} cannot be fine-tuned, so `harden` only fits a repair in front of it. "
            f"Leave out {flag}."
        )
