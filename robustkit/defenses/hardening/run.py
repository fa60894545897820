"""The `harden` verb."""

import gc
from dataclasses import asdict, is_dataclass
from typing import Any

from robustkit.api.redaction import redactable
from robustkit.api.results import HardenResult
from robustkit.core.distributed import process_group
from robustkit.core.errors import InputError
from robustkit.core.progress import announce, log_progress
from robustkit.data.dataset import DataSource
from robustkit.defenses.compose import DefenseStack, HardeningTask
from robustkit.defenses.hardening.evaluate import Evaluator
from robustkit.defenses.hardening.plan import HardenPlan, plan_harden, prepare_defenses
from robustkit.defenses.hardening.repair import (
    fit_repair,
    refuse_earlier_repair,
    repair_alone,
    save_fitted,
)
from robustkit.inputs import options as opt
from robustkit.inputs.metering import metered
from robustkit.inputs.sources import architecture, run_folder
from robustkit.models import Model
from robustkit.models.hf.additive import AdditiveModel
from robustkit.repair.tables import repair_of
from robustkit.repair.texts import Repair
from robustkit.runs.harden import HARDEN, PLAIN, PRETRAINING, HardenFolder, HardenRun
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder
from robustkit.tasks.detector.calibration import hold_false_positives
from robustkit.training.loop import fit, run_epochs
from robustkit.training.model_init import can_be_trained, load_encoder_weights
from robustkit.training.session import TrainingSession
from robustkit.training.setup import (
    TrainingSetup,
    check_training_options,
    open_for_training,
    setup_training,
)
from robustkit.training.sources import RawSplits


@redactable
def harden(
    model: Any,
    data: DataSource,
    *,
    dev: DataSource | None = None,
    unlabeled: DataSource | None = None,
    out: opt.PathLike | None = None,
    fresh: bool = False,
    config: opt.PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> HardenResult:
    """Fine-tune a model so that it is harder to fool, and fit a repair to deploy in front of it.

    The same call resumes.

    Args:
        model: As for `train`. Any other model that `attack` takes gets the repair alone.
        data: Labelled rows. Without labels, `moco` and `in-batch` save a pretrained encoder.
        dev: Rows that `model` was not trained on. On them, the result is attacked with and without
            its repair, and so are `model` and a control model that is trained without the defense.
        unlabeled: Texts to pretrain on. The default is those of `data`.
        out: The folder for the checkpoint and the run's record. The default is under `./runs`.
        fresh: Discard the run that the folder holds.
        config: A TOML file of options. Those given here override it.
        progress: Show progress on stderr.
        **options: The command line's, such as `defense="moco,freelb"` or `threat="typo"`.
            `defense` also takes `Data` and `Step` objects.
    """
    options = opt.gather(config, options | {"out": out, "dev": dev, "unlabeled": unlabeled})
    out, dev = options.pop("out", None), options.pop("dev", None)
    plan = plan_harden(model, options)
    check_training_options(model, out, plan.settings)
    announce("Reading the data and loading the model…", shown=progress)
    needs_labels = bool(architecture(model)) or not plan.stack.only_pretrains
    sources = RawSplits.read(data, dev, plan.settings, needs_labels or bool(plan.settings.positive))
    given = None if architecture(model) else open_for_training(model, plan.settings)
    if given and not can_be_trained(given):
        with metered(HARDEN.kind, model, data, options, out, not fresh, progress):
            return HardenResult(repair_alone(model, given, sources, plan, out, fresh, progress))
    if plan.settings.max_queries:
        raise InputError("--max-queries does not limit training. Leave it out.")
    setup = _setup(model, sources, plan, given)
    tables = fit_repair(setup.task.splits, sources, plan, setup.run)
    repair = repair_of(tables)
    stack = prepare_defenses(plan, setup, sources, repair)
    run = _header(setup, plan)
    folder = HardenFolder(run_folder(out, run), HARDEN)
    with TrainingSession(folder, run, fresh, progress).open() as session:
        if session.has_work:
            for note in run.notes:
                log_progress(note, progress)
            _train(stack, setup, session)
            run.training_seconds = run.training_seconds or session.seconds
        process_group().continue_alone()
        if session.has_work:
            save_fitted(tables, repair, setup.task.splits, session)
            gc.collect()  # frees the optimizer's moments, whose memory the attacks need
            _compare(model, sources, plan, setup, session, repair)
    refuse_earlier_repair(folder)
    return HardenResult(folder.path)


def _compare(
    model: Any,
    sources: RawSplits,
    plan: HardenPlan,
    setup: TrainingSetup,
    session: TrainingSession[HardenRun],
    repair: Repair,
) -> None:
    """Hold a detector's false positive rate, and attack each model if there is `--dev`."""
    run, path, shown, splits = session.run, session.folder.path, session.shown, setup.task.splits
    given, control = model if setup.had_head else None, None
    if not plan.stack.is_plain and (sources.dev or (plan.settings.positive and given is None)):
        # Training alone changes robustness, and the defense must not get the credit for that.
        log_progress("Training a control model without the defense, to compare with.", shown)
        task, header, *_ = _setup(model, sources, plan)
        fit(task, header, TrainFolder(control := path / PLAIN, TRAIN), False, shown)
    reference = control if given is None else given
    if plan.settings.positive and reference is not None and run.detection is None:
        hold_false_positives(reference, session, splits.dev, repair)
    if sources.dev:
        run.evaluation = Evaluator(plan, run, splits, sources, path, shown).trained(given, control)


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
    own = {"kind": HARDEN.kind, "settings": plan.settings, "defenses": defenses}
    run = HardenRun.model_validate(dict(setup.run) | own)
    is_ours = plan.stack.smoothing or isinstance(setup.task.model, AdditiveModel)
    run.loader = "robustkit" if is_ours else "transformers"
    run.versions = plan.plugins | run.versions
    if (pretraining := plan.stack.pretraining) and not run.model.classes:
        run.schedule = pretraining.schedule(run.schedule)
    return HardenRun.model_validate_json(run.model_dump_json())  # as it will be read back


def _train(stack: DefenseStack, setup: TrainingSetup, session: TrainingSession[HardenRun]) -> None:
    run, path, shown = session.run, session.folder.path, session.shown
    plain, header = setup.task, setup.run
    if pretraining := stack.pretraining:
        task, schedule = pretraining.task(), pretraining.schedule(header.schedule)
        if not run.model.classes:
            run_epochs(task, session)
            return
        log_progress(f"Pretraining with {pretraining.name}.", shown)
        stage = {"schedule": schedule, "train_rows": task.size, "dev": None, "dev_rows": 0}
        folder = TrainFolder(path / PRETRAINING, TRAIN)
        fit(task, header.model_copy(update=stage | {"notes": []}), folder, False, shown)
        load_encoder_weights(plain.model, folder.path)
        log_progress("Fine-tuning.", shown)
    run_epochs(HardeningTask(plain, stack, run.settings.seed), session)
