"""The stages of training with defenses: a teacher, pretraining and fine-tuning."""

from dataclasses import asdict
from pathlib import Path

from filelock import FileLock

from robustkit.core.files import writing_to
from robustkit.core.hashing import fingerprint
from robustkit.core.progress import log_progress
from robustkit.defenses.base import Pretraining
from robustkit.defenses.compose import DefenseStack, HardeningTask
from robustkit.defenses.self_training import SelfTraining
from robustkit.inputs.options import Call
from robustkit.inputs.sources import open_model
from robustkit.runs.harden import PRETRAINING, TEACHER, HardenRun
from robustkit.runs.session import folder_name
from robustkit.runs.train import TRAIN, TrainFolder, TrainRun
from robustkit.training.loop import fit, run_epochs
from robustkit.training.model_init import load_encoder_weights
from robustkit.training.session import TrainingSession
from robustkit.training.setup import TrainingSetup


def teach(defense: SelfTraining, setup: TrainingSetup, session: TrainingSession[HardenRun]) -> None:
    """The teacher starts from MODEL, so it knows what pretraining may make the student forget."""
    run, folder = session.run, TrainFolder(session.folder.path / TEACHER, TRAIN)
    log_progress("Training a teacher, which labels the unlabeled texts.", session.shown)
    setup.run.schedule = defense.teacher_schedule(setup.run.schedule)
    fit(setup.task, setup.run, folder, False, session.shown)
    teacher = open_model(folder.path, run.decision_settings())
    note = defense.learn_from(teacher, run.schedule.epochs)
    run.notes = list(dict.fromkeys([*run.notes, note]))
    log_progress(note, session.shown)


def pretrain_for_all(stack: DefenseStack, setup: TrainingSetup, call: Call) -> TrainFolder | None:
    """Pretrain once for all the runs of a comparison that begin alike, and return the folder."""
    pretraining = stack.pretraining
    if not (call.within and pretraining and (identity := pretraining.identity())):
        return None
    header = setup.run.model_copy(deep=True)
    header.settings = header.settings.model_copy(update={"set": {}, "epochs": None})
    schedule, length = pretraining.schedule(header.schedule), setup.task.model.tokenizer.max_length
    header.fingerprints.teacher = fingerprint(identity, asdict(schedule), length)
    header.schedule = schedule
    path = call.within / PRETRAINING / folder_name(header)
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / f".{path.name}.lock"):  # another worker may be at it
        return _pretrain(pretraining, header, path, call.shown)


def train_stages(
    stack: DefenseStack,
    setup: TrainingSetup,
    session: TrainingSession[HardenRun],
    pretrained: TrainFolder | None,
) -> None:
    """Pretrain, unless that is done or not asked for, and fine-tune if there are labels."""
    run, shown = session.run, session.shown
    if pretraining := stack.pretraining:
        if not run.model.classes:
            run_epochs(pretraining.task(), session)
            return
        own = session.folder.path / PRETRAINING
        pretrained = pretrained or _pretrain(pretraining, setup.run, own, shown)
        load_encoder_weights(setup.task.model, pretrained.path)
        log_progress("Fine-tuning.", shown)
    run_epochs(HardeningTask(setup.task, stack, run.settings.seed), session)


def _pretrain(defense: Pretraining, usual: TrainRun, path: Path, shown: bool) -> TrainFolder:
    log_progress(f"Pretraining with {defense.name}.", shown)
    task, folder = defense.task(), TrainFolder(path, TRAIN)
    stage = {"schedule": defense.schedule(usual.schedule), "train_rows": task.size}
    stage |= {"dev": None, "dev_rows": 0, "notes": []}
    fit(task, usual.model_copy(update=stage), folder, False, shown)
    return folder
