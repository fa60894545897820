"""A hardening run: training with the defenses, then measuring what they won."""

import gc
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError
from robustkit.core.memory import trim_heap
from robustkit.core.progress import log_progress
from robustkit.data.dataset import DataSource
from robustkit.defenses.hardening.evaluate import Evaluator
from robustkit.defenses.hardening.plan import HardenPlan, plan_harden, prepare_defenses
from robustkit.defenses.hardening.repair import (
    fit_repair,
    refuse_earlier_repair,
    repair_alone,
    save_fitted,
)
from robustkit.defenses.hardening.shield import add_shield
from robustkit.defenses.hardening.stages import pretrain_for_all, teach, train_stages
from robustkit.inputs import options as opt
from robustkit.inputs.metering import metered
from robustkit.inputs.sources import architecture, open_model, run_folder
from robustkit.inputs.task import BoundTask, ShieldOrder, bind_task
from robustkit.models import Model
from robustkit.models.hf.additive import AdditiveModel
from robustkit.repair.tables import Tables, repair_of
from robustkit.repair.texts import Repair
from robustkit.runs.attack.task import task_type
from robustkit.runs.harden import HARDEN, PLAIN, HardenFolder, HardenRun
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder
from robustkit.training.loop import fit
from robustkit.training.model_init import can_be_trained
from robustkit.training.session import TrainingSession
from robustkit.training.setup import (
    TrainingSetup,
    check_training_options,
    open_for_training,
    setup_training,
)
from robustkit.training.splits import RawSplits


def harden_model(model: Any, data: DataSource, dev: DataSource | None, call: opt.Call) -> Path:
    """Train the model with its defenses, or else fit its repair alone. Return the folder."""
    plan = plan_harden(model, call.options)
    check_training_options(model, call.out, plan.settings)
    call.announce_loading()
    needs_labels = bool(architecture(model)) or not plan.stack.only_pretrains
    needs_labels |= bool(task_type(plan.settings).costs)  # to hold them
    sources = RawSplits.read(data, dev, plan.settings, needs_labels)
    given = None if architecture(model) else open_for_training(model, plan.settings)
    if given and not can_be_trained(given):
        with metered(HARDEN.kind, model, data, call):
            return repair_alone(model, given, sources, plan, call)
    if plan.settings.max_queries:
        raise InputError("--max-queries does not limit training. Leave it out.")
    setup = _setup(model, sources, plan, given)
    tables = fit_repair(setup.task.splits, sources, plan, setup.run)
    repair = repair_of(tables)
    task = bind_task(plan.settings, setup.victim)
    stack = prepare_defenses(plan, setup, task, sources, repair, call.within is not None)
    trim_heap()
    run = _header(setup, plan)
    folder = HardenFolder(run_folder(call, run), HARDEN)
    shared = pretrain_for_all(stack, setup, call)
    with TrainingSession(folder, run, call.fresh, call.shown).open() as session:
        if session.has_work:
            for note in run.notes:
                log_progress(note, call.shown)
            if stack.self_training:
                teach(stack.self_training, _setup(model, sources, plan), session)
            train_stages(stack, setup, session, shared)
            before = shared.header().seconds if shared else 0
            run.training_seconds = run.training_seconds or before + session.seconds
        process_group().continue_alone()
        if session.has_work:
            save_fitted(tables, repair, setup.task.splits, task, session)
            gc.collect()  # frees the optimizer's moments, whose memory the attacks need
            trim_heap()
            _compare(model, sources, plan, setup, task, session, tables, repair)
    refuse_earlier_repair(folder)
    return folder.path


def _compare(
    model: Any,
    sources: RawSplits,
    plan: HardenPlan,
    setup: TrainingSetup,
    task: BoundTask,
    session: TrainingSession[HardenRun],
    tables: Tables,
    repair: Repair,
) -> None:
    """Calibrate the checkpoint, fit its shield, and attack each model if there is `--dev`."""
    run, path, shown, splits = session.run, session.folder.path, session.shown, setup.task.splits
    given, control = model if setup.had_head else None, None
    if not plan.stack.is_plain and (sources.dev or (task.calibrates and given is None)):
        # Training alone changes robustness, and the defense must not get the credit for that.
        log_progress("Training a control model without the defense, to compare with.", shown)
        plain, header, *_ = _setup(model, sources, plan)
        fit(plain, header, TrainFolder(control := path / PLAIN, TRAIN), False, shown)
    reference = control if given is None else given
    if reference is not None and run.detection is None:
        task.calibrate(reference, session, splits.dev, repair)
    if plan.shield and run.model.classes:
        bare = None if reference is None else open_model(reference, run.decision_settings())
        deployed = run.as_deployed()
        order = ShieldOrder(
            splits.train, splits.dev, tables, plan.shield, bare, shortcuts=plan.shortcuts
        )
        hardened = open_model(path, deployed.decision_settings())
        add_shield(bind_task(deployed.settings, hardened), order, session)
    if sources.dev:
        evaluator = Evaluator(plan, run, splits, sources, path, shown)
        run.evaluation = evaluator.trained(given, control)
        run.shortcuts = evaluator.shortcuts(reference)


def _setup(
    model: Any, sources: RawSplits, plan: HardenPlan, given: Model | None = None
) -> TrainingSetup:
    """A defense keeps its last epoch. Choosing by clean dev accuracy would work against it."""
    shared = plan.settings.model_dump(include=set(TrainSettings.model_fields))
    usual = {} if plan.stack.is_plain else {"select": "last"}
    arguments = plan.arguments | {"train": usual | plan.arguments["train"]}
    return setup_training(model, sources, TrainSettings(**shared), arguments, plan.settings, given)


def _header(setup: TrainingSetup, plan: HardenPlan) -> HardenRun:
    defenses: dict[str, Any] = {
        each.name: asdict(each) if is_dataclass(each) else {} for each in plan.stack.defenses
    }
    schedule = setup.run.schedule
    if (pretraining := plan.stack.pretraining) and not setup.run.model.classes:
        schedule = pretraining.schedule(schedule)
    run = plan.header(setup.run, defenses=defenses, schedule=schedule)
    is_ours = plan.stack.smoothing or isinstance(setup.task.model, AdditiveModel)
    run.loader = "robustkit" if is_ours else "transformers"
    run.versions = plan.plugins | run.versions
    return run
