"""From MODEL and DATA to a model that is ready to train, for `train` and `harden`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from robustkit.api.inputs import architecture, model_source, open_model
from robustkit.api.options import PathLike
from robustkit.api.train.splits import Sources, study
from robustkit.core.errors import InputError
from robustkit.runs.base import ModelInfo
from robustkit.runs.settings import TrainSettings
from robustkit.runs.train import Schedule, TrainRun, Vocabulary

if TYPE_CHECKING:
    from robustkit.training.task import Lesson

Arguments = Mapping[str, Mapping[str, Any]]


class Enrolled(NamedTuple):
    lesson: "Lesson"
    """Ordinary fine-tuning."""
    run: TrainRun
    had_head: bool


def settable(model: Any) -> dict[str, Any]:
    """What `--set` can change of any training."""
    return {"train": Schedule} | ({"vocabulary": Vocabulary} if architecture(model) else {})


def refuse_slips(model: Any, out: PathLike | None, settings: TrainSettings) -> None:
    if architecture(model):
        return
    if settings.vectors:
        raise InputError("--vectors is for bilstm, cnn and average. Leave it out.")
    if out is None or not isinstance(model, str | os.PathLike):
        return
    source = Path(model).expanduser()
    if source.is_dir() and source.resolve().is_relative_to(Path(out).expanduser().resolve()):
        raise InputError(f"--out {out} holds the checkpoint to start from. Choose a new folder.")


def enrol(model: Any, sources: Sources, settings: TrainSettings, arguments: Arguments) -> Enrolled:
    from robustkit.models.torch_utils import seeded_torch
    from robustkit.models.wrappers.smoothing.model import Smoothed
    from robustkit.training import model_init
    from robustkit.training.task import Balanced, Lesson

    had_head = False
    if papers := architecture(model):
        material, run = study(sources, settings, ())
        vocabulary = Vocabulary(**arguments["vocabulary"])
        student: Any = model_init.draft(papers, material, vocabulary, run).build(settings.seed)
    else:
        with seeded_torch("loading", settings.seed):  # for weights that the checkpoint lacks
            given = open_model(model, settings)
        student = model_init.trainable(given.base if isinstance(given, Smoothed) else given, model)
        had_head = bool(student.classes)
        material, run = study(sources, settings, student.classes)
        # Without labels a head only shows which positions to pool, and is not saved.
        outputs = material.classes or student.classes or ("0", "1")
        student = model_init.with_head(student, outputs, settings.seed)
        if isinstance(given, Smoothed):
            run.notes.append(f"{given.name} is smoothed. Training starts from its network alone.")
    source = None if papers else model_source(model)
    run.model = ModelInfo(name=student.name, source=source, classes=run.model.classes)
    run.fingerprints.model = student.fingerprint()
    run.fingerprints.setup = student.setup_fingerprint()
    flags = {"epochs": settings.epochs, "batch_size": settings.batch_size}
    usual = model_init.PAPERS if student.additive else Schedule()
    run.schedule = model_init.changed(usual, **flags | dict(arguments["train"]))
    run.arithmetic = model_init.arithmetic_for(student, settings.precision)
    return Enrolled((Balanced if student.additive else Lesson)(student, material), run, had_head)
