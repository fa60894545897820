"""The `harden` verb."""

import gc
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from robustkit.api import options as opt
from robustkit.api.harden.evaluate import before_and_after
from robustkit.api.harden.plan import HardenPlan, plan_harden, prepare_defenses
from robustkit.api.inputs import architecture, run_folder
from robustkit.api.results import HardenResult
from robustkit.api.train.setup import TrainingSetup, check_training_options, setup_training
from robustkit.api.train.splits import RawSplits
from robustkit.core.distributed import process_group
from robustkit.core.progress import announce, log_progress
from robustkit.data.dataset import DataSource
from robustkit.defenses.compose import HardeningTask
from robustkit.runs.harden import HARDEN, PLAIN, PRETRAINING, HardenFolder, HardenRun
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import TRAIN, TrainFolder, TrainRun
from robustkit.training.loop import fit, run_epochs
from robustkit.training.model_init import load_encoder_weights
from robustkit.training.session import TrainingSession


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
    """Fine-tune a model so that it is harder to fool. The same call resumes.

    Args:
        model: As for `train`.
        data: Labelled rows. Without labels, `moco` and `in-batch` save a pretrained encoder.
        dev: Rows on which to attack the result, the starting model, and a control model that is
            trained without the defense.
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
    sources = RawSplits.read(data, dev, plan.settings, needs_labels)
    setup = _setup(model, sources, plan)
    prepare_defenses(plan, setup, sources)
    run = _header(setup.run, plan)
    folder = HardenFolder(run_folder(out, run), HARDEN)
    with TrainingSession(folder, run, fresh, progress).open() as session:
        if session.has_work:
            for note in run.notes:
                log_progress(note, progress)
            _train(plan, setup, session)
            run.training_seconds = run.training_seconds or session.seconds
            session.save_header()
        process_group().continue_alone()
        if session.has_work and sources.dev:
            gc.collect()  # frees the optimizer's moments, whose memory the attacks need
            control = _train_control(model, sources, plan, folder.path / PLAIN, progress)
            given = model if setup.had_head else None
            run.evaluation = before_and_after(
                given, control, setup.task.splits, sources, plan, folder.path, progress
            )
    return HardenResult(folder.path)


def _setup(model: Any, sources: RawSplits, plan: HardenPlan) -> TrainingSetup:
    """A defense keeps its last epoch. Choosing by clean dev accuracy would work against it."""
    shared = plan.settings.model_dump(include=set(TrainSettings.model_fields))
    usual = {} if plan.stack.is_plain else {"select": "last"}
    arguments = plan.arguments | {"train": usual | plan.arguments["train"]}
    return setup_training(model, sources, TrainSettings(**shared), arguments)


def _header(plain: TrainRun, plan: HardenPlan) -> HardenRun:
    defenses: dict[str, Any] = {
        each.name: asdict(each) if is_dataclass(each) else {} for each in plan.stack.defenses
    }
    own = {"kind": HARDEN.kind, "settings": plan.settings, "defenses": defenses}
    run = HardenRun.model_validate(dict(plain) | own)
    run.versions = plan.plugins | run.versions
    if (pretraining := plan.stack.pretraining) and not run.model.classes:
        run.schedule = pretraining.schedule(run.schedule)
    return HardenRun.model_validate_json(run.model_dump_json())  # as it will be read back


def _train(plan: HardenPlan, setup: TrainingSetup, session: TrainingSession[HardenRun]) -> None:
    run, path, shown = session.run, session.folder.path, session.shown
    plain, header, _ = setup
    if pretraining := plan.stack.pretraining:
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
    run_epochs(HardeningTask(plain, plan.stack, run.settings.seed), session)


def _train_control(
    model: Any, sources: RawSplits, plan: HardenPlan, path: Path, shown: bool
) -> Path | None:
    """Train the same model without the defense. Training alone changes robustness, and the defense
    must not get the credit for that."""
    if plan.stack.is_plain:
        return None
    log_progress("Training a control model without the defense, to compare with.", shown)
    task, header, _ = _setup(model, sources, plan)
    fit(task, header, TrainFolder(path, TRAIN), False, shown)
    return path
